"""OpenAI's Responses API, which Azure and Foundry speak too."""

import time
import uuid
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
    given = body["input"]
    items: list[Json] = [{"role": "user", "content": given}] if isinstance(given, str) else given
    messages = [PromptMessage("system", body["instructions"])] if body.get("instructions") else []
    for item in items:
        match item.get("type", "message"):
            case "message":
                messages.append(PromptMessage(role_of(item), text_of(item.get("content"))))
            case "function_call":
                call = ToolCall(item["call_id"], item["name"], as_json(item.get("arguments")))
                messages.append(PromptMessage("assistant", "", (call,)))
            case "function_call_output":
                messages.append(PromptMessage("tool", text_of(item["output"]), answers_call=item["call_id"]))
    return Request(Prompt(tools_of(body), tuple(messages)), tool_choice_of(body), body.get("max_output_tokens"))


def _whole(completion: Completion, model: str) -> Json:
    return {
        "id": f"resp_{uuid.uuid4().hex}",
        "object": "response",
        "created_at": int(time.time()),
        "model": model,
        "status": "incomplete" if completion.cut else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if completion.cut else None,
        "output": _output(completion),
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": completion.input_tokens,
            "input_tokens_details": cache_details(completion),
            "output_tokens": completion.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": completion.input_tokens + completion.output_tokens,
        },
    }


def _stream(completion: Completion, model: str) -> Iterator[Json]:
    response = _whole(completion, model)
    started: Json = {**response, "status": "in_progress", "output": [], "usage": None}
    yield {"type": "response.created", "response": started}
    for index, item in enumerate(response["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        if item["type"] == "message":
            yield {"type": "response.output_item.added", **place, "item": {**item, "content": []}}
            for text in chunks(completion.reply.text):
                yield {"type": "response.output_text.delta", **place, "content_index": 0, "delta": text}
        else:
            yield {"type": "response.output_item.added", **place, "item": {**item, "arguments": ""}}
            yield {"type": "response.function_call_arguments.delta", **place, "delta": item["arguments"]}
        yield {"type": "response.output_item.done", **place, "item": item}
    yield {"type": f"response.{response['status']}", "response": response}


def _output(completion: Completion) -> list[Json]:
    text, calls = completion.reply
    part = {"type": "output_text", "text": text, "annotations": []}
    message = {"type": "message", "id": f"msg_{uuid.uuid4().hex}", "role": "assistant", "content": [part]}
    items: list[Json] = [message] if text else []
    items += [
        {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name, "arguments": arguments}
        for id, name, arguments in calls
    ]
    return [{**item, "status": "completed"} for item in items]


RESPONSES = Dialect(_read, _whole, _stream)
