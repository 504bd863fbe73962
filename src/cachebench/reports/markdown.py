"""The report as Markdown."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from cachebench.analysis.report import CellReport, Report
from cachebench.analysis.row import Row
from cachebench.reports.appendices import appendices_of
from cachebench.reports.escaping import as_markdown_code, for_markdown
from cachebench.reports.layout import wrapped_command
from cachebench.reports.notes import notes_on
from cachebench.reports.ranking import (
    bar_of,
    column_legend,
    figures_table,
    flag_legend,
    headings_of,
    ranking_table,
    status_of,
    terms_of,
)
from cachebench.reports.reasons import reasons_of
from cachebench.reports.table import Table
from cachebench.reports.verdict import verdict_of
from cachebench.reports.wording import describe_cell_prices, listed, spent_sentence

_PANEL_WIDTH = 60


def render_markdown(
    report: Report,
    extra: Sequence[Table] = (),
    *,
    wide: bool = False,
    compact: bool = False,
    code: Mapping[str, str] | None = None,
) -> str:
    """A `compact` report has four short columns and no further tables, to fit a narrow panel."""
    blocks = []
    for cell, heading in zip(report.cells, headings_of(report), strict=True):
        blocks += [f"## {for_markdown(heading)}", *_verdict(cell, compact), *_strategies(cell, wide, compact)]
        if python := (code or {}).get(cell.cell.id):
            blocks += ["To ship it:", "\n".join(map(as_markdown_code, python.splitlines()))]
    if not compact:
        blocks += (table_as_markdown(table) for table in appendices_of(report, extra) if table.visible)
    return "\n\n".join([*filter(None, blocks), for_markdown(spent_sentence(report))]) + "\n"


def tables_as_markdown(tables: Sequence[Table], *, opening: Sequence[str] = (), closing: Sequence[str] = ()) -> str:
    filled = [table_as_markdown(table) for table in tables if table.visible]
    return "\n\n".join([*map(for_markdown, opening), *filled, *map(for_markdown, closing)]) + "\n"


def table_as_markdown(table: Table) -> str:
    headings, *rows = ([for_markdown(cell) for cell in row] for row in (table.headings, *table.cells))
    figures = [index for index in range(len(headings)) if index not in table.word_columns]
    return "\n\n".join(filter(None, (for_markdown(table.title), markdown_table(headings, rows, right=figures))))


def markdown_table(headings: Sequence[str], rows: Sequence[Sequence[str]], *, right: Sequence[int] = ()) -> str:
    """Lay out cells that are already Markdown. `right` lists the columns to align right."""
    rule = ["---:" if index in right else "---" for index in range(len(headings))]
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, rule, *rows))


def _verdict(report: CellReport, compact: bool) -> Iterator[str]:
    verdict = verdict_of(report)
    yield f"**Verdict ({report.cell.evidence}).** {for_markdown(verdict.finding)}"
    yield for_markdown(verdict.support)
    yield _bullets(verdict.caveats)
    for label, command in verdict.commands:
        lines = wrapped_command(command, _PANEL_WIDTH) if compact else [command]
        yield from (for_markdown(label), "\n".join(map(as_markdown_code, lines)))


def _strategies(report: CellReport, wide: bool, compact: bool) -> Iterator[str]:
    yield for_markdown(f"{terms_of(report)} {bar_of(report)}")
    if compact:
        yield table_as_markdown(ranking_table(report))
        yield _bullets([f"{row.strategy} {listed(reasons_of(report, row))}." for row in report.rows if row.reasons])
    else:
        table = figures_table(report, wide=wide)
        rows = [
            {"strategy": row.strategy, "status": _status(report, row), **figures}
            for row, figures in zip(report.rows, table.rows, strict=True)
        ]
        yield table_as_markdown(replace(table, rows=rows))
        legend = column_legend(report, wide=wide) | flag_legend(report, wide=wide)
        yield "\n".join(f"- **{for_markdown(name)}**: {for_markdown(meaning)}" for name, meaning in legend.items())
    yield from map(for_markdown, (*notes_on(report), f"{describe_cell_prices(report)}."))


def _status(report: CellReport, row: Row) -> str:
    return f"not eligible: {listed(reasons_of(report, row))}" if row.reasons else status_of(report, row)


def _bullets(items: Sequence[str]) -> str:
    return "\n".join(f"- {for_markdown(item)}" for item in items)
