"""OpenAI Chat Completions, which Azure, OpenRouter, Mistral, Gemini and DeepSeek speak too."""

import json
import re
import time
from collections.abc import Iterator, Sequence
from itertools import pairwise

from cachebench.prompts.prompt import Prompt
from cachebench.simulator.engine import Completion, CompletionRequest
from cachebench.simulator.server.dialect import (
    THOUGHT,
    Dialect,
    Incoming,
    Json,
    Refusal,
    cache_details,
    check_results_follow_calls,
    chunks,
    openai_error,
    role_of,
    server_sent_events,
    sign,
    text_of,
    tool_choice_of,
    tools_of,
    with_claudes_cache,
)
from cachebench.simulator.server.gemini import check_calls_follow_the_user, check_thought_signature, gemini_error
from cachebench_agent.conversation import Message, ToolCall, arguments_text

_NEVER_IN_TURN_ON_MISTRAL = (("tool", "user"), ("tool", "system"), ("assistant", "system"))
_REASONING_MISSING = "The `reasoning_content` in the thinking mode must be passed back to the API."
_UNKNOWN_TO_GEMINI = ("prompt_cache_key", "store")
_GATEWAY_THOUGHT = {"type": "reasoning.text", "index": 0, "text": THOUGHT, "signature": sign(THOUGHT)}


def _service(incoming: Incoming) -> str:
    """Whose rules apply. OpenRouter translates a request for its upstream, and so has its own."""
    is_gateway = incoming.path.startswith("/api/v1/") or "session_id" in incoming.body
    return "openrouter" if is_gateway else incoming.family.vendor


def _thinks(incoming: Incoming) -> bool:
    if _service(incoming) == "openrouter":
        return (incoming.body.get("reasoning") or {}).get("effort") not in (None, "none")
    if _service(incoming) == "deepseek" and (switch := incoming.body.get("thinking")):
        return bool(switch["type"] == "enabled")
    effort = incoming.body.get("reasoning_effort")
    # Gemini 3 cannot stop thinking.
    return incoming.family.thinks if effort is None or _service(incoming) == "gemini" else effort != "none"


def _read(incoming: Incoming) -> CompletionRequest:
    body = incoming.body
    messages = tuple(
        Message(
            role_of(message),
            text_of(message.get("content")),
            tuple(
                ToolCall(call["id"], call["function"]["name"], arguments_text(call["function"].get("arguments")))
                for call in message.get("tool_calls") or ()
            ),
            message.get("tool_call_id") or "",
        )
        for message in body["messages"]
    )
    check_results_follow_calls(messages)
    if check := _CHECKS.get(_service(incoming)):
        check(incoming, messages)
    max_tokens = body.get("max_completion_tokens") or body.get("max_tokens")
    request = CompletionRequest(Prompt(tools_of(body), messages), tool_choice_of(body), max_tokens)
    return with_claudes_cache(request, body) if incoming.family.vendor == "anthropic" else request


def _check_openai(incoming: Incoming, messages: Sequence[Message]) -> None:
    if incoming.family.refuses_tools_with_reasoning and incoming.body.get("tools") and _thinks(incoming):
        raise Refusal(
            f"Function tools with reasoning_effort are not supported for {incoming.model} in /v1/chat/completions. "
            "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
            param="reasoning_effort",
        )


def _check_gemini(incoming: Incoming, messages: Sequence[Message]) -> None:
    if unknown := next((name for name in _UNKNOWN_TO_GEMINI if name in incoming.body), None):
        raise Refusal(f'Invalid JSON payload received. Unknown name "{unknown}": Cannot find field.')
    check_calls_follow_the_user(messages)
    for message in _calls_of_this_turn(incoming) if _thinks(incoming) else ():
        call = message["tool_calls"][0]
        signature = call.get("extra_content", {}).get("google", {}).get("thought_signature")
        check_thought_signature(signature, call["id"], call["function"]["name"])


def _check_deepseek(incoming: Incoming, messages: Sequence[Message]) -> None:
    calls = (message for message in incoming.body["messages"] if message.get("tool_calls"))
    if _thinks(incoming) and any(message.get("reasoning_content") is None for message in calls):
        raise Refusal(_REASONING_MISSING)


def _check_mistral(incoming: Incoming, messages: Sequence[Message]) -> None:
    for before, message in pairwise(messages):
        if (before.role, message.role) in _NEVER_IN_TURN_ON_MISTRAL:
            raise Refusal(f"Unexpected role '{message.role}' after role '{before.role}'")
    for message in messages:
        if message.role == "assistant" and not (message.text or message.calls):
            raise Refusal("Assistant message must have either content or tool_calls, but not none.")
        if wrong := next((call.id for call in message.calls if not re.fullmatch("[a-zA-Z0-9]{9}", call.id)), None):
            raise Refusal(f"Tool call id was {wrong} but must be a-z, A-Z, 0-9, with a length of 9.")
    if messages[-1].role not in ("user", "tool") and not incoming.body["messages"][-1].get("prefix"):
        raise Refusal(f"Expected last role User or Tool (or Assistant with prefix True) but got {messages[-1].role}")


