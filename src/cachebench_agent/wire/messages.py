"""Anthropic's Messages API. A user's message may hold several tool results, so it is read in pieces."""

import json
from collections import defaultdict
from itertools import chain, groupby
from typing import NamedTuple

from cachebench_agent.conversation import Message, ToolCall, arguments_text
from cachebench_agent.wire.api import Api, StreamedReply
from cachebench_agent.wire.bodies import once_per_item
from cachebench_agent.wire.content import Json, edited_content, objects, parts_of, read_content, string

# Claude Code's first system block. It may change on each call, and is no part of the prompt.
_ATTRIBUTION = "x-anthropic-billing-header:"
# Claude Code puts the project's instructions in such blocks, at the start of the user's first message.
_REMINDER = "<system-reminder>"
_DELTA_FIELDS = ("text", "thinking", "signature", "partial_json", "content")


class _Piece(NamedTuple):
    """The blocks of one of our messages, and the request's message that holds them."""

    holder: Json
    blocks: list[Json]
    number: int = 0
    """Which of the holder's pieces this is."""


class _StreamedMessage(StreamedReply):
    def __init__(self) -> None:
        self._blocks: dict[int, Json] = {}
        self._deltas: defaultdict[tuple[int, str], list[str]] = defaultdict(list)

    def add(self, event: Json) -> None:
        if event.get("type") == "content_block_start":
            self._blocks[event["index"]] = event["content_block"]
        elif event.get("type") == "content_block_delta":
            for name in _DELTA_FIELDS:
                if name in event["delta"]:
                    self._deltas[event["index"], name].append(string(event["delta"][name]))

    def whole(self) -> Json:
        blocks = {index: dict(block) for index, block in self._blocks.items()}
        for (index, name), pieces in self._deltas.items():
            if name == "partial_json":
                blocks[index]["input"] = _input("".join(pieces) or "{}")
            else:
                blocks[index][name] = string(blocks[index].get(name)) + "".join(pieces)
        return {"content": list(blocks.values())}


class Messages(Api):
    name = "messages"
    path = "/v1/messages"
    last_events = ("message_stop",)
    streamed_reply = _StreamedMessage

    def instructions(self, body: Json) -> str:
        texts = (string(block.get("text")) for block in parts_of(body.get("system")))
        return "\n".join(text for text in texts if not text.startswith(_ATTRIBUTION))

    def read_history(self, body: Json) -> list[Message]:
        holders = objects(body["messages"])
        return [*chain(*map(_read_first, holders[:1]), *map(_read, holders[1:]))]

    def read_reply(self, reply: Json) -> list[Message]:
        return _read({"role": "assistant", "content": reply["content"]}) if reply.get("content") else []

    def new_items(self, message: Message) -> list[_Piece]:
        if message.role == "tool":
            blocks = [{"type": "tool_result", "tool_use_id": message.answers_call, "content": message.text}]
        else:
            blocks = parts_of(message.text) + [
                {"type": "tool_use", "id": call.id, "name": call.name, "input": _input(call.arguments)}
                for call in message.calls
            ]
        return [_Piece({"role": "assistant" if message.role == "assistant" else "user"}, blocks)]

    def edited_item(self, message: Message) -> _Piece:
        piece: _Piece = message.original
        if message.role == "tool":
            (result,) = piece.blocks
            return piece._replace(blocks=[result | {"content": edited_content(result.get("content"), message) or ""}])
        calls = iter(message.calls)
        blocks = [
            _edited_call(block, next(calls)) if block.get("type") == "tool_use" else block
            for block in parts_of(edited_content(piece.blocks, message))
        ]
        return piece._replace(blocks=blocks)

    def joined(self, items: list[_Piece]) -> list[Json]:
        groups: list[list[_Piece]] = []
        for piece in items:
            if groups and (last := groups[-1][-1]).holder is piece.holder and last.number < piece.number:
                groups[-1].append(piece)
            else:
                groups.append([piece])
        history = []
        for pieces in groups:
            holder, blocks = pieces[0].holder, [block for piece in pieces for block in piece.blocks]
            history.append(holder if blocks == parts_of(holder.get("content")) else holder | {"content": blocks})
        # A system message must follow a user's, so those that a cut brought to the front wait for the first reply.
        opening = next((place for place, item in enumerate(history) if item["role"] == "assistant"), len(history))
        if any("content" not in piece.holder for piece in items):
            history[:opening] = sorted(history[:opening], key=lambda item: item["role"] == "system")
        return history


@once_per_item
def _read_first(holder: Json) -> list[Message]:
    blocks, reminders = parts_of(holder.get("content")), 0
    while reminders < len(blocks) - 1 and string(blocks[reminders].get("text")).startswith(_REMINDER):
        reminders += 1
    if not reminders or holder["role"] != "user":
        return _read(holder)
    return [_read_blocks("developer", _Piece(holder, blocks[:reminders], -1)), *_read_user(holder, blocks[reminders:])]


@once_per_item
def _read(holder: Json) -> list[Message]:
    role, blocks = string(holder["role"]), parts_of(holder.get("content"))
    return _read_user(holder, blocks) if role == "user" and blocks else [_read_blocks(role, _Piece(holder, blocks))]


def _read_user(holder: Json, blocks: list[Json]) -> list[Message]:
    messages: list[Message] = []
    for are_results, run in groupby(blocks, lambda block: block.get("type") == "tool_result"):
        if are_results:
            for block in run:
                messages.append(_read_result(_Piece(holder, [block], len(messages))))
        else:
            messages.append(_read_blocks("user", _Piece(holder, list(run), len(messages))))
    return messages


def _read_blocks(role: str, piece: _Piece) -> Message:
    text, attachments = read_content(piece.blocks)
    calls = tuple(_read_call(block) for block in piece.blocks if block.get("type") == "tool_use")
    return Message(role, text, calls, attachments=attachments, original=piece)


def _read_result(piece: _Piece) -> Message:
    (block,) = piece.blocks
    text, attachments = read_content(block.get("content"))
    answers, failed = string(block["tool_use_id"]), bool(block.get("is_error"))
    return Message("tool", text, answers_call=answers, failed=failed, attachments=attachments, original=piece)


def _read_call(block: Json) -> ToolCall:
    return ToolCall(string(block["id"]), string(block["name"]), arguments_text(block.get("input")))


def _edited_call(block: Json, edited: ToolCall) -> Json:
    return block if _read_call(block) == edited else block | {"input": _input(edited.arguments)}


def _input(arguments: str) -> Json:
    """The API takes only an object. Text that is none, as when a stream breaks off, becomes one's only field."""
    try:
        value = json.loads(arguments)
    except ValueError:
        value = arguments
    return value if isinstance(value, dict) else {"arguments": value}
