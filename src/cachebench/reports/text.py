"""The report for a terminal."""

from collections.abc import Iterator, Mapping, Sequence

from cachebench.analysis.report import CellReport, Report
from cachebench.reports.appendices import appendices_of
from cachebench.reports.escaping import for_terminal
from cachebench.reports.layout import WIDTH, command, paragraph, table, table_as_text
from cachebench.reports.notes import notes_on
from cachebench.reports.ranking import bar_of, column_legend, figures_table, flag_legend, headings_of, terms_of
from cachebench.reports.table import Table
from cachebench.reports.verdict import verdict_of
from cachebench.reports.wording import describe_cell_prices, spent_sentence


def render_text(
    report: Report, extra: Sequence[Table] = (), *, wide: bool = False, code: Mapping[str, str] | None = None
) -> str:
    """`code` ships the winner of each cell, by the cell's id. It is long, so only a `wide` report prints it."""
    explained: set[str] = set()
    blocks = [
        block
        for cell, heading in zip(report.cells, headings_of(report), strict=True)
        for block in (*_cell(cell, heading, wide, explained), _shipping((code or {}).get(cell.cell.id), wide))
    ]
    blocks += (table_as_text(one) for one in appendices_of(report, extra) if one.visible)
    return "\n\n".join([*filter(None, blocks), paragraph(spent_sentence(report))]) + "\n"


def _cell(report: CellReport, heading: str, wide: bool, explained: set[str]) -> Iterator[str]:
    """Terms and columns are explained once, in the first cell that has them."""
    terms, figures, verdict = terms_of(report), figures_table(report, wide=wide), verdict_of(report)
    columns = {name: text for name, text in column_legend(report, wide=wide).items() if text not in explained}
    yield f"{paragraph(heading)}\n{paragraph(describe_cell_prices(report))}"
    yield paragraph(bar_of(report) if terms in explained else f"{terms} {bar_of(report)}")
    explained |= {terms, *columns.values()}
    yield "\n".join(table(figures.headings, figures.sections, width=None if wide else WIDTH))
    yield _legend(columns | flag_legend(report, wide=wide))
    yield "\n".join(paragraph(f"Note: {note}", indent="  ") for note in notes_on(report))
    lines = [paragraph(f"VERDICT ({report.cell.evidence}): {verdict.finding} {verdict.support}".rstrip())]
    lines += [paragraph(f"- {caveat}", indent="  ") for caveat in verdict.caveats]
    lines += [command(label, line) for label, line in verdict.commands]
    yield "\n".join(lines)


def _shipping(code: str | None, wide: bool) -> str:
    if code and wide:
        return "\n".join(["To ship it:", "", *map(for_terminal, code.splitlines())])
    return "For the Python that ships it, add --wide or --html FILE." if code else ""


def _legend(meanings: Mapping[str, str]) -> str:
    size = max(map(len, meanings), default=0) + 2
    return "\n".join(paragraph(name.ljust(size) + meaning, indent=" " * size) for name, meaning in meanings.items())
