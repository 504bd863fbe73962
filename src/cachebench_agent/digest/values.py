"""The values in a conversation, and how likely each is to be needed again. Worth is in tokens, as for excerpts."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import takewhile

from cachebench_agent.digest.transcript import RETURNED, Entry, Line

_WORD = re.compile(r"[\w@~/.$#-][\w@~/.:+=%?&#-]*")
_ASSIGNMENT = re.compile(r"[=?&]|:(?!//|\d\d\b)")
_NAME_IN_CODE = re.compile(r"[a-z][A-Z]|[A-Za-z][_.][A-Za-z]{2}|[a-z]-[a-z]+-[a-z]|^--[a-z]")
_QUANTITY = re.compile(r"(?!\d{6})[\d.:]{1,7}[A-Za-z%]{0,2}|\d{4}-\d\d-\d\dT[\d:.+Z-]+")
_DIGIT = re.compile(r"\d")
_WORD_WITH_DIGIT = re.compile(r"\b[0-9a-f]{6,}\b|\S*\d\S*")

# Worth of a new value that a tool has shown once, in a short result.
_SHOWN = 60.0
# How many times that a value is worth once the agent or the user has written it.
_USED = 2.5
_QUANTITY_SHARE = 0.3
# A result with more values than this is a listing, in which each value counts for less.
_FEW_VALUES = 12
# Worth halves in this many entries since a value was last seen, down to a floor.
_HALF_LIFE = 25
# Names in code can be looked up again. An id often cannot, so it ages less.
_NAME_FLOOR = 0.15
_ID_FLOOR = 0.7
_PASTED_OPENING_LINES = 2
# Lines that open this many of a tool's results in the same form are its wrapper, such as a timing or a request id.
_WRAPPED_RESULTS = 6
_LONGEST_WRAPPER = 6
_WRAPPER_SHARE = 0.1


def values_in(text: str) -> list[str]:
    """Return the words that could not be guessed again: ids, numbers, paths, addresses and names in code."""
    values = []
    for word in _WORD.findall(text):
        if len(word) < 3 or (word.isalpha() and word[1:].islower()):
            continue
        for value in _ASSIGNMENT.split(word):
            value = value.rstrip("./-").lstrip("$#")
            if len(value) >= 3 and (_is_id(value) or "/" in value or _NAME_IN_CODE.search(value) or _is_code(value)):
                values.append(value)
    return values


def ids_in(text: str) -> set[str]:
    """Return the values that name a record, such as a ticket or an order, in lower case."""
    return {value.lower() for value in values_in(text) if _is_id(value) and not _QUANTITY.fullmatch(value)}


def _is_id(value: str) -> bool:
    """A path is not an id, even with digits in it."""
    return "/" not in value and bool("@" in value or _DIGIT.search(value))


def _is_code(value: str) -> bool:
    return len(value) >= 5 and value.isupper()


class Values:
    """`pasted` numbers the user's messages that are mostly someone else's text."""

    def __init__(self, entries: Sequence[Entry], lines: Mapping[int, Sequence[Line]], pasted: Collection[int]) -> None:
        self._found = {number: [values_in(line.text) for line in own] for number, own in lines.items()}
        self._lines = lines
        self._pasted = pasted
        self._newest = len(entries)
        self._used: set[str] = set()
        self._last_seen: dict[str, int] = {}
        self._mentions: Counter[str] = Counter()
        self._openings: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._longest_result: Counter[str] = Counter()
        for entry in entries:
            self._note(entry)

    def of(self, entry: Entry) -> list[str]:
        return [*values_in(entry.heading), *(value for found in self._found[entry.number] for value in found)]

    def used_in(self, entry: Entry, lines: range) -> int:
        """Return how many of the values in those lines the agent or the user has written."""
        return len(self._used.intersection(value for index in lines for value in self._found[entry.number][index]))

    def by_line(self, entry: Entry) -> Iterator[tuple[int, dict[str, float]]]:
        """Yield the place of each line that has values, with their worth."""
        distinct = sum(not _QUANTITY.fullmatch(value) for value in set(self.of(entry)))
        share = math.sqrt(_FEW_VALUES / max(distinct, _FEW_VALUES)) / (3 if entry.number in self._pasted else 1)
        wrapper = self.wrapper_lines(entry)
        for index, found in enumerate(self._found[entry.number]):
            if found:
                line_share = share * (_WRAPPER_SHARE if index in wrapper else 1)
                yield index, {value: self.worth(value, line_share) for value in found}

    def worth(self, value: str, share: float = 1.0) -> float:
        """`share` discounts a value that has only been shown."""
        is_quantity = bool(_QUANTITY.fullmatch(value))
        floor = _ID_FLOOR if _is_id(value) else _NAME_FLOOR
        recency = floor + (1 - floor) * math.pow(0.5, (self._newest - self._last_seen[value]) / _HALF_LIFE)
        worth = _SHOWN * recency * (_USED if value in self._used else share)
        return worth * (_QUANTITY_SHARE if is_quantity else math.sqrt(min(self._mentions[value], 6)))

    def wrapper_lines(self, entry: Entry) -> list[int]:
        """Return the lines with which the tool opens its results, unless they are all it says or their ids are used."""
        forms = self._openings[entry.tool]
        least = max(_WRAPPED_RESULTS, forms[""] / 2)
        wrapper = [index for index, _ in takewhile(lambda line: forms[line[1]] >= least, self._opening(entry))]
        values = {value for index in wrapper for value in self._found[entry.number][index]}
        is_used = any(not _QUANTITY.fullmatch(value) for value in values & self._used)
        return [] if is_used or len(wrapper) == self._longest_result[entry.tool] else wrapper

    def _opening(self, entry: Entry) -> list[tuple[int, str]]:
        """Return the places of a result's first lines, each with its form: its words, less ids and numbers."""
        returned = [(index, line) for index, line in enumerate(self._lines[entry.number]) if line.part == RETURNED]
        return [(index, _WORD_WITH_DIGIT.sub("0", line.text)) for index, line in returned[:_LONGEST_WRAPPER]]

    def _note(self, entry: Entry) -> None:
        lines, found = self._lines[entry.number], self._found[entry.number]
        own = found[:_PASTED_OPENING_LINES] if entry.number in self._pasted else found
        self._used.update(values_in(entry.heading))
        self._used.update(*(values for line, values in zip(lines, own, strict=False) if line.part != RETURNED))
        values = self.of(entry)
        self._last_seen.update(dict.fromkeys(values, entry.number))
        self._mentions.update(values)
        self._longest_result |= Counter({entry.tool: sum(line.part == RETURNED for line in lines)})
        # The empty form counts the tool's results.
        self._openings[entry.tool].update({"", *(form for _, form in self._opening(entry))})
