"""The main chart: cost against facts kept."""

import math
from typing import Any

import altair as alt

from cachebench.analysis.report import CellReport, RankedRow
from cachebench.reports.charts.drawing import BLUE, GREEN, GREY, ORANGE, VERMILION, Chart, values

_WIDTH, _HEIGHT = 420, 300
_KINDS = {
    "recommended": ("diamond", GREEN),
    "fits": ("circle", BLUE),
    "below the bar": ("triangle-down", ORANGE),
    "does not fit": ("cross", VERMILION),
}
_KEY_LINE = 16
_KEY_NAME_CHARACTERS = 31


def tradeoff(report: CellReport) -> Chart | None:
    """Points carry their rank in the table, since twenty names would hide each other."""
    points = [_point(report, rank, line) for rank, line in enumerate(report.lines, 1) if line.row.by_seed]
    if not points:
        return None
    dearest = 1.08 * max(point["cost"] for point in points) or 1
    for point in points:
        point.update(cheap=max(point["cheap"], 0), dear=min(point["dear"], dearest))
    x = alt.X(
        "cost:Q",
        title="USD a conversation",
        scale=alt.Scale(domain=[0, dearest], nice=False),
        axis=alt.Axis(tickCount=5),
    )
    y = alt.Y(
        "facts:Q",
        title="facts kept, %",
        scale=alt.Scale(domain=[0, 108], nice=False),
        axis=alt.Axis(values=[0, 25, 50, 75, 100]),
    )
    base, shown = values(points), [kind for kind in _KINDS if any(point["kind"] == kind for point in points)]
    shapes, colours = ([_KINDS[kind][index] for kind in shown] for index in (0, 1))
    layers = (
        values(_frontier(points))
        .mark_line(color=GREY, strokeDash=[4, 3], strokeWidth=1.2, interpolate="step-after")
        .encode(x=x, y=y),
        base.mark_rule(color=GREY, opacity=0.35).encode(x="cheap:Q", x2="dear:Q", y=y),
        base.mark_rule(color=GREY, opacity=0.35).encode(x=x, y="fewest:Q", y2="most:Q"),
        base.mark_point(filled=True, size=90, opacity=1).encode(
            x=x,
            y=y,
            shape=alt.Shape("kind:N", scale=alt.Scale(domain=shown, range=shapes)),
            color=alt.Color("kind:N", scale=alt.Scale(domain=shown, range=colours)),
        ),
        values(_labels(points, dearest)).mark_text(dy=-11, fontSize=11).encode(x=x, y=y, text="label:N"),
    )
    title = f"Cost against facts kept ({report.cell.evidence})"
    return alt.vconcat(alt.layer(*layers).properties(width=_WIDTH, height=_HEIGHT, title=title), _key(points))


def _point(report: CellReport, rank: int, line: RankedRow) -> dict[str, Any]:
    row = line.row
    cost, facts, total = line.cost, row.mean.facts_pct, row.mean.facts_total or 1
    facts = 100 if facts is None else facts
    # The paired interval is of a ratio, so it is drawn around this row's own cost.
    ratios = [(1 + end) / (1 + (line.cost_change or 0)) for end in line.cost_interval or ()] or [1, 1]
    fewest, most = (100 * end / total for end in line.facts_interval) if line.facts_interval else (facts, facts)
    kind = "recommended" if row.strategy == report.verdict.strategy else "fits" if line.clears_bar else "below the bar"
    place = {
        "cost": cost,
        "cheap": cost * ratios[0],
        "dear": cost * ratios[1],
        "facts": facts,
        "fewest": fewest,
        "most": most,
    }
    return {"rank": rank, "strategy": row.strategy, "kind": "does not fit" if row.disqualified else kind, **place}


def _frontier(points: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the rows that fit, and that no cheaper one matches on facts."""
    frontier: list[dict[str, Any]] = []
    for point in sorted(points, key=lambda point: (point["cost"], -point["facts"])):
        if point["kind"] != "does not fit" and (not frontier or point["facts"] > frontier[-1]["facts"]):
            frontier.append(point)
    return frontier


def _labels(points: list[dict[str, Any]], dearest: float) -> list[dict[str, Any]]:
    """Give points that lie together one label, with their ranks from left to right."""
    groups: list[list[dict[str, Any]]] = []
    for point in sorted(points, key=lambda point: point["cost"]):
        near = (
            group
            for group in groups
            if abs(group[0]["facts"] - point["facts"]) * _HEIGHT / 108 < 14
            and (point["cost"] - group[-1]["cost"]) * _WIDTH / dearest < 10 + 8 * len(group)
        )
        group = next(near, [])
        groups += [] if group else [group]
        group.append(point)
    return [
        {
            "cost": (group[0]["cost"] + group[-1]["cost"]) / 2,
            "facts": max(point["facts"] for point in group),
            "label": ",".join(str(point["rank"]) for point in group),
        }
        for group in groups
    ]


def _key(points: list[dict[str, Any]]) -> Chart:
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
