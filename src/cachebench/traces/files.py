"""Open trace files and folders, whatever their format."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from cachebench.english import counted
from cachebench.errors import InputError
from cachebench.records.reading import Warn
from cachebench.text_files import read_text
from cachebench.traces.layouts import describe, recordings_in
from cachebench.traces.model import Recording
from cachebench.traces.request_logs import without_repeats
from cachebench.traces.tables import csv_rows, parquet_rows

MAX_TRACE_BYTES = 500_000_000
SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj", ".csv", ".tsv", ".parquet")


def read_recordings(paths: Sequence[str], warn: Warn) -> list[Recording]:
    recordings = []
    for path in dict.fromkeys(file for given in paths for file in _files(Path(given), warn)):
        skipped: list[str] = []
        try:
            document = _document(path, warn)
            found = list(recordings_in(document, str(path), skipped))
        except RecursionError:
            raise InputError(f"{path} nests far too deeply to be a conversation.") from None
        if not found:
            raise InputError(
                f"No conversation was found in {path}, which holds {describe(document)}: "
                "give messages that have a role and content."
            )
        if skipped:
            warn(f"Left out {counted(len(skipped), 'entry', 'entries')} with no conversation, from {skipped[0]} on.")
        recordings += found
    return without_repeats(recordings)


def _files(path: Path, warn: Warn) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    inside = [file for file in sorted(path.rglob("*")) if file.is_file() and not file.name.startswith(".")]
    traces = [file for file in inside if file.suffix.lower() in SUFFIXES]
    if not traces:
        raise InputError(f"{path} holds no file that ends in {', '.join(SUFFIXES)}.")
    if others := [file for file in inside if file not in traces]:
        warn(f"Left out {counted(len(others), 'file')} in {path} not named like a trace, such as {others[0].name}.")
    yield from traces


def _document(path: Path, warn: Warn) -> Any:
    magic = b""
    if path.is_file():
        with path.open("rb") as file:
            magic = file.read(4)
    if magic == b"PAR1":
        return parquet_rows(path)
    if magic[:2] in (b"PK", b"\x1f\x8b"):
        raise InputError(f"{path} is an archive or a workbook: unpack it, or export it as JSON or CSV.")
    text = read_text(str(path), max_bytes=MAX_TRACE_BYTES, on_legacy=warn)
    if not text.strip():
        raise InputError(f"{path} is empty.")
    suffix = path.suffix.lower()
    is_json = suffix in (".json", ".jsonl") or (text.lstrip().startswith(("{", "[")) and suffix not in (".csv", ".tsv"))
    return _json_values(text, str(path)) if is_json else csv_rows(text, str(path))


def _json_values(text: str, name: str) -> Any:
    """Read one JSON value, or several in a row, as JSON Lines has them."""
    decoder, values, position = json.JSONDecoder(strict=False), [], 0
    while (position := json.decoder.WHITESPACE.match(text, position).end()) < len(text):  # type: ignore[attr-defined]
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
            raise InputError(f"{name}, line {error.lineno}: this is not valid JSON ({cause}).") from None
        except ValueError as error:
            raise InputError(f"{name} holds a value that cannot be read: {error}.") from None
        values.append(value)
    return values[0] if len(values) == 1 else values
