"""OpenAI Chat Completions, which Azure, OpenRouter and Mistral speak too."""

import time
from collections.abc import Iterator

from cachebench.prompts.prompt import Prompt, PromptMessage, ToolCall, as_json
from cachebench.simulator.engine import Completion, Request
from cachebench.simulator.server.dialect import (
    Dialect,
    Json,
    cache_details,
    chunks,
    role_of,
    text_of,
    tool_choice_of,
    tools_of,
)


def _read(body: Json) -> Request:
    messages = tuple(
        PromptMessage(
            role_of(message),
            text_of(message.get("content")),
            tuple(
                ToolCall(call["id"], call["function"]["name"], as_json(call["function"].get("arguments")))
                for call in message.get("tool_calls") or ()
            ),
            message.get("tool_call_id") or "",
        )
        for message in body["messages"]
    )
    max_tokens = body.get("max_completion_tokens") or body.get("max_tokens")
    return Request(Prompt(tools_of(body), messages), tool_choice_of(body), max_tokens)


def _whole(completion: Completion, model: str) -> Json:
    message: Json = {"role": "assistant", "content": completion.reply.text or None}
    if calls := _calls(completion):
        message["tool_calls"] = calls
    choice = {"index": 0, "message": message, "finish_reason": completion.finish_reason}
    return {**_envelope("chat.completion", model), "choices": [choice], "usage": _usage(completion)}


def _stream(completion: Completion, model: str) -> Iterator[Json]:
    envelope = _envelope("chat.completion.chunk", model)
    deltas: list[Json] = [
        {"role": "assistant"},
        *({"content": text} for text in chunks(completion.reply.text)),
    ]
    deltas += [{"tool_calls": [{"index": index, **call}]} for index, call in enumerate(_calls(completion))]
    for delta in deltas:
        yield {**envelope, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield {**envelope, "choices": [{"index": 0, "delta": {}, "finish_reason": completion.finish_reason}]}
    yield {**envelope, "choices": [], "usage": _usage(completion)}


def _envelope(kind: str, model: str) -> Json:
    return {"id": "chatcmpl-simulated", "object": kind, "created": int(time.time()), "model": model}


def _calls(completion: Completion) -> list[Json]:
    return [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in completion.reply.calls
    ]


def _usage(completion: Completion) -> Json:
    return {
        "prompt_tokens": completion.input_tokens,
        "completion_tokens": completion.output_tokens,
        "total_tokens": completion.input_tokens + completion.output_tokens,
        "prompt_tokens_details": cache_details(completion),
    }


CHAT = Dialect(_read, _whole, _stream, stream_end="data: [DONE]\n\n")
