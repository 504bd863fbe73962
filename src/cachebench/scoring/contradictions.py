"""Find true statements that stand among false copies of themselves, so that a reader cannot tell which holds."""

import re
from bisect import bisect_right
from collections import defaultdict
from functools import cached_property

from cachebench.scoring.originals import Originals
from cachebench.scoring.words import TextPlace, form_of

# A line, a sentence or a record.
_STATEMENT = re.compile(r"(?:[^\n.!?{}]|[.!?](?=\S))+")


class Contradictions:
    """The statements of one plain text."""

    def __init__(self, text: str, originals: Originals) -> None:
        self._text = text
        self._originals = originals
        self._false: dict[tuple[int, str], list[str]] = {}

    def is_contradicted(self, place: TextPlace) -> bool:
        """Whether `place` is in a quotation, and a variant of it that is no quotation has another value there."""
        index = bisect_right(self._statements, place.start, key=re.Match.start) - 1
        if index < 0 or len(self._by_length[len(own := self._statements[index][0].strip())]) == 1:
            return False
        return any(place.value not in other for other in self._false_variants(own)) and self._originals.has_text(own)

    def _false_variants(self, statement: str) -> list[str]:
        """Variants have the same length and words, and differ only in their identifiers and numbers."""
        length, form = key = len(statement), form_of(statement)
        if key not in self._false:
            variants = (other for other in self._by_length[length] if form_of(other) == form)
            self._false[key] = [variant for variant in variants if not self._originals.has_text(variant)]
        return self._false[key]

    @cached_property
    def _statements(self) -> list[re.Match[str]]:
        return list(_STATEMENT.finditer(self._text))

    @cached_property
    def _by_length(self) -> dict[int, set[str]]:
        statements: defaultdict[int, set[str]] = defaultdict(set)
        for statement in (found[0].strip() for found in self._statements):
            statements[len(statement)].add(statement)
        return statements
