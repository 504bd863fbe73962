"""What a command has to say, as a list of blocks, before any format lays it out.

layout.py lays a document out for a terminal, markdown.py as Markdown, and templates/macros.html as HTML.
A plain string is a paragraph.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from cachebench.reports.table import Table


class Heading(NamedTuple):
    text: str


class Lead(NamedTuple):
    """A paragraph that stands out, after a label such as "Verdict"."""

    label: str
    text: str


class Bullets(NamedTuple):
    items: Sequence[str]


class Command(NamedTuple):
    """A command line that can be pasted, after the words that introduce it."""

    label: str
    line: str


class Code(NamedTuple):
    label: str
    source: str


class Legend(NamedTuple):
    meanings: Mapping[str, str]


type Block = str | Heading | Lead | Bullets | Command | Code | Legend | Table


def filled(blocks: Iterable[Block]) -> list[Block]:
    """Leave out empty paragraphs, lists and tables, so that a document's author need not."""
    return [block for block in blocks if _has_content(block)]


def _has_content(block: Block) -> bool:
    match block:
        case Table(visible=content) | Bullets(content) | Legend(content):
            return bool(content)
        case _:
            return bool(block)
