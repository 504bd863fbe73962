"""A report as a document: for each cell its table and verdict, then the further tables and what was spent."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from cachebench.analysis.report import CellReport, Report
from cachebench.reports.appendices import appendices_of
from cachebench.reports.document import Block, Bullets, Code, Heading, Lead, Legend
from cachebench.reports.doors import is_outside_framework
from cachebench.reports.layout import as_text
from cachebench.reports.markdown import as_markdown
from cachebench.reports.notes import notes_on
from cachebench.reports.strategy_table import bar_of, figures_table, headings_of, legend_of, plain_table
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
    """A terminal shows the end of its output, so there the verdict follows the table.

    `code` maps a cell's id to the Python that ships its winner. `code_file` is where --code writes that.
    """
    blocks: list[Block] = []
    for cell, heading in zip(report.cells, headings_of(report), strict=True):
        blocks += [Heading(heading), *_strategies(cell, wide), *_verdict(cell)]
        # An agent of another kind has been told its own way, in the verdict.
        if cell.cell.id in (code or {}) and not is_outside_framework(cell.cell):
            blocks.append(how_to_ship(code_file))
    return as_text([*blocks, *appendices_of(report, extra), spent_sentence(report)], wide=wide)


def render_markdown(
    report: Report,
    extra: Sequence[Table] = (),
    *,
    wide: bool = False,
    compact: bool = False,
    code: Mapping[str, str] | None = None,
) -> str:
    """A `compact` report leaves out the further tables, to fit a narrow panel."""
    blocks: list[Block] = []
    for cell, heading in zip(report.cells, headings_of(report), strict=True):
        blocks += [Heading(heading), *_verdict(cell), *_strategies(cell, wide)]
        if python := (code or {}).get(cell.cell.id):
            blocks.append(Code("To ship it:", python))
    appendices = [] if compact else appendices_of(report, extra)
    return as_markdown([*blocks, *appendices, spent_sentence(report)], narrow=compact)


def how_to_ship(written_to: str | None) -> Code:
    """`written_to` is the file that --code named, if it was given."""
    module = Path(written_to or _SUGGESTED_FILE).stem
    how = f"put {written_to} beside" if written_to else f"add --code {_SUGGESTED_FILE}, and put that file beside"
    lines = f"from {module} import with_compaction\nagent = with_compaction(agent)"
    return Code(f"To ship it in Agent Framework, {how} your own agent:", lines)


def _strategies(report: CellReport, wide: bool) -> Iterator[Block]:
    yield bar_of(report)
    # `advise` is a command of maf-cachebench, whose users expect its columns.
    if wide or report.cell.workload.get("kind") == "replay":
        yield from (figures_table(report, wide=wide), Legend(legend_of(report, wide=wide)))
    else:
        yield plain_table(report)
    yield Bullets([*notes_on(report), describe_cell_prices(report)])


def _verdict(report: CellReport) -> list[Block]:
    verdict = verdict_of(report)
    first = [Lead("First", verdict.first)] if verdict.first else []
    return [*first, Lead(f"Verdict ({report.cell.evidence})", verdict.sentences), *verdict.details]
