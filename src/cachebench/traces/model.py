"""A recorded conversation, in no particular dialect."""

from collections import Counter
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, NamedTuple

from cachebench_agent.conversation import Message, ToolSpec, Usage

_NO_USAGE = Usage()


class LoggedCut(NamedTuple):
    """How what was sent differs from the prompt that the host built, because a strategy ran in between."""

    at: int
    """The place in the prompt of the first message that was not sent as it is."""
    messages: int
    """How many of the prompt's messages were left out or rewritten."""
    characters: int
    """How much shorter that made the prompt."""


class ToolResult(NamedTuple):
    """The size of a tool's result. `about` is the path or command that it answers, where the log says."""

    tool: str
    characters: int
    about: str = ""


@dataclass(slots=True)
class TraceCall:
    """One request to a model, as it was billed. A value that the log does not report is None."""

    time: float | None = None
    """Unix seconds, as near to the start of the request as the log says."""
    model: str | None = None
    usage: Usage = _NO_USAGE
    seller: str | None = None
    """Who was paid, as the log puts it: a provider's name, or its host."""
    aside: bool = False
    """Whether it was billed without being a step of the conversation: an advisor's call, or a provider's compaction."""
    reply: int | None = None
    """Where its reply is in `Trace.messages`. None if it was abandoned, has no text, or text was not read."""
    compacted: bool = False
    """Whether the log records a compaction between the previous call and this one."""
    prefix_changed: bool | None = None
    """Whether the instructions, tools or earlier messages differ from the previous call's."""
    instructions: str | None = None
    """What this call sent in place of `Trace.instructions`, if it sent something else."""
    tools: tuple[ToolSpec, ...] | None = None
    """Likewise, in place of `Trace.tools`."""
    prompt: tuple[range | Message, ...] | None = None
    """The messages that the host gave this call, in order, where they are not all of the main line before its reply.

    A range stands for those places of `Trace.messages`. A message is one that the main line lacks. Where it stands in
    a gap between the ranges, it is an edit of what the gap leaves out. Elsewhere it is transient, as retrieved text is.
    """
    compaction: LoggedCut | None = None
    """Set on every call that was sent less than its prompt. `compacted` says on which of them the cut was new."""
    cache_requested: bool | None = None
    """Whether the request had a cache marker, such as `cache_control`."""
    results: tuple[ToolResult, ...] = ()
    """The tool results that are new in this call's prompt."""
    key: int | None = field(default=None, compare=False, repr=False)
    """A hash that is the same in every file that has this call, where the log has the means to tell."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Calls are sent between processes by the thousand, and plain tuples pickle several times faster."""
        values = list(_field_values(self))
        values[_USAGE], values[_RESULTS] = tuple(self.usage), tuple(map(tuple, self.results))
        return _unpickled_call, tuple(values)

    @property
    def input(self) -> int | None:
        return self.usage.input

    @property
    def cached(self) -> int | None:
        return self.usage.cached

    @property
    def written(self) -> int | None:
        return self.usage.written

    @property
    def written_1h(self) -> int | None:
        return self.usage.written_1h

    @property
    def output(self) -> int | None:
        return self.usage.output


_FIELDS = [one.name for one in fields(TraceCall)]
_USAGE, _RESULTS, _field_values = _FIELDS.index("usage"), _FIELDS.index("results"), attrgetter(*_FIELDS)


def _unpickled_call(*values: Any) -> TraceCall:
    call = TraceCall(*values)
    call.usage, call.results = Usage._make(call.usage), tuple(map(ToolResult._make, call.results))
    return call


@dataclass(slots=True)
class Trace:
    """A conversation: the messages to replay, and every call that was billed for it.

    `messages` is the main line with its originals: no abandoned branch, and no summary from a recorded compaction.
    Each assistant message is one whole reply. One that no call points to was not billed here: it is a greeting, or
    history that a resumed session or a fork brought along.
    """

    id: str
    file: str
    format: str
    subagent: bool = False
    messages: list[Message] = field(default_factory=list)
    calls: list[TraceCall] = field(default_factory=list)
    instructions: str | None = None
    """The system prompt of the first call. It is not repeated in `messages`."""
    tools: tuple[ToolSpec, ...] = ()
    client: str | None = None
    """What made the calls, where the format does not tell: `agent-framework`, or an HTTP client's user agent."""
    project: str | None = None
    """The name of the folder that the agent worked in."""
    title: str | None = None
    """The first words that the user typed."""
    context_window: int | None = None
    has_text: bool = True
    """Whether the log has messages to replay, even if only its calls were read."""
    is_copy: bool = False
    """Whether another file may have its calls at first hand, as a fork's parent does. A copy is counted last."""
    resumes: TraceCall | None = None
    """The call before the first, where this trace goes on from another file's. It is billed there."""
    prompt_times: dict[int, float] = field(default_factory=dict)
    """For a log of prompts without replies, which has no calls: when each was sent, by its place in `messages`."""
    remarks: Counter[str] = field(default_factory=Counter)
    """Counts whatever was dropped or changed, so that nothing is lost silently."""

    @property
    def name(self) -> str:
        """What to call the conversation in a message."""
        return self.id if self.id.startswith(self.file) else f"{self.file}#{self.id}"

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(call.model for call in self.calls if call.model))

    def prompt_of(self, call: TraceCall) -> list[Message] | None:
        """Return the messages that the host gave a call, after the instructions, or None if the log does not say."""
        if call.prompt is None:
            return None if call.reply is None else self.messages[: call.reply]
        parts = (self.messages[part.start : part.stop] if isinstance(part, range) else [part] for part in call.prompt)
        return [message for part in parts for message in part]
