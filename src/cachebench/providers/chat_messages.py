"""The assistant's message on Chat Completions, with the fields that compatible servers add and want back.

Gemini signs each tool call, DeepSeek and others return their reasoning, and all of them refuse a
history without it. The framework's client keeps none of that.
"""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from agent_framework import ChatResponse, Content, Message

from cachebench.providers.response_recorder import HttpExchange

type Json = dict[str, Any]

# The framework leaves this one property out when it counts a message's tokens.
_UNCOUNTED = "encrypted_content"
_MESSAGE_FIELDS = frozenset(
    ("role", "content", "refusal", "annotations", "audio", "function_call", "tool_calls", "name", "prefix", "index")
)
_CALL_FIELDS = frozenset(("id", "type", "function", "index"))
_DETAILS = "reasoning_details"
_STREAMED_TEXT = frozenset(("content", "arguments", "text", "summary", "thinking", "reasoning", "reasoning_content"))
# What Google documents for a tool call that the model did not write.
_UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}


def message_in(exchange: HttpExchange) -> Json | None:
    """Return the message of a Chat Completions body, or the one that a stream's pieces add up to."""
    message: Json | None = None
    for part in exchange.choices:
        if isinstance(whole := part.get("message"), dict):
            message = whole
        elif isinstance(delta := part.get("delta"), dict):
            message = _merged(message or {}, delta)
    return message


def contents_of(message: Json) -> list[Content]:
    """Return the text and tool calls of `message`, for an answer that the framework's client could not read."""
    text = message.get("content") or message.get("refusal") or ""
    if isinstance(text, list):
        text = "".join(str(part.get("text") or "") for part in text if isinstance(part, Mapping))
    contents = [Content.from_text(str(text))] if text else []
    for call in _calls(message):
        name, arguments = call["function"].get("name") or "", call["function"].get("arguments")
        contents.append(Content.from_function_call(call.get("id") or "", name, arguments=arguments))
    return contents


def keep_extra_fields(response: ChatResponse, message: Json) -> None:
    """Attach the server's own fields to the contents that they came with, so that compaction moves both."""
    if not response.messages:
        return
    reply = response.messages[-1]
    said = [content for content in reply.contents if content.type in ("text", "function_call")]
    if said and (fields := _extra(message, _MESSAGE_FIELDS | {_DETAILS})):
        _attach(said[0], "message", fields)
    calls = (content for content in said if content.type == "function_call")
    for content, call in zip(calls, _calls(message), strict=False):
        if fields := _extra(call, _CALL_FIELDS):
            _attach(content, "call", fields)
    if details := message.get(_DETAILS):
        # The client sends these back itself, but of a stream it keeps only pieces.
        others = [content for content in reply.contents if content.type != "text_reasoning"]
        reply.contents = [*others, Content.from_text_reasoning(protected_data=json.dumps(details))]


class ExtraFields:
    """The client's `message_preparer`. It puts the kept fields back, and adds placeholders where a call has none.

    A tool call that the harness or a strategy wrote has none.
    """

    def __init__(self, *, signs_calls: bool) -> None:
        self._signs_calls = signs_calls
        self._needs_reasoning = False
        self._sent: set[str] = set()
        self._refused: set[str] = set()

    def __call__(self, message: Message, prepared: list[Json]) -> Sequence[Json]:
        if message.role != "assistant" or not prepared:
            return prepared
        kept = [(content, content.additional_properties.get(_UNCOUNTED)) for content in message.contents]
        calls = {call["id"]: call for wire in prepared for call in wire.get("tool_calls", ())}
        carrier = next((wire for wire in prepared if "tool_calls" in wire), prepared[0])
        for content, fields in kept:
            if isinstance(fields, Mapping):
                carrier.update(self._allowed(fields.get("message", {})))
                calls.get(content.call_id, {}).update(self._allowed(fields.get("call", {})))
        if calls and self._signs_calls and "extra_content" not in carrier["tool_calls"][0]:
            carrier["tool_calls"][0].update(self._allowed(_UNSIGNED))
        if calls and self._needs_reasoning:
            carrier.setdefault("reasoning_content", " ")
        return prepared

    def supply_missing(self, complaint: str) -> bool:
        """Start to send a placeholder for the field that `complaint` asks for. Return whether that is a change."""
        before = self._signs_calls, self._needs_reasoning
        if re.search(r"missing|must be passed|required", complaint):
            self._signs_calls |= "thought_signature" in complaint
            self._needs_reasoning |= "reasoning_content" in complaint
        return (self._signs_calls, self._needs_reasoning) != before

    def stop_sending(self, complaint: str) -> str | None:
        """Stop sending the field that `complaint` objects to, and return its name."""
        if not re.search(r"unsupported|not (permitted|allowed|supported)|unknown|unrecogni|remove", complaint):
            return None
        name = next((name for name in sorted(self._sent) if re.search(rf"\b{re.escape(name)}\b", complaint)), None)
        if name:
            self._sent.remove(name)
            self._refused.add(name)
        return name

    def _allowed(self, fields: Mapping[str, Any]) -> Json:
        allowed = {name: value for name, value in fields.items() if name not in self._refused}
        self._sent.update(allowed)
        return allowed


def _calls(message: Json) -> list[Json]:
    calls = message.get("tool_calls") or ()
    return [call for call in calls if isinstance(call, dict) and isinstance(call.get("function"), dict)]


def _extra(fields: Json, standard: frozenset[str]) -> Json:
    return {name: value for name, value in fields.items() if name not in standard and value not in (None, [], {})}


def _attach(content: Content, level: str, fields: Json) -> None:
    kept = content.additional_properties.get(_UNCOUNTED, {})
    content.additional_properties = {**content.additional_properties, _UNCOUNTED: {**kept, level: fields}}


def _merged(whole: Json, piece: Json) -> Json:
    for name, value in piece.items():
        before = whole.get(name)
        if isinstance(value, dict):
            whole[name] = _merged(before if isinstance(before, dict) else {}, value)
        elif isinstance(value, list):
            whole[name] = _merged_entries(before if isinstance(before, list) else [], value)
        elif isinstance(value, str) and isinstance(before, str):
            # A name or an id may be repeated in every piece.
            whole[name] = before + value if name in _STREAMED_TEXT or value != before else before
        elif value is not None:
            whole[name] = value
    return whole


def _merged_entries(entries: list[Any], pieces: list[Any]) -> list[Any]:
    for piece in pieces:
        if not isinstance(piece, dict):
            entries.append(piece)
        elif started := next((entry for entry in reversed(entries) if _continues(piece, entry)), None):
            _merged(started, piece)
        else:
            entries.append(_merged({}, piece))
    return entries


def _continues(piece: Json, entry: Any) -> bool:
    if not isinstance(entry, dict) or piece.get("index") != entry.get("index"):
        return False
    return all(not piece.get(name) or piece[name] == entry.get(name, piece[name]) for name in ("id", "type"))
