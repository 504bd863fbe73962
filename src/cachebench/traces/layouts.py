"""Find the conversations among plain messages, wherever a file's layout keeps them."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from cachebench.english import counted
from cachebench.errors import InputError
from cachebench.traces.builder import TraceBuilder
from cachebench.traces.dialects import CONTENT_KEYS, ROLE_KEYS, is_message, read_instructions, read_message, unwrapped
from cachebench.traces.fields import Json, first, holds, inner, label, object_at, objects, parsed, spellings
from cachebench.traces.logs import Log
from cachebench.traces.model import Trace, TraceCall
from cachebench.traces.requests import LoggedRequest
from cachebench.traces.snapshots import Snapshot
from cachebench.traces.tables import MESSAGE_KEYS, SESSION_KEYS
from cachebench.traces.usage import call_of, fill_in
from cachebench_agent.wire.usage import read_usage, token_count

MAX_DEPTH = 12
# Under this key, a translated reply may have the instructions that its request was sent with.
SENT_INSTRUCTIONS = "_instructions"

type Translate = Callable[[Json], list[Json] | None]

# A trace id groups messages, but cannot link requests: each turn may have its own.
_GROUP_KEYS = (*SESSION_KEYS, "trace_id")
_REPLY_KEYS = ("response", "completion", "reply", "answer", "output")
_SYSTEM_KEYS = ("system", "instructions", "system_prompt", "system_instruction", "system_message")
_ID_KEY = re.compile(r"id$|ticket|session|thread|dialog|case", re.IGNORECASE)
_INPUT_COUNT_KEY = re.compile(r"(input|prompt)_?token(s|_?count)", re.IGNORECASE)
_COUNT_KEY = re.compile(r"token|cach|count", re.IGNORECASE)
_SPEECH_TYPE = re.compile(r"assistant|reply|response|(tool|function).?(call|use|result|output)", re.IGNORECASE)


def conversations_in(log: Log, translate: Translate | None = None) -> Iterator[Snapshot | LoggedRequest]:
    """Yield what `log` holds. `translate` turns a format's own message into plain ones, and gives None for the rest."""
    has_usage = False
    for found in _found_in(log, translate):
        calls = [found.call] if isinstance(found, LoggedRequest) else [found.beside, *found.trace.calls]
        has_usage = has_usage or any(call.input is not None for call in calls)
        if isinstance(found, LoggedRequest) or not found.is_empty:
            yield found
    if not has_usage and holds(log.opening, _counts_input):
        log.warn(f"{log.file} has token counts, but not where they are read: put each call's under usage in its reply.")


def _counts_input(holder: Json) -> bool:
    return any(token_count(value) and _INPUT_COUNT_KEY.fullmatch(key) for key, value in holder.items())


def _found_in(log: Log, translate: Translate | None) -> Iterator[Snapshot | LoggedRequest]:
    search, others = _Search(log), []
    alone, any_holder = len(log.opening) == 1, False
    for number, value in enumerate(log.values(), 1):
        name = log.file if alone else f"{log.file}#{number}"
        for record in _translated([value], translate) if translate else [value]:
            if _is_holder(record):
                any_holder = True
                yield from search.within(record, name, 1)
            else:
                others.append((name, record))
    records = [record for _, record in others]
    if not any_holder and _is_flat(records):
        yield from search.within(records, log.file, 0)
        return
    for name, record in others:
        found = list(search.within(record, name, 1))
        search.skipped += [] if found else [name]
        any_holder = any_holder or bool(found)
        yield from found
    if any_holder and (skipped := search.skipped):
        log.warn(f"Left out {counted(len(skipped), 'entry', 'entries')} with no conversation, from {skipped[0]} on.")


def is_asked(item: Json) -> bool:
    """Whether `item` is, or directly holds, something said to a model. Replies alone are no conversation."""
    if not is_message(item):
        return _is_holder(item) or _is_prompt(item)
    return any(message.role != "assistant" and message.text for message in read_message(item, Counter()))


