"""The log of our own `Recorder`: a line for each call, with only the messages that are new.

See docs/reference/recorder.md.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

from cachebench.errors import InputError
from cachebench.traces.builder import TraceBuilder
from cachebench.traces.dialects import read_tools
from cachebench.traces.fields import Json, label, object_at, objects, time_of, token_count
from cachebench.traces.formats import Format, Found
from cachebench.traces.logs import Log
from cachebench.traces.model import TraceCall
from cachebench_agent.conversation import ToolSpec

_KEY = "cachebench_recorder"
_VERSION = 1


@dataclass
class _Conversation:
    builder: TraceBuilder
    content_hash: int = 0
    instructions: str | None = None
    tools: tuple[ToolSpec, ...] = ()

    def add(self, messages: list[Json], call: TraceCall | None = None) -> None:
        """Add messages. Given a `call`, they are its reply."""
        self.content_hash = _hashed(messages, self.content_hash)
        place = None
        if call is not None:
            self.builder.bill(call)
        for message in messages:
            if media := token_count(message.get("media")):
                self.builder.remarks["images and files left out, since they are not recorded"] += media
            place = self.builder.add(_as_chat(message), part_of=place if call else None)
        if call is not None:
            call.reply = place


def _read(log: Log) -> Iterator[Found]:
    by_id: dict[str | None, _Conversation] = {}
    by_content: dict[int, _Conversation] = {}
    conversations = []
    for line in log.records():
        if line.get(_KEY, _VERSION) != _VERSION:
            raise InputError(f"{log.file} was written by a newer Recorder: upgrade cachebench to read it.")
        if _KEY not in line:
            continue
        name, history = label(line.get("conversation")), objects(line.get("history"))
        # An app that resends its history has a new session for each request, and is known by that history.
        conversation = by_id.get(name) or (by_content.get(_hashed(history, 0)) if history else None)
        if conversation is None:
            conversations.append(conversation := _Conversation(log.builder(name)))
            conversation.add(history)
        by_content.pop(conversation.content_hash, None)
        _add_call(line, conversation)
        by_id[name] = by_content[conversation.content_hash] = conversation
    yield from (conversation.builder.trace for conversation in conversations)


def _add_call(line: Json, conversation: _Conversation) -> None:
    builder, usage, earlier = conversation.builder, object_at(line, "usage"), line.get("earlier_messages")
    call = TraceCall(time_of(line, builder.remarks), label(line.get("model")))
    for name in ("input", "cached", "written", "written_1h", "output"):
        setattr(call, name, token_count(usage.get(name)))
    call.key = hash((label(line.get("conversation")), call.time, call.input, repr(line.get("reply"))))
    call.prefix_changed = earlier is not None
    if "instructions" in line:
        conversation.instructions, conversation.tools = label(line["instructions"]), read_tools(line.get("tools"))
    builder.sent_with(call, conversation.instructions, conversation.tools)
    if earlier == "shortened":
        builder.compaction()
    conversation.add(objects(line.get("messages")))
    conversation.add(objects(line.get("reply")), call)


def _as_chat(message: Json) -> Json:
    calls = [{"id": call.get("id"), "function": call} for call in objects(message.get("calls"))]
    chat = {"role": message.get("role"), "content": message.get("text", ""), "tool_calls": calls}
    return chat | ({"tool_call_id": message["answers_call"]} if "answers_call" in message else {})


def _hashed(messages: list[Json], start: int) -> int:
    return reduce(lambda so_far, message: hash((so_far, repr(message))), messages, start)


FORMAT = Format("cachebench-recorder", lambda record: _KEY in record, _read)
