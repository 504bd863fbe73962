"""The simplest strategy that respects both the cache and the user. Any cleverer one should have to beat it."""

from typing import TYPE_CHECKING

from cachebench.settings.base import Fraction, Group, setting
from cachebench.settings.strategies import StrategySpec
from cachebench_agent.strategy import StrategyContext

if TYPE_CHECKING:
    from agent_framework import CompactionStrategy


class DeepTruncationOptions(Group):
    """Framework strategies and baselines."""

    deep_keep_share: Fraction = setting(0.5, "Share of the input budget that a cut by deep_truncation leaves.")


def _build(context: StrategyContext) -> "CompactionStrategy":
    from cachebench_agent import DeepTruncation

    share = context.options(DeepTruncationOptions).deep_keep_share
    return context.make(DeepTruncation, context.max_input_tokens, keep_share=share, tokenizer=context.tokenizer)


SPECS = [
    StrategySpec(
        name="deep_truncation",
        description="Ours. When the budget is full, drops the oldest steps down to half, and the user's messages last.",
        build=_build,
        options=(DeepTruncationOptions,),
        sweeps={"deep_keep_share": (0.3, 0.5, 0.7)},
    )
]
