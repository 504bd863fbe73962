"""Turn a recording into turns whose replies and tool results play back."""

from dataclasses import dataclass, field

from cachebench.prompts.prompt import PromptMessage, ToolCall, ToolSpec
from cachebench.traces.model import Entry, RecordedUsage, Recording
from cachebench.workloads.filler import Writer

NO_USER_MESSAGE = "(continue)"


@dataclass
class RecordedCall:
    """One call to the model: its reply, and the results of the tools that the reply called."""

    text: str
    calls: list[ToolCall]
    time: float | None
    usage: RecordedUsage | None
    results: dict[int, str] = field(default_factory=dict)


@dataclass
class RecordedTurn:
    said: list[PromptMessage]
    calls: list[RecordedCall] = field(default_factory=list)


def turns_of(recording: Recording, writer: Writer, reply_tokens: int) -> list[RecordedTurn]:
    """Group messages by the call that first saw them. `writer` supplies replies where none are recorded."""
    turns: list[RecordedTurn] = []
    waiting: list[PromptMessage] = []
    for entry in _with_replies(recording, writer, reply_tokens):
        message = entry.message
        if message.role == "tool" and _attach(message, turns):
            continue
        if message.role == "tool":
            recording.remarks["tool results without a call, played as user messages"] += 1
            waiting.append(PromptMessage("user", message.text))
        elif message.role != "assistant" or not (turns or message.calls or _has_user(waiting)):
            waiting.append(message)
        else:
            if waiting or not turns:
                turns.append(RecordedTurn(_ending_in_user(waiting, recording)))
                waiting = []
            _add_reply(entry, turns[-1])
    recording.remarks["closing messages not sent, since no call followed them"] += len(waiting)
    unanswered = sum(len(call.calls) - len(call.results) for turn in turns for call in turn.calls)
    recording.remarks["tool calls without a result, given an empty one"] += unanswered
    return turns


def tools_of(recording: Recording, turns: list[RecordedTurn]) -> tuple[ToolSpec, ...]:
    """Return the recorded schemas, and a bare one for each tool that was called without."""
    tools = {tool.name: tool for tool in recording.tools}
    for name in (tool.name for turn in turns for call in turn.calls for tool in call.calls):
        tools.setdefault(name, ToolSpec(name, "", {}))
    return tuple(tools.values())


def _with_replies(recording: Recording, writer: Writer, reply_tokens: int) -> list[Entry]:
    if any(entry.message.role == "assistant" for entry in recording.entries):
        return recording.entries
    entries = []
    for entry in recording.entries:
        entries.append(entry)
        if entry.message.role == "user":
            recording.remarks[f"replies of {reply_tokens} tokens made up, since none are recorded"] += 1
            entries.append(Entry(PromptMessage("assistant", writer.paragraph(reply_tokens)), entry.time))
    return entries


def _has_user(messages: list[PromptMessage]) -> bool:
    return any(message.role == "user" for message in messages)


def _ending_in_user(waiting: list[PromptMessage], recording: Recording) -> list[PromptMessage]:
    if _has_user(waiting):
        return waiting
    recording.remarks[f"user messages of {NO_USER_MESSAGE!r} added where a turn had none"] += 1
    return [*waiting, PromptMessage("user", NO_USER_MESSAGE)]


def _add_reply(entry: Entry, turn: RecordedTurn) -> None:
    """Some layouts write one reply as several items, with no tool result between them."""
    if turn.calls and not turn.calls[-1].results:
        last = turn.calls[-1]
        last.text = "\n".join(filter(None, (last.text, entry.message.text)))
        last.calls += entry.message.calls
        last.time, last.usage = last.time or entry.time, entry.usage or last.usage
    else:
        turn.calls.append(RecordedCall(entry.message.text, list(entry.message.calls), entry.time, entry.usage))


def _attach(result: PromptMessage, turns: list[RecordedTurn]) -> bool:
    """Give `result` to the nearest earlier call that has its id and no result yet: ids can repeat."""
    for call in (call for turn in reversed(turns) for call in reversed(turn.calls)):
        for index, tool in enumerate(call.calls):
            if index not in call.results and (tool.id == result.answers_call or not (tool.id and result.answers_call)):
                call.results[index] = result.text
                return True
    return False
