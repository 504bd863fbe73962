"""How much each part of the old conversation is worth keeping.

Worth is in tokens: an excerpt that is worth 40 deserves to be kept, other things equal, if it costs 40 or fewer.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from cachebench_agent.digest.transcript import RETURNED, Entry, Line
from cachebench_agent.digest.values import Values, ids_in, values_in

_FILE = re.compile(r"[\w-][\w.-]{0,80}\.[A-Za-z][A-Za-z0-9]{0,5}\b(?!\(|\.\w)")
_RULE = re.compile(
    r"\b(always|never|must|don'?t|do not|from now on|make sure|remember|forget|instead|correction|actually|"
    r"no longer|changed?|prefer|only|requirements?|important)\b",
    re.IGNORECASE,
)
_CHANGING = re.compile(r"edit|write|patch|replace|create|update|delete|cancel|send", re.IGNORECASE)
_VERDICT = re.compile(
    r"\b(error|fail(ed|ure)?|exception|denied|not found|panic|fatal|traceback|passed|code [1-9]\d*)\b|^(ok|pass)\b",
    re.IGNORECASE,
)
_DOCUMENT = re.compile(r"\.(md|rst|txt)$")

# Worth for each token of the user's words. They outrank everything else.
_USER = 20.0
_SHORT_MESSAGE_CHARACTERS = 2_000
_CALL = 30.0
_WRITE = 90.0
_VERDICT_LINE = 70.0
_FIRST_LINE = 12.0
# Worth for each token of a reply that ends a turn: of its opening, which gives the answer, and of the rest.
_ANSWER = 8.0
_REPLY = 1.5
_ANSWER_CHARACTERS = 240
# Worth for each token of a file's text. It is copied again mostly while it is new, or the file is being edited.
_FILE_TEXT = 0.3
_TEXT_HALF_LIFE = 20
# What the user points to, such as a plan or a ticket, is part of the task, and does not age.
_BRIEF = 3.0
_BLOCK_LINES = 8
_SHORTEST_DISTINCT_LINE = 16


@dataclass
class Excerpt:
    """Some lines of an entry that are kept or dropped together. With no lines, it is the entry's heading alone."""

    entry: Entry
    lines: range
    worth: float = 0.0
    worth_per_token: float = 0.0
    holds: Mapping[str, float] = field(default_factory=dict)
    """Values and distinct lines, each with a worth that counts only for the first excerpt kept that holds it."""


def _files_of(entry: Entry) -> set[str]:
    """Return the names of the files that a call is about: those in its heading, or opening its long arguments."""
    openings = [text[:200] for part, text in entry.parts.items() if part != RETURNED]
    named = set() if entry.heading.endswith("…)") else set(_FILE.findall(entry.heading))
    return named or set(_FILE.findall(" ".join([entry.heading, *openings])))


def _writes(entry: Entry) -> bool:
    """Whether a call looks like one that changes something: by its name, or by the lines of text that it is given."""
    if _CHANGING.search(entry.tool):
        return True
    return any(part != RETURNED and "\n" in text for part, text in entry.parts.items())


def _first_lookups(entries: Sequence[Entry], ids: set[str]) -> set[int]:
    """Return the numbers of the calls that first asked about each of `ids`."""
    calls = (entry for entry in reversed(entries) if entry.kind == "call" and not _writes(entry))
    return set({id: call.number for call in calls for id in ids_in(call.heading) & ids}.values())


