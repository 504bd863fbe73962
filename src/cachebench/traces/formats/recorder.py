"""The log that `Recorder`, the transport and the proxy write. See docs/reference/recorder.md."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from cachebench.errors import InputError
from cachebench.traces.builder import TraceBuilder
from cachebench.traces.dialects import joined, read_tools
from cachebench.traces.fields import Json, as_list, clean, label, object_at, objects, time_of, token_count
from cachebench.traces.formats import Format, Found
from cachebench.traces.logs import Log
from cachebench.traces.model import LoggedCut, TraceCall
from cachebench.traces.prompt_history import PromptHistory
from cachebench.traces.requests import Sent
from cachebench.traces.usage import include_cache
from cachebench_agent.conversation import InnerCall, Message, ToolCall, ToolSpec, Usage
from cachebench_agent.recording.threads import Thread, Threads

_KEY = "cachebench_recorder"
_MESSAGE_LISTS = ("history", "messages", "prompt", "reply")
_COUNTS = ("input", "cached", "written", "written_1h", "written_12h", "output")
_CHARACTERS_PER_TOKEN = 4


@dataclass
class _Said:
    """What a thread's lines add up to. `messages` are the last call's prompt and reply."""

    messages: list[Sent] = field(default_factory=list)
    instruction_lines: list[str] = field(default_factory=list)
    instructions: str | None = None
    tools: tuple[ToolSpec, ...] = ()
    next_call: int | None = 0


class _Recorded:
    def __init__(self, builder: TraceBuilder) -> None:
        self.builder, self.history = builder, PromptHistory(builder)
        self.said = _Said()
        self.turn = range(0)
        """For format 1: where the messages are that came before the user's latest question, in the same call."""
        self.retrieves = False


class _Reader:
    def __init__(self, log: Log) -> None:
        self.log = log
        self.conversations: list[_Recorded] = []
        self._known = Threads[_Recorded]()
        self._threads: dict[str | None, tuple[Thread[_Recorded], _Said]] = {}

    def read(self, line: Json) -> None:
        """Read a line of format 2, whose lists are given as changes to those of its thread's last line."""
        thread, said = self._threads.get(label(line.get("thread"))) or (None, _Said())
        follows_on = token_count(line.get("call")) == said.next_call
        said.next_call = (token_count(line.get("call")) or 0) + 1
        if "instructions" in line:
            said.instruction_lines = _applied(line["instructions"], said.instruction_lines, lambda text: [clean(text)])
            said.instructions = "".join(said.instruction_lines) or None
        if "tools" in line:
            said.tools = tuple(_applied(line["tools"], list(said.tools), lambda tool: list(read_tools([tool]))))
        prompt = _applied(line.get("prompt"), said.messages, lambda message: _messages([message]))
        on_server = line.get("history_on_server") is True
        thread = thread or self._conversation_of(line, prompt, said.instructions, by_id=on_server or not follows_on)
        self._threads[label(line.get("thread"))] = thread, said
        builder = thread.state.builder
        if not follows_on:
            builder.remarks["calls whose earlier lines are missing, so that their prompts are incomplete"] += 1
        if on_server:
            prompt = thread.state.said.messages + prompt

        call = _call(line, builder)
        if cut := object_at(line, "compaction"):
            call.compaction = LoggedCut(*(token_count(cut.get(name)) or 0 for name in LoggedCut._fields))
        if call.compaction != (builder.trace.calls[-1].compaction if builder.trace.calls else None):
            call.prefix_changed = True
            if call.compaction:
                builder.compaction()
        builder.trace.client = builder.trace.client or label(line.get("client"))
        self._add(line, thread, said, call, prompt)

    def read_format_1(self, line: Json) -> None:
        """Such a line has the new messages, and says only whether the earlier ones were shortened or changed."""
        history, new = _messages(line.get("history")), _messages(line.get("messages"))
        thread = self._conversation_of(line, history, None, by_id=True)
        conversation = thread.state
        builder, said, earlier = conversation.builder, conversation.said, line.get("earlier_messages")
        builder.trace.client = "agent-framework"
        if "instructions" in line:
            said.instructions, said.tools = label(line["instructions"]), read_tools(line.get("tools"))
        call, before = _call(line, builder), said.messages if builder.trace.calls else history
        call.prefix_changed = earlier is not None
        new_turn = any(message.role == "user" for message in new)
        if earlier is not None and builder.trace.calls:
            lost = _tokens_lost(builder.trace.calls[-1], call, new)
            turn = conversation.turn if new_turn else range(0)
            retrieved = sum(before[place].size for place in turn) / _CHARACTERS_PER_TOKEN
            # The usage shows whether what went missing has the size of the text that came with the last question.
            explained = bool(turn) and lost is not None and retrieved / 2 <= lost <= retrieved * 2
            conversation.retrieves |= explained
            if conversation.retrieves:
                before = before[: turn.start] + before[turn.stop :]
            slight = lost is not None and lost < (call.input or 0) / 20
            if earlier == "shortened" and not explained and not (new_turn and slight):
                builder.compaction()
        if new_turn:
            asked = max(place for place, message in enumerate(new) if message.role == "user")
            results = sum(message.role in ("assistant", "tool") for message in new[:asked])
            conversation.turn = range(len(before) + results, len(before) + asked)
        self._add(line, thread, said, call, before + new)

    def _conversation_of(
        self, line: Json, prompt: list[Sent], instructions: str | None, *, by_id: bool
    ) -> Thread[_Recorded]:
        """A conversation goes on in a new thread after a restart, in another process, or once its host compacts it."""
        name = label(line.get("conversation"))
        named = self._known.under(name)
        if by_id and named:
            return named[0]
        messages = [sent.message for sent in prompt]
        found = self._known.continued_by(name, messages, [sent.key for sent in prompt])
        found = found or next((one for one in named if one.state.said.instructions == instructions), None)
        if found is None:
            own_name = f"{name} {label(line.get('thread'))}" if named else name or label(line.get("thread"))
            found = Thread(_Recorded(self.log.builder(own_name, subagent=line.get("subagent") is True)))
            self.conversations.append(found.state)
        return found

    def _add(self, line: Json, thread: Thread[_Recorded], said: _Said, call: TraceCall, prompt: list[Sent]) -> None:
        conversation, reply = thread.state, _messages(line.get("reply"))
        if left_out := sum(map(_attachments, chain(*(objects(line.get(key)) for key in _MESSAGE_LISTS)))):
            conversation.builder.remarks["images and files left out, since they are not recorded"] += left_out
        conversation.builder.sent_with(call, said.instructions, said.tools)
        conversation.history.add(call, prompt, next((one for one in reply if one.role == "assistant"), None))
        said.messages, conversation.said = prompt + reply, said
        self._known.remove(thread)
        keys = [sent.key for sent in said.messages]
        thread.advance(label(line.get("conversation")), keys, [sent.message for sent in reply])
        self._known.add(thread)


