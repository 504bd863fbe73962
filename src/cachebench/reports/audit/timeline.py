"""Lay out a conversation's calls and pauses. Lengths are percentages, so that the page can stretch them."""

import math
from collections.abc import Callable, Sequence
from itertools import batched
from typing import NamedTuple

from cachebench.auditing.bill import Timeline
from cachebench.auditing.calls import AuditedCall
from cachebench.english import counted, dollars, duration

_CAUSES = {
    "compaction": "after a compaction",
    "model_switch": "to a model switch",
    "prefix_change": "to a changed prompt",
    "unexplained": "with no pause or change in the log",
}
_MOST_COLUMNS = 400
_SHORTEST_PAUSE = 300
# A pause is drawn this wide whatever its length, or narrower if pauses would take over the chart.
_PAUSE_WIDTH, _ALL_PAUSES_WIDTH = 2.5, 30.0
# Marks this far apart do not touch on a phone.
_MARK_DISTANCE = 7.0
# Without it, rounding leaves hairlines between bars.
_OVERLAP = 0.02
_MISSES_MARKED = 3
# A miss is not marked if it lost less than this share of what the dearest did.
_LEAST_MARKED = 0.25


class Pause(NamedTuple):
    left: float
    width: float
    text: str


class Mark(NamedTuple):
    """A numbered miss. The mark stands on its bar, and the caption has the text."""

    centre: float
    height: float
    text: str


class Chart(NamedTuple):
    """`layers` maps each kind of token to an SVG path, from the hindmost."""

    name: str
    caption: str
    layers: dict[str, str]
    pauses: list[Pause]
    marks: list[Mark]


def chart_of(timeline: Timeline) -> Chart:
    calls = timeline.calls
    # In a very long conversation, the dearest miss of each stretch stands for the stretch.
    stretches = batched(calls, math.ceil(len(calls) / _MOST_COLUMNS))
    columns = [max(stretch, key=lambda call: (call.lost_usd, call.idle)) for stretch in stretches]
    paused = sum(call.idle >= _SHORTEST_PAUSE for call in columns)
    pause_width = min(_PAUSE_WIDTH, _ALL_PAUSES_WIDTH / max(paused, 1))
    width = (100 - paused * pause_width) / len(columns)
    pauses, lefts, left = [], [], 0.0
    for call in columns:
        if call.idle >= _SHORTEST_PAUSE:
            pauses.append(Pause(round(left, 2), round(pause_width, 2), f"A pause of {duration(call.idle)}"))
            left += pause_width
        lefts.append(left)
        left += width
    peak = max(call.input for call in calls)

    def bars(tokens: Callable[[AuditedCall], float]) -> str:
        heights = ((left, 100 * tokens(call) / peak) for left, call in zip(lefts, columns, strict=True))
        return "".join(
            f"M{left:.2f} 100v-{height:.1f}h{width + _OVERLAP:.2f}V100z" for left, height in heights if height
        )

    return Chart(
        name=timeline.conversation.name,
        caption=(
            f"Lost {dollars(timeline.lost_usd, timeline.usd)} of {dollars(timeline.usd)}, in "
            f"{counted(len(calls), 'call')} with prompts of up to {peak:,} tokens."
        ),
        layers={
            "new": bars(lambda call: call.input),
            "missed": bars(lambda call: call.cached + call.missed if call.missed else 0),
            "read": bars(lambda call: call.cached),
        },
        pauses=pauses,
        marks=_marks(columns, [left + width / 2 for left in lefts], peak, timeline.usd),
    )


def _marks(columns: Sequence[AuditedCall], centres: Sequence[float], peak: int, usd: float) -> list[Mark]:
    """Mark the dearest misses that are drawn, as far as there is room."""
    marks, least = list[Mark](), max(call.lost_usd for call in columns) * _LEAST_MARKED
    for call, centre in sorted(zip(columns, centres, strict=True), key=lambda pair: -pair[0].lost_usd):
        has_room = len(marks) < _MISSES_MARKED and all(abs(centre - mark.centre) >= _MARK_DISTANCE for mark in marks)
        if call.cause and call.lost_usd > least and has_room:
            why = _CAUSES.get(call.cause) or f"after a pause of {duration(call.idle)}"
            text = f"Call {call.number} lost {dollars(call.lost_usd, usd)} {why}."
            marks.append(Mark(round(centre, 2), round(100 * call.input / peak, 1), text))
    return sorted(marks)
