"""One log, opened as a stream of records for a format to read."""

import io
from collections.abc import Generator, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import msgspec

from cachebench.english import counted
from cachebench.errors import InputError
from cachebench.text_files import decoded, encoding_of
from cachebench.traces.builder import TraceBuilder
from cachebench.traces.fields import Json, as_list, clean, label, objects
from cachebench.traces.files import opened, suffix_of
from cachebench.traces.json_records import MAX_DOCUMENT_BYTES, JsonRecords, LineDecoder, Skip, Warn, check_size
from cachebench.traces.model import Trace
from cachebench.traces.requests import MessagePool
from cachebench.traces.tables import csv_rows, parquet_rows

HOW_TO_RECORD = "to record every call, run the agent through cachebench proxy --record FILE"

_ARCHIVES = (b"PK\3\4", b"\xd0\xcf\x11\xe0")


class Log:
    """A record is a line of JSON Lines, an entry of a JSON list, a lone JSON object, or a row of a table.

    `text` says whether messages are wanted, or only calls. `format` is the name of the format that is reading.
    """

    def __init__(self, parts: Sequence[str], pool: MessagePool, warn: Warn) -> None:
        self.file, self.pool, self.text, self.warn, self.format = parts[-1], pool, pool.text, warn, ""
        self._decoder = LineDecoder()
        self._rest = self._all_records(parts)
        self._seen = list(islice(self._rest, 2))
        self.opening = self._seen[:2]

    def _all_records(self, parts: Sequence[str]) -> Generator[Any]:
        for part in parts:
            with opened(part) as file:
                # Rotation leaves an empty file until the next line is written.
                if len(parts) == 1 or file.peek(1):
                    yield from _records_in(file, part, self.warn, self._decoder)

    def close(self) -> None:
        self._rest.close()
        # `skip` may belong to a reader that holds this log, and that cycle would keep the file's calls in memory.
        self._decoder.skip = None

    def preview(self, most: int) -> Iterator[Any]:
        """Yield the first records, and keep them for `records`."""
        yield from self._seen[:most]
        for record in islice(self._rest, max(most - len(self._seen), 0)):
            self._seen.append(record)
            yield record

    def values(self) -> Iterator[Any]:
        """Yield every record, once."""
        seen, self._seen = self._seen, []
        return chain(seen, self._rest)

    def records(self) -> Iterator[Json]:
        """Yield the records that are objects, also from lists."""
        for value in self.values():
            if isinstance(value, dict):
                yield value
            elif isinstance(value, list):
                yield from (one for one in value if isinstance(one, dict))

    def records_as[T: msgspec.Struct](self, kind: type[T], skip: Skip | None = None) -> Iterator[T]:
        """Like `records`, and faster: only the fields of `kind` are decoded, and lines to `skip` may not be at all."""
        self._decoder.decode, self._decoder.skip = msgspec.json.Decoder(kind, strict=False).decode, skip
        problems = []
        for value in self.values():
            if type(value) is kind:
                yield value
                continue
            for record in objects(as_list(value)):
                try:
                    yield msgspec.convert(record, kind, strict=False)
                except (msgspec.ValidationError, UnicodeError) as error:
                    problems.append(clean(error))
        if problems:
            lines = counted(len(problems), "line")
            self.warn(f"{self.file}: skipped {lines} not in the form of {self.format} ({problems[0]:.200}).")

    def builder(self, id: object = None, *, subagent: bool = False) -> TraceBuilder:
        """Start a conversation. One without an id is named after the file."""
        return TraceBuilder(Trace(label(id) or self.file, self.file, self.format, subagent), self.text)


def _records_in(file: io.BufferedReader, name: str, warn: Warn, decoder: LineDecoder) -> Iterable[Any]:
    start = file.peek(4096)[:4096]
    if start.startswith(b"PAR1"):
        return parquet_rows(file, name)
    if start.startswith(_ARCHIVES) or start[257:262] == b"ustar":
        raise InputError(f"{name} is an archive or a workbook: unpack it, or export it as JSON or CSV.")
    if start.startswith(b"SQLite format 3"):
        raise InputError(
            f"{name} is a SQLite database, which is not read. A session of the OpenAI Agents SDK has no usage: "
            f"{HOW_TO_RECORD}. For opencode, give the file that `opencode export` writes."
        )
    suffix, encoding = suffix_of(name), encoding_of(start)
    opening = start.decode(encoding, errors="replace").lstrip()
    is_json = suffix in (".json", ".jsonl") or (opening.startswith(("{", "[")) and suffix not in (".csv", ".tsv"))
    if is_json and opening and encoding.startswith("utf-8") and b"}\r{" not in start:
        file.read(3 if encoding == "utf-8-sig" else 0)
        return JsonRecords(file, name, warn, decoder)
    content = file.read(MAX_DOCUMENT_BYTES + 1)
    check_size(len(content), name)
    text = decoded(content, name, warn)
    if not text.strip():
        raise InputError(f"{name} is empty.")
    return JsonRecords(io.BytesIO(text.encode()), name, warn, decoder) if is_json else csv_rows(text, name)
