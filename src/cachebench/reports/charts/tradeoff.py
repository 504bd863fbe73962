"""The main chart: cost against facts kept."""

import math
from collections.abc import Sequence
from typing import Any

import altair as alt

from cachebench.analysis.report import CellReport
from cachebench.analysis.row import Row
from cachebench.reports.charts.drawing import BLUE, GREEN, GREY, ORANGE, VERMILION, Chart, values
from cachebench.reports.charts.labels import place_labels

_WIDTH, _HEIGHT = 440, 300
_LOWEST, _HIGHEST = -8, 114
_KINDS = {
    "winner": ("diamond", GREEN),
    "qualifies": ("circle", BLUE),
    "ruled out": ("triangle-down", ORANGE),
    "does not fit": ("cross", VERMILION),
}
_KEY_LINE = 16
_KEY_NAME_CHARACTERS = 31


def tradeoff(report: CellReport) -> Chart | None:
    """Points carry their rank in the table, since twenty names would hide each other."""
    points = [_point(report, rank, row) for rank, row in enumerate(report.rows, 1) if row.by_seed]
    if not points:
        return None
    costs = [point["cost"] for point in points]
    margin = max(0.12 * (max(costs) - min(costs)), 0.05 * max(costs)) or 1
    cheapest, dearest = max(min(costs) - margin, 0), max(costs) + margin
    for point in points:
        point.update(cheap=max(point["cheap"], cheapest), dear=min(point["dear"], dearest))
    x = alt.X(
        "cost:Q",
        title="USD a conversation",
        scale=alt.Scale(domain=[cheapest, dearest], nice=False, zero=False),
        axis=alt.Axis(tickCount=5),
    )
    y = alt.Y(
        "facts:Q",
        title="facts kept, %",
        scale=alt.Scale(domain=[_LOWEST, _HIGHEST], nice=False),
        axis=alt.Axis(values=[0, 25, 50, 75, 100]),
    )
    # The best rows are drawn last, so that no other point hides them.
    base, shown = values(points[::-1]), [kind for kind in _KINDS if any(point["kind"] == kind for point in points)]
    shapes, colours = ([_KINDS[kind][index] for kind in shown] for index in (0, 1))
    eligible = values([point for point in points if point["kind"] in ("winner", "qualifies")])
    layers = (
        values(_frontier(points))
        .mark_line(color=GREY, strokeDash=[4, 3], strokeWidth=1.2, interpolate="step-after")
        .encode(x=x, y=y),
        eligible.mark_rule(color=GREY, opacity=0.4).encode(x="cheap:Q", x2="dear:Q", y=y),
        eligible.mark_rule(color=GREY, opacity=0.4).encode(x=x, y="fewest:Q", y2="most:Q"),
        *_labels(points, cheapest, dearest),
        base.mark_point(filled=True, size=80, opacity=0.9).encode(
            x=x,
            y=y,
            shape=alt.Shape("kind:N", scale=alt.Scale(domain=shown, range=shapes)),
            color=alt.Color("kind:N", scale=alt.Scale(domain=shown, range=colours)),
        ),
    )
    title = f"Cost against facts kept ({report.cell.evidence})"
    return alt.vconcat(alt.layer(*layers).properties(width=_WIDTH, height=_HEIGHT, title=title), _key(points))


def _point(report: CellReport, rank: int, row: Row) -> dict[str, Any]:
    facts = 100 if row.mean.facts_pct is None else row.mean.facts_pct
    versus, interval = report.against_reference[row], report.facts_interval(row)
    # The paired interval is of a ratio, so it is drawn around this row's own cost.
    change = versus.bill_change or 0
    cheap, dear = (row.cost * (1 + end) / (1 + change) for end in versus.bill_interval or (change, change))
    total = row.mean.facts_total
    fewest, most = (100 * end / total for end in interval) if interval and total else (facts, facts)
    place = {"cost": row.cost, "cheap": cheap, "dear": dear, "facts": facts, "fewest": fewest, "most": most}
    return {"rank": rank, "strategy": row.strategy, "kind": _kind(report, row), **place}


def _kind(report: CellReport, row: Row) -> str:
    if row is report.decision.winner:
        return "winner"
    return "qualifies" if row.eligible else "does not fit" if row.disqualified else "ruled out"


def _frontier(points: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the rows that fit, and that no cheaper one matches on facts."""
    frontier: list[dict[str, Any]] = []
    for point in sorted(points, key=lambda point: (point["cost"], -point["facts"])):
        if point["kind"] != "does not fit" and (not frontier or point["facts"] > frontier[-1]["facts"]):
            frontier.append(point)
    return frontier


def _labels(points: Sequence[dict[str, Any]], cheapest: float, dearest: float) -> tuple[Chart, Chart]:
    """Return a line from each point towards its number, and the numbers."""
    per_x, per_y = (dearest - cheapest) / _WIDTH, (_HIGHEST - _LOWEST) / _HEIGHT
    pixels = [((point["cost"] - cheapest) / per_x, (point["facts"] - _LOWEST) / per_y) for point in points]
    labels = [
        {
            **point,
            "label_cost": cheapest + label.x * per_x,
            "label_facts": _LOWEST + label.y * per_y,
            "line_cost": cheapest + label.line_x * per_x,
            "line_facts": _LOWEST + label.line_y * per_y,
        }
        for point, label in zip(points, place_labels(pixels, _WIDTH, _HEIGHT), strict=True)
    ]
    lines = values(labels).mark_rule(color="black", strokeWidth=0.5)
    return (
        lines.encode(x="cost:Q", y="facts:Q", x2="line_cost:Q", y2="line_facts:Q"),
        values(labels).mark_text(fontSize=11).encode(x="label_cost:Q", y="label_facts:Q", text="rank:N"),
    )


def _key(points: Sequence[dict[str, Any]]) -> Chart:
    rows = math.ceil(len(points) / 2)
    entries = [
        {
            "x": index // rows * _WIDTH / 2,
            "y": index % rows * _KEY_LINE,
            "text": f"{point['rank']}  {point['strategy'][-_KEY_NAME_CHARACTERS:]}",
        }
        for index, point in enumerate(points)
    ]
    placed = {"x": alt.X("x:Q", scale=None), "y": alt.Y("y:Q", scale=None), "text": "text:N"}
    return (
        values(entries)
        .mark_text(align="left", fontSize=12)
        .encode(**placed)
        .properties(width=_WIDTH, height=(rows - 1) * _KEY_LINE + 1)
    )
