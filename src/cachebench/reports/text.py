"""The report for a terminal."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from cachebench.analysis.report import CellReport, Report
from cachebench.reports.appendices import appendices_of
from cachebench.reports.commands import WORSE_RECORD_SHARE
from cachebench.reports.escaping import for_terminal
from cachebench.reports.layout import WIDTH, command, paragraph, table, table_as_text
from cachebench.reports.notes import notes_on
from cachebench.reports.ranking import bar_of, column_legend, figures_table, flag_legend, headings_of, terms_of
from cachebench.reports.table import Table
from cachebench.reports.verdict import verdict_of
from cachebench.reports.wording import describe_cell_prices, spent_sentence

_SUGGESTED_FILE = "my_agent.py"


def render_text(
    report: Report,
    extra: Sequence[Table] = (),
    *,
    wide: bool = False,
    code: Mapping[str, str] | None = None,
    code_file: str | None = None,
) -> str:
    """`code` ships the winner of each cell, by the cell's id. It is long, so the report only says how to use it."""
    explained: set[str] = set()
    blocks = [
        block
        for cell, heading in zip(report.cells, headings_of(report), strict=True)
        for block in (
            *_cell(cell, heading, wide, explained),
            how_to_ship(code_file) if cell.cell.id in (code or {}) else "",
        )
    ]
    blocks += (table_as_text(one) for one in appendices_of(report, extra) if one.visible)
    return "\n\n".join([*filter(None, blocks), paragraph(spent_sentence(report))]) + "\n"


def _cell(report: CellReport, heading: str, wide: bool, explained: set[str]) -> Iterator[str]:
    """Terms and columns are explained once, in the first cell that has them."""
    terms, figures, verdict = terms_of(report), figures_table(report, wide=wide), verdict_of(report)
    columns = {name: text for name, text in column_legend(report, wide=wide).items() if text not in explained}
    yield f"{paragraph(heading)}\n{paragraph(describe_cell_prices(report))}"
    yield "\n".join(paragraph(text) for text in (terms, bar_of(report)) if text not in explained)
    explained |= {terms, *columns.values()}
    yield "\n".join(table(figures.headings, figures.sections, width=None if wide else WIDTH))
    yield _legend(columns | flag_legend(report, wide=wide))
    yield "\n".join(paragraph(f"Note: {note}", indent="  ") for note in notes_on(report))
    lines = [paragraph(f"VERDICT ({report.cell.evidence}): {verdict.finding} {verdict.support}".rstrip())]
    lines += [paragraph(f"- {caveat}", indent="  ") for caveat in verdict.caveats]
    if verdict.worse_summarizer_command and not wide:
        lines.append(
            f"- To see the verdict with a worse summarizer, run it with --sim-record-share {WORSE_RECORD_SHARE}."
        )
    lines += [command(label, line) for label, line in verdict.commands[: None if wide else 1]]
    yield "\n".join(lines)


def how_to_ship(written_to: str | None) -> str:
    """`written_to` is the file that --code named, if it was given."""
    module = Path(written_to or _SUGGESTED_FILE).stem
    how = f"use {written_to}, which builds" if written_to else f"add --code {_SUGGESTED_FILE}, which writes"
    lines = (f"from {module} import build_agent", "agent = build_agent(client, instructions, tools)")
    return "\n  ".join([paragraph(f"To ship it, {how} the agent that was measured:"), *map(for_terminal, lines)])


def _legend(meanings: Mapping[str, str]) -> str:
    size = max(map(len, meanings), default=0) + 2
    return "\n".join(paragraph(name.ljust(size) + meaning, indent=" " * size) for name, meaning in meanings.items())
