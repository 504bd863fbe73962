"""The report as one HTML file that needs no network."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from cachebench.analysis.commands import LIVE_WORKLOADS, command_for
from cachebench.analysis.report import CellReport, Report
from cachebench.reports.appendix import Appendix, appendices_of
from cachebench.reports.charts.calls import call_charts
from cachebench.reports.charts.drawing import Chart, as_svg
from cachebench.reports.charts.survival import survival_map
from cachebench.reports.charts.sweeps import sweep_charts
from cachebench.reports.charts.tradeoff import tradeoff
from cachebench.reports.columns import COLUMNS
from cachebench.reports.escaping import for_terminal
from cachebench.reports.outline import outline_of, spent_sentence

_PAGE = files(__package__) / "page"


def render_html(report: Report, extra: Sequence[Appendix] = (), preface: Sequence[tuple[str, str]] = ()) -> str:
    """`preface` is what a command has to say first: paragraphs, each with any code that follows it."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, finalize=_printable, trim_blocks=True)
    script = (_PAGE / "sort.js").read_text()
    return environment.from_string((_PAGE / "report.html").read_text()).render(
        style=Markup((_PAGE / "report.css").read_text()),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        preface=preface,
        cells=[_cell(cell) for cell in report.cells],
        sweeps=[_svg(chart) for _, chart in sweep_charts(report.cells)],
        appendices=appendices_of(report, extra),
        meanings={column.heading: column.meaning for column in COLUMNS},
        spent=spent_sentence(report),
    )


def _cell(report: CellReport) -> dict[str, Any]:
    cell, seeds = report.cell, report.ranking.seeds
    counted = (
        {"repeats": len(seeds), "seed_offset": min(seeds, default=1) - 1 or None}
        if report.ranking.seeds_are_alike
        else {}
    )
    strategies = [line.row.strategy for line in report.lines if "@" not in line.row.strategy]
    reproducible = report.ranking.paired and (cell.origin.command or cell.workload.get("kind") in LIVE_WORKLOADS)
    return {
        "report": report,
        "outline": outline_of(report, wide=False),
        "wide": outline_of(report, wide=True),
        "tradeoff": _svg(tradeoff(report)),
        "calls": [_svg(chart) for chart in call_charts(report).values()],
        "survival": _svg(survival_map(report)),
        "settings": {**cell.settings, **cell.workload, **cell.versions, "simulator": cell.simulator, "cell": cell.id},
        "command": command_for(cell, strategies, prices=report.prices, **counted) if reproducible else None,  # type: ignore[arg-type]
    }


def _svg(chart: Chart | None) -> Markup | None:
    """Vega escapes the text that it draws."""
    return None if chart is None else Markup(as_svg(chart))


def _printable(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return "\n".join(map(for_terminal, value.split("\n")))
    return value
