"""Say how the prompt of each recorded call departed from the stored history, so that a replay can do the same."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from cachebench.prompts.prompt import unpaired_calls
from cachebench.traces.model import Trace, TraceCall
from cachebench.workloads.model import Edit
from cachebench_agent.conversation import Message


class EditFinder:
    """Ask it about each call in order. `places` maps a place in the trace's messages to one in `history`.

    What the client itself compacted away is put back, so that every strategy starts from the originals.
    """

    def __init__(self, trace: Trace, history: Sequence[Message], places: Mapping[int, int]) -> None:
        self._trace = trace
        self._history = history
        self._places = places
        self._known = sorted(places)
        self._missing: set[int] = set()
        self._put_back: set[int] = set()

    def edits_of(self, call: TraceCall) -> tuple[Edit, ...]:
        gaps = list(_gaps(call))
        missing = {place for gap, _ in gaps for place in gap}
        if call.compacted and call.compaction is None:
            self._put_back |= missing - self._missing
        self._missing = missing
        has_reply = any(message.role == "assistant" for message in islice(self._trace.messages, call.reply))
        edits = (
            edit
            for gap, others in gaps
            if self._put_back.isdisjoint(gap)
            for edit in self._fill(gap, others, has_reply)
        )
        return tuple(sorted(edits, key=lambda edit: (edit.place, edit.replaces)))

    def _fill(self, gap: range, others: list[Message], has_reply: bool) -> Iterator[Edit]:
        """Yield the edits that put `others` in place of the messages in `gap`."""
        gone = [self._places[place] for place in gap if place in self._places]
        originals = [self._history[place] for place in gone]
        if list(map(_shape, originals)) == list(map(_shape, others)):
            for place, original, other in zip(gone, originals, others, strict=True):
                calls = tuple(new._replace(id=old.id) for old, new in zip(original.calls, other.calls, strict=True))
                yield Edit(place, original._replace(text=other.text, calls=calls), replaces=True)
        elif unpaired_calls(originals) or unpaired_calls(others):
            self._trace.remarks["changes to a prompt left out, since they part a tool call from its result"] += 1
        else:
            before = bisect_left(self._known, gap.start)
            place = self._after(self._places[self._known[before - 1]]) if before else 0
            # As in the framework, added context can be told from history only once there is a reply.
            for other in (other for other in others if other.text or other.calls):
                yield Edit(place, Message(*other[:4], transient=other.role == "user" and has_reply))
            yield from (Edit(place, None, replaces=True) for place in gone)

    def _after(self, place: int) -> int:
        """Return the next place at which a message can stand: not between a tool call and its results."""
        following = range(place + 1, len(self._history))
        return next((at for at in following if self._history[at].role != "tool"), len(self._history))


def _gaps(call: TraceCall) -> Iterator[tuple[range, list[Message]]]:
    """Yield each part of the main line that the call lacked, which may be empty, with what it had there."""
    if call.prompt is None or call.reply is None:
        return
    reached, others = 0, list[Message]()
    for part in (*call.prompt, range(call.reply, call.reply)):
        if isinstance(part, Message):
            others.append(part)
            continue
        if others or part.start > reached:
            yield range(reached, part.start), others
        reached, others = part.stop, []


def _shape(message: Message) -> tuple[str, int]:
    return message.role, len(message.calls)
