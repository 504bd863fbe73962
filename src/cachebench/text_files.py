"""Read text files as people's editors and shells save them."""

import codecs
import io
from collections.abc import Callable, Iterator
from typing import IO

from cachebench.errors import InputError

MAX_LINE_CHARACTERS = 64_000_000

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def encoding_of(start: bytes) -> str:
    """Name the encoding of a file that begins with `start`."""
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    if start[1:2] == b"\0" and start[:1] != b"\0":
        return "utf-16-le"
    if start[:1] == b"\0" and start[1:2] not in (b"\0", b""):
        return "utf-16-be"
    return "utf-8-sig"


def numbered_lines(file: IO[bytes], name: str, longest: int = MAX_LINE_CHARACTERS) -> Iterator[tuple[int, str]]:
    """Yield each line with its number. Only CR and LF end a line: U+2028 is text."""
    encoding = encoding_of(file.read(4))
    file.seek(0)
    # Undecodable bytes are kept as surrogates, so that the caller can tell a torn line from a wrong file.
    errors = "surrogateescape" if encoding == "utf-8-sig" else "replace"
    text = io.TextIOWrapper(file, encoding=encoding, errors=errors, newline=None)
    for number, line in enumerate(iter(lambda: text.readline(longest), ""), start=1):
        if len(line) >= longest:
            raise InputError(f"{name}, line {number}: the line is over {longest:,} characters.")
        # Files joined with `cat` carry a byte-order mark at each join.
        yield number, line.removeprefix("\ufeff").removesuffix("\n")


def read_text(path: str, *, max_bytes: int, on_legacy: Callable[[str], None] | None = None) -> str:
    """Return a whole local file, with LF line ends. With `on_legacy`, Windows-1252 is read with a warning."""
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    if len(content) > max_bytes:
        raise InputError(f"{path} is over the limit of {max_bytes:,} bytes for this kind of file.")
    lines = dict(numbered_lines(io.BytesIO(content), path, longest=max_bytes + 1))
    if undecoded := next((number for number, line in lines.items() if not is_unicode(line)), None):
        problem = f"{path}, line {undecoded}: this is not UTF-8 or UTF-16 text"
        if on_legacy is None or b"\0" in content:
            raise InputError(f"{problem}; save it as UTF-8.")
        on_legacy(f"{problem}, so it is read as Windows-1252.")
        return "\n".join(lines.values()).encode(errors="surrogateescape").decode("cp1252", errors="replace")
    return "\n".join(lines.values())


def is_unicode(text: str) -> bool:
    """Whether every byte of `text` could be decoded."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True
