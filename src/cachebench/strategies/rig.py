"""One strategy with what it needs around it, and the state that they carry between calls."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from agent_framework import CompactionStrategy

from cachebench.errors import InputError
from cachebench.strategies.catalog import Entry
from cachebench.strategies.context import StrategyContext
from cachebench.strategies.library import maf


@dataclass(frozen=True)
class Recall:
    """The tool with which the agent writes a record, and the middleware that asks it to."""

    gate: maf.RecallGate
    tool: Callable[[str], str]
    middleware: maf.ToolResultRecallMiddleware


class Rig:
    def __init__(self, entry: Entry, context: StrategyContext, *, pins_tools: bool = True) -> None:
        try:
            self.strategy: CompactionStrategy | None = entry.build(context) if entry.build else None
            self.recall = _recall(self.strategy, context, pins_tools)
        except ValueError as error:
            raise InputError(f"{entry.name} cannot be built with these settings: {error}") from None

    @property
    def asking_for_record(self) -> bool:
        return self.recall is not None and bool(self.recall.gate.session_state()["armed"])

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
            for name in dir(type(owner)):
                if not name.startswith("_") and isinstance(getattr(type(owner), name), property):
                    value = getattr(owner, name)
                    if type(value) is int and value >= 0:
                        counters[name] = value
        if self.recall and (reason := self.recall.middleware.pin_disabled_reason):
            counters[f"pin_disabled:{reason}"] = 1
        return counters


def _recall(strategy: CompactionStrategy | None, context: StrategyContext, pins_tools: bool) -> Recall | None:
    records = maf.find_nested_strategy(strategy, maf.ToolResultAnchoredSummarizationCompactionStrategy)
    if records is None:
        return None
    settings, gate = context.settings, maf.RecallGate()
    middleware = maf.ToolResultRecallMiddleware(
        max_input_tokens=context.max_input_tokens,
        tokenizer=context.tokenizer,
        arm=gate.arm,
        disarm=gate.disarm,
        trigger_fraction=records.trigger_fraction,
        reforce=records.take_reforce,
        record_max_tokens=settings.record_max_tokens or None,
        max_groups_before_record=settings.max_groups_before_record or None,
        repeat_records=settings.record_repeats or getattr(strategy, "repeat_records", False),
        min_groups_before_repeat=settings.min_groups_before_repeat,
        record_instruction=settings.record_instruction,
        supports_tool_choice=settings.supports_tool_choice and pins_tools,
        preserve_prompt_cache=settings.preserve_prompt_cache,
        forced_call_timeout_seconds=settings.forced_call_timeout_seconds,
    )
    return Recall(gate, maf.make_recall_tool(gate, target_tokens=settings.record_target_tokens or None), middleware)
