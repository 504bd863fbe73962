"""OpenAI's Responses API, which Azure and Foundry speak too."""

import re
import time
import uuid
from collections.abc import Iterator

from cachebench.prompts.prompt import Prompt
from cachebench.simulator.engine import Completion, CompletionRequest
from cachebench.simulator.server.dialect import (
    Dialect,
    Incoming,
    Json,
    Refusal,
    cache_details,
    chunks,
    role_of,
    sign,
    text_of,
    tool_choice_of,
    tools_of,
)
from cachebench_agent.conversation import Message, ToolCall, arguments_text

_SMALLEST_CAP = 16
# The id of an item that came after reasoning holds the reasoning's id, so the server need keep nothing.
_AFTER_REASONING = re.compile(r"(?:fc|msg)_(rs_[0-9a-f]{32})")


def _thinks(incoming: Incoming) -> bool:
    effort = (incoming.body.get("reasoning") or {}).get("effort")
    return incoming.family.thinks if effort is None else effort != "none"


def _read(incoming: Incoming) -> CompletionRequest:
    body = incoming.body
    given = body["input"]
    items: list[Json] = [{"role": "user", "content": given}] if isinstance(given, str) else given
    messages = [Message("system", body["instructions"])] if body.get("instructions") else []
    for item in items:
        match item.get("type", "message"):
            case "message":
                messages.append(Message(role_of(item), text_of(item.get("content"))))
            case "function_call":
                call = ToolCall(item["call_id"], item["name"], arguments_text(item.get("arguments")))
                messages.append(Message("assistant", "", (call,)))
            case "function_call_output":
                messages.append(Message("tool", text_of(item["output"]), answers_call=item["call_id"]))
            case "reasoning" if incoming.family.vendor == "openai":
                _check_reasoning(item, stored=body.get("store", True))
    if incoming.family.vendor == "openai":
        _check_reasoning_stays_with_its_reply(items)
    cap = body.get("max_output_tokens")
    if incoming.family.vendor == "openai" and cap is not None and cap < _SMALLEST_CAP:
        raise Refusal(f"Invalid 'max_output_tokens': expected a value >= {_SMALLEST_CAP}.", param="max_output_tokens")
    return CompletionRequest(Prompt(tools_of(body), tuple(messages)), tool_choice_of(body), cap)


def _check_reasoning(item: Json, *, stored: bool) -> None:
    encrypted = item.get("encrypted_content")
    if not encrypted and not stored:
        raise Refusal(
            f"Item with id '{item['id']}' not found. Items are not persisted when `store` is false.", status=404
        )
    if encrypted and encrypted != sign(item["id"]):
        raise Refusal(
            f"The encrypted content for item {item['id']} could not be verified.", "invalid_encrypted_content"
        )


def _check_reasoning_stays_with_its_reply(items: list[Json]) -> None:
    seen = set()
    for item, following in zip(items, [*items[1:], {"role": "user"}], strict=True):
        name, kind = item.get("id") or "", item.get("type", "message")
        seen.add(name)
        if kind == "reasoning" and (following.get("role", "assistant") != "assistant" or "output" in following):
            raise Refusal(f"Item '{name}' of type 'reasoning' was provided without its required following item.")
        if (after := _AFTER_REASONING.match(name)) and after[1] not in seen:
            raise Refusal(
                f"Item '{name}' of type '{kind}' was provided without its required 'reasoning' item: '{after[1]}'."
            )


def _whole(completion: Completion, incoming: Incoming) -> Json:
    reasoning = _reasoning(incoming)
    return {
        "id": f"resp_{uuid.uuid4().hex}",
        "object": "response",
        "created_at": int(time.time()),
        "model": incoming.model,
        "status": "incomplete" if completion.cut else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if completion.cut else None,
        "output": [*reasoning, *_output(completion, reasoning[0]["id"] if reasoning else uuid.uuid4().hex)],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": completion.input_tokens,
            "input_tokens_details": cache_details(completion),
            "output_tokens": completion.output_tokens,
            "output_tokens_details": {"reasoning_tokens": completion.reasoning_tokens},
            "total_tokens": completion.input_tokens + completion.output_tokens,
        },
    }


def _stream(completion: Completion, incoming: Incoming) -> Iterator[Json]:
    response = _whole(completion, incoming)
    started: Json = {**response, "status": "in_progress", "output": [], "usage": None}
    yield {"type": "response.created", "response": started}
    for index, item in enumerate(response["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        if item["type"] == "message":
            yield {"type": "response.output_item.added", **place, "item": {**item, "content": []}}
            for text in chunks(completion.reply.text):
                yield {"type": "response.output_text.delta", **place, "content_index": 0, "delta": text}
        elif item["type"] == "reasoning":
            yield {"type": "response.output_item.added", **place, "item": {**item, "encrypted_content": None}}
        else:
            yield {"type": "response.output_item.added", **place, "item": {**item, "arguments": ""}}
            yield {"type": "response.function_call_arguments.delta", **place, "delta": item["arguments"]}
        yield {"type": "response.output_item.done", **place, "item": item}
    yield {"type": f"response.{response['status']}", "response": response}


def _reasoning(incoming: Incoming) -> list[Json]:
    """The item is of use to a stateless client only with its encrypted content, which must be asked for."""
    name = f"rs_{uuid.uuid4().hex}"
    asked_for = "reasoning.encrypted_content" in (incoming.body.get("include") or ())
    item: Json = {
        "type": "reasoning",
        "id": name,
        "summary": [],
        "encrypted_content": sign(name) if asked_for else None,
    }
    return [item] if _thinks(incoming) else []


def _output(completion: Completion, stem: str) -> list[Json]:
    text, calls = completion.reply
    part = {"type": "output_text", "text": text, "annotations": []}
    message = {"type": "message", "id": f"msg_{stem}", "role": "assistant", "content": [part]}
    items: list[Json] = [message] if text else []
    items += [
        {"type": "function_call", "id": f"fc_{stem}_{id}", "call_id": id, "name": name, "arguments": arguments}
        for id, name, arguments in calls
    ]
    return [{**item, "status": "completed"} for item in items]


RESPONSES = Dialect(_read, _thinks, _whole, _stream)
