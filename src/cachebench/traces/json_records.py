"""The records of a JSON file: its lines, the entries of its one list, or its one object."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import IO, Any

import msgspec

from cachebench.errors import InputError
from cachebench.text_files import decoded
from cachebench.traces.fields import NOT_JSON

MAX_DOCUMENT_BYTES = 500_000_000

type Warn = Callable[[str], None]
type Skip = Callable[[bytes], bool]

_BLANK = b" \t\r\n\0"
_SPACE = re.compile(r"[\s\0\ufeff]*")
_OBJECT_START = re.compile(r"\n(?=\{)")
_DECODER = json.JSONDecoder(strict=False)


@dataclass
class LineDecoder:
    """A format may change these once it has recognised a file. A line that `decode` refuses is read as plain JSON."""

    decode: Callable[[bytes], Any] = msgspec.json.decode
    skip: Skip | None = None


class JsonRecords:
    """Streams JSON Lines. Anything else, such as indented JSON, is read whole."""

    def __init__(self, file: IO[bytes], name: str, warn: Warn, decoder: LineDecoder) -> None:
        self._file, self._name, self._warn, self._decoder = file, name, warn, decoder
        self._damaged: list[int] = []
        self._warned_of_encoding = False

    def __iter__(self) -> Iterator[Any]:
        lines = enumerate(iter(partial(self._file.readline, MAX_DOCUMENT_BYTES + 1), b""), 1)
        opening = list(islice(((number, line) for number, line in lines if not line.isspace()), 2))
        is_lines = len(opening) == 2 and any(
            _is_whole(line) and not (index and opening[0][1].lstrip().startswith(b"["))
            for index, (_, line) in enumerate(opening)
        )
        values = self._streamed(chain(opening, lines)) if is_lines else iter(self._document(opening))
        start = list(islice(values, 2))
        yield from start[0] if len(start) == 1 and isinstance(start[0], list) else chain(start, values)
        if self._damaged:
            more = f", and {len(self._damaged) - 1} more after it" if len(self._damaged) > 1 else ""
            self._warn(f"{self._name}, line {self._damaged[0]}: skipped a line that is torn, or is not JSON{more}.")

    def _streamed(self, lines: Iterable[tuple[int, bytes]]) -> Iterator[Any]:
        unread: list[tuple[int, bytes]] = []
        for number, line in lines:
            if self._decoder.skip and self._decoder.skip(line):
                continue
            try:
                value = self._decoder.decode(line)
            except NOT_JSON:
                check_size(len(line), self._name)
                unread += [] if line.isspace() else [(number, line)]
                continue
            if unread and not line.startswith((b"{", b"[")):
                unread.append((number, line))
                continue
            if unread:
                yield from self._salvaged(unread)
                unread = []
            yield value
        yield from self._salvaged(unread)

    def _salvaged(self, lines: list[tuple[int, bytes]]) -> Iterator[Any]:
        """Read lines that are not one strict value each: two on a line, one over several, NaN, or torn."""
        texts = [line.decode(errors="replace") for _, line in lines]
        values, error = _values("".join(texts))
        if error is None and not any("\ufffd" in text for text in texts):
            yield from values
            return
        for (number, line), text in zip(lines, texts, strict=True):
            values, error = _values(text)
            if error is not None:
                self._damaged.append(number)
            elif "\ufffd" in text:
                values, _ = _values(self._text(line.strip(_BLANK), number))
            yield from (value for value in values if isinstance(value, dict | list))

    def _document(self, opening: list[tuple[int, bytes]]) -> list[Any]:
        content, count = bytearray(), 0
        for number, line in opening:
            content += b"\n" * (number - count - 1) + line
            count = number
        content += self._file.read(MAX_DOCUMENT_BYTES + 1 - min(len(content), MAX_DOCUMENT_BYTES))
        check_size(len(content), self._name)
        try:
            return [msgspec.json.decode(content)]
        except NOT_JSON:
            text = self._text(bytes(content))
        values, error = _values(text)
        if error is None:
            return values
        # Indented objects in a row, as a console exporter prints them, may have other output between them.
        first_line, values = 1, []
        for piece in () if text.lstrip().startswith("[") else _OBJECT_START.split(text):
            some, stopped = _values(piece)
            values += [value for value in some if isinstance(value, dict)]
            self._damaged += [first_line + stopped.lineno - 1] if stopped else []
            first_line += piece.count("\n") + 1
        if values:
            return values
        cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        raise InputError(f"{self._name}, line {error.lineno}: this is not valid JSON ({cause}).")

    def _text(self, content: bytes, line: int = 1) -> str:
        def warn_once(message: str) -> None:
            if not self._warned_of_encoding:
                self._warn(message)
            self._warned_of_encoding = True

        return decoded(content, self._name, warn_once, line)


def check_size(size: int, name: str) -> None:
    if size > MAX_DOCUMENT_BYTES:
        raise InputError(f"{name} is over the limit of {MAX_DOCUMENT_BYTES:,} bytes; only UTF-8 JSON Lines has none.")


def _is_whole(line: bytes) -> bool:
    """Whether `line` is a whole object or list, and not a part of an indented one."""
    line = line.lstrip(b"\0").removeprefix(b"\xef\xbb\xbf")
    if not line.startswith((b"{", b"[")):
        return False
    try:
        msgspec.json.decode(line)
    except NOT_JSON:
        return _values(line.decode(errors="replace"))[1] is None
    return True


def _values(text: str) -> tuple[list[Any], json.JSONDecodeError | None]:
    """Return the JSON values in a row at the start of `text`, and what stopped them short of its end."""
    values: list[Any] = []
    position = 0
    while (space := _SPACE.match(text, position)) and (position := space.end()) < len(text):
        try:
            value, position = _DECODER.raw_decode(text, position)
        except json.JSONDecodeError as error:
            return values, error
        except ValueError:
            return values, json.JSONDecodeError("A number is too long", text, position)
        values.append(value)
    return values, None
