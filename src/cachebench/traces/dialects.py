"""Read one message, in the words of whichever framework or provider wrote it."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from cachebench.prompt import PromptMessage, ToolCall, ToolSpec, as_json
from cachebench.traces.model import Entry, RecordedUsage

type Json = Mapping[str, Any]

_ROLES = {
    alias: role
    for role, aliases in {
        "system": "system developer",
        "user": "user human customer",
        "assistant": "assistant ai gpt model bot agent",
        "tool": "tool function observation ipython environment",
    }.items()
    for alias in aliases.split()
}
ROLE_KEYS = ("role", "from", "speaker", "sender", "author", "type")
CONTENT_KEYS = ("content", "contents", "parts", "text", "value", "message")
_WRAPPERS = ("message", "payload", "data", "kwargs")
_CALL_TYPES = ("function_call", "tool_use", "tool_call", "tool-call", "custom_tool_call", "server_tool_use")
_RESULT_TYPES = ("function_call_output", "function_result", "tool_result", "tool-result", "custom_tool_call_output")
_REASONING_TYPES = ("reasoning", "text_reasoning", "thinking", "redacted_thinking")
_TIME_KEYS = ("timestamp", "created_at", "create_time", "time", "ts")
_LATEST_SECONDS = 1e11


def first(holder: Json, *keys: str) -> Any:
    return next((holder[key] for key in keys if holder.get(key) not in (None, "")), None)


def is_message(item: object) -> bool:
    if not isinstance(item, Mapping):
        return False
    message = _unwrapped(item)
    return _role(message) is not None or _kind(message) in (*_CALL_TYPES, *_RESULT_TYPES, *_REASONING_TYPES)


def read_message(item: Json, remarks: Counter[str]) -> list[Entry]:
    """Return the tool results in `item`, then the message itself if it has anything else."""
    message = _unwrapped(item)
    role = _role(message)
    if _is_library_summary(message):
        remarks["summaries from earlier compaction left out, in favour of their originals"] += 1
        return []
    blocks = list(_blocks(first(message, *CONTENT_KEYS))) if role else [message]
    legacy_call = [call] if isinstance(call := message.get("function_call"), Mapping) else []
    listed = [*_listed(message.get("tool_calls")), *legacy_call]
    calls = tuple(map(_call, [*(block for block in blocks if _kind(block) in _CALL_TYPES), *listed]))
    results = [_result(block, remarks) for block in blocks if _kind(block) in _RESULT_TYPES]
    text = _text([block for block in blocks if _kind(block) not in (*_CALL_TYPES, *_RESULT_TYPES)], remarks)
    if role == "tool" and (text or not results):
        failure = message["error"].get("message") if isinstance(message.get("error"), Mapping) else None
        results.append(PromptMessage("tool", text or _clean(failure or ""), answers_call=_call_id(message)))
    elif text or calls or (role == "assistant" and not blocks):
        results.append(PromptMessage("assistant" if calls else role or "assistant", text, calls))
    elif role and not results:
        remarks["messages with no text left out"] += 1
    return [Entry(one, read_time(first(message, *_TIME_KEYS)), read_usage(message.get("usage"))) for one in results]


def read_tools(listed: object) -> list[ToolSpec]:
    specs = (tool["function"] if isinstance(tool.get("function"), Mapping) else tool for tool in _listed(listed))
    return [
        ToolSpec(
            _clean(spec["name"]), _clean(spec.get("description") or ""), schema if isinstance(schema, Mapping) else {}
        )
        for spec in specs
        if spec.get("name")
        for schema in [first(spec, "parameters", "input_schema")]
    ]


def read_time(value: object) -> float | None:
    with suppress(ValueError, TypeError, OverflowError):
        seconds = float(value)  # type: ignore[arg-type]
        while math.isfinite(seconds) and seconds > _LATEST_SECONDS:  # Milliseconds, or finer.
            seconds /= 1000
        return seconds if math.isfinite(seconds) else None
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(str(value).strip())
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    return None


def read_usage(usage: object) -> RecordedUsage | None:
    if not isinstance(usage, Mapping) or not isinstance(sent := first(usage, "input_tokens", "prompt_tokens"), int):
        return None
    details = first(usage, "prompt_tokens_details", "input_tokens_details")
    read = details.get("cached_tokens") if isinstance(details, Mapping) else None
    read = first(usage, "input_tokens_cache_read", "cache_read_input_tokens") if read is None else read
    # Anthropic's input count leaves the cache out.
    apart = (usage.get(key) for key in ("cache_read_input_tokens", "cache_creation_input_tokens"))
    return RecordedUsage(
        sent + sum(count for count in apart if isinstance(count, int)), read if isinstance(read, int) else None
    )


def parsed(value: Any) -> Any:
    """Return the list or object that `value` holds as JSON text, or else `value`."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            return json.loads(value)
    return value


