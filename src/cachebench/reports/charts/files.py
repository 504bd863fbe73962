"""Write the charts as PNG and PDF."""

import re
from collections.abc import Iterator
from pathlib import Path

import altair as alt

from cachebench.analysis.report import Report
from cachebench.reports.charts.calls import call_charts
from cachebench.reports.charts.drawing import Chart, as_pdf, as_png
from cachebench.reports.charts.survival import survival_map
from cachebench.reports.charts.sweeps import sweep_charts
from cachebench.reports.charts.tradeoff import tradeoff

_COLUMNS = 4
_CALLS_KEY = "Blue is cached and orange fresh; the dashed line is the window, and the dotted one the control"


def write_plots(report: Report, folder: Path) -> None:
    for name, chart in _charts(report):
        stem = re.sub(r"[^\w-]+", "-", name, flags=re.ASCII)
        (folder / f"{stem}.png").write_bytes(as_png(chart))
        (folder / f"{stem}.pdf").write_bytes(as_pdf(chart))


def _charts(report: Report) -> Iterator[tuple[str, Chart]]:
    for cell in report.cells:
        prefix = f"{cell.cell.evidence}-{f'{cell.cell.id}-' * (len(report.cells) > 1)}"
        calls = list(call_charts(cell).values())
        charts = {
            "cost-and-facts": tradeoff(cell),
            "calls": alt.concat(*calls, columns=_COLUMNS, title=_CALLS_KEY) if calls else None,
            "facts": survival_map(cell),
        }
        yield from ((prefix + name, chart) for name, chart in charts.items() if chart is not None)
    if sweeps := [chart for _, chart in sweep_charts(report.cells)]:
        yield "sweeps", alt.concat(*sweeps, columns=_COLUMNS, title="A cross does not fit the window")
