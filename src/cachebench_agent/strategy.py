"""The contract of a strategy, built in or plugged in: a function from a `StrategyContext` to what it built.

That is a compaction strategy of the framework, or a `StrategyBundle` if it needs more around it. Every
built-in is loaded for `--help`, so this module does not import the framework.
"""

import copy
import inspect
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from agent_framework import CompactionStrategy, Message, SupportsChatGetResponse, TokenizerProtocol

    from cachebench_agent.conversation import Request
    from cachebench_agent.digest.compactor import Compaction


@dataclass(frozen=True)
class StrategyContext:
    """What a strategy's `build` is given.

    Attributes:
        max_input_tokens: The most tokens that the messages of a prompt may take.
        tokenizer: Counts as the agent's model does.
        summarizer: A chat client. In a benchmark, what it spends is charged to the strategy.
        clock: Gives the time in seconds, including the pauses that the simulator skips.
        cache_lifetime: The pause in seconds after which the provider's cache has expired, if that is known.
        prefix_tokens: What the instructions and tool schemas take, which `max_input_tokens` leaves out.
        reply_tokens: What is kept free for the reply, which it leaves out too.
        read_price: Dollars for a million input tokens that are read from the cache, if known.
        write_price: The same for tokens that are not yet cached.
        price_line: The prompt size above which the provider charges more, if there is one.
        can_pin_tools: Whether the provider obeys a `tool_choice` that names a tool.
        settings: The values that `options` reads.
    """

    max_input_tokens: int
    tokenizer: "TokenizerProtocol"
    summarizer: "SupportsChatGetResponse[Any]"
    clock: Callable[[], float] = time.time
    cache_lifetime: float | None = None
    _: KW_ONLY
    prefix_tokens: int = 0
    reply_tokens: int = 0
    read_price: float | None = None
    write_price: float | None = None
    price_line: int | None = None
    can_pin_tools: bool = True
    settings: Mapping[str, Any] = field(default_factory=dict, hash=False)

    def options[T](self, kind: type[T]) -> T:
        """Return the strategy's options. `kind` declares them: a dataclass, a named tuple or a pydantic model."""
        from pydantic import TypeAdapter

        names = {name for base in kind.__mro__ for name in inspect.get_annotations(base)}
        return TypeAdapter(kind).validate_python({name: self.settings[name] for name in names & self.settings.keys()})

    def make[**P, T](self, kind: Callable[P, T], /, *arguments: P.args, **keywords: P.kwargs) -> T:
        """Call `kind`. Built-ins make every object this way, so that the same calls can be printed as code."""
        return kind(*arguments, **keywords)


@dataclass(frozen=True)
class StrategyBundle:
    """What a builder returns if the strategy alone is not enough.

    `tools`, `middleware` and `request_options` are added to the agent's. `counters` returns running totals
    of events, which a trial adds up and reports. A counter whose name starts with one of `levels` is a size and
    not a total, such as the number of summaries in the prompt, so its peak is reported.

    If the strategy or a middleware keeps state outside the session, it needs `session_state()` and
    `restore_session_state(state)`, so that each closing question starts from the same point.
    """

    strategy: "CompactionStrategy | None" = None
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
