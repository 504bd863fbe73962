"""Read one message, in the words of whichever framework or provider wrote it."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from cachebench.errors import InputError
from cachebench.traces.fields import Json, Keys, as_list, clean, first, inner, label, object_at, objects, parsed
from cachebench_agent.conversation import Message, ToolCall, ToolSpec, arguments_text

ROLE_KEYS = ("role", "from", "speaker", "sender", "author", "type")
CONTENT_KEYS = ("content", "contents", "parts", "text", "value", "message")
MAX_ARGUMENT_DEPTH = 64

_ROLES = {
    alias: role
    for role, aliases in {
        "system": "system developer systemmessage",
        "user": "user human customer humanmessage",
        "assistant": "assistant ai gpt model bot agent aimessage aimessagechunk",
        "tool": "tool function observation ipython environment toolresult toolmessage",
    }.items()
    for alias in aliases.split()
}
_WRAPPERS = ("message", "payload", "data", "kwargs")
# Types are compared in lower case without separators, so that tool_call, tool-call and toolCall are one.
_CALL_TYPES = {"functioncall", "tooluse", "toolcall", "customtoolcall", "servertooluse", "mcptooluse"}
_CALL_TYPES |= {"localshellcall", "shellcall", "applypatchcall", "computercall", "toolsearchcall"}
_RESULT_TYPES = {"functionresult", "toolresult", "toolcallresponse", "mcptoolresult", "toolsearchoutput"}
_RESULT_TYPES |= {f"{kind}output" for kind in _CALL_TYPES}
_REASONING_TYPES = {"reasoning", "textreasoning", "thinking", "redactedthinking"}
_ITEM_TYPES = _CALL_TYPES | _RESULT_TYPES | _REASONING_TYPES
_PART_TYPE = re.compile(r"(input|output)?(text|image|imageurl|audio|video|file|document|data|uri|resource)")
# Gemini's and Bedrock's parts have no type: their key tells it.
_TYPE_BY_KEY = {
    **dict.fromkeys(("function_call", "tool_use"), "tool_call"),
    **dict.fromkeys(("function_response", "tool_result"), "tool_result"),
    **dict.fromkeys(("thought", "reasoning_content"), "reasoning"),
    **{key: key for key in ("inline_data", "file_data", "image", "document", "video", "audio", "cache_point")},
}
_MESSAGE = Keys(
    content=" ".join(CONTENT_KEYS), calls="tool_calls", call="function_call", properties="additional_properties"
)


def is_message(item: object) -> bool:
    if not isinstance(item, dict):
        return False
    message = unwrapped(item)
    return _role(message) is not None or ("type" in message and _kind(message) in _ITEM_TYPES)


def read_message(item: Json, remarks: Counter[str]) -> list[Message]:
    """Return the tool results in `item`, then the message itself if it has anything else."""
    message = unwrapped(item)
    role, facts = _role(message), _MESSAGE(message)
    if "properties" in facts and object_at(facts, "properties", "_group").get("_summary_of_message_ids"):
        remarks["summaries from earlier compaction left out, in favour of their originals"] += 1
        return []
    content = facts.get("content")
    blocks = list(_output_blocks(content) if role == "tool" else _blocks(content, remarks)) if role else [message]
    calls, results, others = [], [], []
    for block in blocks:
        if (kind := _kind(block)) in _CALL_TYPES:
            calls.append(_call(block, remarks))
        elif kind in _RESULT_TYPES:
            results.append(_result(block, remarks))
        else:
            others.append(block)
    if "calls" in facts or "call" in facts:
        # LangChain has a call both among the parts and in a list of its own.
        in_parts = {call.id for call in calls if call.id}
        listed = [*objects(facts.get("calls")), *objects([facts.get("call")])]
        calls += [call for block in listed if (call := _call(block, remarks)).id not in in_parts]
    text = _text(others, remarks) if others else ""
    if role == "tool" and (text or not results):
        failure = object_at(message, "error").get("message")
        results.append(Message("tool", text or clean(failure or ""), (), _call_id(message), _is_failure(message)))
    elif text or calls or (role == "assistant" and not blocks):
        results.append(Message("assistant" if calls else role or "assistant", text, tuple(calls)))
    elif role and not results:
        remarks["messages with no text left out"] += 1
    return results


def read_instructions(content: object) -> str | None:
    """Return a system prompt, given as text or as parts."""
    is_content = isinstance(content, str | list) or (isinstance(content, dict) and "parts" in content)
    return (_text(list(_blocks(content, Counter())), Counter()) or None) if is_content else None


def read_tools(listed: object) -> tuple[ToolSpec, ...]:
    tools = (one for tool in objects(listed) for one in objects(first(tool, "function_declarations")) or [tool])
    specs = (inner(tool, "function", "tool_spec") for tool in tools)
    return tuple(
        ToolSpec(clean(spec["name"]), clean(spec.get("description") or ""), {} if _is_deep(schema) else schema)
        for spec in specs
        if spec.get("name")
        for schema in [object_at(parsed(first(spec, "parameters", "input_schema", "parameters_json_schema")))]
    )


def joined(reply: Message, more: Message) -> Message:
    """Return one reply from two of its pieces."""
    return Message("assistant", "\n".join(filter(None, (reply.text, more.text))), reply.calls + more.calls)


def unwrapped(item: Json) -> Json:
    """Logs often wrap the message in an envelope that has the time. ShareGPT gives a tool call a role."""
    if "role" in item:
        return item
    if item.get("from") == "function_call" and isinstance(calls := parsed(item.get("value")), dict | list):
        return {"role": "assistant", "tool_calls": as_list(calls)}
    wrapped: Json | None = next((item[key] for key in _WRAPPERS if isinstance(item.get(key), dict)), None)
    if wrapped is None:
        return item
    envelope = {key: value for key, value in item.items() if key not in _WRAPPERS}
    if "lc" in item and as_list(item.get("id")):
        # LangChain names the class of a serialised message at the end of its id.
        envelope = {"type": as_list(item["id"])[-1]}
    return envelope | wrapped


def _role(message: Json) -> str | None:
    for key in ROLE_KEYS:
        value = message.get(key)
        name = first(value, "value", "role") if isinstance(value, dict) else value
        if isinstance(name, str) and (role := _ROLES.get(name.strip().lower())):
            # A tool's schema has the type "function" too.
            return role if key != "type" or any(name in message for name in CONTENT_KEYS) else None
    return None


def _type(block: Json) -> str:
    named = block.get("type") or block.get("$type")
    return str(named or next((kind for key, kind in _TYPE_BY_KEY.items() if first(block, key)), ""))


def _kind(block: Json) -> str:
    return _folded(_type(block))


@lru_cache(maxsize=256)
def _folded(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


def _blocks(content: object, remarks: Counter[str]) -> Iterator[Json]:
    if isinstance(content, dict) and isinstance(content.get("parts"), list):
        content = content["parts"]
    for block in as_list(content):
        if isinstance(block, dict) and ("text" in block or _type(block)):
            yield block
        else:
            if isinstance(block, dict):
                remarks["parts of no known type played as JSON text"] += 1
            yield _as_text(block)


def _output_blocks(output: object) -> Iterator[Json]:
    """A tool may return any object, and its keys do not then mean what a part's would."""
    if isinstance(output, dict) and output.keys() == {"type", "value"}:  # The Vercel AI SDK's wrapper.
        output = output["value"]
    if isinstance(output, str):
        yield {"type": "text", "text": output}
        return
    parts = as_list(output)
    if not any(isinstance(part, dict) and _is_part(part) for part in parts) and len(parts) > 1:
        parts = parts if all(isinstance(part, str) for part in parts) else [_as_text(parts)]
    for part in parts:
        if isinstance(part, dict) and not _is_part(part):
            yield _as_text(part)
        else:
            yield from _blocks([part] if isinstance(part, list) else part, Counter())


