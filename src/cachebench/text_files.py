"""Read text files as people's editors and shells save them."""

import io
import json
from collections.abc import Callable, Iterator
from typing import IO

from cachebench.errors import InputError

MAX_LINE_CHARACTERS = 64_000_000


def encoding_of(start: bytes) -> str:
    """Name the Unicode encoding of a file that begins with `start`."""
    # A power cut can leave a run of NULs, which says nothing about the encoding.
    return json.detect_encoding(start[:4] if any(start[:4]) else b"")


def numbered_lines(file: IO[bytes], name: str) -> Iterator[tuple[int, str]]:
    """Yield each line, with its LF, and its number. Only CR and LF end a line: U+2028 is text."""
    encoding = encoding_of(file.read(4))
    file.seek(0)
    # Undecodable bytes are kept as surrogates, so that the caller can tell a torn line from a wrong file.
    text = io.TextIOWrapper(file, encoding, "surrogateescape" if encoding.startswith("utf-8") else "replace")
    for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARACTERS), ""), start=1):
        if len(line) >= MAX_LINE_CHARACTERS:
            raise InputError(f"{name}, line {number}: the line is over {MAX_LINE_CHARACTERS:,} characters.")
        # Files joined with `cat` carry a byte-order mark at each join.
        yield number, line.removeprefix("\ufeff")
        # The file ended here. What a writer has added since is the rest of this line, and not another.
        if not line.endswith("\n"):
            return


def read_text(path: str, *, max_bytes: int) -> str:
    """Return a whole local file, with LF line ends."""
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    if len(content) > max_bytes:
        raise InputError(f"{path} is over the limit of {max_bytes:,} bytes for this kind of file.")
    return decoded(content, path)


def decoded(content: bytes, name: str, on_legacy: Callable[[str], None] | None = None, first_line: int = 1) -> str:
    """Return `content` as text with LF line ends. With `on_legacy`, Windows-1252 is read with a warning."""
    try:
        text = content.decode(encoding_of(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + first_line
        problem = f"{name}, line {line}: this is not UTF-8 or UTF-16 text"
        if on_legacy is None or b"\0" in content:
            raise InputError(f"{problem}; save it as UTF-8.") from None
        on_legacy(f"{problem}, so it is read as Windows-1252.")
        text = content.decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n").removesuffix("\n")


def is_unicode(text: str) -> bool:
    """Whether every byte of `text` could be decoded."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True
