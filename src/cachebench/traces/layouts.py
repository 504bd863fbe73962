"""Find the conversations in a parsed document, wherever its layout keeps them."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cachebench.errors import InputError
from cachebench.prompts.prompt import PromptMessage
from cachebench.traces.dialects import CONTENT_KEYS, ROLE_KEYS, is_message, read_message, read_tools
from cachebench.traces.fields import Json, first, inner, parsed, read_usage, spellings, time_of
from cachebench.traces.model import Entry, Recording

MAX_DEPTH = 12
MESSAGE_KEYS = ("messages", "history", "traj", "conversations", "conversation", "chat", "input", "contents", "items")
CONVERSATION_KEYS = ("conversation_id", "conversation", "session_id", "thread_id", "chat_id", "trace_id")
_REPLY_KEYS = ("response", "completion", "reply", "answer", "output")
_ID_KEY = re.compile(r"id$|ticket|session|thread|dialog|case", re.IGNORECASE)


def recordings_in(document: Any, name: str, skipped: list[str], depth: int = 0) -> Iterator[Recording]:
    """Yield each conversation. `skipped` gathers the names of list entries that hold none."""
    if depth > MAX_DEPTH:
        return
    if isinstance(document, Mapping):
        yield from _in_object(document, name, skipped, depth)
    elif isinstance(document, list) and _is_flat(document):
        groups = _grouped(document)
        for key, items in groups.items():
            yield _recording(items, name if len(groups) == 1 else f"{name}#{key}", {})
    elif isinstance(document, list):
        found = [
            list(recordings_in(item, f"{name}#{index}", skipped, depth + 1)) for index, item in enumerate(document, 1)
        ]
        if any(found):
            skipped += [f"{name}#{index}" for index, some in enumerate(found, 1) if not some]
        yield from (recording for some in found for recording in some)


def describe(document: Any) -> str:
    """Say what a document that holds no conversation does hold."""
    if isinstance(document, Mapping):
        return f"an object with the keys {', '.join(map(str, list(document)[:12])) or '(none)'}"
    if isinstance(document, list):
        return (
            f"a list of {len(document)} entries, the first being {describe(document[0])}"
            if document
            else "an empty list"
        )
    return f"the value {document!r:.40}"


def _is_flat(items: Sequence[Any]) -> bool:
    """Whether `items` are the messages of a conversation, rather than holders of conversations."""
    if any(isinstance(item, Mapping) and not is_message(item) and _message_list(item) for item in items):
        return False
    return any(is_message(item) or _is_prompt(item) for item in items)


def _is_prompt(item: object) -> bool:
    return isinstance(item, Mapping) and isinstance(item.get("prompt"), str | int | float) and not is_message(item)


def _message_list(holder: Json) -> list[Any] | None:
    lists = (parsed(holder.get(key)) for key in (*MESSAGE_KEYS, "prompt"))
    found = next((items for items in lists if isinstance(items, list) and any(map(is_message, items))), None)
    # With no role that is known, these are still messages, and must be refused rather than passed over.
    named = holder["messages"] if isinstance(holder.get("messages"), list) else []
    return found or (named if any(isinstance(one, Mapping) and "content" in one for one in named) else None)


def _grouped(items: Sequence[Any]) -> dict[str, list[Any]]:
    """A row that leaves its conversation's id blank belongs with the row above."""
    groups: dict[str, list[Any]] = {}
    key = None
    for item in items:
        given = first(item, *CONVERSATION_KEYS) if isinstance(item, Mapping) else None
        key = key if given is None else given
        groups.setdefault(str(key), []).append(item)
    return groups


def _in_object(holder: Json, name: str, skipped: list[str], depth: int) -> Iterator[Recording]:
    if isinstance(request := holder.get("request"), Mapping) and _message_list(request):
        holder = {**holder, **request}
    if items := _message_list(holder):
        recording = _recording([*_system_of(holder), *items, *_replies_of(holder)], name, holder)
        yield _with_model_events(recording, holder.get("events"))
    elif steps := _steps_of(holder.get("trajectory")):
        yield _recording(steps, name, holder)
    elif is_message(holder) or (depth == 0 and _is_prompt(holder)):
        yield from [_recording([holder], name, {})] if depth == 0 else []
    else:
        # An Inspect log has messages beside its samples too, in its plan.
        for value in [holder["samples"]] if "samples" in holder else holder.values():
            yield from recordings_in(value, name, skipped, depth + 1)


