"""Anthropic's Messages API: no cache unless asked, and an input count without the cached part."""

from collections.abc import Iterator

from cachebench.prompts.prompt import Prompt, PromptMessage, ToolCall, as_json
from cachebench.simulator.engine import Completion, Request
from cachebench.simulator.server.dialect import (
    Dialect,
    Json,
    chunks,
    object_arguments,
    text_of,
    tool_choice_of,
    tools_of,
)

_STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens"}


def _read(body: Json) -> Request:
    messages = [PromptMessage("system", text_of(body["system"]))] if body.get("system") else []
    for message in body["messages"]:
        content = message["content"]
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            match block["type"]:
                case "text":
                    messages.append(PromptMessage(message["role"], block["text"]))
                case "tool_use":
                    call = ToolCall(block["id"], block["name"], as_json(block["input"]))
                    messages.append(PromptMessage("assistant", "", (call,)))
                case "tool_result":
                    result = text_of(block.get("content"))
                    messages.append(PromptMessage("tool", result, answers_call=block["tool_use_id"]))
    prompt = Prompt(tools_of(body), tuple(messages))
    return Request(prompt, tool_choice_of(body), body["max_tokens"], use_cache="cache_control" in body)


def _whole(completion: Completion, model: str) -> Json:
    text, calls = completion.reply
    blocks: list[Json] = [{"type": "text", "text": text}] if text else []
    blocks += [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": object_arguments(call.arguments)}
        for call in calls
    ]
    written = completion.written_tokens or 0
    return {
        "id": "msg_simulated",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": blocks,
        "stop_reason": _STOP_REASONS[completion.finish_reason],
        "usage": {
            "input_tokens": completion.input_tokens - completion.cached_tokens - written,
            "cache_read_input_tokens": completion.cached_tokens,
            "cache_creation_input_tokens": written,
            "output_tokens": completion.output_tokens,
        },
    }


def _stream(completion: Completion, model: str) -> Iterator[Json]:
    message = _whole(completion, model)
    started: Json = {
        **message,
        "content": [],
        "stop_reason": None,
        "usage": {**message["usage"], "output_tokens": 1},
    }
    yield {"type": "message_start", "message": started}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty = {**block, "text": ""}
            deltas = [{"type": "text_delta", "text": text} for text in chunks(block["text"])]
        else:
            empty = {**block, "input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": as_json(block["input"])}]
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": message["stop_reason"]},
        "usage": message["usage"],
    }
    yield {"type": "message_stop"}


ANTHROPIC = Dialect(_read, _whole, _stream)
