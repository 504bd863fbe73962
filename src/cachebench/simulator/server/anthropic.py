"""Anthropic's Messages API: no cache unless asked, signed thinking, and an input count without the cached part."""

from collections.abc import Iterator
from typing import Any

from cachebench.prompts.prompt import Prompt
from cachebench.simulator.engine import Completion, CompletionRequest
from cachebench.simulator.server.dialect import (
    THOUGHT,
    Dialect,
    Incoming,
    Json,
    Refusal,
    check_results_follow_calls,
    chunks,
    object_arguments,
    sign,
    text_of,
    tool_choice_of,
    tools_of,
    with_claudes_cache,
)
from cachebench_agent.conversation import Message, ToolCall, arguments_text

_STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens"}
_BINDING_BETA = "thinking-binding-controls-2026-08-01"
_INTERLEAVING_BETA = "interleaved-thinking"
_SMALLEST_BUDGET = 1024
_THINKING = ("thinking", "redacted_thinking")


class _History:
    """A request's messages, read in order. A thinking block's signature covers all that was read before it."""

    def __init__(self, incoming: Incoming) -> None:
        body = incoming.body
        self.messages = [Message("system", text_of(body["system"]))] if body.get("system") else []
        self.dropped: list[str] = []
        self.digest = sign(self.messages, tools_of(body))
        self._incoming = incoming
        for position, message in enumerate(body["messages"]):
            if not message["content"]:
                raise Refusal(f"messages.{position}: all messages must have non-empty content")
            for index, block in enumerate(_blocks(message["content"])):
                self._add(message["role"], block, f"messages.{position}.content.{index}")

    def _add(self, role: str, block: Json, path: str) -> None:
        match block["type"]:
            case "thinking":
                self._check_thinking(block, path)
                return
            case "text" if not block["text"].strip():
                raise Refusal(f"{path}: text content blocks must contain non-whitespace text")
            case "text":
                message = Message(role, block["text"])
            case "tool_use":
                call = ToolCall(block["id"], block["name"], arguments_text(block["input"]))
                message = Message("assistant", "", (call,))
            case "tool_result":
                message = Message("tool", text_of(block.get("content")), answers_call=block["tool_use_id"])
            case _:
                return
        self.messages.append(message)
        self.digest = sign(self.digest, message)

    def _check_thinking(self, block: Json, path: str) -> None:
        signature, invalid = block.get("signature") or "", f"{path}: Invalid `signature` in `thinking` block"
        if block.get("cache_control"):
            raise Refusal(f"{path}.thinking.cache_control: Extra inputs are not permitted")
        if not signature.startswith(sign(block["thinking"])):
            raise Refusal(invalid)
        if signature.endswith(self.digest) or not self._incoming.family.binds_thinking:
            self.digest = sign(self.digest, signature)
        elif _binding(self._incoming.body).get("prefix_mismatch_behavior") == "drop_block":
            self.dropped.append(path)
        else:
            raise Refusal(f"{invalid}. The block is bound to a different conversation.")


