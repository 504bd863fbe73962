"""Lay out a conversation's calls and pauses. Lengths are percentages, so that the page can stretch them."""

import math
from collections.abc import Callable, Sequence
from itertools import batched
from typing import NamedTuple

from cachebench.auditing.calls import AuditedCall
from cachebench.auditing.wording import dollars, duration, moment
from cachebench.english import counted
from cachebench.reports.audit.outline import why

_MOST_COLUMNS = 400
_SHORTEST_PAUSE = 300
# A pause is drawn this wide whatever its length, or narrower if pauses would take over the chart.
_PAUSE_WIDTH, _ALL_PAUSES_WIDTH = 2.5, 30.0
# Labels this far apart do not touch on a phone.
_LABEL_DISTANCE = 14.0
# Without it, rounding leaves hairlines between bars.
_OVERLAP = 0.02
_MISSES_LISTED = 3


class Pause(NamedTuple):
    left: float
    width: float
    seconds: float

    @property
    def text(self) -> str:
        return duration(self.seconds)


class Label(NamedTuple):
    centre: float
    text: str


class Chart(NamedTuple):
    """`layers` maps each kind of token to an SVG path, from the hindmost."""

    layers: dict[str, str]
    pauses: list[Pause]
    labels: list[Label]
    extent: str
    misses: list[str]


def chart_of(calls: Sequence[AuditedCall]) -> Chart:
    # In a very long conversation, the dearest miss of each stretch stands for the stretch.
    stretches = batched(calls, math.ceil(len(calls) / _MOST_COLUMNS))
    columns = [max(stretch, key=lambda call: (call.lost_usd, call.idle)) for stretch in stretches]
    paused = sum(call.idle >= _SHORTEST_PAUSE for call in columns)
    pause_width = min(_PAUSE_WIDTH, _ALL_PAUSES_WIDTH / max(paused, 1))
    width = (100 - paused * pause_width) / len(columns)
    pauses, lefts, left = [], [], 0.0
    for call in columns:
        if call.idle >= _SHORTEST_PAUSE:
            pauses.append(Pause(round(left, 2), round(pause_width, 2), call.idle))
            left += pause_width
        lefts.append(left)
        left += width
    peak = max(call.input for call in calls)

    def bars(tokens: Callable[[AuditedCall], float]) -> str:
        heights = ((left, 100 * tokens(call) / peak) for left, call in zip(lefts, columns, strict=True))
        return "".join(
            f"M{left:.2f} 100v-{height:.1f}h{width + _OVERLAP:.2f}V100z" for left, height in heights if height
        )

    start = "" if calls[0].time is None else f" from {moment(calls[0].time)}"
    usd = sum(call.usd for call in calls)
    dearest = sorted(calls, key=lambda call: -call.lost_usd)[:_MISSES_LISTED]
    return Chart(
        layers={
            "new": bars(lambda call: call.input),
            "missed": bars(lambda call: call.cached + call.missed if call.missed else 0),
            "read": bars(lambda call: call.cached),
        },
        pauses=pauses,
        labels=_labels(pauses),
        extent=f"{counted(len(calls), 'call')}{start}, with prompts of up to {peak:,} tokens.",
        misses=[
            f"Call {call.number} lost {dollars(call.lost_usd, usd)} ({why(call.cause, call.idle)})."
            for call in sorted(dearest, key=lambda call: call.number)
            if call.cause and call.lost_usd > 0
        ],
    )


def _labels(pauses: Sequence[Pause]) -> list[Label]:
    """Name the longest pauses, as many as there is room for."""
    labels: list[Label] = []
    for pause in sorted(pauses, key=lambda pause: -pause.seconds):
        centre = min(max(pause.left + pause.width / 2, _LABEL_DISTANCE / 2), 100 - _LABEL_DISTANCE / 2)
        if all(abs(centre - label.centre) >= _LABEL_DISTANCE for label in labels):
            labels.append(Label(round(centre, 2), pause.text))
    return labels
