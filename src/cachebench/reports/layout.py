"""Lay out a document for a terminal."""

import shlex
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from cachebench.reports.document import Block, Bullets, Code, Command, Heading, Lead, Legend, filled
from cachebench.reports.escaping import for_terminal
from cachebench.reports.table import Table

WIDTH = 100
_GAP = "  "
_NARROWEST_LAST_COLUMN = 14


def as_text(blocks: Iterable[Block], *, wide: bool = False) -> str:
    """With `wide`, a table's lines are as long as they need to be."""
    return "\n\n".join(_block(block, None if wide else WIDTH) for block in filled(blocks)) + "\n"


def _block(block: Block, width: int | None) -> str:
    match block:
        case str(text) | Heading(text):
            return paragraph(text)
        case Lead(label, text):
            first_word, space, rest = label.partition(" ")
            return paragraph(f"{first_word.upper()}{space}{rest}: {text}")
        case Bullets(items):
            return "\n".join(paragraph(f"- {item}", indent="  ") for item in items)
        case Command(label, line):
            return command(label, line)
        case Code(label, source):
            return "\n".join([paragraph(label), *(f"  {for_terminal(line)}".rstrip() for line in source.splitlines())])
        case Legend(meanings):
            size = max(map(len, meanings)) + 2
            return "\n".join(paragraph(name.ljust(size) + text, indent=" " * size) for name, text in meanings.items())
        case Table():
            lines = table(block.headings, block.sections, width=width, words_last=block.ends_in_words)
            return "\n\n".join(filter(None, (paragraph(block.title), "\n".join(lines))))


def paragraph(text: str, *, indent: str = "") -> str:
    return textwrap.fill(for_terminal(text), WIDTH, subsequent_indent=indent, break_on_hyphens=False)


def command(label: str, line: str) -> str:
    return "\n  ".join([paragraph(label), *wrapped_command(line, WIDTH - 2)])


def wrapped_command(line: str, width: int) -> list[str]:
    """Break a command between its flags, so that it can still be pasted."""
    groups: list[str] = []
    for word in map(shlex.quote, shlex.split(line)):
        takes_value = bool(groups) and groups[-1].startswith("--") and " " not in groups[-1]
        if takes_value and not word.startswith("--"):
            groups[-1] += f" {word}"
        else:
            groups.append(word)
    lines = groups[:1]
    for group in groups[1:]:
        if len(f"{lines[-1]} {group} \\") <= width:
            lines[-1] += f" {group}"
        else:
            lines[-1] += " \\"
            lines.append(f"  {group}")
    return list(map(for_terminal, lines))


def table(
    headings: Sequence[str],
    sections: Sequence[tuple[str, Sequence[Sequence[str]]]],
    *,
    width: int | None = WIDTH,
    words_last: bool = True,
) -> Iterator[str]:
    """Lay out a name, then figures, then, with `words_last`, words that wrap to fit `width`."""
    safe = [(caption, [[for_terminal(cell) for cell in row] for row in rows]) for caption, rows in sections]
    body = [row for _, rows in safe for row in rows]
    heading_lines = _heading_lines(headings, body, width)
    every = [*heading_lines, *body]
    widths = [max(len(row[index]) for row in every) for index in range(len(headings) - words_last)]
    last = min(max(len(row[-1]) for row in every), _NARROWEST_LAST_COLUMN) * words_last
    gap = _GAP
    if width and sum(widths) + len(_GAP) * len(widths) + last > width:
        gap = " "
    used = sum(widths) + len(gap) * len(widths)
    if width and words_last and (excess := used + last - width) > 0:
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

    for line in heading_lines:
        yield from lay_out(line)
    for caption, rows in safe:
        yield (f"-- {caption} " if caption else "").ljust(
            used + max(len(line[-1]) for line in heading_lines) * words_last, "-"
        )
        for row in rows:
            yield from lay_out(row)


def _heading_lines(headings: Sequence[str], body: Sequence[Sequence[str]], width: int | None) -> list[Sequence[str]]:
    """If the table would be too wide, put each heading's last word on a second line."""
    columns = zip(headings, *body, strict=True)
    if not width or sum(max(map(len, column)) + len(_GAP) for column in columns) - len(_GAP) <= width:
        return [headings]
    above, _, below = zip(*(heading.rpartition(" ") for heading in headings), strict=True)
    return [above, below] if any(above) else [headings]
