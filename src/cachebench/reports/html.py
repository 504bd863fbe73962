"""The report as one HTML file that needs no network."""

from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from cachebench.analysis.report import CellReport, Report
from cachebench.analysis.row import Row
from cachebench.english import listed, share
from cachebench.reports.appendices import appendices_of
from cachebench.reports.charts.drawing import Chart, as_svg
from cachebench.reports.charts.survival import Survival
from cachebench.reports.charts.sweeps import sweep_charts
from cachebench.reports.charts.tradeoff import tradeoff
from cachebench.reports.commands import explain_command, measure_again, most_telling_seed
from cachebench.reports.document import Block
from cachebench.reports.notes import notes_on
from cachebench.reports.page import render_page
from cachebench.reports.reasons import reasons_of
from cachebench.reports.stories import MOST_SEEDS_TOLD, packed, trials_of
from cachebench.reports.strategy_table import bar_of, figures_table, headings_of, legend_of, plain_table, status_of
from cachebench.reports.table import Table
from cachebench.reports.verdict import verdict_of
from cachebench.reports.wording import describe_cell_prices, setting_text, spent_sentence


def render_html(
    report: Report,
    extra: Sequence[Table] = (),
    preface: Sequence[Block] = (),
    code: Mapping[str, str] | None = None,
) -> str:
    """`preface` is what a command has to say first."""
    stories: dict[Row, dict[int, Markup]] = {}
    survival = {cell.cell.id: Survival(cell) for cell in report.cells}
    for cell, row, explanation in trials_of(report):
        stories.setdefault(row, {})[explanation.record.seed] = Markup(packed(explanation))
        survival[cell.cell.id].add(row, explanation)
    return render_page(
        "report.html",
        title="cachebench report",
        scripts=["story.js"],
        preface=preface,
        cells=[
            _cell(cell, heading, stories, survival[cell.cell.id]) | {"code": (code or {}).get(cell.cell.id)}
            for cell, heading in zip(report.cells, headings_of(report), strict=True)
        ],
        sweeps=list(map(_svg, sweep_charts(report.cells))),
        appendices=appendices_of(report, extra),
        spent=spent_sentence(report),
        most_seeds_told=MOST_SEEDS_TOLD,
    )


def _cell(
    report: CellReport, heading: str, stories: Mapping[Row, Mapping[int, Markup]], survival: Survival
) -> dict[str, Any]:
    evidence, _, subject = heading.partition("  ")
    return {
        "report": report,
        "evidence": evidence,
        "subject": subject,
        "verdict": verdict_of(report),
        "notes": notes_on(report),
        "bar": bar_of(report),
        "rows": [_row(report, row, stories.get(row, {})) for row in report.rows],
        "plain": plain_table(report),
        "wide": figures_table(report, wide=True),
        "legend": legend_of(report, wide=True),
        "prices": describe_cell_prices(report),
        "tradeoff": _svg(tradeoff(report)),
        "survival": _svg(survival.chart()),
        "settings": _settings(report),
        "command": measure_again(report),
    }


def _row(report: CellReport, row: Row, stories: Mapping[int, Markup]) -> dict[str, Any]:
    telling = most_telling_seed(report, row)
    return {
        "strategy": row.strategy,
        "kind": "winner" if row is report.decision.winner else "eligible" if row.eligible else "out",
        "status": listed(reasons_of(report, row)) if row.reasons else status_of(report, row),
        "is_control": row.is_control,
        "stories": [(seed, _seed_label(report, row, seed), story) for seed, story in sorted(stories.items())],
        "opens_on": telling if telling in stories else min(stories, default=None),
        "explain": explain_command(report, row),
    }


def _seed_label(report: CellReport, row: Row, seed: int) -> str:
    """Say how a row fared on one seed, so that a reader can find the seed behind its mean."""
    if seed not in row.by_seed:
        return f"{seed}: {'does not fit' if seed in row.results else 'no result'}"
    control = report.control.each(report.cost_figure).get(seed) if report.control and not row.is_control else None
    kept = share(row.by_seed[seed].facts_pct)
    parts = [
        f"cost {getattr(row.by_seed[seed], report.cost_figure) / control - 1:+.1%}" if control else "",
        f"{kept} kept" if kept else "",
        "does not fit" if any(attempt.disqualified for attempt in row.results[seed]) else "",
    ]
    return ": ".join(filter(None, (str(seed), ", ".join(filter(None, parts)))))


def _settings(report: CellReport) -> dict[str, dict[str, str]]:
    cell = report.cell
    groups = {
        "Settings": cell.settings,
        "Workload": cell.workload,
        "Simulator": cell.simulator or {},
        "Versions": {**cell.versions, "scorer": cell.scorer or 1, "cell": cell.id},
    }
    return {heading: _flattened(values) for heading, values in groups.items() if values}


def _flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for name, value in values.items():
        if isinstance(value, Mapping):
            flat |= _flattened(value, f"{prefix}{name} ")
        elif value is not None:
            flat[f"{prefix}{name}".replace("_", " ")] = setting_text(value)
    return flat


def _svg(chart: Chart | None) -> Markup | None:
    """Vega escapes the text that it draws."""
    return None if chart is None else Markup(as_svg(chart))
