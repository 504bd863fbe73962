"""Rows of a CSV or Parquet file, as objects that the layouts can read."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import IO

from cachebench.errors import InputError
from cachebench.text_files import MAX_LINE_CHARACTERS
from cachebench.traces.dialects import CONTENT_KEYS, ROLE_KEYS
from cachebench.traces.fields import Json, spellings

MESSAGE_KEYS = ("messages", "history", "traj", "conversations", "conversation", "chat", "input", "contents", "items")
SESSION_KEYS = ("conversation_id", "conversation", "session_id", "thread_id", "chat_id")
INPUT_COLUMNS = (
    *("input_tokens", "prompt_tokens", "total_input_tokens", "input_token_count", "prompt_token_count", "tokens_in"),
    *("uncached_input_tokens", "fresh_input_tokens"),
)
_SEPARATORS = ",;\t|"
_ROWS_ABOVE_HEADER = 20


def csv_rows(text: str, name: str) -> Iterator[Json]:
    """Find the separator and the header, which may have a title above it. Each row has its line under `_line`."""
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    text = re.sub(r"\A\"?sep=.\"?\n", "\n", text)
    try:
        found = [(separator, *header) for separator in _SEPARATORS if (header := _header(text, separator))]
        if not found:
            raise InputError(
                f"{name} has no role and content columns, no prompt column and no input_tokens column; "
                f"its first line is {text.strip().partition(chr(10))[0]!r:.100}."
            )
        separator, position, headings = max(found, key=lambda one: len(one[2]))
        columns = list(map(column_name, headings))
        if twice := next((one for one in columns if one and columns.count(one) > 1 and _is_needed(one)), None):
            raise InputError(f"{name} has two columns named {twice}: remove or rename one.")
        padded = len(headings) > 1 and all(heading.startswith(" ") for heading in headings[1:] if heading)
        for line, cells in islice(_rows(text, separator, strict=len(columns) > 1, padded=padded), position + 1, None):
            if _is_data(cells, columns):
                yield _row(columns, cells, separator, name, line)
    except csv.Error as error:
        raise InputError(f"{name} is not valid CSV ({error}): check its quotes.") from None


def parquet_rows(file: IO[bytes], name: str) -> list[Json]:
    try:
        import pyarrow.parquet
    except ImportError:
        raise InputError(f"{name} needs an extra: in the checkout, run pip install '.[parquet]'.") from None
    try:
        rows = pyarrow.parquet.read_table(pyarrow.BufferReader(file.read())).to_pylist()
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{name} is not a readable Parquet file: {error}.") from None
    return [{column_name(key): value for key, value in row.items()} for row in rows if any(row.values())]


def _rows(text: str, separator: str, *, strict: bool = False, padded: bool = False) -> Iterator[tuple[int, list[str]]]:
    # Leading spaces are the text's own, unless the header has them too or they stand before every quote.
    padded = padded or (f'{separator} "' in text and f'{separator}"' not in text)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=padded, strict=strict)
    return ((reader.line_num, cells) for cells in reader)


def _header(text: str, separator: str) -> tuple[int, list[str]] | None:
    for position, (_, cells) in enumerate(islice(_rows(text, separator), _ROWS_ABOVE_HEADER)):
        names = set(map(column_name, cells))
        has_messages = (names & set(ROLE_KEYS) and names & set(CONTENT_KEYS)) or names & {"prompt", *MESSAGE_KEYS[:3]}
        if has_messages or has_usage_columns(names):
            return position, cells
    return None


def has_usage_columns(names: set[str]) -> bool:
    return not names.isdisjoint(spellings(INPUT_COLUMNS)) or names >= {"input", "output", "model"}


def column_name(heading: str) -> str:
    """Return `input_tokens` for "Input tokens", "INPUT-TOKENS" and "Input (tokens)"."""
    return re.sub(r"[\W_]+", "_", heading.lower()).strip("_")


def _is_needed(column: str) -> bool:
    return "token" in column or column in ("role", "content", "prompt", "model", "timestamp", "conversation_id")


def _is_data(cells: Sequence[str], columns: list[str]) -> bool:
    """Joined exports repeat the header, and a table copied from a chat ends in a code fence."""
    is_header = len(cells) == len(columns) and all(
        column_name(cell) == column for cell, column in zip(cells, columns, strict=True)
    )
    return any(cell.strip() for cell in cells) and not is_header and cells != ["```"]


def _row(columns: list[str], cells: list[str], separator: str, name: str, line: int) -> Json:
    if len(columns) == 1:
        cells = [separator.join(cells)]
    if any(cell.strip() for cell in cells[len(columns) :]):
        raise InputError(f"{name}, line {line}: {len(cells)} cells under {len(columns)} headings; put text in quotes.")
    return {"_line": line, **{column: cell for column, cell in zip(columns, cells, strict=False) if cell.strip()}}
