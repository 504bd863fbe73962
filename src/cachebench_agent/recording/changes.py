"""Describe a list by the list before it, so that only what is new has to be stored."""

from bisect import bisect_left
from collections.abc import Sequence


def pieces(old: list[int], new: list[int]) -> list[range | int]:
    """Return `new` as ranges of places in `old`, and the places in `new` of the items that `old` lacks.

    The items are hashes. `difflib` takes quadratic time where items repeat, and cannot say that one has moved.
    """
    kept = common_prefix(old, new)
    found: list[range | int] = [range(kept)] if kept else []
    if kept == len(old):
        return [*found, *range(kept, len(new))]
    places: dict[int, list[int]] = {}
    for place, key in enumerate(old):
        places.setdefault(key, []).append(place)
    expected = kept
    for place in range(kept, len(new)):
        candidates = places.get(new[place])
        if candidates is None:
            found.append(place)
            continue
        # Of equal items, the next one to come is likeliest to begin a long range.
        source = candidates[min(bisect_left(candidates, expected), len(candidates) - 1)]
        if found and isinstance(last := found[-1], range) and last.stop == source:
            found[-1] = range(last.start, source + 1)
        else:
            found.append(range(source, source + 1))
        expected = source + 1
    return found


def common_prefix(old: Sequence[int], new: Sequence[int]) -> int:
    if new[: len(old)] == old:
        return len(old)
    return next((place for place, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), len(new))
