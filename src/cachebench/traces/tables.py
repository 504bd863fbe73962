"""Rows of a CSV or Parquet file, as objects that the layouts can read."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from cachebench.errors import InputError
from cachebench.text_files import MAX_LINE_CHARACTERS
from cachebench.traces.dialects import CONTENT_KEYS, ROLE_KEYS
from cachebench.traces.layouts import MESSAGE_KEYS

_SEPARATORS = ",;\t|"
_ROWS_ABOVE_HEADER = 20


def csv_rows(text: str, name: str) -> list[dict[str, Any]]:
    """Find the separator and the header, which may have a title above it."""
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    text = re.sub(r"\Asep=.\n", "\n", text)
    try:
        found = [(separator, *header) for separator in _SEPARATORS if (header := _header(text, separator))]
        if not found:
            raise InputError(
                f"{name} has no role and content columns and no prompt column; "
                f"its first line is {text.strip().partition(chr(10))[0]!r:.100}."
            )
        separator, position, headings = max(found, key=lambda one: len(one[2]))
        columns = list(map(_column, headings))
        padded = len(headings) > 1 and all(heading.startswith(" ") for heading in headings[1:])
        rows = islice(_rows(text, separator, strict=len(columns) > 1, padded=padded), position + 1, None)
        return [_row(columns, cells, separator, name, line) for line, cells in rows if _is_data(cells, columns)]
    except csv.Error as error:
        raise InputError(f"{name} is not valid CSV ({error}): check its quotes.") from None


def parquet_rows(path: Path) -> list[dict[str, Any]]:
    try:
        import pyarrow.parquet
    except ImportError:
        raise InputError(f"{path} needs an extra: in the checkout, run pip install '.[parquet]'.") from None
    try:
        rows = pyarrow.parquet.read_table(path).to_pylist()
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a readable Parquet file: {error}.") from None
    return [{_column(key): value for key, value in row.items()} for row in rows if any(row.values())]


def _rows(text: str, separator: str, *, strict: bool = False, padded: bool = False) -> Iterator[tuple[int, list[str]]]:
    # Leading spaces are the text's own, unless the header has them too or they stand before every quote.
    padded = padded or (f'{separator} "' in text and f'{separator}"' not in text)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=padded, strict=strict)
    return ((reader.line_num, cells) for cells in reader)


def _header(text: str, separator: str) -> tuple[int, list[str]] | None:
    for position, (_, cells) in enumerate(islice(_rows(text, separator), _ROWS_ABOVE_HEADER)):
        names = set(map(_column, cells))
        if (names & set(ROLE_KEYS) and names & set(CONTENT_KEYS)) or names & {"prompt", *MESSAGE_KEYS[:3]}:
            return position, cells
    return None


def _column(heading: str) -> str:
    return re.sub(r"[\s-]+", "_", heading.strip().lower())


def _is_data(cells: Sequence[str], columns: list[str]) -> bool:
    """Joined exports repeat the header."""
    return any(cell.strip() for cell in cells) and list(map(_column, cells)) != columns


def _row(columns: list[str], cells: list[str], separator: str, name: str, line: int) -> dict[str, Any]:
    if len(columns) == 1:
        cells = [separator.join(cells)]
    if any(cell.strip() for cell in cells[len(columns) :]):
        raise InputError(f"{name}, line {line}: {len(cells)} cells under {len(columns)} headings; put text in quotes.")
    return {"_line": line, **{column: cell for column, cell in zip(columns, cells, strict=False) if cell.strip()}}
