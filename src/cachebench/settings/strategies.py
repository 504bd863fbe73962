"""Settings that tune the strategies. Each is an argument of a library class."""

import json
from typing import Any, Literal, Self

from pydantic import field_validator, model_validator

from cachebench.settings.base import Count, Fraction, Group, Positive, Seconds, Share, ShareBelowOne, setting


class FrameworkTuning(Group):
    """Framework strategies and baselines."""

    keep_last_groups: Positive = setting(6, "Message groups that a sliding window or a summary leaves.")
    keep_last_tool_groups: Count = setting(4, "Tool calls that tool compaction leaves whole.")
    budget_fraction: Fraction = setting(0.5, "Share of the input budget for token_budget_* and the baselines.")
    facts_quota: ShareBelowOne = setting(0.25, "Share of that which the baselines keep for notes.")


class AnchoredTuning(Group):
    """Anchored strategies."""

    keep_head_groups: Count = setting(3, "Opening groups kept word for word.")
    keep_tail_groups: Count = setting(4, "Closing groups kept word for word.")
    keep_tokens: Count = setting(0, "Tokens kept of a shortened result; 0 derives it from --band-share.")
    band_share: Fraction = setting(0.25, "Share of the input budget for shortened results.")
    min_gain_fraction: ShareBelowOne = setting(0.29, "Smallest saving for which anchored_min_gain edits.")


class RecordTuning(Group):
    """Records and recall."""

    trigger_fraction: Fraction = setting(0.6, "Share of the input budget at which a record is asked for.")
    fallback_fraction: Fraction = setting(0.9, "Share at which waiting for a record ends.")
    coverage_share: Share = setting(0.8, "Share of a result's values that a record needs, to replace it.")
    record_max_tokens: Count = setting(4000, "Cap on a record; 0 leaves the reply cap.")
    record_target_tokens: Count = setting(2000, "Record length to ask for; 0 names none.")
    max_groups_before_record: Count = setting(0, "Ask for a record after this many tool calls; 0 is off.")
    record_repeats: bool = setting(True, "Ask for further records as tool calls gather.")
    min_groups_before_repeat: Positive = setting(4, "Tool calls needed before a further record.")
    preserve_prompt_cache: bool = setting(False, "Ask for a record in a message, leaving tools as they are.")
    record_instruction: str | None = setting(None, "A message sent with each pinned request for a record.")
    supports_tool_choice: bool = setting(True, "Pin the recall tool with tool_choice.")
    forced_call_timeout_seconds: Seconds | None = setting(None, "Time limit on a request for a record.")


class UserSummaryTuning(Group):
    """User-turn summaries."""

    user_trigger_fraction: Fraction = setting(0.8, "Share of the input budget at which turns are summarised.")
    user_min_band_share: ShareBelowOne = setting(0.1, "Smallest share of the prompt worth summarising.")
    user_summary_mode: Literal["recompact", "boundary", "fold"] = setting(
        "recompact", "Summarise an earlier summary again, leave it standing, or fold the standing ones."
    )
    keep_head_user_turns: Count = setting(1, "Opening user turns kept word for word.")
    keep_tail_user_turns: Count = setting(1, "Closing user turns kept word for word.")
    user_summary_prompt: str | None = setting(None, "Replaces the library's summary prompt.")
    user_fold_prompt: str | None = setting(None, "Replaces the library's fold prompt.")


class SummaryCallTuning(Group):
    """Summary calls."""

    max_summary_input_tokens: Positive | None = setting(None, "Cap on one request. Default: half the budget.")
    summary_input_policy: Literal["skip", "chunk"] = setting("skip", "What to do with input over that cap.")
    chunk_cache_size: Count = setting(128, "Chunk summaries remembered.")
    summary_options_json: str = setting("{}", "Chat options for user-turn summaries, as a JSON object.")
    retry_without_summary_options: bool = setting(False, "After a failure, try once without those options.")
    summary_timeout_seconds: Seconds | None = setting(None, "Time limit on a summary.")
    max_consecutive_summary_failures: Positive | None = setting(None, "Failures in a row before a pause.")
    summary_backoff_seconds: Seconds | None = setting(None, "Length of that pause.")

    @field_validator("summary_options_json", mode="before")
    @classmethod
    def _sorted_json_object(cls, given: Any) -> str:
        try:
            options = json.loads(given) if isinstance(given, str) else given
            if isinstance(options, dict):
                return json.dumps(options, sort_keys=True)
        except (ValueError, TypeError, RecursionError):
            pass
        raise ValueError("""--summary-options-json takes a JSON object, such as '{"max_tokens": 1024}'.""")

    @model_validator(mode="after")
    def _pause_is_complete(self) -> Self:
        if (self.max_consecutive_summary_failures is None) != (self.summary_backoff_seconds is None):
            raise ValueError("Give --max-consecutive-summary-failures and --summary-backoff-seconds together.")
        return self


class ComposedTuning(Group):
    """The composed strategy."""

    record_harder_attempts: Count = setting(2, "Rewrites of a record to try when the prompt is still over.")
    chain_gain_fraction: ShareBelowOne = setting(0.29, "Saving that the last-resort steps aim for.")
    record_merge_prompt: str | None = setting(None, "Replaces the library's prompt for merging records.")
    overflow_policy: Literal["shed", "raise"] = setting("shed", "Drop unrecorded history to fit, or refuse.")
    estimate_margin: ShareBelowOne = setting(0.0, "Share of the budget held back for counting error.")
