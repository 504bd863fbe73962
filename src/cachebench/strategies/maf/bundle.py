"""Give a strategy that uses maf-compaction its counters and, if it writes records, its recall tool."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from agent_framework import CompactionStrategy, Message, included_messages

from cachebench.strategies.maf import MODULE
from cachebench.strategies.maf.library import RECALL_PROMPT_KEY, maf
from cachebench.strategies.maf.specs.tool_summary import RecordOptions
from cachebench_agent.agent_framework.recall import Recall, record_strategy_in
from cachebench_agent.strategy import StrategyBundle, StrategyContext

_LEVELS = (
    "records_found",
    "records_in_conversation",
    "groups_",
    "user_messages_replaced",
    "user_summaries_in_conversation",
    "user_summary_tokens",
    "value_free_record_streak",
    "pin_disabled:",
)
_SHARED: dict[str, Any] = {"levels": _LEVELS, "overflow_errors": (maf.CompactionBudgetExceeded,)}


@dataclass(frozen=True, kw_only=True)
class RecallBundle(StrategyBundle):
    """Has the tool with which the agent writes a record, and the middleware that asks it to."""

    recall: Recall

    transient_key = RECALL_PROMPT_KEY
    persists_itself = True

    @property
    def asking_for_record(self) -> bool:
        return bool(self.recall.gate.session_state()["armed"])

    def record_in(self, history: Sequence[Message]) -> str | None:
        return "\n\n".join(filter(None, map(maf.record_text, included_messages(list(history))))) or None

    def restore(self, state: dict[str, Any]) -> None:
        # Forgetting also disarms the gate, so it must come first.
        self.recall.forget_pending()
        super().restore(state)

    def _parts(self) -> dict[str, Any]:
        return {"strategy": self.strategy, "middleware": self.recall, "gate": self.recall.gate}


def bundle_for(strategy: CompactionStrategy, context: StrategyContext) -> StrategyBundle:
    if record_strategy_in(strategy) is None:
        return StrategyBundle(strategy, counters=partial(_counters, strategy), **_SHARED)
    options = context.options(RecordOptions)
    recall = context.make(
        Recall,
        strategy,
        max_input_tokens=context.max_input_tokens,
        tokenizer=context.tokenizer,
        record_max_tokens=options.record_max_tokens or None,
        max_groups_before_record=options.max_groups_before_record or None,
        repeat_records=options.record_repeats or getattr(strategy, "repeat_records", False),
        min_groups_before_repeat=options.min_groups_before_repeat,
        record_instruction=options.record_instruction,
        supports_tool_choice=options.supports_tool_choice and context.can_pin_tools,
        preserve_prompt_cache=options.preserve_prompt_cache,
        forced_call_timeout_seconds=options.forced_call_timeout_seconds,
    )
    return RecallBundle(
        strategy,
        tools=[context.make(recall.tool)],
        middleware=[recall],
        counters=partial(_recall_counters, strategy, recall),
        recall=recall,
        **_SHARED,
    )


def _counters(owner: object) -> dict[str, int]:
    """The library's diagnostics are its whole-number properties."""
    values = {name: getattr(owner, name) for name in _library_properties(type(owner).__mro__)}
    return {name: value for name, value in values.items() if type(value) is int and value >= 0}


def _recall_counters(strategy: CompactionStrategy, recall: Recall) -> dict[str, int]:
    reason = recall.pin_disabled_reason
    return _counters(strategy) | _counters(recall) | ({f"pin_disabled:{reason}": 1} if reason else {})


@cache
def _library_properties(bases: tuple[type, ...]) -> list[str]:
    own = (vars(base) for base in bases if base.__module__.startswith(MODULE))
    return [name for names in own for name, member in names.items() if isinstance(member, property) and name[0] != "_"]
