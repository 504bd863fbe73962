"""The strategy that records tool results, then summarises user turns."""

from typing import TYPE_CHECKING, Literal

from cachebench.settings.base import Count, Group, ShareBelowOne, setting
from cachebench.settings.strategies import StrategySpec
from cachebench.strategies.maf import DISTRIBUTION
from cachebench.strategies.maf.specs.anchored import AnchoredOptions
from cachebench.strategies.maf.specs.tool_summary import RECORD_SWEEPS, RecordOptions, tool_summary
from cachebench.strategies.maf.specs.user_summary import SummaryCallOptions, UserSummaryOptions, user_summary
from cachebench_agent.strategy import StrategyContext

if TYPE_CHECKING:
    from maf_compaction import ToolResultAndUserTurnAnchoredSummarizationCompactionStrategy


class ComposedOptions(Group):
    """The composed strategy."""

    record_harder_attempts: Count = setting(2, "Rewrites of a record to try when the prompt is still over.")
    chain_gain_fraction: ShareBelowOne = setting(0.29, "Saving that the last-resort steps aim for.")
    record_merge_prompt: str | None = setting(None, "Replaces the library's prompt for merging records.")
    overflow_policy: Literal["shed", "raise"] = setting("shed", "Drop unrecorded history to fit, or refuse.")
    estimate_margin: ShareBelowOne = setting(0.0, "Share of the budget held back for counting error.")


def _composed(context: StrategyContext) -> "ToolResultAndUserTurnAnchoredSummarizationCompactionStrategy":
    from cachebench.strategies.maf.library import maf

    options = context.options(ComposedOptions)
    return context.make(
        maf.ToolResultAndUserTurnAnchoredSummarizationCompactionStrategy,
        tokenizer=context.tokenizer,
        tool_results=tool_summary(context),
        user_turns=user_summary(context, mode="boundary", remembered_requests=2),
        harder_attempts=options.record_harder_attempts,
        chain_gain_fraction=options.chain_gain_fraction,
        overflow_policy=options.overflow_policy,
        estimate_margin=options.estimate_margin,
        merge_prompt=options.record_merge_prompt,
    )


SPECS = [
    StrategySpec(
        name="tool_and_user_summary_anchored",
        description="Records tool results, then summarises user turns, then sheds what is still over.",
        build=_composed,
        options=(AnchoredOptions, RecordOptions, UserSummaryOptions, SummaryCallOptions, ComposedOptions),
        sweeps=RECORD_SWEEPS,
        summarizer=True,
        recall=True,
        requires=DISTRIBUTION,
        position=23,
    )
]
