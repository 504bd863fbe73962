"""Gemini's generateContent, and the rules that it shares with its Chat Completions route."""

import base64
from collections.abc import Iterator, Sequence
from itertools import pairwise

from cachebench.prompts.prompt import Prompt
from cachebench.simulator.engine import Completion, CompletionRequest
from cachebench.simulator.server.dialect import (
    Dialect,
    Incoming,
    Json,
    Refusal,
    check_results_follow_calls,
    chunks,
    object_arguments,
    sign,
    text_of,
)
from cachebench_agent.conversation import Message, ToolCall, ToolSpec, arguments_text

# What Google documents for a tool call that the model did not write. Its SDK sends these in base64.
_STAND_INS = ("skip_thought_signature_validator", "context_engineering_is_the_way_to_go")
_STAND_IN_SIGNATURES = (*_STAND_INS, *(base64.b64encode(words.encode()).decode() for words in _STAND_INS))


def check_thought_signature(signature: str | None, call_id: str, name: str) -> None:
    """Check the first call of a step in the current turn. The others that were made beside it are not signed."""
    if not signature:
        raise Refusal(f"Function call `{name}` is missing a thought_signature.")
    # The SDK writes bytes in the URL-safe alphabet.
    if signature not in _STAND_IN_SIGNATURES and signature.translate(str.maketrans("-_", "+/")) != sign(call_id):
        raise Refusal("Corrupted thought signature.")


def check_calls_follow_the_user(messages: Sequence[Message]) -> None:
    spoken = [Message("assistant", ""), *(message for message in messages if message.role != "system")]
    if any(message.calls and before.role == "assistant" for before, message in pairwise(spoken)):
        raise Refusal(
            "Please ensure that function call turn comes immediately after a user turn "
            "or after a function response turn."
        )


def gemini_error(refusal: Refusal, incoming: Incoming) -> Json:
    return {"error": {"code": refusal.status, "message": refusal.message, "status": "INVALID_ARGUMENT"}}


def _thinks(incoming: Incoming) -> bool:
    return incoming.family.thinks


def _read(incoming: Incoming) -> CompletionRequest:
    body = incoming.body
    instructions = text_of((body.get("systemInstruction") or {}).get("parts"))
    messages = [Message("system", instructions)] if instructions else []
    for content in body["contents"]:
        if not content.get("parts"):
            raise Refusal("contents.parts must not be empty.")
        results = _parts(content, "functionResponse")
        if len(results) != len(messages[-1].calls if messages else ()):
            raise Refusal(
                "Please ensure that the number of function response parts is equal to "
                "the number of function call parts of the function call turn."
            )
        messages += (Message("tool", _result_text(one["response"]), answers_call=_id(one)) for one in results)
        text = text_of([part for part in content["parts"] if not part.get("thought")])
        calls = [
            ToolCall(_id(one), one["name"], arguments_text(one.get("args"))) for one in _parts(content, "functionCall")
        ]
        if text or calls:
            messages.append(Message("assistant" if content.get("role") == "model" else "user", text, tuple(calls)))
    check_results_follow_calls(messages)
    check_calls_follow_the_user(messages)
    if _thinks(incoming):
        _check_current_turn(body["contents"])
    tools = tuple(
        ToolSpec(
            one["name"], one.get("description", ""), one.get("parameters") or one.get("parametersJsonSchema") or {}
        )
        for tool in body.get("tools") or ()
        for one in tool.get("functionDeclarations") or ()
    )
    cap = (body.get("generationConfig") or {}).get("maxOutputTokens")
    return CompletionRequest(Prompt(tools, tuple(messages)), _tool_choice(body), cap)


def _check_current_turn(contents: list[Json]) -> None:
    """The turn goes back to the last time that the user sent anything but tool results."""
    for content in reversed(contents):
        if content.get("role") != "model" and any("functionResponse" not in part for part in content["parts"]):
            return
        if first := next((part for part in content["parts"] if "functionCall" in part), None):
            call = first["functionCall"]
            check_thought_signature(first.get("thoughtSignature"), _id(call), call["name"])


def _parts(content: Json, kind: str) -> list[Json]:
    return [part[kind] for part in content["parts"] if kind in part]


def _id(call_or_result: Json) -> str:
    """Older clients send no ids, and pair a result with its call by name."""
    return str(call_or_result.get("id") or call_or_result["name"])


def _result_text(response: Json) -> str:
    """A result must be an object, so clients wrap text in one."""
    values = list(response.values())
    return values[0] if len(values) == 1 and isinstance(values[0], str) else arguments_text(response)


def _tool_choice(body: Json) -> str:
    config = (body.get("toolConfig") or {}).get("functionCallingConfig") or {}
    if config.get("mode") == "ANY":
        return str(next(iter(config.get("allowedFunctionNames") or ()), "required"))
    return "none" if config.get("mode") == "NONE" else "auto"


def _whole(completion: Completion, incoming: Incoming) -> Json:
    text, calls = completion.reply
    parts: list[Json] = [
        {"functionCall": {"id": call.id, "name": call.name, "args": object_arguments(call.arguments)}} for call in calls
    ]
    if calls and _thinks(incoming):
        parts[0]["thoughtSignature"] = sign(calls[0].id)
    usage = {
        "promptTokenCount": completion.input_tokens,
        "cachedContentTokenCount": completion.cached_tokens,
        "candidatesTokenCount": completion.output_tokens - completion.reasoning_tokens,
        "thoughtsTokenCount": completion.reasoning_tokens,
        "totalTokenCount": completion.input_tokens + completion.output_tokens,
    }
    content = {"role": "model", "parts": [*([{"text": text}] if text else []), *parts]}
    return {
        "candidates": [{"content": content, "finishReason": "MAX_TOKENS" if completion.cut else "STOP"}],
        # A count of zero is left out.
        "usageMetadata": {name: count for name, count in usage.items() if count},
        "modelVersion": incoming.model,
    }


def _stream(completion: Completion, incoming: Incoming) -> Iterator[Json]:
    for text in chunks(completion.reply.text):
        yield {"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}}]}
    last = _whole(completion, incoming)
    content = last["candidates"][0]["content"]
    content["parts"] = [part for part in content["parts"] if "text" not in part]
    yield last


GEMINI = Dialect(_read, _thinks, _whole, _stream, error=gemini_error)
