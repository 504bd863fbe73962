"""Find the log files under the paths that a user gives, on disk or in a bucket, and open them."""

import io
import os
import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from cachebench.english import counted
from cachebench.errors import InputError
from cachebench.traces.json_records import Warn

SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj", ".csv", ".tsv", ".parquet")

# A log's name may go on with the number or date that rotation gave it, and then a compressor's suffix.
_NAME = re.compile(
    rf"(?P<log>.*(?P<suffix>{'|'.join(map(re.escape, SUFFIXES))}))(?P<rotated>[._-]\d[\d_T:-]*)?(\.(gz|zstd?|bz2|xz))?",
    re.IGNORECASE | re.DOTALL,
)
_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_DECOMPRESSORS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": _ZSTD, b"BZh": "bz2", b"\xfd7zXZ": "lzma"}
_BUFFER_BYTES = 1 << 16
_MOST_ROTATIONS = 10_000


class FoundLog(NamedTuple):
    """A log, as the paths or URLs of its parts. Only a rotated log has several, and the oldest comes first."""

    parts: list[str]
    size: int
    named: bool
    """Whether the user gave it, and not just a folder that it is in."""


class _File(NamedTuple):
    name: str
    size: int
    identity: object
    """The same for every path that leads to this file."""


def log_files(paths: Sequence[str], warn: Warn) -> list[FoundLog]:
    """Return each log once, in the order given. A folder's own files come before those of its subfolders."""
    entries: dict[object, _File] = {}
    named = set()
    for path in paths:
        found = _in_bucket(path) if is_url(path) else _on_disk(path, warn)
        if isinstance(found, _File):
            named.add(found.identity)
        for entry in [found] if isinstance(found, _File) else _traces_among(found, path, warn):
            entries.setdefault(entry.identity, entry)
    logs: dict[object, list[tuple[tuple[int, str], _File]]] = {}
    for entry in entries.values():
        name = _NAME.fullmatch(entry.name)
        is_lines = name and name["suffix"].lower() in (".jsonl", ".ndjson")
        log, rotated = (name["log"], name["rotated"] or "") if name and is_lines else (entry.name, "")
        # A file beside its own compressed copy is another log, whose calls are then found to be repeats.
        is_copy = any(age == _age(rotated) for age, _ in logs.get(log, ()))
        logs.setdefault(entry if is_copy else log, []).append((_age(rotated), entry))
    return [
        FoundLog(
            [entry.name for _, entry in sorted(parts, key=lambda part: part[0])],
            sum(entry.size for _, entry in parts),
            any(entry.identity in named for _, entry in parts),
        )
        for parts in logs.values()
    ]


def is_url(path: str) -> bool:
    return "://" in path


def suffix_of(name: str) -> str:
    """Return `.jsonl` for calls.jsonl, and for calls.jsonl.2.gz too."""
    return found["suffix"].lower() if (found := _NAME.fullmatch(name)) else ""


@contextmanager
def opened(name: str) -> Iterator[io.BufferedReader]:
    """Open a file for its content. Whether it is compressed is told by its first bytes."""
    damage: tuple[type[Exception], ...] = (EOFError, zlib.error)
    try:
        with ExitStack() as stack:
            if is_url(name):
                import fsspec

                raw = stack.enter_context(fsspec.open(name, "rb", expand=False))
            else:
                raw = stack.enter_context(Path(name).open("rb", buffering=0))
            file = io.BufferedReader(raw, _BUFFER_BYTES)
            start = file.peek(8)
            if library := next((one for magic, one in _DECOMPRESSORS.items() if start.startswith(magic)), None):
                module = import_module(library)
                damage += tuple(getattr(module, one) for one in ("ZstdError", "LZMAError") if hasattr(module, one))
                file = io.BufferedReader(stack.enter_context(module.open(file)), _BUFFER_BYTES)
            yield file
    except damage as error:
        raise InputError(f"{name} is compressed, and is cut short or damaged ({error}).") from None
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror or error}.") from error


def _on_disk(given: str, warn: Warn) -> _File | list[_File]:
    """Return a file, or the files under a folder. Links are followed, but into no folder twice."""
    path = Path(given)
    if not os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises where the path may not be looked at.
        return _entry(str(path))
    entries, visited = [], {os.path.realpath(path)}

    def left_out(error: OSError) -> None:
        warn(f"Left out a folder. {error.filename} cannot be read: {error.strerror}.")

    for folder, folders, files in os.walk(path, onerror=left_out, followlinks=True):
        real = {os.path.realpath(Path(folder, one)): one for one in sorted(folders, reverse=True)}
        folders[:] = sorted(one for target, one in real.items() if target not in visited)
        visited.update(real)
        entries += [_entry(str(Path(folder, file))) for file in sorted(files)]
    # Opening a pipe that nothing writes to would wait forever. A broken link stays, to be warned of.
    return [entry for entry in entries if entry.size or not Path(entry.name).is_fifo()]


def _entry(name: str) -> _File:
    try:
        size = Path(name).stat().st_size
    except OSError:
        size = 0  # Opening it will say what is wrong.
    return _File(name, size, os.path.realpath(name))


def _in_bucket(url: str) -> _File | list[_File]:
    import fsspec

    try:
        files, path = fsspec.url_to_fs(url)
        if not files.isdir(path):
            return _File(url, files.size(path) or 0, files.unstrip_protocol(path))
        inside = sorted(files.find(path, detail=True).items(), key=lambda item: item[0].rpartition("/")[::2])
    except Exception as error:  # Each fsspec backend has its own errors.
        raise InputError(f"{url} cannot be read: {error!r:.200}.") from error
    return [_File(full := files.unstrip_protocol(name), about["size"] or 0, full) for name, about in inside]


def _traces_among(entries: list[_File], folder: str, warn: Warn) -> list[_File]:
    entries = [entry for entry in entries if not Path(entry.name).name.startswith(".")]
    traces = [entry for entry in entries if suffix_of(entry.name)]
    if not traces:
        raise InputError(f"{folder} holds no file that ends in {', '.join(SUFFIXES)}.")
    if others := [Path(entry.name).name for entry in entries if not suffix_of(entry.name)]:
        warn(f"Left out {counted(len(others), 'file')} in {folder} not named like a trace, such as {others[0]}.")
    return traces


def _age(rotated: str) -> tuple[int, str]:
    """Sort the parts of a rotated log: dates from the earliest, numbers from the highest, and the live file last."""
    mark = rotated[1:]
    if mark.isdecimal() and int(mark) < _MOST_ROTATIONS:
        return -int(mark) - 1, ""
    return -_MOST_ROTATIONS - 1 if mark else 0, mark
