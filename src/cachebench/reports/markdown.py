"""The report as Markdown."""

from collections.abc import Iterator, Sequence

from cachebench.analysis.report import CellReport, Report
from cachebench.reports.appendix import Appendix, appendices_of
from cachebench.reports.escaping import as_markdown_code, for_markdown
from cachebench.reports.outline import outline_of, spent_sentence


def render_markdown(report: Report, extra: Sequence[Appendix] = (), *, wide: bool = False) -> str:
    blocks = [block for cell in report.cells for block in _cell(cell, wide)]
    blocks += map(appendix_markdown, appendices_of(report, extra))
    return "\n\n".join([*blocks, for_markdown(spent_sentence(report))]) + "\n"


def appendix_markdown(appendix: Appendix) -> str:
    headings, *rows = ([for_markdown(cell) for cell in row] for row in (appendix.headings, *appendix.cells))
    figures = range(1, len(headings) - appendix.ends_in_words)
    return f"{for_markdown(appendix.title)}\n\n{markdown_table(headings, rows, right=figures)}"


def markdown_table(headings: Sequence[str], rows: Sequence[Sequence[str]], *, right: Sequence[int] = ()) -> str:
    """Lay out cells that are already Markdown. `right` lists the columns to align right."""
    rule = ["---:" if index in right else "---" for index in range(len(headings))]
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, rule, *rows))


def _cell(report: CellReport, wide: bool) -> Iterator[str]:
    outline, verdict = outline_of(report, wide=wide), report.verdict
    yield f"## {for_markdown(outline.title)}"
    yield f"**Verdict ({report.cell.evidence}).** {for_markdown(verdict.paragraph)}"
    if verdict.next_command:
        yield from ("Next:", as_markdown_code(verdict.next_command))
    rows: list[list[str]] = []
    for caption, section in outline.sections:
        if caption:
            rows.append([f"*{for_markdown(caption)}*", *[""] * (len(outline.headings) - 1)])
        rows += [[for_markdown(cell) for cell in row] for row in section]
    headings = [for_markdown(heading) for heading in outline.headings]
    yield markdown_table(headings, rows, right=range(1, len(headings) - 1))
    legend = [f"- **{name}**: {for_markdown(meaning)}" for name, meaning in outline.legend.items()]
    yield "\n".join([*legend, *(f"- {for_markdown(note)}" for note in (*report.notes, f"{outline.subtitle}."))])
