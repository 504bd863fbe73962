"""The ids, paths and names in a conversation, and how likely each is to be needed again."""

import math
import re
from collections.abc import Iterable, Iterator

from cachebench_agent.digest.sources import Source

# Only words with a digit, a capital or a joining sign can be values, and finding no others keeps this fast.
_WORD = re.compile(r"(?<![\w@~/.$#-])(?![^\W\dA-Z_]*+[.:]?(?![\w@~/.:+=%?&#-]))[\w@~/.$#-][\w@~/.:+=%?&#-]{2,}", re.A)
_ASSIGNMENT = re.compile(r"[=?&]|:(?!//|\d\d\b)")
_NAME_IN_CODE = re.compile(r"[a-z][A-Z]|[A-Za-z][_.][A-Za-z]{2}|[a-z]-[a-z]+-[a-z]|^--[a-z]|[/@\d]|^[A-Z]{5}")
_QUANTITY = re.compile(r"(?!\d{6})[\d.:]{1,7}[A-Za-z%]{0,2}|\d{4}-\d\d-\d\dT[\d:.+Z-]+")
_ID = re.compile(r"[^/]*[@\d][^/]*")

# The worth, in tokens, of a new value that a tool has shown once, in a short result.
_SHOWN = 60.0
# A result with more values than this is a listing, in which each value counts for less.
_FEW_VALUES = 12
# Worth halves in this many entries since a value was last seen, down to a floor.
_HALF_LIFE = 25
_FLOOR = 0.4


def ids_in(text: str) -> set[str]:
    """Return the values that name a record, such as a ticket or an order, in lower case. A path is not one."""
    values = (value for word in _WORD.findall(text) for value in _values_in_word(word))
    return {value.lower() for value in values if _ID.fullmatch(value) and not _QUANTITY.fullmatch(value)}


def _values_in_word(word: str) -> list[str]:
    values = (value.rstrip("./-").lstrip("$#") for value in _ASSIGNMENT.split(word))
    return [value for value in values if len(value) >= 3 and _NAME_IN_CODE.search(value)]


class Values:
    """The words that could not be guessed again, in the entries that are read in detail."""

    def __init__(self, newest: int) -> None:
        self._newest = newest
        self._by_word: dict[str, list[str]] = {}
        self._by_line: dict[Source, list[list[str]]] = {}
        self._used: set[str] = set()
        self._last_seen: dict[str, int] = {}

    def add(self, source: Source, *, is_pasted: bool) -> None:
        """Read the next entry. Text that the user pasted was shown, like a tool's result, and not used."""
        found = self._by_line[source] = [self.in_text(line.text) for line in source.lines]
        is_result = source.entry.kind == "call"
        for index, (line, values) in enumerate(zip(source.lines, found, strict=True)):
            if values and (line.part or not (is_result or (is_pasted and index))):
                self._used.update(values)
        self._used.update(self.in_heading(source))
        self._last_seen.update(dict.fromkeys(self.of(source), source.entry.number))

    def in_text(self, text: str) -> list[str]:
        values = []
        for word in _WORD.findall(text):
            if word not in self._by_word:
                self._by_word[word] = _values_in_word(word)
            values += self._by_word[word]
        return values

    def in_heading(self, source: Source) -> list[str]:
        return self.in_text(source.entry.heading) if source.action else []

    def in_lines(self, source: Source, indexes: Iterable[int]) -> list[str]:
        found = self._by_line.get(source)
        return [value for index in indexes for value in found[index]] if found else []

    def of(self, source: Source) -> list[str]:
        return [*self.in_heading(source), *self.in_lines(source, range(len(source.lines)))]

    def used_in(self, source: Source, lines: range) -> int:
        """Return how many of the values in those lines the agent or the user has written."""
        return len(self._used.intersection(self.in_lines(source, lines)))

    def by_line(self, source: Source) -> Iterator[tuple[int, dict[str, float]]]:
        """Yield the place of each line that has values, with their worth."""
        distinct = sum(not _QUANTITY.fullmatch(value) for value in set(self.of(source)))
        share = math.sqrt(_FEW_VALUES / max(distinct, _FEW_VALUES))
        for index, found in enumerate(self._by_line[source]):
            if found:
                line_share = share * (index >= source.frame[0])
                yield index, {value: self.worth(value, line_share) for value in found}

    def worth(self, value: str, share: float = 1.0) -> float:
        """`share` discounts a value that has only been shown."""
        recency = _FLOOR + (1 - _FLOOR) * math.pow(0.5, (self._newest - self._last_seen[value]) / _HALF_LIFE)
        return _SHOWN * recency * (1.0 if value in self._used else share)
