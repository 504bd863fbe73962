"""The memory workload's baselines. Their code is in strategies/baselines.py."""

from typing import TYPE_CHECKING

from cachebench.settings.base import Group, ShareBelowOne, setting
from cachebench.settings.strategies import StrategySpec
from cachebench.strategies.specs.framework import BudgetOptions
from cachebench_agent.strategy import StrategyContext

if TYPE_CHECKING:
    from agent_framework import CompactionStrategy


class NotesOptions(Group):
    """Framework strategies and baselines."""

    facts_quota: ShareBelowOne = setting(0.25, "Share of that which the baselines keep for notes.")


def _spec(name: str, description: str, remember: str | None) -> StrategySpec:
    """`remember` names the function in strategies/baselines.py that chooses the notes."""

    def build(context: StrategyContext) -> "CompactionStrategy":
        from cachebench.strategies import baselines

        budget = int(context.max_input_tokens * context.options(BudgetOptions).budget_fraction)
        return context.make(
            baselines.RecentTurns,
            budget=budget,
            tokenizer=context.tokenizer,
            quota=int(budget * context.options(NotesOptions).facts_quota) if remember else 0,
            remember=getattr(baselines, remember) if remember else None,
        )

    options = (BudgetOptions, NotesOptions) if remember else (BudgetOptions,)
    return StrategySpec(name=name, description=description, build=build, options=options, baseline=True, position=90)


SPECS = [
    _spec("recent", "Keeps the newest whole turns within the token budget.", None),
    _spec("notes", "The same, with dropped sentences that have a cue word as notes.", "cue_word_notes"),
    _spec("append_only", "A ceiling: notes every labelled fact, and changes none.", "every_labelled_fact"),
    _spec(
        "managed",
        "A ceiling: also corrects and forgets notes. Turns that are kept stay whole.",
        "current_labelled_facts",
    ),
]