class Relevance:
    """Judges old entries by what the whole conversation, its tail included, has done since."""

    def __init__(self, entries: Sequence[Entry], lines: Mapping[int, Sequence[Line]]) -> None:
        self._lines = lines
        self._newest = len(entries)
        self._first_request = next((entry.number for entry in entries if entry.kind == "user"), 0)
        self._long_messages = [
            entry.number
            for entry in entries
            if entry.kind == "user" and len(entry.parts[""]) > _SHORT_MESSAGE_CHARACTERS
        ]
        self.values = Values(entries, lines, pasted=set(self._long_messages) - {self._first_request})
        requests = [entry for entry in entries if entry.kind == "user"]
        asks = [entry for entry in requests if entry.number not in self._long_messages or entry is requests[-1]]
        self._briefs = {name for entry in asks for name in _FILE.findall(entry.parts[""]) if _DOCUMENT.search(name)}
        self._first_lookups = _first_lookups(entries, {id for entry in asks for id in ids_in(entry.parts[""])})
        self._last_edit: dict[str, int] = {}
        self._replaced: dict[str, int] = {}
        self._times_shown: Counter[str] = Counter()
        for entry in entries:
            if entry.kind == "call":
                self._note(entry)

    def excerpts(self, entry: Entry) -> Iterator[Excerpt]:
        lines = self._lines[entry.number]
        # The line and the entry's heading say what a value is and whose.
        for index, holds in self.values.by_line(entry):
            yield Excerpt(entry, range(index, index + 1), holds=holds)
        if entry.kind == "user":
            yield from self._of_user(entry, lines)
        elif entry.kind == "reply":
            yield from self._of_reply(entry, lines)
        else:
            yield from self._of_call(entry, lines)
            yield from self._of_text(entry, lines)

    def _note(self, call: Entry) -> None:
        lines = self._lines[call.number]
        if _writes(call):
            self._last_edit.update(dict.fromkeys(_files_of(call), call.number))
        stays = {_content(line) for line in lines if line.part != RETURNED and not _is_removed(line)}
        gone = {_content(line) for line in lines if _is_removed(line)} - stays
        self._replaced.update(dict.fromkeys(gone, call.number))
        self._times_shown.update(set(map(_content, lines)))

    def _decay(self, number: int, half_life: float) -> float:
        return float(0.5 ** ((self._newest - number) / half_life))

    def _recency(self, number: int) -> float:
        return 0.35 + 0.65 * self._decay(number, 60)

    def _of_user(self, entry: Entry, lines: Sequence[Line]) -> Iterator[Excerpt]:
        """A short message is kept whole. A long one is mostly pasted text, with the ask at its start or end."""
        is_task = entry.number == self._first_request
        # Newer words come first, so that a correction is kept sooner than what it corrects.
        rate = _USER * (2.0 if is_task else 1.0 + entry.number / self._newest)
        is_long = entry.number in self._long_messages
        if is_long:
            pasted_since = sum(number > entry.number for number in self._long_messages)
            yield from _blocks(entry, lines, 4.0 if is_task else 2.0 * 0.3**pasted_since)
        else:
            yield Excerpt(entry, range(len(lines)), worth_per_token=rate / 2)
        if is_long and is_task:
            # Some agents send each command's output as a user message. Those must not crowd out the task.
            start, end = (_lines_within(side, _SHORT_MESSAGE_CHARACTERS) for side in (lines, reversed(lines)))
            yield Excerpt(entry, range(start), worth_per_token=rate / 2)
            yield Excerpt(entry, range(len(lines) - end, len(lines)), worth_per_token=rate / 2)
        opening = next((index for index, line in enumerate(lines) if index and not line.continues), len(lines))
        yield Excerpt(entry, range(min(opening, 3)), worth_per_token=rate)
        if not lines[-1].continues:
            yield Excerpt(entry, range(len(lines) - 1, len(lines)), worth_per_token=rate / 4)
        # What reads like a rule in pasted text is seldom one of the user's.
        rule_rate = rate / (1 if not is_long else 8 if is_task else 24)
        for index, line in enumerate(lines):
            if _RULE.search(line.text):
                yield Excerpt(entry, range(index, index + 1), worth_per_token=rule_rate)

    def _of_reply(self, entry: Entry, lines: Sequence[Line]) -> Iterator[Excerpt]:
        """A turn's last reply holds its conclusions. Remarks between calls matter only while they are recent."""
        weight = self._recency(entry.number) if entry.ends_turn else 0.4 * self._decay(entry.number, 30)
        yield Excerpt(entry, range(_lines_within(lines, _ANSWER_CHARACTERS)), worth_per_token=_ANSWER * weight)
        yield from _blocks(entry, lines, _REPLY * weight)

    def _of_call(self, entry: Entry, lines: Sequence[Line]) -> Iterator[Excerpt]:
        """Offer what was done, and how it turned out."""
        recency = self._recency(entry.number)
        holds = {value: self.values.worth(value) for value in values_in(entry.heading)}
        yield Excerpt(entry, range(0), holds={**holds, entry.heading: (_WRITE if _writes(entry) else _CALL) * recency})
        wrapper = self.values.wrapper_lines(entry)
        returned = [index for index, line in enumerate(lines) if line.part == RETURNED and index not in wrapper]
        # A command gives its verdict at its start or end, and the last word counts most.
        ends = reversed(dict.fromkeys([*wrapper, *returned[:3], *returned[-6:]]))
        verdicts = [index for index in ends if _VERDICT.search(lines[index].text)]
        for rank, index in enumerate(verdicts[:3], 1):
            yield Excerpt(entry, range(index, index + 1), worth=_VERDICT_LINE * recency / rank)
        for index in returned[:1]:
            yield Excerpt(entry, range(index, index + 1), holds={lines[index].text: _FIRST_LINE * recency})

    def _of_text(self, entry: Entry, lines: Sequence[Line]) -> Iterator[Excerpt]:
        """Offer the text of a file, above all near names that the agent has used, and the whole of a short result."""
        files = _files_of(entry)
        edited = max((self._last_edit.get(name, 0) for name in files), default=0)
        rate = _FILE_TEXT * (0.1 + self._decay(entry.number, _TEXT_HALF_LIFE)) * (1.0 if files else 0.2)
        rate += _FILE_TEXT * self._decay(edited, _TEXT_HALF_LIFE) * bool(edited)
        short_rate = 0.6 * self._recency(entry.number) * min(1.0, 600 / max(len(entry.parts.get(RETURNED, "")), 1))
        brief_lines = self._brief_lines(entry, files)
        wrapper = self.values.wrapper_lines(entry)
        for block in _blocks(entry, lines, 0.0, start=len(wrapper) if len(entry.parts) == 1 else 0):
            least_rate = _BRIEF if block.lines.start < brief_lines else 0.0
            block_rate = max(rate * (1 + self.values.used_in(entry, block.lines)) ** 0.7, least_rate)
            holds = {}
            for line in (lines[index] for index in block.lines if index not in wrapper):
                content = _content(line)
                if len(content) >= _SHORTEST_DISTINCT_LINE and self._replaced.get(content, 0) < entry.number:
                    line_rate = block_rate * math.sqrt(min(self._times_shown[content], 4))
                    holds[content] = max(line_rate, short_rate * (line.part == RETURNED)) * len(line.text) / 3
            yield Excerpt(entry, block.lines, holds=holds)

    def _brief_lines(self, entry: Entry, files: set[str]) -> int:
        """Return how many lines belong to the task: all of a named document, or the opening of a named record."""
        lines = self._lines[entry.number]
        if files and files <= self._briefs:
            return len(lines)
        return _lines_within(lines, _SHORT_MESSAGE_CHARACTERS) if entry.number in self._first_lookups else 0


def _lines_within(lines: Iterable[Line], characters: int) -> int:
    """Return how many of the first lines fit in `characters`, or one if none does."""
    return max(sum(size <= characters for size in accumulate(len(line.text) for line in lines)), 1)


def _blocks(entry: Entry, lines: Sequence[Line], rate: float, start: int = 0) -> Iterator[Excerpt]:
    """Offer all of an entry in runs of a few lines, the earlier ones at a slightly better rate."""
    for end in range(start + 1, len(lines) + 1):
        if end == len(lines) or end - start == _BLOCK_LINES or lines[end].part != lines[start].part:
            yield Excerpt(entry, range(start, end), worth_per_token=rate * (1 - 0.3 * start / len(lines)))
            start = end


def _is_removed(line: Line) -> bool:
    """Whether an edit takes this line out of its file, in an argument such as `old_string` or in a patch."""
    return line.part.startswith("old") or (
        line.part not in ("", RETURNED) and line.text.startswith("-") and not line.text.startswith(("- ", "--"))
    )


def _content(line: Line) -> str:
    """Return a line without its indent, or the sign that a patch gives it."""
    return line.text.lstrip("+-").strip()
