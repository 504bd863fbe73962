"""The strategy in which the agent records the values in its tool results, which are then dropped."""

from typing import TYPE_CHECKING

from cachebench.settings.base import Count, Fraction, Group, Positive, Seconds, Share, setting
from cachebench.settings.strategies import StrategySpec
from cachebench.strategies.maf import DISTRIBUTION
from cachebench.strategies.maf.specs.anchored import AnchoredOptions, anchored
from cachebench_agent.strategy import StrategyContext

if TYPE_CHECKING:
    from maf_compaction import ToolResultAnchoredSummarizationCompactionStrategy


class RecordOptions(Group):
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


def tool_summary(context: StrategyContext) -> "ToolResultAnchoredSummarizationCompactionStrategy":
    from cachebench.strategies.hooks import RESULT_HOOKS
    from cachebench.strategies.maf.library import maf

    anchors, options = context.options(AnchoredOptions), context.options(RecordOptions)
    return context.make(
        maf.ToolResultAnchoredSummarizationCompactionStrategy,
        max_input_tokens=context.max_input_tokens,
        tokenizer=context.tokenizer,
        keep_head_groups=anchors.keep_head_groups,
        keep_tail_groups=anchors.keep_tail_groups,
        trigger_fraction=options.trigger_fraction,
        fallback_fraction=options.fallback_fraction,
        coverage_share=options.coverage_share,
        record_target_tokens=options.record_target_tokens or None,
        fallback=anchored(context),
        rewrite_result_text=RESULT_HOOKS.get(context.settings["result_rewrite_profile"]),
    )


RECORD_SWEEPS = {"min_groups_before_repeat": (1, 2, 4), "trigger_fraction": (0.4, 0.6, 0.8)}

SPECS = [
    StrategySpec(
        name="tool_summary_anchored",
        description="Has the agent record the values in its tool results, then drops the results.",
        build=tool_summary,
        options=(AnchoredOptions, RecordOptions),
        sweeps=RECORD_SWEEPS,
        recall=True,
        requires=DISTRIBUTION,
        position=21,
    )
]
