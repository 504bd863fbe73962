"""The report for a terminal."""

import textwrap
from collections.abc import Iterator, Sequence

from cachebench.analysis.report import CellReport, Report
from cachebench.reports.appendix import Appendix, appendices_of
from cachebench.reports.escaping import for_terminal
from cachebench.reports.outline import outline_of, spent_sentence

WIDTH = 100
_GAP = "  "
_NARROWEST_LAST_COLUMN = 14


def render_text(report: Report, extra: Sequence[Appendix] = (), *, wide: bool = False) -> str:
    blocks = ["\n".join(_cell(cell, wide)) for cell in report.cells]
    return "\n\n".join([*blocks, *map(appendix_text, appendices_of(report, extra)), spent_sentence(report)]) + "\n"


def appendix_text(appendix: Appendix) -> str:
    words_last = appendix.ends_in_words
    lines = table(appendix.headings, [("", appendix.cells)], words_last=words_last)
    return "\n".join([paragraph(appendix.title), "", *lines])


def paragraph(text: str, *, indent: str = "") -> str:
    return textwrap.fill(for_terminal(text), WIDTH, subsequent_indent=indent, break_on_hyphens=False)


def command(label: str, line: str) -> str:
    """Wrap a command so that it can still be pasted."""
    line = for_terminal(line)
    if "'" in line:
        return f"{label}\n  {line}"
    parts = textwrap.wrap(line, WIDTH - 6, break_long_words=False, break_on_hyphens=False)
    return f"{label}\n  " + " \\\n    ".join(parts)


def table(
    headings: Sequence[str],
    sections: Sequence[tuple[str, Sequence[Sequence[str]]]],
    *,
    width: int | None = WIDTH,
    words_last: bool = True,
) -> Iterator[str]:
    """Lay out a name, then figures, then, with `words_last`, words that wrap to fit `width`."""
    safe = [(caption, [[for_terminal(cell) for cell in row] for row in rows]) for caption, rows in sections]
    every = [list(headings), *(row for _, rows in safe for row in rows)]
    widths = [max(len(row[index]) for row in every) for index in range(len(headings) - words_last)]
    gap = _GAP
    if width and sum(widths) + len(_GAP) * len(widths) + _NARROWEST_LAST_COLUMN * words_last > width:
        gap = " "
    used = sum(widths) + len(gap) * len(widths)
    if width and words_last and (excess := used + _NARROWEST_LAST_COLUMN * words_last - width) > 0:
        widths[0] = max(widths[0] - excess, len(headings[0]))
        used = sum(widths) + len(gap) * len(widths)

    def lay_out(row: Sequence[str]) -> Iterator[str]:
        name = row[0]
        if len(name) > widths[0]:
            yield name
            name = ""
        figures = (cell.rjust(size) for cell, size in zip(row[1:], widths[1:], strict=False))
        room = max(width - used, 1) if width else len(row[-1]) + 1
        words = textwrap.wrap(row[-1], room, break_long_words=False, break_on_hyphens=False) if words_last else []
        fits = not words or len(words[0]) <= room
        yield gap.join([name.ljust(widths[0]), *figures, *words[:fits]]).rstrip()
        yield from (more.rjust(min(used + len(more), width or 0)) for more in words[fits:])

    yield from lay_out(headings)
    for caption, rows in safe:
        yield (f"-- {caption} " if caption else "").ljust(used + len(headings[-1]) * words_last, "-")
        for row in rows:
            yield from lay_out(row)


def _cell(report: CellReport, wide: bool) -> Iterator[str]:
    outline, verdict = outline_of(report, wide=wide), report.verdict
    yield from (paragraph(outline.title), paragraph(outline.subtitle), "")
    yield from table(outline.headings, outline.sections, width=None if wide else WIDTH)
    yield ""
    size = max(map(len, outline.legend), default=0) + len(_GAP)
    yield from (paragraph(name.ljust(size) + meaning, indent=" " * size) for name, meaning in outline.legend.items())
    yield from (paragraph(f"Note: {note}", indent="  ") for note in report.notes)
    if outline.legend or report.notes:
        yield ""
    yield paragraph(f"VERDICT ({report.cell.evidence}): {verdict.paragraph}")
    if verdict.next_command:
        yield command("Next:", verdict.next_command)