def _unwrapped(item: Json) -> Json:
    """Logs often wrap the message in an envelope that has the time."""
    inner = next((item[key] for key in _WRAPPERS if isinstance(item.get(key), Mapping)), None)
    if inner is None or "role" in item:
        return item
    return {**{key: value for key, value in item.items() if key not in _WRAPPERS}, **inner}


def _role(message: Json) -> str | None:
    for key in ROLE_KEYS:
        value = message.get(key)
        name = first(value, "value", "role") if isinstance(value, Mapping) else value
        if isinstance(name, str) and (role := _ROLES.get(name.strip().lower())):
            # A tool's schema has the type "function" too.
            return role if key != "type" or any(name in message for name in CONTENT_KEYS) else None
    return None


def _kind(block: Json) -> str:
    gemini = "tool_call" if "functionCall" in block else "tool_result" if "functionResponse" in block else ""
    return gemini or str(block.get("type") or "")


def _is_library_summary(message: Json) -> bool:
    properties = message.get("additional_properties")
    group = properties.get("_group") if isinstance(properties, Mapping) else None
    return isinstance(group, Mapping) and bool(group.get("_summary_of_message_ids"))


def _listed(value: object) -> list[Json]:
    items = parsed(value)
    return [item for item in items if isinstance(item, Mapping)] if isinstance(items, list) else []


def _blocks(content: object) -> Iterator[Json]:
    if isinstance(content, Mapping) and isinstance(content.get("parts"), list):
        content = content["parts"]
    for block in content if isinstance(content, list) else [] if content is None else [content]:
        if isinstance(block, Mapping) and (_kind(block) or "text" in block):
            yield block
        else:
            yield {"text": block if isinstance(block, str) else json.dumps(block, ensure_ascii=False, default=str)}


def _text(blocks: list[Json], remarks: Counter[str]) -> str:
    texts = []
    for block in blocks:
        if _kind(block) in _REASONING_TYPES:
            remarks["reasoning parts left out"] += 1
        elif isinstance(text := first(block, "text", "refusal"), Mapping | str):
            texts.append(str(text.get("value", "")) if isinstance(text, Mapping) else text)
        elif _kind(block) not in ("", "text", "usage"):
            remarks[f"parts of type {_clean(_kind(block))[:30]} left out, having no text"] += 1
    return _clean("\n".join(texts))


def _call(block: Json) -> ToolCall:
    inner = first(block, "function", "functionCall")
    call = inner if isinstance(inner, Mapping) else block
    name = first(call, "name", "toolName", "function") or "tool"
    arguments = as_json(first(call, "arguments", "input", "args"))
    # The framework runs a tool only if its arguments are an object.
    whole = arguments if isinstance(parsed(arguments), dict) else json.dumps({"input": arguments}, ensure_ascii=False)
    return ToolCall(str(first(block, "call_id", "toolCallId", "id") or ""), _clean(name), _clean(whole))


def _result(block: Json, remarks: Counter[str]) -> PromptMessage:
    output = first(block, "items", "output", "content", "result", "functionResponse", "exception")
    return PromptMessage("tool", _text(list(_blocks(output)), remarks), answers_call=_call_id(block))


def _call_id(holder: Json) -> str:
    found = first(holder, "tool_call_id", "tool_call_ids", "tool_use_id", "call_id", "toolCallId")
    return str((found[0] if found else "") if isinstance(found, list) else found or "")


def _clean(text: object) -> str:
    """JSON can hold half a surrogate pair, which no encoder accepts."""
    return str(text).encode(errors="replace").decode()