def request_of(log: Log, name: str, body: Json, response: Json, beside: TraceCall | None = None) -> LoggedRequest:
    """Return a request to a provider's API with its response. `beside` is what the log says about the call."""
    remarks = Counter[str]()
    call = call_of(response, remarks)
    if beside is not None:
        call.time = call.time if beside.time is None else beside.time
        fill_in(call, beside)
    call.model = call.model or label(first(body, "model", "model_id"))
    request = LoggedRequest(log.file, log.format, call, name, tools=log.pool.tools(_tools_of(body)), remarks=remarks)
    request.response_id = label(first(response, "id", "response_id"))
    request.follows = label(body.get("previous_response_id"))
    if request.response_id and call.input is not None:
        call.key = hash((request.response_id, call.time, call.input, call.output))
    asked = first(body, "input", "prompt")
    sent = _message_list(body) or ([{"role": "user", "content": asked}] if isinstance(asked, str) else [])
    log.pool.fill(request, sent, replies_in(response), first(body, *_SYSTEM_KEYS))
    return request


def replies_in(response: Json) -> list[Json]:
    """Return the messages of a response, in the form of any provider's API."""
    if choices := objects(first(response, "choices", "candidates")):
        reply = object_at(first(choices[0], "message", "content"))
        return [{"role": "assistant", **reply} if reply else {"role": "assistant", "content": choices[0].get("text")}]
    output = first(response, "output", "completion", "messages")
    if isinstance(output, str):
        return [{"role": "assistant", "content": output}]
    return [one for one in objects(output) or [object_at(output) or response] if is_message(one)]


