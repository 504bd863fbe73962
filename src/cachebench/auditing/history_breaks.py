"""Find what changed among the messages of a prompt.

The main line is the conversation's messages, in order, as they were first sent. Each prompt is described by how it
departs from that: which messages it edits, drops or adds.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from cachebench.auditing.breaks import Break, Place, Quote
from cachebench.prompts.prefix import shared_length
from cachebench.traces.model import TraceCall
from cachebench_agent.conversation import Message

CUTS = Place("compaction", "cuts of the history")

_EARLIER = {"tool": "earlier tool results", "assistant": "earlier replies"}


@dataclass(slots=True)
class SentHistory:
    """The messages of one prompt. Every number but `characters` is a place in the main line."""

    end: int
    characters: int
    edits: dict[int, Message] = field(default_factory=dict)
    dropped: list[range] = field(default_factory=list)
    added: list[tuple[int, Message]] = field(default_factory=list)
    """Messages that the main line lacks, each with the place that it comes before."""


class MainLine:
    """Compares prompts in time that depends on how they depart from the main line, and not on their length."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self._messages = messages
        self._starts = list(accumulate(map(_size, messages), initial=0))

    def characters(self, start: int, stop: int) -> int:
        return self._starts[stop] - self._starts[start]

    def history_of(self, call: TraceCall) -> SentHistory | None:
        """Return None if the log does not say which messages the call was sent."""
        if call.prompt is None:
            return None if call.reply is None else SentHistory(call.reply, self._starts[call.reply])
        history, extra = SentHistory(0, 0), list[Message]()
        for part in call.prompt:
            if isinstance(part, range):
                self._fill_gap(history, range(history.end, part.start), extra)
                history.end, extra = part.stop, []
                history.characters += self.characters(part.start, part.stop)
            else:
                extra.append(part)
                history.characters += _size(part)
        history.added += [(history.end, message) for message in extra]
        return history

    def _fill_gap(self, history: SentHistory, gap: range, extra: Sequence[Message]) -> None:
        """Decide which of the `extra` messages are edits of those that the gap leaves out."""
        place = gap.start
        for index, message in enumerate(extra):
            fits = place < gap.stop and self._messages[place].role == message.role
            # One message in place of many is a summary of them, and not an edit of the first.
            if fits and (message.role == "tool" or gap.stop - place <= len(extra) - index):
                history.edits[place] = message
                place += 1
            else:
                history.added.append((place, message))
        if place < gap.stop:
            history.dropped.append(range(place, gap.stop))

    def breaks(self, before: SentHistory, after: SentHistory, call: TraceCall) -> Iterator[Break]:
        """Yield the breaks, with offsets that count from the first message."""
        gone = _only_in(before.added, after.added)
        new = _only_in(after.added, before.added)
        if dropped := _newly_dropped(before, after):
            gap_starts = {gap.start for gap in after.dropped}
            if call.compacted and any(place in gap_starts for place, _ in new):
                yield self._at(before, dropped.start, CUTS, "cut")
                return
            if not call.compacted and dropped.stop >= before.end:
                # The user went back to an earlier message. What came before that still hits.
                return
            where = "the oldest messages" if dropped.start < before.end / 2 else "messages in the history"
            found = self._at(before, dropped.start, Place("history_edit", where), "dropped")
            yield found._replace(
                before=Quote(self._messages[dropped.start].text), carried=self.characters(dropped.start, dropped.stop)
            )
        yield from self._edits(before, after)
        inserted = [(place, message) for place, message in new if place < before.end]
        if gone or inserted:
            yield self._transient(before, gone, new, inserted)

    def _edits(self, before: SentHistory, after: SentHistory) -> Iterator[Break]:
        for place in sorted(before.edits.keys() | after.edits.keys()):
            old, new = (history.edits.get(place, self._messages[place]) for history in (before, after))
            if place >= before.end or old is new or old == new or any(place in gap for gap in after.dropped):
                continue
            if old.role == "user" and new.text and new.text != old.text and new.text in old.text:
                found = self._at(before, place, Place("transient_message", "the newest user message"), "added_text")
            else:
                where = _EARLIER.get(old.role, f"earlier {old.role} messages")
                found = self._at(before, place, Place("history_edit", where), "rewritten")
            offset, carried = found.offset + shared_length(old.text, new.text), max(_size(old) - _size(new), 0)
            yield found._replace(before=_quote(old), after=_quote(new), offset=offset, carried=carried)

    def _transient(
        self,
        before: SentHistory,
        gone: list[tuple[int, Message]],
        new: list[tuple[int, Message]],
        inserted: list[tuple[int, Message]],
    ) -> Break:
        position = "after" if not inserted else "inside" if inserted[0][0] else "before"
        place, message = min(gone + inserted, key=lambda one: one[0])
        texts = {message.text for _, message in new}
        lost = sum(_size(message) for _, message in gone if message.text not in texts)
        diagnosis = "moved" if gone and not lost else "added_late" if position == "after" else "added_early"
        where = f"a {message.role} message {position} the history"
        return self._at(before, place, Place("transient_message", where), diagnosis)._replace(
            before=_quote(gone[0][1]) if gone else Quote(), after=_quote(new[0][1]) if new else Quote(), carried=lost
        )

    def _at(self, history: SentHistory, message: int, place: Place, diagnosis: str) -> Break:
        """Start a break at a message. Its offset is that of the message in the prompt that `history` describes."""
        offset = self._starts[message]
        offset -= sum(
            self.characters(gap.start, min(gap.stop, message)) for gap in history.dropped if gap.start < message
        )
        offset += sum(_size(edit) - _size(self._messages[at]) for at, edit in history.edits.items() if at < message)
        offset += sum(_size(added) for at, added in history.added if at < message)
        return Break(place, diagnosis, offset=offset, message=message)


def _newly_dropped(before: SentHistory, after: SentHistory) -> range | None:
    known = {gap.start: gap.stop for gap in before.dropped}
    more = (range(known.get(gap.start, gap.start), min(gap.stop, before.end + 1)) for gap in after.dropped)
    return next((gap for gap in more if gap and gap.start < before.end), None)


def _only_in(these: list[tuple[int, Message]], others: list[tuple[int, Message]]) -> list[tuple[int, Message]]:
    known = {(place, message.role, message.text) for place, message in others}
    return [(place, message) for place, message in these if (place, message.role, message.text) not in known]


def _size(message: Message) -> int:
    return len(message.text) + sum(len(call.name) + len(call.arguments) for call in message.calls)


def _quote(message: Message) -> Quote:
    return Quote(message.text + "".join(f" {call.name}({call.arguments})" for call in message.calls))
