"""The strategy that summarises the user's middle turns."""

import json
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import field_validator, model_validator

from cachebench.settings.base import Count, Fraction, Group, Positive, Seconds, ShareBelowOne, setting
from cachebench.settings.strategies import StrategySpec
from cachebench.strategies.maf import DISTRIBUTION
from cachebench_agent.strategy import StrategyContext

if TYPE_CHECKING:
    from maf_compaction import UserTurnAnchoredSummarizationCompactionStrategy


class UserSummaryOptions(Group):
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


class SummaryCallOptions(Group):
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


def user_summary(
    context: StrategyContext, *, mode: Literal["boundary"] | None = None, remembered_requests: int = 1
) -> "UserTurnAnchoredSummarizationCompactionStrategy":
    from cachebench.strategies.hooks import MEDIA_HOOKS
    from cachebench.strategies.maf.library import maf
    from cachebench.strategies.maf.media import PdfOnlyUserSummary

    options, calls = context.options(UserSummaryOptions), context.options(SummaryCallOptions)
    media_profile = context.settings["media_profile"]
    return context.make(
        PdfOnlyUserSummary if media_profile == "select_pdf" else maf.UserTurnAnchoredSummarizationCompactionStrategy,
        max_input_tokens=context.max_input_tokens,
        tokenizer=context.tokenizer,
        client=context.summarizer,
        keep_head_user_turns=options.keep_head_user_turns,
        keep_tail_user_turns=options.keep_tail_user_turns,
        trigger_fraction=options.user_trigger_fraction,
        min_band_share=options.user_min_band_share,
        summary_options=json.loads(calls.summary_options_json),
        **calls.model_dump(exclude={"summary_options_json"}),
        prompt=options.user_summary_prompt,
        fold_prompt=options.user_fold_prompt,
        describe_media=MEDIA_HOOKS.get(media_profile),
        summary_mode=mode or options.user_summary_mode,
        remembered_requests=remembered_requests,
    )


SPECS = [
    StrategySpec(
        name="user_summary_anchored",
        description="Summarises the user's middle turns.",
        build=user_summary,
        options=(UserSummaryOptions, SummaryCallOptions),
        sweeps={"user_trigger_fraction": (0.4, 0.6, 0.8)},
        summarizer=True,
        requires=DISTRIBUTION,
        position=22,
    )
]