class _Search:
    """`skipped` gathers the names of list entries that hold no conversation."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.skipped: list[str] = []

    def within(self, value: Any, name: str, depth: int) -> Iterator[Snapshot | LoggedRequest]:
        if depth > MAX_DEPTH:
            return
        if isinstance(value, dict):
            yield from self._in_object(value, name, depth)
        elif isinstance(value, list) and _is_flat(value):
            groups = _grouped(value)
            for key, items in groups.items():
                # Replies alone, deep in a file, are the responses of some other format and no conversation.
                if depth == 0 or any(map(is_asked, objects(items))):
                    yield self._snapshot(items, name if len(groups) == 1 else f"{name}#{key}", {})
        elif isinstance(value, list):
            found = [list(self.within(item, f"{name}#{number}", depth + 1)) for number, item in enumerate(value, 1)]
            if any(found):
                self.skipped += [f"{name}#{number}" for number, some in enumerate(found, 1) if not some]
            yield from (one for some in found for one in some)

    def _in_object(self, holder: Json, name: str, depth: int) -> Iterator[Snapshot | LoggedRequest]:
        body, response = _body_of(holder), _response_of(holder)
        items = _message_list(body)
        if body is not holder or (items and replies_in(response)):
            yield self._request(holder, holder | body, response, name)
        elif items:
            yield self._snapshot(items, name, holder)
        elif steps := _steps_of(holder.get("trajectory")):
            yield self._snapshot(steps, name, holder)
        elif not is_message(holder):
            for value in holder.values():
                yield from self.within(value, name, depth + 1)

    def _request(self, holder: Json, body: Json, response: Json, name: str) -> LoggedRequest:
        remarks = Counter[str]()
        request = request_of(self.log, name, body, response, call_of(holder, remarks))
        request.remarks += remarks
        request.conversation = label(first(holder, *SESSION_KEYS))
        request.context_window = token_count(holder.get("context_window"))
        return request

    def _snapshot(self, items: Sequence[Any], name: str, holder: Json) -> Snapshot:
        builder = TraceBuilder(trace := Trace(name, self.log.file, self.log.format), self.log.text)
        trace.instructions = read_instructions(first(holder, *_SYSTEM_KEYS))
        trace.tools = self.log.pool.tools(_tools_of(holder))
        beside, reader = call_of(holder, trace.remarks), _MessageReader(builder)
        for number, item in enumerate(items, 1):
            reader.read(item, number)
        reader.finish(beside.model)
        if column := _unused_id(items):
            remark = f"values of {column:.40} played as one conversation: if each is its own, rename it conversation_id"
            trace.remarks[remark] = len({str(item[column]) for item in items})
        return Snapshot.of(trace, beside)


class _MessageReader:
    """Reads a list of messages. Each reply is a call, with whatever time, model and usage its message has."""

    def __init__(self, builder: TraceBuilder) -> None:
        self.builder, self.trace = builder, builder.trace
        self._model: str | None = None
        self._system: str | None = None
        self._asked = self._reply_keys_known = False

    def read(self, item: Any, number: int) -> None:
        if is_message(item):
            self._message(item)
        elif _is_prompt(item):
            self._message({**item, "role": "user", "content": item["prompt"]})
            if (reply := first(item, *_REPLY_KEYS)) is not None:
                response = object_at(reply)
                for one in replies_in(response) or [{"role": "assistant", "content": reply}]:
                    self._message({**item, **response, **one})
        else:
            self._pass_over(item, number)

    def finish(self, model: str | None) -> None:
        calls = self.trace.calls
        has_replies = any(message.role == "assistant" for message in self.trace.messages)
        if has_replies and not self._reply_keys_known and all(call.input is None for call in calls):
            raise InputError(
                f"{self.trace.id}: its replies have no text under content, text or parts; rename that key."
            )
        for call in calls:
            call.model = call.model or model or self._model
        if has_replies:
            self.trace.prompt_times.clear()

    def _message(self, item: Json) -> None:
        trace, message = self.trace, unwrapped(item)
        call = call_of(message, trace.remarks)
        if call.input is None:
            # A table has the counts in columns, and Agent Framework has them in a part of the reply.
            parts = (part.get("usage_details") for part in objects(message.get("contents")))
            call.usage = read_usage(next(filter(None, parts), None) or _counts_in(message))
        self._model = self._model or call.model
        # Repeats are found by their text, so it is read even where only the calls are wanted.
        for read in read_message(item, self.builder.replay_remarks):
            if read.role != "assistant":
                self._asked = self._asked or read.role != "system"
                if read.role == "user" and call.time is not None:
                    trace.prompt_times[len(trace.messages)] = call.time
                self.builder.append(read)
                self._system = self._system if trace.calls else trace.instructions
                continue
            self._reply_keys_known |= bool(read.text or read.calls) or any(key in message for key in CONTENT_KEYS)
            last = trace.calls[-1] if trace.calls and trace.calls[-1].reply == len(trace.messages) - 1 else None
            if last and (call.input is None or last.input in (None, call.input)):
                # Some layouts write one reply as several items.
                self.builder.append(read, last.reply)
                fill_in(last, call)
            elif self._asked or read.calls or call.input is not None:
                call.reply = self.builder.append(read)
                self.builder.bill(call)
                if SENT_INSTRUCTIONS in message:
                    instructions = "\n".join(filter(None, (self._system, label(message[SENT_INSTRUCTIONS]))))
                    self.builder.sent_with(call, instructions, trace.tools)
            else:
                self.builder.append(read)

    def _pass_over(self, item: Any, number: int) -> None:
        """Logs mix events with their messages. But what looks like a message must be read, or refused."""
        item = object_at(item)
        place = f"{self.trace.id}, " + (f"line {item['_line']}" if "_line" in item else f"message {number}")
        if "type" not in item and (first(item, *ROLE_KEYS) or first(item, *CONTENT_KEYS)):
            role = first(item, *ROLE_KEYS)
            raise InputError(f"{place}: the role {role!r:.40} is none of system, user, assistant and tool; rename it.")
        if _SPEECH_TYPE.search(kind := label(item.get("type")) or ""):
            raise InputError(f"{place}: an entry of type {kind!r:.40} is from a log format that is not known.")
        self.builder.note("entries that are no messages left out")


def _translated(value: Any, translate: Translate, depth: int = 0) -> Any:
    if depth > MAX_DEPTH or not isinstance(value, dict | list):
        return value
    if isinstance(value, dict):
        return {key: _translated(one, translate, depth + 1) for key, one in value.items()}
    items: list[Any] = []
    for item in value:
        plain = translate(item) if isinstance(item, dict) else None
        items += [_translated(item, translate, depth + 1)] if plain is None else plain
    return items


def _counts_in(row: Json) -> Json:
    return {key: value for key, value in row.items() if _COUNT_KEY.search(key)}


def _is_holder(item: object) -> bool:
    """Whether `item` holds a conversation or a request of its own."""
    if isinstance(item, list):
        return _is_flat(item)
    return isinstance(item, dict) and not is_message(item) and bool(_body_of(item) is not item or _message_list(item))


def _is_flat(items: Sequence[Any]) -> bool:
    """Whether `items` are the messages of a conversation, rather than holders of conversations."""
    if any(isinstance(item, dict) and _is_holder(item) for item in items):
        return False
    return any(is_message(item) or _is_prompt(item) for item in items)


def _is_prompt(item: object) -> bool:
    return isinstance(item, dict) and isinstance(item.get("prompt"), str | int | float) and not is_message(item)


def _body_of(holder: Json) -> Json:
    """Return the request that a log entry wraps, or the entry itself."""
    request = object_at(parsed(first(holder, "request", "request_body", "body")))
    body = object_at(parsed(request.get("body"))) or request
    return body if _message_list(body) or ("model" in body and isinstance(body.get("input"), str)) else holder


def _response_of(holder: Json) -> Json:
    given = parsed(first(holder, "response", "response_body"))
    response = object_at(parsed(object_at(given).get("body"))) or object_at(given)
    return response or {key: holder[key] for key in ("choices", "output", "completion") if objects(holder.get(key))}


def _message_list(holder: Json) -> list[Any] | None:
    lists = (parsed(holder.get(key)) for key in (*MESSAGE_KEYS, "prompt"))
    found = next((items for items in lists if isinstance(items, list) and any(map(is_message, items))), None)
    # With no role that is known, these are still messages, and must be refused rather than passed over.
    named = holder["messages"] if isinstance(holder.get("messages"), list) else []
    return found or (named if any(isinstance(one, dict) and "content" in one for one in named) else None)


def _tools_of(holder: Json) -> object:
    return first(holder, "tools", "functions") or inner(holder, "tool_config").get("tools")


def _grouped(items: Sequence[Any]) -> dict[str, list[Any]]:
    """A row that leaves its conversation's id blank belongs with the row above."""
    groups: dict[str, list[Any]] = {}
    key = None
    for item in items:
        given = label(first(item, *_GROUP_KEYS)) if isinstance(item, dict) else None
        key = key if given is None else given.strip()
        groups.setdefault(str(key), []).append(item)
    return groups


def _steps_of(trajectory: object) -> list[Json]:
    """Early SWE-agent files may have only steps: a response, and what the environment made of it."""
    return [
        message
        for step in objects(trajectory)
        if "observation" in step and (said := first(step, "response", "action"))
        for message in ({"role": "assistant", "content": said}, {"role": "user", "content": step["observation"]})
    ]


def _unused_id(items: Sequence[Any]) -> str | None:
    """Return a key that every message has, and that seems to tell conversations apart."""
    if not items or not all(isinstance(item, dict) for item in items):
        return None
    for key in items[0]:
        if _ID_KEY.search(key) and key not in spellings(_GROUP_KEYS) and all(key in item for item in items):
            sizes = Counter(str(item[key]) for item in items)
            if len(sizes) > 1 and min(sizes.values()) > 1:
                return str(key)
    return None
