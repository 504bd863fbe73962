"""Write a line for each model call, holding only what is new. docs/reference/recorder.md has the format."""

import json
import logging
import os
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cachebench_agent.conversation import Message, Request, Usage
from cachebench_agent.recording.changes import common_prefix, pieces
from cachebench_agent.recording.file import LogFile
from cachebench_agent.recording.masking import masker
from cachebench_agent.recording.threads import Thread, Threads

FORMAT = 2
# A thread takes about 40 bytes for each message. One that was forgotten costs a line that repeats its history.
_REMEMBERED_THREADS = 2_000

logger = logging.getLogger("cachebench_agent")

type _Hide = Callable[[str], str]


@dataclass(frozen=True, kw_only=True)
class LoggedCall:
    """One call to a model that was answered."""

    request: Request
    """As the host built it, before any compaction. A first message in the role `system` is the instructions."""
    reply: Sequence[Message]
    usage: Usage
    started: float
    """In Unix time."""
    seconds: float
    sent: Sequence[Message] | None = None
    """The messages as compaction left them, if any ran."""
    model: str | None = None
    """The model that answered, if the response names it."""
    conversation: str | None = None
    subagent: bool = False
    cache_requested: bool | None = None
    provider: str | None = None
    client: str | None = None
    follows: str | None = None
    """Where the service holds the history, the id by which the request refers to it. `request` has only the rest."""
    response_id: str | None = None


@dataclass
class _Written:
    """What a thread's lines have said so far. It keeps hashes, and none of the text."""

    id: str = field(default_factory=lambda: os.urandom(6).hex())
    lines: int = 0
    instructions: int | None = None
    instruction_lines: list[int] = field(default_factory=list)
    tools: list[int] = field(default_factory=list)


class LogWriter:
    """Appends calls to `path`, with secrets masked. `redact` is applied to every text before that."""

    def __init__(self, path: str | os.PathLike[str], *, redact: Callable[[str], str] | None = None) -> None:
        self.path = Path(path).expanduser().absolute()
        self._file, self._redact = LogFile(self.path), redact
        self._threads = Threads[_Written](_REMEMBERED_THREADS)
        self._lock = threading.Lock()
        self._failing = False

    def write(self, call: LoggedCall) -> None:
        """Log a call. This blocks, so call it in a worker thread from async code. It never raises."""
        with self.never_failing():
            instructions, prompt = _split(call.request.messages)
            reply, keys = _as_logged(call.reply), list(map(_key, prompt))
            # A thread is put back only once its line is written. After a failure, the next line starts afresh.
            thread = self._take_thread(call, prompt, keys)
            hide = self._hider()
            line = _header(call, thread.state, hide) | _fixed_part(instructions, call.request, thread.state, hide)
            if call.follows:
                line |= {"history_on_server": True, "prompt": [_as_json(message, hide) for message in prompt]}
                keys = thread.keys + keys
            else:
                line["prompt"] = _changes(thread.keys, keys, lambda place: _as_json(prompt[place], hide))
            if call.sent is not None and (compaction := _compaction(prompt, _split(call.sent)[1])):
                line["compaction"] = compaction
            line["reply"] = [_as_json(message, hide) for message in reply]
            data = json.dumps(line, ensure_ascii=False).encode(errors="replace") + b"\n"

            thread.state.lines += 1
            thread.advance(call.conversation, [*keys, *map(_key, reply)], reply)
            thread.response_id = call.response_id
            with self._lock:
                self._file.append(data)
                self._threads.add(thread)
            self._failing = False

    @contextmanager
    def never_failing(self) -> Iterator[None]:
        """Turn an error into a warning, which is not repeated until a call has been written again."""
        try:
            yield
        except Exception as error:
            if not self._failing:
                logger.warning("Recorder could not write a call to %s: %s", self.path, masker()(repr(error)))
            self._failing = True

    def _take_thread(self, call: LoggedCall, prompt: list[Message], keys: list[int]) -> Thread[_Written]:
        with self._lock:
            if self._file.was_replaced():
                # Each file can then be read without the ones before it.
                self._threads = Threads(_REMEMBERED_THREADS)
            if call.follows:
                thread = next(iter(self._threads.under(call.follows) or self._threads.under(call.conversation)), None)
            else:
                thread = self._threads.continued_by(call.conversation, prompt, keys)
            if thread is None:
                return Thread(_Written())
            self._threads.remove(thread)
            return thread

    def _hider(self) -> _Hide:
        mask, redact = masker(), self._redact
        return mask if redact is None else lambda text: mask(redact(text))


