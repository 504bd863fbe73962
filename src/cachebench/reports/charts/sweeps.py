"""Lines across cells that differ in a setting."""

from collections.abc import Iterator, Sequence
from typing import Any

import altair as alt

from cachebench.analysis.report import CellReport
from cachebench.reports.charts.drawing import BLUE, GREY, VERMILION, Chart, values
from cachebench.reports.escaping import for_terminal
from cachebench.settings.base import flag


def sweep_charts(cells: Sequence[CellReport]) -> Iterator[Chart]:
    """Yield a chart for each strategy and each setting that varies on one model."""
    models: dict[tuple[object, ...], list[CellReport]] = {}
    for report in cells:
        cell = report.cell
        models.setdefault((cell.evidence, cell.provider, cell.model, cell.workload.get("kind")), []).append(report)
    for group in models.values():
        settings = [_settings(report) for report in group]
        varied = [name for name in settings[0] if any(one.get(name) != settings[0][name] for one in settings)]
        # A sweep of the window that keeps the conversation's size moves the fill with it.
        if "context_window" in varied and len({report.cell.workload.get("target_tokens") for report in group}) == 1:
            varied = [name for name in varied if name != "fill"]
        for name in varied:
            yield from _along(name, varied, group, settings)


def _settings(report: CellReport) -> dict[str, Any]:
    cell = report.cell
    return {**cell.settings, **cell.origin.flags, "context_window": cell.context_window, "fill": cell.fill}


def _along(name: str, varied: list[str], group: list[CellReport], settings: list[dict[str, Any]]) -> Iterator[Chart]:
    numeric = all(type(one.get(name)) in (int, float) for one in settings)
    by_strategy: dict[str, list[dict[str, Any]]] = {}
    for report, own in zip(group, settings, strict=True):
        place = {
            "value": own[name] if numeric else str(own.get(name)),
            "rest": str([own.get(other) for other in varied if other != name]),
        }
        for row in report.rows:
            if row.by_seed:
                figures = {"cost": row.cost, "facts": row.mean.facts_pct}
                fit = "does not fit" if row.disqualified else "fits"
                by_strategy.setdefault(row.strategy, []).append({**place, **figures, "fit": fit})
    dearest = max((point["cost"] for points in by_strategy.values() for point in points), default=1)
    x = alt.X("value:Q", scale=alt.Scale(zero=False), axis=alt.Axis(tickCount=4)) if numeric else alt.X("value:N")
    for strategy, points in by_strategy.items():
        cost = _lines(points, x.title(None), alt.Y("cost:Q", title="USD", scale=alt.Scale(domain=[0, dearest])))
        facts = _lines(
            points,
            x.title(for_terminal(flag(name))),
            alt.Y("facts:Q", title="facts, %", scale=alt.Scale(domain=[0, 100])),
        )
        yield alt.vconcat(cost.properties(title=for_terminal(strategy)), facts, spacing=6)


def _lines(points: list[dict[str, Any]], x: Any, y: Any) -> Chart:
    base, kinds = values(points).encode(x=x, y=y.axis(tickCount=3, minExtent=38)), ["fits", "does not fit"]
    marks = base.mark_point(filled=True, size=60, opacity=1).encode(
        shape=alt.Shape("fit:N", scale=alt.Scale(domain=kinds, range=["circle", "cross"]), legend=None),
        color=alt.Color("fit:N", scale=alt.Scale(domain=kinds, range=[BLUE, VERMILION]), legend=None),
    )
    return alt.layer(base.mark_line(color=GREY).encode(detail="rest:N"), marks).properties(width=250, height=80)