def _read(log: Log) -> Iterator[Found]:
    reader = _Reader(log)
    for line in log.records():
        version = token_count(line.get(_KEY))
        if version == 1:
            reader.read_format_1(line)
        elif version == 2:
            reader.read(line)
        elif version:
            raise InputError(f"{log.file} was written by a newer Recorder: upgrade cachebench to read it.")
        elif _KEY in line:
            raise InputError(f"{log.file} has a line whose {_KEY} is not a format's number.")
    # Format 1 took Bedrock's input count, which leaves out the cache, for the whole prompt.
    include_cache(one.builder.trace.calls for one in reader.conversations)
    for conversation in reader.conversations:
        conversation.history.finish()
        yield conversation.builder.trace


def _call(line: Json, builder: TraceBuilder) -> TraceCall:
    usage, seller = _usage(object_at(line, "usage")), label(line.get("provider"))
    call = TraceCall(time_of(line, builder.remarks), label(line.get("model")), usage, seller)
    if isinstance(requested := line.get("cache_requested"), bool):
        call.cache_requested = requested
    identity = (label(line.get(key)) for key in ("conversation", "thread", "call"))
    call.key = hash((*identity, call.time, call.input, repr(line.get("reply"))))
    return call


def _usage(fields: Json) -> Usage:
    """The log has the fields of `Usage` by name."""

    def pairs(name: str) -> list[list[Any]]:
        return [pair for pair in as_list(fields.get(name)) if isinstance(pair, list) and len(pair) == 2]

    counts: Json = {name: token_count(fields.get(name)) for name in _COUNTS}
    return Usage(
        **counts,
        modifiers=tuple((clean(name), clean(value)) for name, value in pairs("modifiers")),
        other_counts=tuple((clean(name), token_count(count) or 0) for name, count in pairs("other_counts")),
        inner_calls=tuple(
            InnerCall(clean(one.get("kind")), label(one.get("model")), _usage(object_at(one, "usage")))
            for one in objects(fields.get("inner_calls"))
        ),
    )


def _tokens_lost(previous: TraceCall, call: TraceCall, new: list[Sent]) -> float | None:
    """About how much smaller a prompt is than the last one with its reply and the new messages."""
    if previous.input is None or call.input is None:
        return None
    added = sum(message.size for message in new) / _CHARACTERS_PER_TOKEN
    return previous.input + (previous.output or 0) + added - call.input


def _applied[T](changes: object, old: list[T], read: Callable[[object], list[T]]) -> list[T]:
    """Return the list that `changes` describes: `[start, stop]` stands for a part of `old`, and the rest is new."""
    new: list[T] = []
    for piece in as_list(changes):
        match piece:
            case [start, stop]:
                new += old[token_count(start) or 0 : token_count(stop) or 0]
            case _:
                new += read(piece)
    return new


def _messages(listed: object) -> list[Sent]:
    read: list[Sent] = []
    for item in objects(listed):
        calls = tuple(
            ToolCall(*(clean(call.get(name) or "") for name in ToolCall._fields)) for call in objects(item.get("calls"))
        )
        role, text, answers = (clean(item.get(name) or "") for name in ("role", "text", "answers_call"))
        message = Message(role or "user", text, calls, answers, failed=item.get("failed") is True)
        if role == "assistant" and read and read[-1].role == role:
            message = joined(read.pop().message, message)
        key = hash((message, repr(item.get("attachments"))))
        read.append(Sent(key, message.role, len(message.rendered()), message))
    return read


def _attachments(message: Json) -> int:
    return token_count(message.get("media")) or len(objects(message.get("attachments")))


FORMAT = Format("cachebench-recorder", lambda record: _KEY in record, _read)