def _check_openrouter(incoming: Incoming, messages: Sequence[Message]) -> None:
    if any(message.get("reasoning_details") not in (None, [_GATEWAY_THOUGHT]) for message in incoming.body["messages"]):
        raise Refusal("Invalid `signature` in `thinking` block")
    needs_reasoning = incoming.family.vendor == "deepseek" and _thinks(incoming)
    if needs_reasoning and not all(message.get("reasoning_details") for message in _calls_of_this_turn(incoming)):
        raise Refusal(_REASONING_MISSING)


_CHECKS = {
    "openai": _check_openai,
    "gemini": _check_gemini,
    "deepseek": _check_deepseek,
    "mistral": _check_mistral,
    "openrouter": _check_openrouter,
}


def _calls_of_this_turn(incoming: Incoming) -> Iterator[Json]:
    """Yield the messages with tool calls since the user last spoke."""
    for message in reversed(incoming.body["messages"]):
        if message["role"] == "user":
            return
        if message.get("tool_calls"):
            yield message


def _message(completion: Completion, incoming: Incoming) -> Json:
    message: Json = {"role": "assistant", "content": completion.reply.text or None}
    calls: list[Json] = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in completion.reply.calls
    ]
    for call in calls if _service(incoming) == "mistral" else ():
        call["id"] = call["id"].replace("_", "")[-9:]
    match _thinks(incoming) and _service(incoming):
        case "gemini" if calls:
            calls[0]["extra_content"] = {"google": {"thought_signature": sign(calls[0]["id"])}}
        case "deepseek":
            message["reasoning_content"] = THOUGHT
        case "openrouter":
            message["reasoning_details"] = [_GATEWAY_THOUGHT]
    return message | ({"tool_calls": calls} if calls else {})


def _whole(completion: Completion, incoming: Incoming) -> Json:
    choice = {"index": 0, "message": _message(completion, incoming), "finish_reason": completion.finish_reason}
    return {**_envelope("chat.completion", incoming), "choices": [choice], "usage": _usage(completion, incoming)}


def _stream(completion: Completion, incoming: Incoming) -> Iterator[Json]:
    envelope = _envelope("chat.completion.chunk", incoming)
    for delta in _deltas(_message(completion, incoming)):
        yield {**envelope, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield {**envelope, "choices": [{"index": 0, "delta": {}, "finish_reason": completion.finish_reason}]}
    yield {**envelope, "choices": [], "usage": _usage(completion, incoming)}


def _deltas(message: Json) -> Iterator[Json]:
    yield {"role": "assistant"}
    halves = THOUGHT[: len(THOUGHT) // 2], THOUGHT[len(THOUGHT) // 2 :]
    if "reasoning_content" in message:
        yield from ({"reasoning_content": half} for half in halves)
    for detail in message.get("reasoning_details", ()):
        pieces = [*({"text": half} for half in halves), {"signature": detail["signature"]}]
        yield from ({"reasoning_details": [{"type": detail["type"], "index": 0, **piece}]} for piece in pieces)
    yield from ({"content": text} for text in chunks(message["content"] or ""))
    yield from ({"tool_calls": [{"index": index, **call}]} for index, call in enumerate(message.get("tool_calls", ())))


def _envelope(kind: str, incoming: Incoming) -> Json:
    return {"id": "chatcmpl-simulated", "object": kind, "created": int(time.time()), "model": incoming.model}


def _usage(completion: Completion, incoming: Incoming) -> Json:
    usage: Json = {
        "prompt_tokens": completion.input_tokens,
        "completion_tokens": completion.output_tokens,
        "total_tokens": completion.input_tokens + completion.output_tokens,
        "prompt_tokens_details": cache_details(completion),
    }
    if _service(incoming) == "gemini":
        # Its thinking is billed, but shows only in the total.
        usage["completion_tokens"] -= completion.reasoning_tokens
    elif _service(incoming) == "deepseek":
        usage["prompt_cache_hit_tokens"] = completion.cached_tokens
        usage["prompt_cache_miss_tokens"] = completion.input_tokens - completion.cached_tokens
    return usage


def _error(refusal: Refusal, incoming: Incoming) -> object:
    if _service(incoming) == "gemini":
        return [gemini_error(refusal, incoming)]
    error = openai_error(refusal, incoming)
    if _service(incoming) == "openrouter":
        metadata = {"raw": json.dumps(error), "provider_name": "Simulator"}
        return {"error": {"code": refusal.status, "message": "Provider returned error", "metadata": metadata}}
    return error


def _encode_stream(events: list[Json]) -> str:
    return server_sent_events(events) + "data: [DONE]\n\n"


CHAT = Dialect(_read, _thinks, _whole, _stream, error=_error, encode_stream=_encode_stream)
