"""How much each part of the old conversation is worth keeping.

Worth is in tokens: an excerpt that is worth 40 deserves to be kept, other things equal, if it costs 40 or fewer.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from cachebench_agent.transcript import RETURNED, Entry, Line

_WORD = re.compile(r"[\w@~/.$#-][\w@~/.:+=%?&#-]*")
_ASSIGNMENT = re.compile(r"[=?&]|:(?!//|\d\d\b)")
_NAME_IN_CODE = re.compile(r"[a-z][A-Z]|[A-Za-z][_.][A-Za-z]{2}|[a-z]-[a-z]+-[a-z]|^--[a-z]")
_QUANTITY = re.compile(r"[\d.:]+[A-Za-z%]{0,2}")
_DIGIT = re.compile(r"\d")
_FILE = re.compile(r"[\w-][\w.-]{0,80}\.[A-Za-z][A-Za-z0-9]{0,5}\b(?![(.])")
_RULE = re.compile(
    r"\b(always|never|must|don'?t|do not|from now on|make sure|remember|forget|instead|correction|actually|"
    r"no longer|changed?|prefer|only|requirements?|important)\b",
    re.IGNORECASE,
)
_CHANGING = re.compile(r"edit|write|patch|replace|create|update|delete|cancel|send", re.IGNORECASE)
_FAILURE = re.compile(r"\b(error|fail(ed|ure)?|exception|denied|not found|panic|fatal|traceback)\b", re.IGNORECASE)

# Worth for each token of the user's words. They outrank everything else.
_USER = 20.0
_SHORT_MESSAGE_CHARACTERS = 2_000
_OPENING_CHARACTERS = 500
# Worth of one value: one that the agent or the user has written, and one that a tool has merely shown.
_USED_VALUE = 60.0
_SHOWN_VALUE = 45.0
# A result with more values than this is a listing, in which each value counts for less.
_FEW_VALUES = 12
# Beside an id or a path, a name in code and a plain quantity are less likely to be needed again.
_NAME_SHARE = 0.6
_QUANTITY_SHARE = 0.3
_CALL = 30.0
_WRITE = 90.0
_REPLY = 2.0
_FILE_TEXT = 0.6
_OUTCOME = 12.0
_BLOCK_LINES = 8
_SHORTEST_DISTINCT_LINE = 16
# After this many entries, the attention that a file has had counts half.
_FILE_HALF_LIFE = 40


@dataclass
class Excerpt:
    """Some lines of an entry that are kept or dropped together. With no lines, it is the entry's heading alone."""

    entry: Entry
    lines: range
    worth: float = 0.0
    worth_per_token: float = 0.0
    holds: Mapping[str, float] = field(default_factory=dict)
    """Values and distinct lines, each with a worth that counts only for the first excerpt kept that holds it."""


def values_in(text: str) -> list[str]:
    """Return the words that could not be guessed again: ids, numbers, paths, addresses and names in code."""
    values = []
    for word in _WORD.findall(text):
        if len(word) < 3 or (word.isalpha() and word[1:].islower()):
            continue
        for value in _ASSIGNMENT.split(word):
            value = value.rstrip("./-").lstrip("$#")
            if len(value) >= 3 and (_is_literal(value) or _NAME_IN_CODE.search(value) or _is_code(value)):
                values.append(value)
    return values


def _is_literal(value: str) -> bool:
    return bool("/" in value or "@" in value or _DIGIT.search(value))


def _is_code(value: str) -> bool:
    return len(value) >= 5 and value.isupper()


def _files_of(entry: Entry) -> set[str]:
    """Return the names of the files that a call is about: those in its heading, or opening its long arguments."""
    openings = [text[:200] for part, text in entry.parts.items() if part != RETURNED]
    return set(_FILE.findall(entry.heading)) or set(_FILE.findall(" ".join(openings)))


def _writes(entry: Entry) -> bool:
    """Whether a call looks like one that changes something: by its name, or by the lines of text that it is given."""
    if _CHANGING.search(entry.heading.partition("(")[0]):
        return True
    return any(part != RETURNED and "\n" in text for part, text in entry.parts.items())


