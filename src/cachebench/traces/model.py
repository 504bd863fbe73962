"""A recorded conversation, in no particular dialect."""

from collections import Counter
from dataclasses import dataclass, field

from cachebench_agent.conversation import Message, ToolSpec


@dataclass(slots=True)
class TraceCall:
    """One request to a model, as it was billed. A value that the log does not report is None."""

    time: float | None = None
    """Unix seconds, as near to the start of the request as the log says."""
    model: str | None = None
    input: int | None = None
    """The whole prompt, with cache reads and writes."""
    cached: int | None = None
    written: int | None = None
    written_1h: int | None = None
    """The part of `written` that went to the one-hour cache."""
    output: int | None = None
    """With reasoning tokens."""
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
    key: int | None = field(default=None, compare=False, repr=False)
    """A hash that is the same in every file that has this call, where the log has the means to tell."""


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
    context_window: int | None = None
    has_text: bool = True
    """Whether the log has messages to replay, even if only its calls were read."""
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