def _is_part(block: Json) -> bool:
    if "type" not in block and "$type" not in block:
        given = [key for key, value in block.items() if value is not None]
        return "parts" in block or (len(given) == 1 and bool(_type(block) or given == ["text"]))
    return _kind(block) in _RESULT_TYPES or bool(_PART_TYPE.fullmatch(_kind(block)))


def _as_text(value: object) -> Json:
    return {"text": value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)}


def _text(blocks: list[Json], remarks: Counter[str]) -> str:
    texts = []
    for block in blocks:
        kind = _kind(block)
        text = first(block, "text", "content") if kind == "text" else first(block, "text", "refusal")
        if kind in _REASONING_TYPES:
            remarks["reasoning parts left out"] += 1
        elif isinstance(text, dict | str):
            texts.append(str(text.get("value", "")) if isinstance(text, dict) else text)
        elif "toolCallId" in block and "state" in block:
            raise InputError(f"a part of type {_type(block)!r:.40} is a tool call in a form that is not known here")
        elif kind not in ("", "text", "usage"):
            remarks[f"parts of type {clean(_type(block))[:30]} left out, having no text"] += 1
    return clean("\n".join(texts))


def _call(block: Json, remarks: Counter[str]) -> ToolCall:
    call = inner(block, "function", "function_call", "tool_use")
    built_in = _type(block).removesuffix("_call") if _type(block).endswith("_call") and "call_id" in block else None
    name = first(call, "name", "tool_name", "function_name", "function") or built_in or "tool"
    given = first(call, "arguments", "input", "args", "action", "operation")
    value = parsed(given)
    arguments = arguments_text(given)
    if too_deep := arguments.count("[") + arguments.count("{") >= MAX_ARGUMENT_DEPTH and _is_deep(value):
        remarks[f"tool arguments nested over {MAX_ARGUMENT_DEPTH} deep played as text"] += 1
    # The framework runs a tool only if its arguments are an object.
    if given and (too_deep or not isinstance(value, dict)):
        arguments = json.dumps({"input": arguments}, ensure_ascii=False)
    call_id = _call_id(block) or _call_id(call) or label(block.get("id") or call.get("id")) or ""
    return ToolCall(call_id, clean(name), clean(arguments))


def _is_deep(value: Any) -> bool:
    """Whatever walks a replayed value later does so by recursion."""
    level = [value]
    for _ in range(MAX_ARGUMENT_DEPTH):
        level = [
            child
            for one in level
            if isinstance(one, dict | list)
            for child in (one.values() if isinstance(one, dict) else one)
        ]
        if not level:
            return False
    return True


def _result(block: Json, remarks: Counter[str]) -> Message:
    result = inner(block, "function_response", "tool_result")
    output = first(result, "items", "output", "content", "result", "response", "exception", "tools")
    call_id = _call_id(result) or ("" if "output" in result else label(result.get("id")) or "")
    return Message(
        "tool", _text(list(_output_blocks(output)), remarks), answers_call=call_id, failed=_is_failure(result)
    )


def _is_failure(result: Json) -> bool:
    return first(result, "is_error") is True or result.get("status") == "error"


def _call_id(holder: Json) -> str:
    found = first(holder, "tool_call_id", "tool_call_ids", "tool_use_id", "call_id")
    return label(found[0] if isinstance(found, list) and found else found) or ""
