"""Ollama's chat API: no call ids, no tool choice and no cache figures."""

import json
from collections.abc import Iterator

from cachebench.prompts.prompt import Prompt
from cachebench.simulator.engine import Completion, CompletionRequest
from cachebench.simulator.server.dialect import (
    THOUGHT,
    Dialect,
    Incoming,
    Json,
    chunks,
    object_arguments,
    text_of,
    tools_of,
)
from cachebench_agent.conversation import Message, ToolCall, arguments_text


def _thinks(incoming: Incoming) -> bool:
    return bool(incoming.body.get("think"))


def _read(incoming: Incoming) -> CompletionRequest:
    body = incoming.body
    messages = []
    for message in body["messages"]:
        functions = [call["function"] for call in message.get("tool_calls") or ()]
        calls = tuple(ToolCall(call["name"], call["name"], arguments_text(call.get("arguments"))) for call in functions)
        text = text_of(message.get("content"))
        messages.append(Message(message["role"], text, calls, message.get("tool_name") or ""))
    max_tokens = (body.get("options") or {}).get("num_predict")
    return CompletionRequest(Prompt(tools_of(body), tuple(messages)), max_tokens=max_tokens)


def _whole(completion: Completion, incoming: Incoming) -> Json:
    text, calls = completion.reply
    functions = [{"function": {"name": name, "arguments": object_arguments(given)}} for _, name, given in calls]
    thinking = {"thinking": THOUGHT} if _thinks(incoming) else {}
    return {
        "model": incoming.model,
        "message": {"role": "assistant", "content": text, "tool_calls": functions or None, **thinking},
        "done": True,
        "done_reason": "length" if completion.cut else "stop",
        "prompt_eval_count": completion.input_tokens,
        "eval_count": completion.output_tokens,
    }


def _stream(completion: Completion, incoming: Incoming) -> Iterator[Json]:
    for text in chunks(completion.reply.text):
        yield {"model": incoming.model, "message": {"role": "assistant", "content": text}, "done": False}
    last = _whole(completion, incoming)
    yield {**last, "message": {**last["message"], "content": ""}}


OLLAMA = Dialect(
    _read,
    _thinks,
    _whole,
    _stream,
    encode_stream=lambda events: "".join(json.dumps(event) + "\n" for event in events),
    stream_type="application/x-ndjson",
)
