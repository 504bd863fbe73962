"""One strategy with what it needs around it, and the state that they carry between calls."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from agent_framework import CompactionStrategy

from cachebench.errors import InputError
from cachebench.strategies.catalog import Entry
from cachebench.strategies.context import BuildContext
from cachebench.strategies.library import maf


@dataclass(frozen=True)
class Recall:
    """The tool with which the agent writes a record, and the middleware that asks it to."""

    gate: maf.RecallGate
    tool: Callable[[str], str]
    middleware: maf.ToolResultRecallMiddleware


class StrategyBundle:
    def __init__(self, entry: Entry, bench: BuildContext, *, pins_tools: bool = True) -> None:
        try:
            self.strategy: CompactionStrategy | None = entry.build(bench) if entry.build else None
            self.recall = _recall(self.strategy, bench, pins_tools)
        except ValueError as error:
            raise InputError(f"{entry.name} cannot be built with these settings: {error}") from None

    @property
    def asking_for_record(self) -> bool:
        return self.recall is not None and bool(self.recall.gate.session_state()["armed"])

    def stack(self) -> maf.CompactionStack:
        """Return the bundle as the library's persistence wants it."""
        assert self.recall is not None
        strategy: Any = self.strategy
        return maf.CompactionStack(strategy, self.recall.gate, self.recall.middleware)

    def state(self) -> dict[str, Any]:
        """Return a copy of all that affects the next call."""
        strategy: Any = self.strategy
        state: dict[str, Any] = {}
        if hasattr(strategy, "session_state"):
            state["session"] = strategy.session_state()
        elif hasattr(strategy, "decision_state"):
            state["decisions"] = strategy.decision_state()
        if self.recall:
            state |= {
                "middleware": self.recall.middleware.session_state(),
                "gate": self.recall.gate.session_state(),
            }
        return copy.deepcopy(state)

    def restore(self, saved: dict[str, Any]) -> None:
        strategy: Any = self.strategy
        state = copy.deepcopy(saved)
        if "session" in state:
            strategy.restore_session_state(state["session"])
        elif "decisions" in state:
            strategy.restore_decisions(state["decisions"])
        if self.recall:
            # Forgetting also disarms the gate, so the order matters.
            self.recall.middleware.forget_pending()
            self.recall.middleware.restore_session_state(state["middleware"])
            self.recall.gate.restore_session_state(state["gate"])

    def counters(self) -> dict[str, int]:
        """Return the library's diagnostics: every whole-number property, and why pinning stopped."""
        counters: dict[str, int] = {}
        for owner in (self.strategy, self.recall.middleware if self.recall else None):
            for name in _library_properties(owner.__class__.__mro__):
                if type(value := getattr(owner, name)) is int and value >= 0:
                    counters[name] = value
        if self.recall and (reason := self.recall.middleware.pin_disabled_reason):
            counters[f"pin_disabled:{reason}"] = 1
        return counters


@cache
def _library_properties(bases: tuple[type, ...]) -> list[str]:
    own = (vars(base) for base in bases if base.__module__.startswith(maf.__name__))
    return [name for names in own for name, member in names.items() if isinstance(member, property) and name[0] != "_"]


def recall_settings(bench: BuildContext, *, always_repeats: bool, pins_tools: bool = True) -> dict[str, Any]:
    """Return the recall middleware's arguments that come from the settings."""
    settings = bench.settings
    return {
        "max_input_tokens": bench.max_input_tokens,
        "tokenizer": bench.tokenizer,
        "record_max_tokens": settings.record_max_tokens or None,
        "max_groups_before_record": settings.max_groups_before_record or None,
        "repeat_records": settings.record_repeats or always_repeats,
        "min_groups_before_repeat": settings.min_groups_before_repeat,
        "record_instruction": settings.record_instruction,
        "supports_tool_choice": settings.supports_tool_choice and pins_tools,
        "preserve_prompt_cache": settings.preserve_prompt_cache,
        "forced_call_timeout_seconds": settings.forced_call_timeout_seconds,
    }


def _recall(strategy: CompactionStrategy | None, bench: BuildContext, pins_tools: bool) -> Recall | None:
    records = maf.find_nested_strategy(strategy, maf.ToolResultAnchoredSummarizationCompactionStrategy)
    if records is None:
        return None
    gate = maf.RecallGate()
    middleware = maf.ToolResultRecallMiddleware(
        arm=gate.arm,
        disarm=gate.disarm,
        reforce=records.take_reforce,
        trigger_fraction=records.trigger_fraction,
        **recall_settings(bench, always_repeats=getattr(strategy, "repeat_records", False), pins_tools=pins_tools),
    )
    return Recall(gate, maf.make_recall_tool(gate, target_tokens=records.record_target_tokens), middleware)
