"""How much of a prompt an earlier prompt already began with."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence

from cachebench.prompts.tokens import Tokenizer


class _Node:
    """The segments seen at one position, sorted: the best partial match is then a neighbour."""

    __slots__ = ("children", "segments", "used")

    def __init__(self) -> None:
        self.children: dict[str, _Node] = {}
        self.segments: list[str] = []
        self.used = 0.0


class PrefixIndex:
    """A trie of every prompt added to it.

    A prompt mostly repeats the last one, so the path of the last is kept, and only what differs is walked.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._last: tuple[str, ...] = ()
        self._last_time = 0.0
        # The nodes of the last prompt, with the tokens up to each. Their `used` is infinite until they leave it.
        self._path = [(_Node(), 0)]

    def longest(self, segments: Sequence[str], *, since: float = -math.inf) -> int:
        """Return the tokens in the longest prefix shared with a prompt added at or after `since`."""
        if self._last_time < since:
            return 0
        shared = shared_length(self._last, tuple(segments))
        node, tokens = self._path[shared]
        for segment in segments[shared:]:
            child = node.children.get(segment)
            if child is None or child.used < since:
                return tokens + self._partial(node, segment, since)
            node, tokens = child, tokens + self._tokenizer.count_tokens(segment)
        return tokens

    def add(self, segments: Sequence[str], *, at: float = 0.0) -> None:
        shared = shared_length(self._last, tuple(segments))
        for node, _ in self._path[shared + 1 :]:
            node.used = self._last_time
        del self._path[shared + 1 :]
        node, tokens = self._path[-1]
        for segment in segments[shared:]:
            if segment not in node.children:
                node.children[segment] = _Node()
                node.segments.insert(bisect_left(node.segments, segment), segment)
            node, tokens = node.children[segment], tokens + self._tokenizer.count_tokens(segment)
            node.used = math.inf
            self._path.append((node, tokens))
        self._last, self._last_time = tuple(segments), at

    def _partial(self, node: _Node, segment: str, since: float) -> int:
        live = [other for other in node.segments if node.children[other].used >= since]
        position = bisect_left(live, segment)
        neighbours = live[max(position - 1, 0) : position + 1]
        shared = max((shared_length(segment, other) for other in neighbours), default=0)
        if not shared:
            return 0
        # A cut word can count more tokens than the whole one.
        return min(self._tokenizer.count_tokens(segment[:shared]), self._tokenizer.count_tokens(segment))


class RunningTotals:
    """Folds each prompt's segments with `add`, and reuses the work on those that the last prompt began with."""

    def __init__(self, add: Callable[[int, str], int]) -> None:
        self._add = add
        self._last: tuple[str, ...] = ()
        self._totals = [0]

    def of(self, segments: Sequence[str]) -> Sequence[int]:
        """Return the total of no segment, of the first, of the first two, and so on. The next call overwrites it."""
        shared = shared_length(self._last, tuple(segments))
        del self._totals[shared + 1 :]
        for segment in segments[shared:]:
            self._totals.append(self._add(self._totals[-1], segment))
        self._last = tuple(segments)
        return self._totals


def first_difference[T](previous: Sequence[T], current: Sequence[T]) -> int | None:
    """Return where `current` stops repeating `previous`, or None if it only adds to it."""
    for position, item in enumerate(previous):
        if position >= len(current) or current[position] != item:
            return position
    return None


def shared_length[T](left: Sequence[T], right: Sequence[T]) -> int:
    """Return how many items two strings, or two tuples, begin with alike."""
    if right[: len(left)] == left:
        return len(left)
    shared, too_long = 0, min(len(left), len(right)) + 1
    while too_long - shared > 1:
        middle = (shared + too_long) // 2
        if left[shared:middle] == right[shared:middle]:
            shared = middle
        else:
            too_long = middle
    return shared
