"""A conversation that was saved again and again, a little longer each time, must count once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cachebench.traces.builder import TraceBuilder
from cachebench.traces.model import Trace, TraceCall
from cachebench.traces.requests import key_of, prefix_keys
from cachebench.traces.usage import fill_in


@dataclass
class Snapshot:
    """A list of messages that may only be the beginning of another. `beside` has the time and usage next to it."""

    trace: Trace
    beside: TraceCall
    prefixes: list[int]

    @classmethod
    def of(cls, trace: Trace, beside: TraceCall) -> "Snapshot":
        return cls(trace, beside, prefix_keys(map(key_of, trace.messages)))

    @property
    def is_empty(self) -> bool:
        return len(self.prefixes) == 1

    @property
    def last_place(self) -> int:
        """Where the reply to its last request is, or would be."""
        length = len(self.prefixes) - 1
        return length - 1 if self.trace.calls and self.trace.calls[-1].reply == length - 1 else length


def without_repeats(snapshots: Sequence[Snapshot]) -> Iterator[Trace]:
    """Fold each snapshot that only begins another into that one, with its call's time and usage."""
    longest: dict[int, Snapshot] = {}
    parts: dict[int, list[Snapshot]] = {}
    for snapshot in sorted(snapshots, key=lambda one: -len(one.prefixes)):
        whole = longest.get(snapshot.prefixes[-1])
        if whole and _is_same(snapshot, whole):
            parts[id(whole)].append(snapshot)
        else:
            parts[id(snapshot)] = [snapshot]
            for prefix in snapshot.prefixes[1:]:
                longest.setdefault(prefix, snapshot)
    for snapshot in snapshots:
        if id(snapshot) in parts:
            yield _folded(snapshot.trace, parts[id(snapshot)])


def _is_same(part: Snapshot, whole: Snapshot) -> bool:
    """The same words at other times, or under other instructions throughout, are another conversation."""
    if len(part.prefixes) == len(whole.prefixes) and (
        part.trace.instructions != whole.trace.instructions or part.beside != whole.beside
    ):
        return False
    pairs = zip(part.trace.calls, whole.trace.calls, strict=False)
    return all(one.time is None or other.time is None or one.time == other.time for one, other in pairs)


def _folded(trace: Trace, parts: list[Snapshot]) -> Trace:
    calls = {call.reply: call for call in trace.calls}
    is_log = len({len(part.prefixes) for part in parts}) > 1
    if len(parts) > 1:
        trace.remarks["entries that repeat its beginning counted as its calls, not as conversations"] += len(parts) - 1
    if not is_log and len(calls) > 1:
        if parts[0].beside.input is not None and all(call.input is None for call in trace.calls):
            trace.remarks["usage figures left out, since they stand beside several calls and may be their sum"] += 1
        return trace
    sent = [(part, part.trace.instructions, part.trace.tools) for part in reversed(parts)]
    builder = TraceBuilder(trace, text=False)
    for part, instructions, tools in sent:
        call = calls.get(part.last_place) if is_log else next(iter(calls.values()), None)
        if call is None and part.beside.input is not None:
            call = calls[part.last_place] = TraceCall()
            builder.bill(call)
        if call is not None:
            fill_in(call, part.beside)
            if is_log:
                builder.sent_with(call, instructions, tools)
    return trace
