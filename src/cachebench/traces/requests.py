"""A logged request, held compactly: a log of requests has each message again in every later one."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Literal, NamedTuple

import msgspec

from cachebench.traces.dialects import is_message, joined, read_instructions, read_message, read_tools
from cachebench.traces.fields import parsed
from cachebench.traces.model import TraceCall
from cachebench_agent.conversation import Message, ToolSpec


class Sent(NamedTuple):
    """A message, with a hash to recognise it by and its length."""

    key: int
    role: str
    size: int
    message: Message


@dataclass(slots=True)
class LoggedRequest:
    """One call. `conversation` is the log's own id for it, and `run` that of the turn, as in a telemetry trace.

    Where the service holds the history, a request has only its new messages, and `follows` an earlier `response_id`.
    """

    file: str
    format: str
    call: TraceCall
    name: str | None = None
    """Its place in the file, which names a conversation that has no id."""
    messages: list[Sent] = field(default_factory=list)
    reply: Sent | None = None
    instructions: str | None = None
    tools: tuple[ToolSpec, ...] = ()
    conversation: str | None = None
    run: str | None = None
    agent: str | None = None
    response_id: str | None = None
    follows: str | None = None
    subagent: bool = False
    context_window: int | None = None
    remarks: Counter[str] = field(default_factory=Counter)


class MessagePool:
    """Reads and keeps each message, system prompt and list of tools once, however many requests repeat it."""

    def __init__(self, text: bool) -> None:
        self.text = text
        self._unheard = Counter[str]()
        self._messages: dict[int, tuple[Sent, ...]] = {}
        self._instructions: dict[str, str] = {}
        self._tools: dict[int, tuple[ToolSpec, ...]] = {}

    def fill(
        self, request: LoggedRequest, sent: Iterable[object], replies: Iterable[object], system: object = None
    ) -> None:
        """Give `request` its messages and its reply, from items in any dialect."""
        remarks = self.replay_remarks(request)
        messages = self._read(sent, remarks)
        request.instructions = self.instructions(system) if system else None
        if messages and messages[0].role == "system":
            leading = messages[0].message.text
            if request.instructions in (None, leading):
                request.instructions, messages = request.instructions or leading, messages[1:]
        request.messages = messages
        request.reply = next((one for one in self._read(replies, remarks) if one.role == "assistant"), None)

    def replay_remarks(self, request: LoggedRequest) -> Counter[str]:
        """Return where to count what bears only on a replay."""
        return request.remarks if self.text else self._unheard

    def instructions(self, system: object) -> str | None:
        text = read_instructions(system)
        return text and self._instructions.setdefault(text, text)

    def tools(self, listed: object) -> tuple[ToolSpec, ...]:
        if (key := _hash(listed)) not in self._tools:
            self._tools[key] = read_tools(listed)
        return self._tools[key]

    def _read(self, items: Iterable[object], remarks: Counter[str]) -> list[Sent]:
        read: list[Sent] = []
        for item in items:
            if (key := _hash(item, None)) not in self._messages:
                found = read_message(item, remarks) if isinstance(item, dict) and is_message(item) else None
                if found is None:
                    remarks["entries that are no messages left out"] += 1
                self._messages[key] = tuple(
                    Sent(key_of(one), one.role, len(one.rendered()), one) for one in found or ()
                )
            for sent in self._messages[key]:
                if read and sent.role == read[-1].role == "assistant":
                    last = read.pop()
                    whole = joined(last.message, sent.message)
                    sent = Sent(last.key + sent.key, "assistant", last.size + sent.size, whole)
                read.append(sent)
        return read


def key_of(message: Message) -> int:
    """Hash a message, so that the keys of a reply's pieces add up to the key of the whole."""
    key = hash((message.role, text)) if (text := message.text.strip()) else 0
    for call in message.calls:
        key += hash((call.name, _hash(parsed(call.arguments))))
    return key


def prefix_keys(keys: Iterable[int]) -> list[int]:
    """Return a hash for each prefix, from the empty one to the whole."""
    return list(accumulate(keys, lambda before, key: hash((before, key)), initial=0))


def _hash(value: object, order: Literal["sorted"] | None = "sorted") -> int:
    try:
        return hash(msgspec.json.encode(value, order=order))
    except (TypeError, ValueError):
        return hash(repr(value))
