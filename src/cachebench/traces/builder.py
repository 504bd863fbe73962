"""Put a trace together, message by message and call by call."""

from collections import Counter
from collections.abc import Hashable, Mapping

from cachebench.traces.dialects import joined, read_message
from cachebench.traces.fields import Json
from cachebench.traces.model import Trace, TraceCall
from cachebench_agent.conversation import Message, ToolSpec


class TraceBuilder:
    """Takes messages in any dialect. Without `text` they are not for a replay, so what they lack goes unremarked."""

    def __init__(self, trace: Trace, text: bool) -> None:
        self.trace, self.text, self.remarks = trace, text, trace.remarks
        self.replay_remarks = trace.remarks if text else Counter[str]()
        """For remarks that bear only on a replay. One that bears on the bill goes into `remarks`."""
        self._compacted = False
        self._last_sent: tuple[str | None, tuple[ToolSpec, ...]] | None = None

    def add(self, item: Json, call: TraceCall | None = None, *, part_of: int | None = None) -> int | None:
        """Add a message, and the call that it is the reply to. Return the reply's place, if it is one.

        `part_of` is the place of a reply that this message is a further piece of.
        """
        if call is not None:
            self.bill(call)
        place = part_of
        for message in read_message(item, self.replay_remarks):
            place = self.append(message, place)
        if call is not None:
            call.reply = place
        return place

    def append(self, message: Message, part_of: int | None = None) -> int | None:
        """Like `add`, for a message that is already read."""
        trace = self.trace
        if message.role == "assistant" and part_of is not None:
            trace.messages[part_of] = joined(trace.messages[part_of], message)
        elif message.role == "system" and not trace.messages and trace.instructions is None:
            trace.instructions = message.text
        else:
            trace.messages.append(message)
            return len(trace.messages) - 1 if message.role == "assistant" else part_of
        return part_of

    def result(self, call_id: object, output: object) -> None:
        self.add({"role": "tool", "tool_call_id": call_id, "content": output})

    def bill(self, call: TraceCall) -> None:
        """Add a call, which may have no reply to replay."""
        call.compacted, self._compacted = call.compacted or self._compacted, False
        self.trace.calls.append(call)

    def compaction(self) -> None:
        """Note that the log records a compaction here. Its summary is not to be added."""
        self._compacted = True
        self.note("recorded compactions undone, to replay the originals")

    def abandoned(self, calls: int = 1) -> None:
        self.note("calls on abandoned branches billed, but not replayed", calls)

    def note(self, remark: str, count: int = 1) -> None:
        self.replay_remarks[remark] += count

    def sent_with(self, call: TraceCall, instructions: str | None, tools: tuple[ToolSpec, ...]) -> None:
        """Note the instructions and tools of each call in turn, for a log that has them call by call."""
        trace = self.trace
        if self._last_sent is None:
            trace.instructions, trace.tools = instructions, tools
        else:
            call.prefix_changed = bool(call.prefix_changed) or (instructions, tools) != self._last_sent
            call.instructions = None if instructions == trace.instructions else instructions or ""
            call.tools = None if tools == trace.tools else tools
        self._last_sent = (instructions, tools)


def main_line[Id: Hashable](parents: Mapping[Id, Id | None], leaf: Id | None) -> list[Id]:
    """Return the path from the root of a tree of entries to `leaf`. Whatever is off it was abandoned."""
    path: dict[Id, None] = {}
    while leaf is not None and leaf in parents and leaf not in path:
        path[leaf] = None
        leaf = parents[leaf]
    return list(reversed(path))