class Relevance:
    """Judges old entries by what the whole conversation, its tail included, has done since."""

    def __init__(self, entries: Sequence[Entry], lines: Mapping[int, Sequence[Line]]) -> None:
        self._lines = lines
        self._newest = len(entries)
        self._last_used: dict[str, int] = {}
        self._attention: defaultdict[str, float] = defaultdict(float)
        self._replaced: dict[str, int] = {}
        self._long_messages = [
            entry.number
            for entry in entries
            if entry.kind == "user" and len(entry.parts[""]) > _SHORT_MESSAGE_CHARACTERS
        ]
        self._first_request = next((entry.number for entry in entries if entry.kind == "user"), 0)
        for entry in entries:
            self._note(entry)

    def excerpts(self, entry: Entry) -> Iterator[Excerpt]:
        lines = self._lines[entry.number]
        yield from self._with_values(entry, lines)
        if entry.kind == "user":
            yield from self._of_user(entry, lines)
        elif entry.kind == "reply":
            yield from self._of_reply(entry, lines)
        else:
            yield from self._of_call(entry, lines)

    def _note(self, entry: Entry) -> None:
        written = "\n".join([entry.heading, *(text for part, text in entry.parts.items() if part != RETURNED)])
        if entry.number in self._long_messages and entry.number != self._first_request:
            written = written[:_OPENING_CHARACTERS]
        self._last_used.update(dict.fromkeys(values_in(written), entry.number))
        files = _files_of(entry) if entry.kind == "call" else set(_FILE.findall(written))
        weight = (3.0 if _writes(entry) else 1.0) if entry.kind == "call" else 1.0
        for name in files:
            self._attention[name] += weight / math.sqrt(len(files)) * self._decay(entry.number, _FILE_HALF_LIFE)
        if entry.kind == "call":
            lines = self._lines[entry.number]
            stays = {_content(line) for line in lines if line.part != RETURNED and not _is_removed(line)}
            gone = {_content(line) for line in lines if _is_removed(line)} - stays
            self._replaced.update(dict.fromkeys(gone, entry.number))

    def _decay(self, number: int, half_life: float) -> float:
        return float(0.5 ** ((self._newest - number) / half_life))

    def _recency(self, number: int) -> float:
        return 0.35 + 0.65 * self._decay(number, 60)

    def _with_values(self, entry: Entry, lines: Sequence[Line]) -> Iterator[Excerpt]:
        """Offer each line that has a value. The line and the entry's heading say what it is and whose."""
        found = [values_in(line.text) for line in lines]
        distinct = len({value for values in found for value in values})
        shown = _SHOWN_VALUE * self._recency(entry.number) * math.sqrt(_FEW_VALUES / max(distinct, _FEW_VALUES))
        if entry.kind == "user":
            shown /= 3
        for index, values in enumerate(found):
            if values:
                holds = {value: self._value(value, shown) for value in values}
                yield Excerpt(entry, range(index, index + 1), holds=holds)

    def _value(self, value: str, shown: float) -> float:
        if value in self._last_used:
            return _USED_VALUE * self._recency(self._last_used[value])
        if _QUANTITY.fullmatch(value) and len(value) < 8:
            return shown * _QUANTITY_SHARE
        return shown if _is_literal(value) else shown * _NAME_SHARE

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
        opening = next((index for index, line in enumerate(lines) if index and not line.continues), len(lines))
        yield Excerpt(entry, range(min(opening, 3)), worth_per_token=rate)
        if not lines[-1].continues:
            yield Excerpt(entry, range(len(lines) - 1, len(lines)), worth_per_token=rate / 4)
        for index, line in enumerate(lines):
            if _RULE.search(line.text):
                yield Excerpt(entry, range(index, index + 1), worth_per_token=rate / (8 if is_long else 1))

    def _of_reply(self, entry: Entry, lines: Sequence[Line]) -> Iterator[Excerpt]:
        """A turn's last reply holds its conclusions. Remarks between calls matter only while they are recent."""
        rate = _REPLY * (self._recency(entry.number) if entry.ends_turn else 0.6 * self._decay(entry.number, 30))
        yield Excerpt(entry, range(min(len(lines), 2)), worth_per_token=rate)
        yield from _blocks(entry, lines, rate / 2)

    def _of_call(self, entry: Entry, lines: Sequence[Line]) -> Iterator[Excerpt]:
        recency = self._recency(entry.number)
        holds = {value: self._value(value, 0) for value in values_in(entry.heading)}
        yield Excerpt(entry, range(0), holds={**holds, entry.heading: (_WRITE if _writes(entry) else _CALL) * recency})
        returned = [index for index, line in enumerate(lines) if line.part == RETURNED]
        failures = [index for index in (*returned[:3], *returned[-6:]) if _FAILURE.search(lines[index].text)]
        for index in failures[:3]:
            yield Excerpt(entry, range(index, index + 1), worth=3 * _OUTCOME * recency)
        for index in returned[:1]:
            yield Excerpt(entry, range(index, index + 1), holds={lines[index].text: _OUTCOME * recency})
        # Text is worth keeping when it is from a file that is being worked on, or is the whole of a short result.
        attention = max((self._attention[name] for name in _files_of(entry)), default=0.0)
        brevity = min(1.0, 600 / max(len(entry.parts.get(RETURNED, "")), 1))
        file_rate = _FILE_TEXT * math.log1p(attention)
        for block in _blocks(entry, lines, 0.0):
            holds = {}
            for line in (lines[index] for index in block.lines):
                content = _content(line)
                if len(content) >= _SHORTEST_DISTINCT_LINE and self._replaced.get(content, 0) < entry.number:
                    rate = max(file_rate, 0.6 * brevity * recency if line.part == RETURNED else 0.0)
                    holds[content] = rate * (0.8 + 0.2 * recency) * len(line.text) / 3
            yield Excerpt(entry, block.lines, holds=holds)


def _blocks(entry: Entry, lines: Sequence[Line], rate: float) -> Iterator[Excerpt]:
    """Offer all of an entry in runs of a few lines, the earlier ones at a slightly better rate."""
    start = 0
    for end in range(1, len(lines) + 1):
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
