"""Lay out a document as Markdown."""

from collections.abc import Iterable, Sequence

from cachebench.reports.document import Block, Bullets, Code, Command, Heading, Lead, Legend, filled
from cachebench.reports.escaping import as_markdown_code, for_markdown
from cachebench.reports.layout import wrapped_command
from cachebench.reports.table import Table

_PANEL_WIDTH = 60


def as_markdown(blocks: Iterable[Block], *, narrow: bool = False) -> str:
    """With `narrow`, commands are broken into lines that fit a panel of Prefect's UI."""
    return "\n\n".join(_block(block, narrow) for block in filled(blocks)) + "\n"


def markdown_table(headings: Sequence[str], rows: Sequence[Sequence[str]], *, right: Sequence[int] = ()) -> str:
    """Lay out cells that are already Markdown. `right` lists the columns to align right."""
    rule = ["---:" if index in right else "---" for index in range(len(headings))]
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, rule, *rows))


def _block(block: Block, narrow: bool) -> str:
    match block:
        case str(text):
            return for_markdown(text)
        case Heading(text):
            return f"## {for_markdown(text)}"
        case Lead(label, text):
            return f"**{for_markdown(label)}.** {for_markdown(text)}"
        case Bullets(items):
            return "\n".join(f"- {for_markdown(item)}" for item in items)
        case Command(label, line):
            return _code(label, wrapped_command(line, _PANEL_WIDTH) if narrow else [line])
        case Code(label, source):
            return _code(label, source.splitlines())
        case Legend(meanings):
            return "\n".join(f"- **{for_markdown(name)}**: {for_markdown(text)}" for name, text in meanings.items())
        case Table():
            return _table(block.with_status_column)


def _code(label: str, lines: Sequence[str]) -> str:
    return "\n\n".join([for_markdown(label), "\n".join(map(as_markdown_code, lines))])


def _table(table: Table) -> str:
    headings, *rows = ([for_markdown(cell) for cell in row] for row in (table.headings, *table.cells))
    figures = [index for index in range(len(headings)) if index not in table.word_columns]
    return "\n\n".join(filter(None, (for_markdown(table.title), markdown_table(headings, rows, right=figures))))
