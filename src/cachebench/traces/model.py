"""A recorded conversation, in no particular dialect."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from cachebench.prompts.prompt import PromptMessage, ToolSpec


class RecordedUsage(NamedTuple):
    input: int
    cached: int | None


class Entry(NamedTuple):
    """A message, when it was written, and for a reply what its request was billed."""

    message: PromptMessage
    time: float | None = None
    usage: RecordedUsage | None = None


@dataclass
class Recording:
    """`remarks` counts whatever was not played back as it stood, so that nothing is dropped silently.

    `time` and `usage` stood beside the messages. In a request log they are those of the last call.
    """

    name: str
    entries: list[Entry] = field(default_factory=list)
    tools: list[ToolSpec] = field(default_factory=list)
    model: str | None = None
    time: float | None = None
    usage: RecordedUsage | None = None
    remarks: Counter[str] = field(default_factory=Counter)
