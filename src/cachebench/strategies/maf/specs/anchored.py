"""Strategies that keep the head and the tail, and shorten the middle by position."""

from typing import TYPE_CHECKING, Any

from cachebench.settings.base import Count, Fraction, Group, ShareBelowOne, setting
from cachebench.settings.strategies import StrategySpec
from cachebench.strategies.maf import DISTRIBUTION
from cachebench_agent.strategy import StrategyContext

if TYPE_CHECKING:
    from maf_compaction import AnchoredCompactionStrategy


class AnchoredOptions(Group):
    """Anchored strategies."""

    keep_head_groups: Count = setting(3, "Opening groups kept word for word.")
    keep_tail_groups: Count = setting(4, "Closing groups kept word for word.")
    keep_tokens: Count = setting(0, "Tokens kept of a shortened result; 0 derives it from --band-share.")
    band_share: Fraction = setting(0.25, "Share of the input budget for shortened results.")


class MinGainOptions(Group):
    """Anchored strategies."""

    min_gain_fraction: ShareBelowOne = setting(0.29, "Smallest saving for which anchored_min_gain edits.")


def anchored(context: StrategyContext, **arguments: Any) -> "AnchoredCompactionStrategy":
    from cachebench.strategies.hooks import RESULT_HOOKS
    from cachebench.strategies.maf.library import maf

    options, has_minimum = context.options(AnchoredOptions), "min_gain_fraction" in arguments
    return context.make(
        maf.MinimumGainAnchoredCompactionStrategy if has_minimum else maf.AnchoredCompactionStrategy,
        max_input_tokens=context.max_input_tokens,
        tokenizer=context.tokenizer,
        keep_tokens=options.keep_tokens or None,
        **options.model_dump(exclude={"keep_tokens"}),
        rewrite_result_text=RESULT_HOOKS.get(context.settings["result_rewrite_profile"]),
        **arguments,
    )


_SHARED: dict[str, Any] = {"sweeps": {"band_share": (0.1, 0.25, 0.5)}, "requires": DISTRIBUTION, "position": 20}

SPECS = [
    StrategySpec(
        name="anchored",
        description="Keeps head and tail, and shortens the middle by position.",
        build=anchored,
        options=(AnchoredOptions,),
        **_SHARED,
    ),
    StrategySpec(
        name="anchored_no_assistant",
        description="The same, but keeps the assistant's replies.",
        build=lambda context: anchored(context, collapse_assistant_text=False),
        options=(AnchoredOptions,),
        **_SHARED,
    ),
    StrategySpec(
        name="anchored_min_gain",
        description="The same, but skips edits too small to repay the cache.",
        build=lambda context: anchored(context, **dict(context.options(MinGainOptions))),
        options=(AnchoredOptions, MinGainOptions),
        **_SHARED,
    ),
]
