"""Bedrock's Converse. Like the real service, it checks a request, and then translates it for the model behind it."""

import json
import struct
from collections.abc import Iterator
from dataclasses import replace
from zlib import crc32

from cachebench.simulator.engine import Completion, CompletionRequest
from cachebench.simulator.server.anthropic import ANTHROPIC
from cachebench.simulator.server.dialect import Dialect, Incoming, Json, Refusal, chunks
from cachebench_agent.conversation import arguments_text

_DEFAULT_MAX_TOKENS = 4096
_STRING_HEADER = 7


def _read(incoming: Incoming) -> CompletionRequest:
    body = incoming.body
    for position, message in enumerate(body["messages"]):
        if message["role"] != ("user", "assistant")[position % 2]:
            rule = "alternate between user and assistant roles" if position else "start with a user message"
            raise Refusal(f"A conversation must {rule}.")
        for index, block in enumerate(message["content"]):
            place = f"messages.{position}.content.{index}"
            if ("toolUse" in block or "toolResult" in block) and not body.get("toolConfig"):
                raise Refusal("The toolConfig field must be defined when using toolUse and toolResult content blocks.")
            inner = block.get("toolResult", {}).get("content", ())
            if any("text" in one and not one["text"].strip() for one in (block, *inner)):
                raise Refusal(f"The text field in the ContentBlock object at {place} is blank.")
            if any(not isinstance(one.get("json", {}), dict) for one in inner):
                raise Refusal(f"The format of the value at {place}.toolResult is invalid. Provide a json object.")
    return ANTHROPIC.read(_as_messages(incoming))


def _as_messages(incoming: Incoming) -> Incoming:
    body = incoming.body
    tools, extra = body.get("toolConfig") or {}, body.get("additionalModelRequestFields") or {}
    ((choice, forced),) = (tools.get("toolChoice") or {"auto": {}}).items()
    translated = {
        "system": _blocks(body.get("system") or []),
        "messages": [{"role": one["role"], "content": _blocks(one["content"])} for one in body["messages"]],
        "tools": _blocks(tools.get("tools") or []),
        "tool_choice": {"type": choice, **forced},
        "max_tokens": (body.get("inferenceConfig") or {}).get("maxTokens") or _DEFAULT_MAX_TOKENS,
        "thinking": extra.get("thinking"),
    }
    return replace(incoming, headers={"anthropic-beta": ",".join(extra.get("anthropic_beta", ()))}, body=translated)


def _blocks(listed: list[Json]) -> list[Json]:
    blocks: list[Json] = []
    for block in listed:
        match block:
            case {"cachePoint": point}:
                if not blocks:
                    raise Refusal("There is nothing available to cache. Please remove the invalid cache point.")
                blocks[-1]["cache_control"] = {"type": "ephemeral", "ttl": point.get("ttl")}
            case {"text": text}:
                blocks.append({"type": "text", "text": text})
            case {"json": value}:
                blocks.append({"type": "text", "text": arguments_text(value)})
            case {"toolSpec": spec}:
                blocks.append({**spec, "input_schema": spec["inputSchema"]["json"]})
            case {"toolUse": call}:
                blocks.append({**call, "type": "tool_use", "id": call["toolUseId"]})
            case {"toolResult": {"toolUseId": answers, "content": content}}:
                blocks.append({"type": "tool_result", "tool_use_id": answers, "content": _blocks(content)})
            case {"reasoningContent": {"reasoningText": thought}}:
                blocks.append({"type": "thinking", "thinking": thought["text"], "signature": thought.get("signature")})
            case _:
                blocks.append({"type": "redacted_thinking" if "reasoningContent" in block else "other"})
    return blocks


def _whole(completion: Completion, incoming: Incoming) -> Json:
    message = ANTHROPIC.whole(completion, _as_messages(incoming))
    usage = message["usage"]
    lifetimes = {ttl: usage["cache_creation"][f"ephemeral_{ttl}_input_tokens"] for ttl in ("1h", "5m")}
    return {
        "output": {"message": {"role": "assistant", "content": list(map(_as_converse, message["content"]))}},
        "stopReason": message["stop_reason"],
        "usage": {
            "inputTokens": usage["input_tokens"],
            "cacheReadInputTokens": usage["cache_read_input_tokens"],
            "cacheWriteInputTokens": usage["cache_creation_input_tokens"],
            "cacheDetails": [{"ttl": ttl, "inputTokens": tokens} for ttl, tokens in lifetimes.items() if tokens],
            "outputTokens": completion.output_tokens,
            "totalTokens": completion.input_tokens + completion.output_tokens,
        },
        "metrics": {"latencyMs": 0},
    }


def _as_converse(block: Json) -> Json:
    if block["type"] == "thinking":
        return {"reasoningContent": {"reasoningText": {"text": block["thinking"], "signature": block["signature"]}}}
    if block["type"] == "tool_use":
        return {"toolUse": {"toolUseId": block["id"], "name": block["name"], "input": block["input"]}}
    return {"text": block["text"]}


def _stream(completion: Completion, incoming: Incoming) -> Iterator[Json]:
    response = _whole(completion, incoming)
    yield {"messageStart": {"role": "assistant"}}
    for index, block in enumerate(response["output"]["message"]["content"]):
        place = {"contentBlockIndex": index}
        deltas: list[Json] = [{"text": text} for text in chunks(block.get("text", ""))]
        if call := block.get("toolUse"):
            deltas = [{"toolUse": {"input": arguments_text(call.pop("input"))}}]
            yield {"contentBlockStart": {**place, "start": {"toolUse": call}}}
        elif thought := block.get("reasoningContent"):
            deltas = [{"reasoningContent": {name: value}} for name, value in thought["reasoningText"].items()]
        yield from ({"contentBlockDelta": {**place, "delta": delta}} for delta in deltas)
        yield {"contentBlockStop": place}
    yield {"messageStop": {"stopReason": response["stopReason"]}}
    yield {"metadata": {"usage": response["usage"], "metrics": response["metrics"]}}


def _frame(event: Json) -> bytes:
    """AWS's event stream: two lengths and their checksum, the headers, the payload, and a checksum of it all."""
    ((kind, content),) = event.items()
    named = {b":message-type": b"event", b":event-type": kind.encode(), b":content-type": b"application/json"}
    headers = b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", _STRING_HEADER, len(value)) + value
        for name, value in named.items()
    )
    payload = json.dumps(content).encode()
    lengths = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
    message = lengths + struct.pack(">I", crc32(lengths)) + headers + payload
    return message + struct.pack(">I", crc32(message))


CONVERSE = Dialect(
    _read,
    lambda incoming: ANTHROPIC.thinks(_as_messages(incoming)),
    _whole,
    _stream,
    error=lambda refusal, _: {"__type": "ValidationException", "message": refusal.message},
    encode_stream=lambda events: b"".join(map(_frame, events)),
    stream_type="application/vnd.amazon.eventstream",
)
