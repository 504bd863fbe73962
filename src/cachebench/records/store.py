"""Where records live: one .jsonl file, or a folder or fsspec URL with one file for each record."""

import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import fsspec
from filelock import FileLock
from fsspec.implementations.local import LocalFileSystem
from fsspec.implementations.memory import MemoryFileSystem

from cachebench.errors import InputError
from cachebench.records.reading import AnyRecord, Warn, read_records
from cachebench.records.schema import Record
from cachebench.text_files import encoding_of

_SUFFIX = ".jsonl"
_LOCK_SECONDS = 60


class Store:
    def __init__(self, location: str) -> None:
        self.location = location
        try:
            self.files, self.path = fsspec.url_to_fs(location)
        except (ImportError, ValueError) as error:
            hint = "install cachebench's s3 extra" if location.startswith("s3") else str(error).rstrip(".")
            raise InputError(f"The results location {location} cannot be opened: {hint}.") from None
        self.is_local = isinstance(self.files, LocalFileSystem)
        self.is_shared = not isinstance(self.files, MemoryFileSystem)
        self._is_one_file = self.is_local and (
            Path(self.path).is_file() or (self.path.lower().endswith(_SUFFIX) and not Path(self.path).is_dir())
        )

    def check_writable(self) -> None:
        """Raise an InputError now if a record could not be saved later."""
        try:
            if self._is_one_file:
                self._append(b"")
            else:
                probe = f"{self.path}/.write-test-{uuid.uuid4().hex}"
                self.put(probe, b"")
                self.files.rm_file(probe)
        except Exception as error:  # Each fsspec backend has its own errors.
            reason = getattr(error, "strerror", None) or error
            raise InputError(f"Results cannot be written to {self.location} ({reason}): change --results.") from None

    def save(self, record: Record) -> None:
        """Store `record` durably. Safe between processes."""
        line = record.to_line().encode() + b"\n"
        if self._is_one_file:
            self._append(line)
        else:
            self.put(
                f"{self.path}/{_trial_name(record.cell.id, record.strategy, record.seed)}-{record.attempt}{_SUFFIX}",
                line,
            )

    def exists(self) -> bool:
        return bool(self.files.exists(self.path))

    def read(self, warn: Warn, *, trial: tuple[str, str, int] | None = None) -> Iterator[AnyRecord]:
        """Yield every record. Given a `trial` (cell, strategy, seed), others may be left out."""
        for path in self._paths(f"{_trial_name(*trial)}-" if trial else ""):
            name = self.location if path == self.path else f"{self.location.rstrip('/')}{path.removeprefix(self.path)}"
            try:
                with self.files.open(path, "rb") as file:
                    yield from read_records(file, name, warn)
            except OSError as error:
                raise InputError(f"{name} cannot be read: {error.strerror or error}.") from None

    def beside(self, name: str) -> str:
        """Return the path of a hidden working file or folder kept with the records."""
        return f"{self.path}.{name}" if self._is_one_file else f"{self.path}/.{name}"

    def put(self, path: str, content: bytes) -> None:
        """Write one whole file, so that a reader sees all of it or none."""
        if not self.is_local:
            self.files.pipe_file(path, content)
            return
        target = Path(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            with partial.open("wb") as file:
                _write_through(file, content)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
        _sync_folder(target.parent)

    def _paths(self, name_start: str) -> list[str]:
        self.files.invalidate_cache()
        if self.files.isfile(self.path):
            return [self.path]
        found = ((path, path.rpartition("/")[2]) for path in self.files.find(self.path))
        # macOS leaves "._name" companions on foreign disks.
        return sorted(
            path
            for path, name in found
            if name.lower().endswith(_SUFFIX) and name.startswith(name_start) and not name.startswith("._")
        )

    def _append(self, line: bytes) -> None:
        path = Path(self.path)
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock", timeout=_LOCK_SECONDS), path.open("a+b") as file:
            file.seek(0)
            if not encoding_of(file.read(4)).startswith("utf-8"):
                raise OSError("it is not UTF-8, so new records cannot be added to it")
            if line and file.seek(0, os.SEEK_END):
                file.seek(-1, os.SEEK_END)
                line = line if file.read(1) == b"\n" else b"\n" + line
            _write_through(file, line)
        _sync_folder(path.parent)


def read_all(locations: Iterable[str], warn: Warn) -> Iterator[AnyRecord]:
    """Yield the records in every file and folder. Each must exist."""
    for location in locations:
        store = Store(location)
        if not store.exists():
            raise InputError(f"{location} does not exist: give a .jsonl file of records, or a folder of them.")
        yield from store.read(warn)


def _trial_name(cell: str, strategy: str, seed: int) -> str:
    return f"{cell}-{re.sub(r'[^\w.]+', '_', strategy, flags=re.ASCII)[-80:]}-seed{seed}"


def _write_through(file: Any, content: bytes) -> None:
    file.write(content)
    file.flush()
    os.fsync(file.fileno())


def _sync_folder(folder: Path) -> None:
    # Windows and some network disks cannot sync a folder.
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
