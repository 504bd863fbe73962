"""Work out a conversation's main line from the whole prompt of each call, and how each prompt departs from it."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, chain

from cachebench.traces.builder import TraceBuilder
from cachebench.traces.model import TraceCall
from cachebench.traces.requests import Sent
from cachebench_agent.conversation import Message
from cachebench_agent.recording.changes import pieces

_REPLIES_AND_RESULTS = ("assistant", "tool")


class PromptHistory:
    """Give `add` every call in order, and then call `finish`.

    Each message is numbered when it first appears. It belongs to the main line if it was added at the end of a
    prompt, and did not prove to be transient.
    """

    def __init__(self, builder: TraceBuilder) -> None:
        self._builder = builder
        self._seen: list[Sent] = []
        self._off_main_line: set[int] = set()
        self._keys: list[int] = []
        self._numbers: list[int] = []
        """With `_keys`, the messages of the last prompt and its reply."""
        self._has_reply = False
        self._turn: list[range] = []
        """What each call has added to its prompt since the user last spoke."""
        self._calls: list[tuple[TraceCall, list[range], int | None]] = []

    def add(self, call: TraceCall, prompt: Sequence[Sent], reply: Sent | None) -> None:
        """Bill a call. Its prompt is without the instructions."""
        keys = [message.key for message in prompt]
        numbers, added = self._number(prompt, keys)
        last_prompt = self._numbers[:-1] if self._has_reply else self._numbers
        call.prefix_changed = bool(call.prefix_changed) or numbers[: len(last_prompt)] != last_prompt
        if self._has_reply and numbers == last_prompt:
            self._abandon_reply()
        elif call.prefix_changed:
            self._explain_loss(call, numbers, added)
        if any(self._seen[number].role == "user" for number in added) and not self._in_tool_loop(added):
            self._turn = []
        self._turn.append(added)
        self._calls.append((call, _runs(numbers), None if reply is None else len(self._seen)))
        if reply is not None:
            keys.append(reply.key)
            numbers.append(len(self._seen))
            self._seen.append(reply)
        self._keys, self._numbers, self._has_reply = keys, numbers, reply is not None
        self._builder.bill(call)

    def finish(self) -> None:
        """Fill in the trace's messages, and each call's `reply` and `prompt`."""
        messages = [seen.message for seen in self._seen]
        on_main_line = [number not in self._off_main_line for number in range(len(messages))]
        places, off = list(accumulate(on_main_line, initial=0)), sorted(self._off_main_line)
        self._builder.trace.messages = [one for one, kept in zip(messages, on_main_line, strict=True) if kept]
        for call, runs, reply in self._calls:
            if not off and reply is not None and runs == [range(reply)]:
                call.reply = reply
                continue
            parts: list[range | Message] = []
            for run in runs:
                start = run.start
                for number in off[bisect_left(off, run.start) : bisect_left(off, run.stop)]:
                    _extend(parts, range(places[start], places[number]))
                    parts.append(messages[number])
                    start = number + 1
                _extend(parts, range(places[start], places[run.stop]))
            call.reply = None if reply is None else places[reply]
            call.prompt = None if call.reply is not None and parts == [range(call.reply)] else tuple(parts)

    def _abandon_reply(self) -> None:
        """The same prompt is sent again, so the reply that it got the last time is no part of the conversation."""
        call, runs, _ = self._calls[-1]
        self._calls[-1] = call, runs, None
        self._off_main_line.add(self._numbers[-1])
        self._builder.abandoned()

    def _number(self, prompt: Sequence[Sent], keys: list[int]) -> tuple[list[int], range]:
        """Return the number of each message in a prompt, and the numbers of those that it adds at its end."""
        if keys[: len(self._keys)] == self._keys:
            added = self._new(prompt[len(self._keys) :])
            return [*self._numbers, *added], added
        kept = _in_order(pieces(self._keys, keys))
        numbers: list[int] = []
        for start, source in kept:
            inserted = self._new(prompt[len(numbers) : start])
            self._off_main_line.update(inserted)
            numbers += chain(inserted, self._numbers[source.start : source.stop])
        rest = prompt[len(numbers) :]
        # A host may store a reply in other words than it came in. What it sends back is what counts from then on.
        after_last_prompt = bool(kept) and kept[-1][1].stop == len(self._numbers) - 1
        if self._has_reply and after_last_prompt and rest and rest[0].role == "assistant":
            self._seen[self._numbers[-1]], rest = rest[0], rest[1:]
            numbers.append(self._numbers[-1])
        added = self._new(rest)
        return [*numbers, *added], added

    def _new(self, messages: Sequence[Sent]) -> range:
        self._seen += messages
        return range(len(self._seen) - len(messages), len(self._seen))

    def _in_tool_loop(self, added: range) -> bool:
        return any(self._seen[number].role == "tool" for number in added[:1])

    def _explain_loss(self, call: TraceCall, numbers: list[int], added: range) -> None:
        """Tell what the prompt has lost into transient messages, and history that the host has compacted."""
        seen, held = self._seen, set(numbers)
        for together in self._turn:
            # Retrieved text goes, while the question that it came with stays.
            if not held.isdisjoint(together):
                gone = (number for number in together if number not in held)
                self._off_main_line.update(number for number in gone if seen[number].role not in _REPLIES_AND_RESULTS)
        lost = [number for number in self._numbers if number not in held]
        kept = self._numbers[: len(self._numbers) - len(lost)]
        replies_lost = sum(seen[number].role == "assistant" for number in lost)
        went_back = numbers[: len(kept)] == kept and (
            replies_lost <= 1 or any(seen[number].role == "assistant" for number in kept)
        )
        if went_back or all(seen[number].role not in _REPLIES_AND_RESULTS for number in lost):
            return
        inserted = held.difference(self._numbers, added)
        if sum(seen[number].size for number in lost) > sum(seen[number].size for number in inserted):
            call.compacted = True
            if all(seen[number].role not in _REPLIES_AND_RESULTS for number in numbers):
                # Nothing is left of the replies, so whatever is new before the question is their summary.
                self._off_main_line.update(added[:-1])


def _in_order(found: list[range | int]) -> list[tuple[int, range]]:
    """Return the ranges that keep their order, each with where it now starts. A shorter one counts as moved."""
    starts = accumulate((len(piece) if isinstance(piece, range) else 1 for piece in found), initial=0)
    ranges = [(start, piece) for start, piece in zip(starts, found, strict=False) if isinstance(piece, range)]
    kept: list[tuple[int, range]] = []
    for start, source in sorted(ranges, key=lambda one: -len(one[1])):
        at = bisect_left(kept, start, key=lambda one: one[0])
        if (at == 0 or kept[at - 1][1].stop <= source.start) and (at == len(kept) or source.stop <= kept[at][1].start):
            kept.insert(at, (start, source))
    return kept


def _runs(numbers: list[int]) -> list[range]:
    if numbers and numbers == list(range(len(numbers))):
        return [range(len(numbers))]
    starts = [place for place, number in enumerate(numbers) if not place or number != numbers[place - 1] + 1]
    ends = [*starts[1:], len(numbers)]
    return [range(numbers[start], numbers[end - 1] + 1) for start, end in zip(starts, ends, strict=False)]


def _extend(parts: list[range | Message], more: range) -> None:
    if parts and isinstance(last := parts[-1], range) and last.stop == more.start:
        parts[-1] = range(last.start, more.stop)
    elif more:
        parts.append(more)
