"""How much of a prompt an earlier prompt already began with."""

import math
from bisect import bisect_left
from collections.abc import Sequence

from cachebench.prompts.tokens import Tokenizer


class _Node:
    """The segments seen at one position, sorted: the best partial match is then a neighbour."""

    __slots__ = ("children", "segments", "used")

    def __init__(self) -> None:
        self.children: dict[str, _Node] = {}
        self.segments: list[str] = []
        self.used = 0.0


class PrefixIndex:
    """A trie of every prompt added to it."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._root = _Node()

    def longest(self, segments: Sequence[str], *, since: float = -math.inf) -> int:
        """Return the tokens in the longest prefix shared with a prompt added at or after `since`."""
        node, tokens = self._root, 0
        for segment in segments:
            child = node.children.get(segment)
            if child is None or child.used < since:
                return tokens + self._partial(node, segment, since)
            node, tokens = child, tokens + self._tokenizer.count_tokens(segment)
        return tokens

    def add(self, segments: Sequence[str], *, at: float = 0.0) -> None:
        node = self._root
        for segment in segments:
            if segment not in node.children:
                node.children[segment] = _Node()
                node.segments.insert(bisect_left(node.segments, segment), segment)
            node = node.children[segment]
            node.used = at

    def _partial(self, node: _Node, segment: str, since: float) -> int:
        live = [other for other in node.segments if node.children[other].used >= since]
        position = bisect_left(live, segment)
        neighbours = live[max(position - 1, 0) : position + 1]
        shared = max((shared_length(segment, other) for other in neighbours), default=0)
        if not shared:
            return 0
        # A cut word can count more tokens than the whole one.
        return min(self._tokenizer.count_tokens(segment[:shared]), self._tokenizer.count_tokens(segment))


def first_difference[T](previous: Sequence[T], current: Sequence[T]) -> int | None:
    """Return where `current` stops repeating `previous`, or None if it only adds to it."""
    for position, item in enumerate(previous):
        if position >= len(current) or current[position] != item:
            return position
    return None


def shared_length(left: str, right: str) -> int:
    """Return how many characters the two begin with alike."""
    shared, too_long = 0, min(len(left), len(right)) + 1
    while too_long - shared > 1:
        middle = (shared + too_long) // 2
        if left[shared:middle] == right[shared:middle]:
            shared = middle
        else:
            too_long = middle
    return shared
