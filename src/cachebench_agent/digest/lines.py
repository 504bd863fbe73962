"""Split a text into the lines that a digest may quote. Their text is exact, blank lines and indents included."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from cachebench_agent.digest.records import records_in

_LINE_CHARACTERS = 400
# Where a long line is split, best first: between records, sentences, fields, then words.
_BREAKS = tuple(map(re.compile, (r"[}\]], ?(?=[{\[\"'])|\\n", r"[.!?] |[。\uff01\uff1f]", r"[,;] ?", r" ")))
_LINE_NUMBER = re.compile(r" *(\d{1,9})(?:→|\t|: |\| ?|:$|$)")
_ESCAPE_CODE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
# JSON may follow a few lines that the tool prints about itself.
_JSON_START = re.compile(r"(?:[^\n]{0,200}\n){0,6}?\s*(?=[{\[])")
_LEFT_OUT = "…"


class Line(NamedTuple):
    text: str
    part: str = ""
    """The argument that the line is from. A message's own text, and a call's result, have none."""
    number: int | None = None
    """The line number that a tool printed before it."""
    continues: bool = False
    """Whether it is a further piece of one long line."""
    depth: int | None = None
    """For JSON, the depth of the record that this line is."""


def lines_of(text: str, part: str = "", *, most: int, is_result: bool = False, as_records: bool = False) -> list[Line]:
    """Of a text longer than `most` characters, only the start and the end are read.

    Without `as_records`, a result is a file's text, and loses the line numbers that a tool has put before it.
    """
    if len(text) > most:
        start, end = text[: most * 3 // 4], text[-most // 4 :]
        # A line that was cut through would be quoted as if it were whole.
        text = "\n".join([start.rpartition("\n")[0] or start + _LEFT_OUT, _LEFT_OUT, end.partition("\n")[2] or end])
    if is_result and "\x1b" in text:
        text = _ESCAPE_CODE.sub("", text)
    if as_records and (before := _JSON_START.match(text)) and (found := records_in(text[before.end() :])):
        lines = list(_plain_lines(before[0], part))
        for record in found[0]:
            own = _plain_lines(record.text, part) if record.is_text else [Line(record.text, part)]
            lines += (line._replace(depth=record.depth) for line in own)
        return [*lines, *_plain_lines(found[1], part)]
    return list(_plain_lines(text, part, may_be_listing=is_result and not as_records))


def _plain_lines(text: str, part: str, *, may_be_listing: bool = False) -> Iterator[Line]:
    rows = text.strip("\n").split("\n") if text.strip() else []
    numbers = [_LINE_NUMBER.match(row) for row in rows] if may_be_listing and len(rows) >= 5 else []
    if not _counts_up([int(match[1]) for match in numbers if match and match[0] != match[1]], len(rows)):
        numbers = [None] * len(rows)
    for row, match in zip(rows, numbers, strict=True):
        body, number = (row[match.end() :], int(match[1])) if match else (row, None)
        if len(body) <= _LINE_CHARACTERS:
            yield Line(body, part, number)
        else:
            yield from (Line(piece, part, number, continues=index > 0) for index, piece in enumerate(_pieces(body)))


def _counts_up(numbers: Sequence[int], rows: int) -> bool:
    """Whether most rows bear consecutive numbers, as in a file listing and unlike in a table of ids."""
    return sum(after == before + 1 for before, after in pairwise(numbers)) >= max(rows * 0.6, 1)


def _pieces(row: str) -> Iterator[str]:
    start = 0
    while len(row) - start > _LINE_CHARACTERS:
        end = start + _LINE_CHARACTERS
        for pattern in _BREAKS:
            if breaks := list(pattern.finditer(row, start + _LINE_CHARACTERS // 5, end)):
                end = breaks[-1].end()
                break
        yield row[start:end]
        start = end
    if row[start:]:
        yield row[start:]
