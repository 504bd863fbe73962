"""Turn a trace into turns whose replies and tool results play back."""

from collections import deque
from dataclasses import dataclass, field, replace
from itertools import count

from cachebench.traces.edits import EditFinder
from cachebench.traces.model import Trace, TraceCall
from cachebench.workloads.filler import Writer
from cachebench.workloads.model import Step, Turn
from cachebench.workloads.script_sizes import history_of
from cachebench_agent.conversation import Message, ToolSpec

NO_USER_MESSAGE = "(continue)"


@dataclass(frozen=True)
class Playback:
    """`calls` has the recorded call behind each step that is billed."""

    turns: tuple[Turn, ...]
    tools: tuple[ToolSpec, ...]
    calls: tuple[TraceCall, ...]


@dataclass
class _Reply:
    """Without a `call`, it was not billed in this trace. `results` are by the position of their tool call.

    `places` says where each of those results is in the trace's messages.
    """

    message: Message
    call: TraceCall | None
    results: dict[int, str] = field(default_factory=dict)
    places: dict[int, int] = field(default_factory=dict)

    @property
    def texts(self) -> tuple[str, ...]:
        return tuple(self.results.get(index, "") for index in range(len(self.message.calls)))


def play_back(trace: Trace, writer: Writer, reply_tokens: int) -> Playback:
    """`writer` supplies replies where none are recorded. Whatever is changed is counted in the trace's remarks."""
    # Only the words are played back: no strategy is shown reasoning, media or what a message was read from.
    trace = replace(trace, messages=[Message(*message[:4]) for message in trace.messages])
    items = _paired(trace) if trace.calls else _with_made_up_replies(trace, writer, reply_tokens)
    replies = [item for item in items if isinstance(item, _Reply)]
    _renumber(replies)
    tools = {tool.name: tool for tool in trace.tools}
    for name in (call.name for reply in replies for call in reply.message.calls):
        tools.setdefault(name, ToolSpec(name, "", {"type": "object", "properties": {}}))
    calls = tuple(reply.call for reply in replies if reply.call)
    turns = _turns(items, trace)
    if any(call.prompt for call in calls):
        turns = _with_edits(turns, replies, trace)
    return Playback(turns, tuple(tools.values()), calls)


def _with_edits(turns: tuple[Turn, ...], replies: list[_Reply], trace: Trace) -> tuple[Turn, ...]:
    history = history_of(turns)
    finder = EditFinder(trace, history, _places(history, replies, trace))
    calls = (reply.call for reply in replies if reply.call)

    def with_edits(step: Step) -> Step:
        return step if step.billing == "none" else replace(step, edits=finder.edits_of(next(calls)))

    return tuple(replace(turn, script=tuple(map(with_edits, turn.script))) for turn in turns)


def _places(history: list[Message], replies: list[_Reply], trace: Trace) -> dict[int, int]:
    """Map each place in the trace's messages to that of the same message in `history`."""
    results = {reply.message.calls[index].id: place for reply in replies for index, place in reply.places.items()}
    places = {results[one.answers_call]: at for at, one in enumerate(history) if one.answers_call in results}
    # The other messages keep their order, though a few may be added or left out.
    waiting: dict[tuple[str, str], deque[int]] = {}
    for place, message in enumerate(trace.messages):
        waiting.setdefault((message.role, message.text), deque()).append(place)
    for at, message in enumerate(history):
        if message.role != "tool" and (same := waiting.get((message.role, message.text))):
            places[same.popleft()] = at
    return places


def _paired(trace: Trace) -> list[Message | _Reply]:
    """Give each result to the nearest earlier call that has its id and no result yet, since ids can repeat."""
    calls = {call.reply: call for call in trace.calls}
    items: list[Message | _Reply] = []
    unanswered: list[tuple[str, _Reply, int]] = []
    for position, message in enumerate(trace.messages):
        if message.role == "assistant":
            items.append(reply := _Reply(message, calls.get(position)))
            unanswered += reversed([(call.id, reply, index) for index, call in enumerate(message.calls)])
        elif message.role != "tool":
            items.append(message)
        elif (found := _find_call(unanswered, message.answers_call)) is not None:
            _, reply, index = unanswered.pop(found)
            reply.results[index], reply.places[index] = message.text, position
        else:
            trace.remarks["tool results without a call, played as user messages"] += 1
            items.append(Message("user", message.text))
    trace.remarks["tool calls without a result, given an empty one"] += len(unanswered)
    return items


def _find_call(unanswered: list[tuple[str, _Reply, int]], wanted: str) -> int | None:
    newest_first = reversed(range(len(unanswered)))
    return next((at for at in newest_first if not wanted or unanswered[at][0] in (wanted, "")), None)


def _with_made_up_replies(trace: Trace, writer: Writer, reply_tokens: int) -> list[Message | _Reply]:
    items: list[Message | _Reply] = []
    for position, message in enumerate(trace.messages) if "assistant" not in {m.role for m in trace.messages} else ():
        items.append(message)
        if message.role == "user":
            trace.remarks[f"replies of {reply_tokens} tokens made up, since none are recorded"] += 1
            reply = Message("assistant", writer.paragraph(reply_tokens))
            items.append(_Reply(reply, TraceCall(time=trace.prompt_times.get(position))))
    return items


def _renumber(replies: list[_Reply]) -> None:
    numbers = count(1)
    for reply in replies:
        calls = tuple(call._replace(id=f"call{next(numbers):05d}") for call in reply.message.calls)
        reply.message = reply.message._replace(calls=calls)


def _turns(items: list[Message | _Reply], trace: Trace) -> tuple[Turn, ...]:
    """Group messages by the call that first saw them."""
    turns: list[tuple[list[Message], list[Step]]] = []
    waiting: list[Message] = []
    previous_time = None
    for item in items:
        if isinstance(item, Message):
            waiting.append(item)
            continue
        in_tool_loop = bool(turns) and not waiting and bool(turns[-1][1][-1].reply.calls)
        if item.call is None and not in_tool_loop:
            waiting += _step(item, None).messages
            continue
        if not in_tool_loop:
            turns.append((waiting, []))
            waiting = []
        turns[-1][1].append(_step(item, previous_time))
        previous_time = item.call.time if item.call and item.call.time is not None else previous_time
    trace.remarks["closing messages not sent, since no call followed them"] += len(waiting)
    return tuple(_turn(said, steps, trace) for said, steps in turns)


def _step(reply: _Reply, previous_time: float | None) -> Step:
    call = reply.call
    if call is None:
        return Step(reply.message, "none", reply.texts)
    gap = None if call.time is None or previous_time is None else max(call.time - previous_time, 0.0)
    # A reply that calls a tool was offered some, even if the log leaves them out.
    tools = None if reply.message.calls and not call.tools else call.tools
    return Step(reply.message, "script", reply.texts, gap=gap, instructions=call.instructions, tools=tools)


def _turn(said: list[Message], steps: list[Step], trace: Trace) -> Turn:
    if all(message.role != "user" for message in said):
        trace.remarks[f"user messages of {NO_USER_MESSAGE!r} added where a turn had none"] += 1
        said = [*said, Message("user", NO_USER_MESSAGE)]
    last = max(index for index, message in enumerate(said) if message.role == "user")
    before, after = (
        tuple(one for one in part if one.text or one.calls or one.role == "tool")
        for part in (said[:last], said[last + 1 :])
    )
    return Turn(said[last].text, before=before, after=after, script=tuple(steps))