def _split(messages: Sequence[Message]) -> tuple[str, list[Message]]:
    if messages and messages[0].role == "system":
        return messages[0].text, _as_logged(messages[1:])
    return "", _as_logged(messages)


def _as_logged(messages: Iterable[Message]) -> list[Message]:
    """Leave out thinking, and join the pieces in which some formats hold one reply."""
    logged: list[Message] = []
    for message in messages:
        if message.attachments:
            message = message._replace(attachments=tuple(one for one in message.attachments if one.kind != "thinking"))
        if message.role == "assistant":
            if not (message.text or message.calls or message.attachments):
                continue
            if logged and logged[-1].role == "assistant":
                first = logged.pop()
                text, calls = "\n".join(filter(None, (first.text, message.text))), first.calls + message.calls
                message = Message("assistant", text, calls, attachments=first.attachments + message.attachments)
        logged.append(message)
    return logged


def _key(message: Message) -> int:
    return hash((message.role, message.text, message.calls, message.answers_call, message.failed, message.attachments))


def _characters(messages: Iterable[Message]) -> int:
    return sum(len(message.text) + sum(len(call.arguments) for call in message.calls) for message in messages)


def _header(call: LoggedCall, written: _Written, hide: _Hide) -> dict[str, Any]:
    conversation = hide(call.conversation) if call.conversation else None
    if call.conversation and conversation != call.conversation:
        # Two users whose ids were both redacted to "[email]" must not become one conversation.
        conversation = f"{conversation} {written.id}"
    header = {
        "cachebench_recorder": FORMAT,
        "conversation": conversation,
        "thread": written.id,
        "call": written.lines,
        "time": round(call.started, 3),
        "seconds": round(call.seconds, 3),
        "model": call.model or call.request.model,
        "provider": call.provider,
        "client": hide(call.client) if call.client and not written.lines else None,
        "subagent": call.subagent or None,
        "cache_requested": call.cache_requested,
        "usage": _set_fields(call.usage),
    }
    return {name: value for name, value in header.items() if value is not None}


def _set_fields(value: Any) -> Any:
    """Return named tuples as objects, without the fields that have their default."""
    if hasattr(value, "_asdict"):
        fields = value._asdict().items()
        return {name: _set_fields(one) for name, one in fields if one != value._field_defaults.get(name)}
    return list(map(_set_fields, value)) if isinstance(value, tuple) else value


def _fixed_part(instructions: str, request: Request, written: _Written, hide: _Hide) -> dict[str, Any]:
    """Return the instructions and tools, as far as they have changed, and note them in `written`."""
    changed: dict[str, Any] = {}
    if hash(instructions) != written.instructions:
        # They are masked whole, since a private key spans lines.
        lines = hide(instructions).splitlines(keepends=True)
        keys = list(map(hash, lines))
        changed["instructions"] = _changes(written.instruction_lines, keys, lines.__getitem__)
        written.instructions, written.instruction_lines = hash(instructions), keys
    tools = [tool._asdict() for tool in request.tools]
    if (keys := [hash(json.dumps(tool, default=str)) for tool in tools]) != written.tools:
        changed["tools"] = _changes(written.tools, keys, lambda place: _hidden(tools[place], hide))
        written.tools = keys
    return changed


def _changes(old: list[int], new: list[int], item_at: Callable[[int], Any]) -> list[Any]:
    return [[one.start, one.stop] if isinstance(one, range) else item_at(one) for one in pieces(old, new)]


def _compaction(prompt: list[Message], sent: list[Message]) -> dict[str, int] | None:
    """What a strategy wrote is not logged: it may quote a part of a secret, which masking would not recognise."""
    given, kept = list(map(_key, prompt)), list(map(_key, sent))
    if given == kept:
        return None
    return {
        "at": common_prefix(given, kept),
        "messages": (Counter(given) - Counter(kept)).total(),
        "characters": _characters(prompt) - _characters(sent),
    }


def _as_json(message: Message, hide: _Hide) -> dict[str, Any]:
    fields = {
        "text": message.text,
        "calls": [call._asdict() for call in message.calls],
        "answers_call": message.answers_call,
        "failed": message.failed,
        "attachments": [
            {"kind": one.kind, "label": one.label, "characters": len(one.data)} for one in message.attachments
        ],
    }
    return {"role": message.role} | {name: _hidden(value, hide) for name, value in fields.items() if value}


def _hidden(value: Any, hide: _Hide) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _hidden(item, hide) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_hidden(item, hide) for item in value]
    return value if value is None or isinstance(value, int | float) else hide(str(value))