def _system_of(holder: Json) -> list[Json]:
    system = first(holder, "system", "instructions", "system_prompt", "system_instruction", "system_message")
    is_content = isinstance(system, str | list) or (isinstance(system, Mapping) and "parts" in system)
    return [{"role": "system", "content": system}] if is_content else []


def _replies_of(holder: Json) -> list[Json]:
    """Return the reply that a logged request keeps beside its messages."""
    response = inner(holder, "response")
    choices = response.get("choices")
    output = choices[:1] if isinstance(choices, list) else first(response, "output", "completion")
    replies = output if isinstance(output, list) else [response] if response is not holder else []
    return [{"usage": response.get("usage"), **reply} for reply in replies if is_message(reply)]


def _steps_of(trajectory: object) -> list[Json]:
    """Early SWE-agent files may have only steps: a response, and what the environment made of it."""
    steps = [step for step in trajectory if isinstance(step, Mapping)] if isinstance(trajectory, list) else []
    return [
        message
        for step in steps
        if "observation" in step and (said := first(step, "response", "action"))
        for message in ({"role": "assistant", "content": said}, {"role": "user", "content": step["observation"]})
    ]


def _recording(items: Sequence[Any], name: str, holder: Json) -> Recording:
    models = (one.get("model") for one in (holder, *items) if isinstance(one, Mapping))
    tools = first(holder, "tools", "functions") or inner(holder, "tool_config").get("tools")
    recording = Recording(name, tools=read_tools(tools))
    response = holder["response"] if isinstance(holder.get("response"), Mapping) else {}
    recording.time = time_of(holder, recording.remarks) or time_of(response, recording.remarks)
    recording.usage = read_usage(holder.get("usage"))
    recording.model = next((model for model in models if isinstance(model, str) and model), None)
    for number, item in enumerate(items, 1):
        if is_message(item):
            recording.entries += read_message(item, recording.remarks)
        elif _is_prompt(item):
            reply = first(item, *_REPLY_KEYS)
            recording.entries += read_message({**item, "role": "user", "content": item["prompt"]}, recording.remarks)
            if reply is not None:
                recording.entries += read_message({**item, "role": "assistant", "content": reply}, recording.remarks)
        else:
            _pass_over(item, number, recording)
    if column := _unused_id(items):
        remark = f"values of {column:.40} played as one conversation: if each is its own, rename it conversation_id"
        recording.remarks[remark] = len({str(item[column]) for item in items})
    return recording


def _unused_id(items: Sequence[Any]) -> str | None:
    """Return a key that every message has, and that seems to tell conversations apart."""
    if not items or not all(isinstance(item, Mapping) for item in items):
        return None
    for key in items[0]:
        if _ID_KEY.search(str(key)) and key not in spellings(CONVERSATION_KEYS) and all(key in item for item in items):
            sizes = Counter(str(item[key]) for item in items)
            if len(sizes) > 1 and min(sizes.values()) > 1:
                return str(key)
    return None


def _pass_over(item: Any, number: int, recording: Recording) -> None:
    """Logs mix events with their messages. But what looks like a message must be read, or refused."""
    if isinstance(item, Mapping) and "type" not in item and (first(item, *ROLE_KEYS) or first(item, *CONTENT_KEYS)):
        place = f"line {item['_line']}" if "_line" in item else f"message {number}"
        raise InputError(
            f"{recording.name}, {place}: the role {first(item, *ROLE_KEYS)!r:.40} is none of system, user, "
            "assistant and tool; rename it."
        )
    recording.remarks["entries that are no messages left out"] += 1


def _with_model_events(recording: Recording, events: object) -> Recording:
    """An Inspect sample keeps each call's time, usage and tools in its events."""
    listed = events if isinstance(events, list) else []
    calls = [event for event in listed if isinstance(event, Mapping) and event.get("event") == "model"]
    calls = [call for call in calls if not call.get("error")]
    replies = [index for index, entry in enumerate(recording.entries) if entry.message.role == "assistant"]
    if calls:
        recording.tools = recording.tools or read_tools(calls[0].get("tools"))
    if len(calls) != len(replies):
        recording.remarks["model events ignored, since they do not match the replies"] += len(calls)
        return recording
    for index, call in zip(replies, calls, strict=True):
        message: PromptMessage = recording.entries[index].message
        usage = call["output"].get("usage") if isinstance(call.get("output"), Mapping) else None
        recording.entries[index] = Entry(message, time_of(call, recording.remarks), read_usage(usage))
    return recording
