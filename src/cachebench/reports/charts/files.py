"""Write the charts as PNG and PDF."""

import re
from collections.abc import Iterator
from pathlib import Path

import altair as alt

from cachebench.analysis.explanation import Explanation
from cachebench.analysis.report import Report
from cachebench.analysis.row import Row
from cachebench.reports.charts.calls import KEY, call_charts
from cachebench.reports.charts.drawing import Chart, as_pdf, as_png
from cachebench.reports.charts.survival import Survival
from cachebench.reports.charts.sweeps import sweep_charts
from cachebench.reports.charts.tradeoff import tradeoff
from cachebench.reports.stories import trials_of

_COLUMNS = 4


def write_plots(report: Report, folder: Path) -> None:
    for name, chart in _charts(report):
        stem = re.sub(r"[^\w-]+", "-", name, flags=re.ASCII)
        (folder / f"{stem}.png").write_bytes(as_png(chart))
        (folder / f"{stem}.pdf").write_bytes(as_pdf(chart))


def _charts(report: Report) -> Iterator[tuple[str, Chart]]:
    survival = {cell.cell.id: Survival(cell) for cell in report.cells}
    first: dict[Row, Explanation] = {}
    for cell, row, explanation in trials_of(report):
        survival[cell.cell.id].add(row, explanation)
        if explanation.record.seed <= first.get(row, explanation).record.seed:
            first[row] = explanation
    for cell in report.cells:
        prefix = f"{cell.cell.evidence}-{f'{cell.cell.id}-' * (len(report.cells) > 1)}"
        calls = call_charts({row.strategy: first[row] for row in cell.rows if row in first}, cell.cell.context_window)
        charts = {
            "cost-and-facts": tradeoff(cell),
            "calls": alt.concat(*calls, columns=_COLUMNS, title=alt.Title(KEY)) if calls else None,
            "facts": survival[cell.cell.id].chart(),
        }
        yield from ((prefix + name, chart) for name, chart in charts.items() if chart is not None)
    if sweeps := list(sweep_charts(report.cells)):
        yield "sweeps", alt.concat(*sweeps, columns=_COLUMNS, title="A cross does not fit the window")
