"""One strategy with what it needs around it, and the state that they carry between calls."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from agent_framework import CompactionStrategy, Message

    from cachebench_agent.conversation import Request
    from cachebench_agent.digest.compactor import Compaction


@dataclass(frozen=True)
class StrategyBundle:
    """What a builder returns if the strategy alone is not enough.

    `tools`, `middleware` and `request_options` are added to the agent's. `counters` returns running totals
    of events, which the trial adds up. Those whose names start with one of `levels` describe the
    conversation as it stands, so their peak is kept.

    If the strategy or a middleware keeps state outside the session, it needs `session_state()` and
    `restore_session_state(state)`, so that each probe starts from the same point.
    """

    strategy: "CompactionStrategy | None"
    tools: Sequence[Any] = ()
    middleware: Sequence[Any] = ()
    request_options: Mapping[str, Any] = field(default_factory=dict)
    counters: Callable[[], Mapping[str, int]] = dict
    levels: tuple[str, ...] = ()
    # What the strategy raises when it cannot make the prompt fit. That is an overflow, not a crash.
    overflow_errors: tuple[type[Exception], ...] = ()
    # The same strategy as a function of a whole request. A replay then skips the agent, and is much quicker.
    without_framework: "Callable[[Request], Compaction] | None" = None

    # A message that has this property serves one call, and is no part of the conversation.
    transient_key: ClassVar[str | None] = None
    # Whether a stored session goes through maf-compaction's own persistence.
    persists_itself: ClassVar[bool] = False

    @property
    def asking_for_record(self) -> bool:
        """Whether the model call that is under way was taken over to write a record."""
        return False

    def record_in(self, history: "Sequence[Message]") -> str | None:
        """Return the text of the records that still stand in `history`."""
        return None

    def state(self) -> dict[str, Any]:
        """Return a copy of all that affects the next call."""
        return copy.deepcopy({name: save() for name, (save, _) in self._stateful().items()})

    def restore(self, state: dict[str, Any]) -> None:
        for name, (_, load) in self._stateful().items():
            load(copy.deepcopy(state[name]))

    def _parts(self) -> dict[str, Any]:
        return {"strategy": self.strategy, **{f"middleware {n}": one for n, one in enumerate(self.middleware)}}

    def _stateful(self) -> dict[str, tuple[Callable[[], Any], Callable[[Any], None]]]:
        """Map each part that has state to the methods that save and load it."""
        found = {}
        for name, part in self._parts().items():
            if hasattr(part, "session_state"):
                found[name] = part.session_state, part.restore_session_state
            elif hasattr(part, "decision_state"):
                found[name] = part.decision_state, part.restore_decisions
        return found