def _blocks(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def _binding(body: Json) -> Json:
    return (body.get("thinking") or {}).get("block_binding") or {}


def _thinks_manually(incoming: Incoming) -> bool:
    """Whether thinking is on with a fixed budget. Models that bind their thinking decide for themselves."""
    return (incoming.body.get("thinking") or {}).get("type") == "enabled" and not incoming.family.binds_thinking


def _opening_of_tool_loop(body: Json) -> Json | None:
    """A tool loop is one turn of the assistant's. Return its first block, if the request goes on with one."""
    opening = None
    for message in reversed(body["messages"]):
        blocks = _blocks(message["content"])
        if message["role"] == "assistant":
            opening = blocks[0]
        elif all(block["type"] != "tool_result" for block in blocks):
            break
    return opening


def _thinks(incoming: Incoming) -> bool:
    thinking = incoming.body.get("thinking")
    if _thinks_manually(incoming) and _INTERLEAVING_BETA not in incoming.headers.get("anthropic-beta", ""):
        return _opening_of_tool_loop(incoming.body) is None
    return bool(thinking["type"] != "disabled") if thinking else incoming.family.thinks


def _read(incoming: Incoming) -> CompletionRequest:
    body = incoming.body
    _check_options(incoming)
    messages = tuple(_History(incoming).messages)
    check_results_follow_calls(messages)
    if _thinks_manually(incoming) and (opening := _opening_of_tool_loop(body)) and opening["type"] not in _THINKING:
        raise Refusal(
            f"Expected `thinking` or `redacted_thinking`, but found `{opening['type']}`. "
            "When `thinking` is enabled, a final `assistant` message must start with a thinking block."
        )
    request = CompletionRequest(Prompt(tools_of(body), messages), tool_choice_of(body), body["max_tokens"])
    return with_claudes_cache(request, body)


def _check_options(incoming: Incoming) -> None:
    body = incoming.body
    if _binding(body) and _BINDING_BETA not in incoming.headers.get("anthropic-beta", ""):
        raise Refusal("thinking.block_binding: Extra inputs are not permitted")
    thinking = body.get("thinking") or {}
    if thinking.get("type") == "enabled":
        if not _SMALLEST_BUDGET <= thinking["budget_tokens"] < body["max_tokens"]:
            raise Refusal(f"`thinking.budget_tokens` must be at least {_SMALLEST_BUDGET}, and less than `max_tokens`.")
        if tool_choice_of(body) not in ("auto", "none"):
            raise Refusal("Thinking may not be enabled when tool_choice forces tool use.")


def _whole(completion: Completion, incoming: Incoming) -> Json:
    text, calls = completion.reply
    history = _History(incoming)
    thought = {"type": "thinking", "thinking": THOUGHT, "signature": sign(THOUGHT) + history.digest}
    blocks: list[Json] = [thought] if _thinks(incoming) else []
    blocks += [{"type": "text", "text": text}] if text else []
    blocks += [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": object_arguments(call.arguments)}
        for call in calls
    ]
    dropped = [
        {"type": "thinking_dropped", "path": path, "reason": "prefix_binding_mismatch"} for path in history.dropped
    ]
    return {
        "id": "msg_simulated",
        "type": "message",
        "role": "assistant",
        "model": incoming.model,
        "content": blocks,
        "stop_reason": _STOP_REASONS[completion.finish_reason],
        "usage": _usage(completion),
        **({"input_transformations": dropped} if dropped else {}),
    }


def _usage(completion: Completion) -> Json:
    written = completion.written_tokens or 0
    return {
        "input_tokens": completion.input_tokens - completion.cached_tokens - written,
        "cache_read_input_tokens": completion.cached_tokens,
        "cache_creation_input_tokens": written,
        "cache_creation": {
            "ephemeral_5m_input_tokens": written - completion.written_1h_tokens,
            "ephemeral_1h_input_tokens": completion.written_1h_tokens,
        },
        "output_tokens": completion.output_tokens,
    }


def _stream(completion: Completion, incoming: Incoming) -> Iterator[Json]:
    message = _whole(completion, incoming)
    started: Json = {
        **message,
        "content": [],
        "stop_reason": None,
        "usage": {**message["usage"], "output_tokens": 1},
    }
    yield {"type": "message_start", "message": started}
    for index, block in enumerate(message["content"]):
        empty, deltas = _in_pieces(block)
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    # The split of writes by lifetime comes only at the start.
    usage = {name: count for name, count in message["usage"].items() if name != "cache_creation"}
    yield {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": usage}
    yield {"type": "message_stop"}


def _in_pieces(block: Json) -> tuple[Json, list[Json]]:
    """Return the fields that a streamed block starts empty, and the deltas that fill them."""
    if block["type"] == "text":
        return {"text": ""}, [{"type": "text_delta", "text": text} for text in chunks(block["text"])]
    if block["type"] == "tool_use":
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": arguments_text(block["input"])}]
    return {"thinking": "", "signature": ""}, [
        {"type": "thinking_delta", "thinking": block["thinking"]},
        {"type": "signature_delta", "signature": block["signature"]},
    ]


def _error(refusal: Refusal, incoming: Incoming) -> Json:
    return {"type": "error", "error": {"type": refusal.code, "message": refusal.message}}


ANTHROPIC = Dialect(_read, _thinks, _whole, _stream, error=_error)
