"""Middleware that logs an agent's model calls to a file which `cachebench audit` and `cachebench trace` read."""

import json
import logging
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from agent_framework import ChatContext, ChatMiddleware, ChatResponse, Message

from cachebench_agent.calls import input_tokens, instructions_of, messages_sent, model_of, on_response, tools_of
from cachebench_agent.contents import MEDIA, arguments_text, provider_of, result_text
from cachebench_agent.recording.masking import mask

FORMAT = 1
_REMEMBERED_CONVERSATIONS = 10_000

logger = logging.getLogger("cachebench_agent")


class _Entry(NamedTuple):
    """A message as it is logged. Each tool result is an entry of its own."""

    role: str
    text: str = ""
    calls: tuple[tuple[str, str, str], ...] = ()
    answers_call: str = ""
    media: int = 0

    @property
    def characters(self) -> int:
        return len(self.text) + sum(len(arguments) for _, _, arguments in self.calls)


@dataclass(frozen=True)
class _PreviousCall:
    """Hashes of what a conversation's last call sent and got, so that the next line holds only what is new."""

    fixed_part: int
    prompt: int
    prompt_entries: int
    characters: int
    reply: int | None


class Recorder(ChatMiddleware):
    """Appends one line of JSON to `path` for each model call: its new messages, reply, time and usage.

    Add it as `Agent(..., middleware=[Recorder("calls.jsonl")])`. Keys and passwords are masked, and `redact` can
    remove more from every text. A failure to record is logged once, and never reaches the agent.
    """

    def __init__(self, path: str | os.PathLike[str], *, redact: Callable[[str], str] | None = None) -> None:
        self.path = Path(path).expanduser().absolute()
        self._redact = redact
        self._previous: OrderedDict[str, _PreviousCall] = OrderedDict()
        self._lock = threading.Lock()
        self._failing = False

    async def process(self, context: ChatContext, call_next: Callable[[], Awaitable[None]]) -> None:
        # Compaction runs inside `call_next` and may edit the messages, so they are read first.
        given: list[_Entry] = []
        inputs: list[_Entry] = []
        with self._never_failing():
            given = _entries(context.messages)
            inputs = _entries(message for message in context.messages if not provider_of(message))
        started = time.time()

        def record(response: ChatResponse[Any]) -> None:
            with self._never_failing(), self._lock:
                self._record(context, given, inputs, response, started)
                self._failing = False

        await call_next()
        on_response(context, record)

    def _record(
        self,
        context: ChatContext,
        given: list[_Entry],
        inputs: list[_Entry],
        response: ChatResponse[Any],
        started: float,
    ) -> None:
        options = context.options or {}
        conversation = context.session.session_id if context.session else os.urandom(16).hex()
        # If this line cannot be written, the conversation stays forgotten, and its next line starts afresh.
        previous = self._previous.pop(conversation, None)
        sent, reply = _entries(messages_sent(context)), _entries(response.messages)
        fixed_part = {"instructions": instructions_of(options), "tools": tools_of(options)}
        this = _PreviousCall(
            fixed_part=hash(json.dumps(fixed_part, default=str)),
            prompt=hash(tuple(sent)),
            prompt_entries=len(sent),
            characters=sum(entry.characters for entry in (*sent, *reply)),
            reply=hash(reply[-1]) if reply else None,
        )
        line: dict[str, Any] = {
            "cachebench_recorder": FORMAT,
            "conversation": conversation,
            "time": round(started, 3),
            "seconds": round(time.time() - started, 3),
            "model": response.model or model_of(context),
            "usage": _usage(response, options),
        }
        texts: dict[str, Any] = {} if previous and previous.fixed_part == this.fixed_part else fixed_part
        if previous is None:
            history = given[: _after_last_reply(given)] or sent[: _after_last_reply(sent)]
            new = given[_after_last_reply(given) :]
            texts["history"] = _as_json(history)
        else:
            places = [place for place, entry in enumerate(given, 1) if hash(entry) == previous.reply]
            new = given[places[-1] :] if places else inputs
            # A service that stores the history is sent only what is new.
            if not options.get("conversation_id") and hash(tuple(sent[: previous.prompt_entries])) != previous.prompt:
                uncompacted = previous.characters + sum(entry.characters for entry in (*new, *reply))
                line["earlier_messages"] = "shortened" if this.characters < uncompacted else "changed"
        self._append(line | self._masked(texts | {"messages": _as_json(new), "reply": _as_json(reply)}))
        self._previous[conversation] = this
        if len(self._previous) > _REMEMBERED_CONVERSATIONS:
            self._previous.popitem(last=False)

    def _masked(self, value: Any) -> Any:
        if isinstance(value, str):
            return mask(self._redact(value) if self._redact else value)
        if isinstance(value, Mapping):
            return {key: item if key == "role" else self._masked(item) for key, item in value.items()}
        return [self._masked(item) for item in value] if isinstance(value, list | tuple) else value

    def _append(self, line: Mapping[str, Any]) -> None:
        """Write the line in one piece, so that processes can share the file and a crash tears one line at most."""
        data = json.dumps(line, ensure_ascii=False, default=str).encode(errors="replace") + b"\n"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with open(self.path, "a+b", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            if file.tell():
                file.seek(-1, os.SEEK_END)
                if file.read(1) != b"\n":
                    data = b"\n" + data
            file.write(data)

    @contextmanager
    def _never_failing(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._failing:
                logger.warning("Recorder could not write a call to %s: %r", self.path, error)
            self._failing = True


def _after_last_reply(entries: Sequence[_Entry]) -> int:
    return max((place for place, entry in enumerate(entries, 1) if entry.role == "assistant"), default=0)


def _entries(messages: Iterable[Message]) -> list[_Entry]:
    entries = []
    for message in messages:
        contents = message.contents
        for result in (content for content in contents if content.type == "function_result"):
            media = sum(item.type in MEDIA for item in result.items or ())
            entries.append(_Entry("tool", result_text(result), answers_call=result.call_id or "", media=media))
        text = "\n".join(content.text or "" for content in contents if content.type == "text")
        calls = tuple(
            (call.call_id or "", call.name or "", arguments_text(call))
            for call in contents
            if call.type == "function_call"
        )
        media = sum(content.type in MEDIA for content in contents)
        if text or calls or media:
            entries.append(_Entry(str(message.role), text, calls, media=media))
    return entries


def _as_json(entries: Iterable[_Entry]) -> list[dict[str, Any]]:
    logged = [{key: value for key, value in entry._asdict().items() if value} for entry in entries]
    for entry in logged:
        if "calls" in entry:
            entry["calls"] = [dict(zip(("id", "name", "arguments"), call, strict=True)) for call in entry["calls"]]
    return logged


def _usage(response: ChatResponse[Any], options: Mapping[str, Any]) -> dict[str, int]:
    details: Mapping[str, Any] = response.usage_details or {}
    written = details.get("cache_creation_input_token_count")
    usage = {
        "input": input_tokens(response),
        "cached": details.get("cache_read_input_token_count"),
        "written": written,
        "written_1h": _written_for_an_hour(response, options, written) if written else None,
        "output": details.get("output_token_count"),
    }
    return {name: tokens for name, tokens in usage.items() if tokens is not None}


def _written_for_an_hour(response: ChatResponse[Any], options: Mapping[str, Any], written: int) -> int:
    """The clients drop Anthropic's split by lifetime. A stream has no raw response, so there the request tells."""
    split = getattr(getattr(response.raw_representation, "usage", None), "cache_creation", None)
    if split is not None:
        return int(split.ephemeral_1h_input_tokens)
    blocks = options.get("instructions")
    marked = [options, *blocks] if isinstance(blocks, list) else [options]
    lifetimes = {
        part["cache_control"].get("ttl") for part in marked if isinstance(part, Mapping) and part.get("cache_control")
    }
    return written if lifetimes == {"1h"} else 0
