"""Read one message, in the words of whichever framework or provider wrote it."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping

from cachebench.prompts.prompt import PromptMessage, ToolCall, ToolSpec, as_json
from cachebench.traces.fields import Json, first, inner, parsed, read_usage, time_of
from cachebench.traces.model import Entry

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
_PART_TYPE = re.compile(r"(input_|output_)?(text|image|image_url|audio|video|file|document|data|uri|resource)")
# Gemini's and Bedrock's parts have no type: their key tells it.
_TYPE_BY_KEY = {
    **dict.fromkeys(("function_call", "tool_use"), "tool_call"),
    **dict.fromkeys(("function_response", "tool_result"), "tool_result"),
    **dict.fromkeys(("thought", "reasoning_content"), "reasoning"),
    **{key: key for key in ("inline_data", "file_data", "image", "document", "video", "audio", "cache_point")},
}


def is_message(item: object) -> bool:
    if not isinstance(item, Mapping):
        return False
    message = _unwrapped(item)
    return _role(message) is not None or message.get("type") in (*_CALL_TYPES, *_RESULT_TYPES, *_REASONING_TYPES)


def read_message(item: Json, remarks: Counter[str]) -> list[Entry]:
    """Return the tool results in `item`, then the message itself if it has anything else."""
    message = _unwrapped(item)
    role = _role(message)
    if _is_library_summary(message):
        remarks["summaries from earlier compaction left out, in favour of their originals"] += 1
        return []
    content = first(message, *CONTENT_KEYS)
    blocks = list(_output_blocks(content) if role == "tool" else _blocks(content, remarks)) if role else [message]
    legacy_call = [call] if isinstance(call := first(message, "function_call"), Mapping) else []
    listed = [*_listed(first(message, "tool_calls")), *legacy_call]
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
    time = time_of(message, remarks)
    return [Entry(one, time, read_usage(message.get("usage"))) for one in results]


def read_tools(listed: object) -> list[ToolSpec]:
    tools = (one for tool in _listed(listed) for one in _listed(first(tool, "function_declarations")) or [tool])
    specs = (inner(tool, "function", "tool_spec") for tool in tools)
    return [
        ToolSpec(
            _clean(spec["name"]), _clean(spec.get("description") or ""), schema if isinstance(schema, Mapping) else {}
        )
        for spec in specs
        if spec.get("name")
        for schema in [first(spec, "parameters", "input_schema")]
    ]


def _unwrapped(item: Json) -> Json:
    """Logs often wrap the message in an envelope that has the time. ShareGPT gives a tool call a role."""
    if item.get("from") == "function_call" and isinstance(calls := parsed(item.get("value")), dict | list):
        return {"role": "assistant", "tool_calls": _as_list(calls)}
    wrapped = next((item[key] for key in _WRAPPERS if isinstance(item.get(key), Mapping)), None)
    if wrapped is None or "role" in item:
        return item
    return {**{key: value for key, value in item.items() if key not in _WRAPPERS}, **wrapped}


def _role(message: Json) -> str | None:
    for key in ROLE_KEYS:
        value = message.get(key)
        name = first(value, "value", "role") if isinstance(value, Mapping) else value
        if isinstance(name, str) and (role := _ROLES.get(name.strip().lower())):
            # A tool's schema has the type "function" too.
            return role if key != "type" or any(name in message for name in CONTENT_KEYS) else None
    return None


def _kind(block: Json) -> str:
    return str(block.get("type") or next((kind for key, kind in _TYPE_BY_KEY.items() if first(block, key)), ""))


def _is_library_summary(message: Json) -> bool:
    properties = message.get("additional_properties")
    group = properties.get("_group") if isinstance(properties, Mapping) else None
    return isinstance(group, Mapping) and bool(group.get("_summary_of_message_ids"))


def _listed(value: object) -> list[Json]:
    items = parsed(value)
    return [item for item in items if isinstance(item, Mapping)] if isinstance(items, list) else []


def _blocks(content: object, remarks: Counter[str]) -> Iterator[Json]:
    if isinstance(content, Mapping) and isinstance(content.get("parts"), list):
        content = content["parts"]
    for block in _as_list(content):
        if isinstance(block, Mapping) and (_kind(block) or "text" in block):
            yield block
        else:
            remarks["parts of no known type played as JSON text"] += isinstance(block, Mapping)
            yield _as_text(block)


def _output_blocks(output: object) -> Iterator[Json]:
    """A tool may return any object, and its keys do not then mean what a part's would."""
    for part in _as_list(output):
        if isinstance(part, Mapping) and not _is_part(part):
            yield _as_text(part)
        else:
            yield from _blocks([part] if isinstance(part, list) else part, Counter())


def _is_part(block: Json) -> bool:
    given = [key for key, value in block.items() if value is not None]
    if "type" not in block:
        return "parts" in block or (len(given) == 1 and bool(_kind(block) or given == ["text"]))
    return _kind(block) in _RESULT_TYPES or bool(_PART_TYPE.fullmatch(_kind(block)))


def _as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _as_text(value: object) -> Json:
    return {"text": value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)}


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
    call = inner(block, "function", "function_call", "tool_use")
    name = first(call, "name", "tool_name", "function") or "tool"
    arguments = as_json(first(call, "arguments", "input", "args"))
    # The framework runs a tool only if its arguments are an object.
    whole = arguments if isinstance(parsed(arguments), dict) else json.dumps({"input": arguments}, ensure_ascii=False)
    return ToolCall(_call_id(block) or _call_id(call) or str(block.get("id") or ""), _clean(name), _clean(whole))


def _result(block: Json, remarks: Counter[str]) -> PromptMessage:
    result = inner(block, "function_response", "tool_result")
    output = first(result, "items", "output", "content", "result", "response", "exception")
    return PromptMessage("tool", _text(list(_output_blocks(output)), remarks), answers_call=_call_id(result))


def _call_id(holder: Json) -> str:
    found = first(holder, "tool_call_id", "tool_call_ids", "tool_use_id", "call_id")
    return str((found[0] if found else "") if isinstance(found, list) else found or "")


def _clean(text: object) -> str:
    """JSON can hold half a surrogate pair, which no encoder accepts."""
    return str(text).encode(errors="replace").decode()
