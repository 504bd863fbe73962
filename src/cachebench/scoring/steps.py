"""What each reply of a scripted conversation took from earlier messages, and how long ago they last showed it."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from cachebench.scoring.actions import RecordedAction, texts_of
from cachebench.scoring.facts import FactReader
from cachebench.scoring.index import Index
from cachebench.scoring.originals import call_text
from cachebench.scoring.passages import has_lines, squeezed
from cachebench.scoring.values import is_distinctive
from cachebench.workloads.model import Step
from cachebench_agent.conversation import Message

# What a viewer, a search, a diff or a quotation puts before a line.
_MARGIN = re.compile(r"[ \t]*(?:(?:[\w./-]+[:-])?\d+[:|\u2192\t -]|[-+>|])?[ \t]*")
_PATH_OR_ID = re.compile(r"[\w.:~@-]*+(?:/|(?<=\d))[\w./:~@-]*|[A-Za-z_-]++\d[\w-]*")
_ESCAPES = {"n": "\n", "t": "\t", "r": "", '"': '"', "\\": "\\"}
# Less than this, such as two closing brackets, can be written without looking.
_SHORTEST_EXACT = 8


class Exact(NamedTuple):
    """Text to copy exactly: a line with its indentation, and perhaps the next one, after `blank_lines` empty ones."""

    first: str
    blank_lines: int = 0
    second: str = ""

    def is_in(self, text: str) -> bool:
        start = text.find(self.first)
        while start >= 0 and self.second and not self._goes_on(text, start + len(self.first)):
            start = text.find(self.first, start + 1)
        return start >= 0

    def _goes_on(self, text: str, end: int) -> bool:
        reach = len(self.second) + 200 * (self.blank_lines + 1)
        rest, *lines = text[end : end + reach].split("\n")[: self.blank_lines + 2]
        if rest.strip() or len(lines) <= self.blank_lines or self.second not in lines[-1]:
            return False
        margins = (*(line.rstrip() + " " for line in lines[:-1]), lines[-1].partition(self.second)[0])
        return all(map(_MARGIN.fullmatch, margins))


@dataclass(frozen=True)
class StepNeeds:
    """What one reply took from earlier messages. All places are positions in the history.

    `replaced` is the text that its edits replace, and `names` are paths and ids that the agent chose in an earlier
    call. Each need was last shown somewhere: `oldest` is the earliest of those places, and `oldest_replaced` is the
    same for `replaced` alone. The current request is no such place, since no strategy may drop it.
    """

    position: int
    unread_from: int
    """Where the previous reply stands. It, its results and what follows are the live turn."""
    facts: int
    passages: tuple[tuple[str, ...], ...]
    replaced: tuple[Exact, ...]
    names: tuple[Exact, ...]
    oldest: int
    oldest_replaced: int


class Texts:
    """Finds the first of some messages that has a text, and prepares each message only once."""

    def __init__(self) -> None:
        self._exact: dict[tuple[object, ...], str] = {}
        self._squeezed: dict[tuple[object, ...], list[str]] = {}

    def find_exact(self, exact: Exact, messages: Iterable[Message]) -> int | None:
        for index, message in enumerate(messages):
            if (text := self._exact.get(message[:3])) is None:
                text = self._exact[message[:3]] = _exact_form(message)
            if exact.is_in(text):
                return index
        return None

    def find_passage(self, lines: Sequence[str], messages: Iterable[Message]) -> int | None:
        for index, message in enumerate(messages):
            if (texts := self._squeezed.get(message[:3])) is None:
                sent = (message.text, *(call.arguments for call in message.calls))
                texts = self._squeezed[message[:3]] = list(map(squeezed, sent))
            if any(has_lines(text, lines) for text in texts):
                return index
        return None


def needs_of_steps(
    played: Sequence[tuple[Message, Step | None]],
    actions: Sequence[RecordedAction],
    reader: FactReader,
    texts: Texts,
    index: Index,
) -> list[StepNeeds]:
    """Return the needs of each reply whose request is sent."""
    made: defaultdict[int, list[RecordedAction]] = defaultdict(list)
    for action in actions:
        made[action.called_at].append(action)
    past, needs = _Past(reader, texts, index), []
    for position, (message, step) in enumerate(played):
        if step:
            needs.append(past.needs_of(step, made[position]))
        past.add(message, made[position])
    return needs


class _Past:
    """The messages before a reply."""

    def __init__(self, reader: FactReader, texts: Texts, index: Index) -> None:
        self._index = index
        self._reader = reader
        self._texts = texts
        self._messages: list[Message] = []
        self._request: list[Message] = []
        self._last_reply = 0
        self._own_names: set[str] = set()
        self._facts_shown_at: dict[str, int] = {}

    def add(self, message: Message, actions: Sequence[RecordedAction]) -> None:
        position = len(self._messages)
        self._messages.append(message)
        self._request = [message] if message.role == "user" else self._request
        self._last_reply = position if message.role == "assistant" else self._last_reply
        self._own_names.update(_names_in(actions))
        for text in (message.text, *map(call_text, message.calls)):
            self._facts_shown_at.update((self._reader.facts[n].id, position) for n in self._reader.numbers_in(text))

    def needs_of(self, step: Step, actions: Sequence[RecordedAction]) -> StepNeeds:
        reader, position = self._reader, len(self._messages)
        facts = sum(reader.bits[fact] for fact in step.needs)
        unasked = reader.ids(facts & ~sum(reader.values_in(request.text) for request in self._request))
        # An edit that failed may have misquoted its file, so its text proves no need.
        edits = (edit for action in actions if not action.failed for edit in action.edits)
        replaced = self._shown(self._texts.find_exact, (part for edit in edits for part in _exact_parts(edit.old)))
        own_names = self._own_names.intersection(_names_in(actions)).difference(step.needs)
        names = self._shown(self._texts.find_exact, map(Exact, sorted(own_names)))
        passages = self._shown(self._texts.find_passage, (reader.workload.passages[n].lines for n in step.quotes))
        places = [*(self._facts_shown_at.get(fact, position) for fact in unasked), *names.values(), *passages.values()]
        return StepNeeds(
            position=position,
            unread_from=self._last_reply,
            facts=facts,
            passages=tuple(passages),
            replaced=tuple(replaced),
            names=tuple(names),
            oldest=min([position, *places, *replaced.values()]),
            oldest_replaced=min([position, *replaced.values()]),
        )

    def _shown[T: tuple[object, ...]](
        self, find: Callable[[T, Iterable[Message]], int | None], wanted: Iterable[T]
    ) -> dict[T, int]:
        """Return where each of `wanted` was last shown, leaving out those that never were and those in the request."""
        shown = {}
        for each in (each for each in wanted if find(each, self._request) is None):
            candidates = self._index.candidates(*(line for line in each if isinstance(line, str)))
            newest_first = range(bisect_left(candidates, len(self._messages)) - 1, -1, -1)
            if (found := find(each, (self._messages[candidates[at]] for at in newest_first))) is not None:
                shown[each] = candidates[newest_first[found]]
        return shown


def _names_in(actions: Sequence[RecordedAction]) -> Iterator[str]:
    """Yield the arguments that are one path or id each."""
    values = (value for action in actions for value in action.identity[1:])
    return (value for value in values if _PATH_OR_ID.fullmatch(value) and is_distinctive(value))


def _exact_parts(text: str) -> Iterator[Exact]:
    """Yield each line, and each pair of neighbours. So a text may be pieced together from a read and a later edit."""
    lines = [(number, line.rstrip()) for number, line in enumerate(text.split("\n")) if line.strip()]
    pairs = (Exact(first, after - before - 1, second) for (before, first), (after, second) in pairwise(lines))
    for exact in (*(Exact(line) for _, line in lines), *pairs):
        if len(exact.first.strip() + exact.second.strip()) >= _SHORTEST_EXACT:
            yield exact


def _exact_form(message: Message) -> str:
    """A reader can copy text out of a JSON string, so a text with escapes is searched both ways."""
    text = "\n".join(texts_of(message))
    if "\\n" not in text and '\\"' not in text:
        return text
    return text + "\n" + re.sub(r'\\([ntr"\\])', lambda escape: _ESCAPES[escape[1]], text)
