"""Place a short label near each point of a chart, where it covers no point and no other label."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_LABEL_WIDTH, _LABEL_HEIGHT = 16, 13
_NEAREST, _RING_GAP, _DIRECTIONS = 14, 9, 16
_LINE_STOPS_SHORT = 8


class LabelPosition(NamedTuple):
    """The label's centre in pixels, and where the line from its point ends."""

    x: float
    y: float
    line_x: float
    line_y: float


def place_labels(points: Sequence[tuple[float, float]], width: int, height: int) -> list[LabelPosition]:
    taken, labels = list(points), []
    for point in points:
        around = list(_around(*point, furthest=max(width, height)))
        inside = (one for one in around if _LABEL_WIDTH / 2 < one.x < width and _LABEL_HEIGHT / 2 < one.y < height)
        free = (
            one
            for one in inside
            if all(abs(one.x - x) >= _LABEL_WIDTH or abs(one.y - y) >= _LABEL_HEIGHT for x, y in taken)
        )
        labels.append(next(free, around[0]))
        taken.append((labels[-1].x, labels[-1].y))
    return labels


def _around(x: float, y: float, *, furthest: int) -> Iterator[LabelPosition]:
    """Yield places on ever wider rings, each starting straight above the point."""
    for radius in range(_NEAREST, furthest, _RING_GAP):
        for step in range(_DIRECTIONS):
            angle, line = math.tau * step / _DIRECTIONS, radius - _LINE_STOPS_SHORT
            right, up = math.sin(angle), math.cos(angle)
            yield LabelPosition(x + radius * right, y + radius * up, x + line * right, y + line * up)
