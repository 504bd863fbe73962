"""Where records live: one .jsonl file, or a folder or fsspec URL with one file for each record."""

import io
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO

import fsspec
from filelock import BaseFileLock, FileLock
from fsspec.implementations.local import LocalFileSystem
from fsspec.implementations.memory import MemoryFileSystem

from cachebench.errors import CachebenchError, InputError
from cachebench.records.reading import AnyRecord, Warn, read_records
from cachebench.records.schema import Record
from cachebench.secrets import mask
from cachebench.text_files import encoding_of

_SUFFIX = ".jsonl"
_LOCK_SECONDS = 60
_BUFFER_BYTES = 1 << 18
# An object store charges for each listing, so it is checked for new records less often than a disk.
_POLL_SECONDS_HERE, _POLL_SECONDS_REMOTE = 0.2, 2.0


class Store:
    def __init__(self, location: str) -> None:
        self.name = mask(location)
        try:
            self.files, self.path = fsspec.url_to_fs(location)
        except Exception as error:  # Each fsspec backend has its own errors, and some connect at once.
            lacks_extra = isinstance(error, ImportError) and location.startswith("s3")
            hint = "install cachebench's s3 extra" if lacks_extra else cause_of(error)
            raise InputError(f"The results location {self.name} cannot be opened: {hint}.") from None
        self.is_local = isinstance(self.files, LocalFileSystem)
        self.is_shared = not isinstance(self.files, MemoryFileSystem)
        self.is_one_file = self.is_local and (
            Path(self.path).is_file() or (self.path.lower().endswith(_SUFFIX) and not Path(self.path).is_dir())
        )
        self.poll_seconds = _POLL_SECONDS_REMOTE if self.is_shared and not self.is_local else _POLL_SECONDS_HERE
        self._files_seen: set[str] = set()
        self._bytes_seen = 0

    def check_writable(self) -> None:
        """Raise an InputError now if a record could not be saved later."""
        try:
            if self.is_one_file:
                self._append(b"")
            else:
                probe = f"{self.path}/.write-test-{uuid.uuid4().hex}"
                self.put(probe, b"")
                self.files.rm_file(probe)
        except Exception as error:  # Each fsspec backend has its own errors.
            raise InputError(
                f"Results cannot be written to {self.name} ({cause_of(error)}): change --results."
            ) from None

    def save(self, record: Record) -> None:
        """Store `record` durably. Safe between processes."""
        line = record.to_line().encode() + b"\n"
        if self.is_one_file:
            self._append(line)
        else:
            self.put(
                f"{self.path}/{_trial_name(record.cell.id, record.strategy, record.seed)}-{record.attempt}{_SUFFIX}",
                line,
            )

    def exists(self) -> bool:
        with self.reading():
            try:
                self.files.info(self.path)
            except (FileNotFoundError, NotADirectoryError) as error:
                # Over HTTP, a server that cannot be reached is reported as a missing file.
                if isinstance(error.__cause__, OSError):
                    raise error.__cause__ from None
                return False
            return True

    def read(self, warn: Warn, *, for_measuring: bool = False) -> Iterator[AnyRecord]:
        """Yield every record. Those read `for_measuring` come quicker, but cannot be copied or written again."""
        yield from self._read_files(self._record_files(""), warn, for_measuring)

    def own_records(
        self, *, trial: tuple[str, str, int] | None = None, for_measuring: bool = False
    ) -> Iterator[Record]:
        """Yield the records that were not imported, with no warnings, since planning a run has given those.

        Given a `trial` (cell, strategy, seed), others may be left out.
        """
        paths = self._record_files(f"{_trial_name(*trial)}-" if trial else "")
        yield from (one for one in self._read_files(paths, lambda _: None, for_measuring) if isinstance(one, Record))

    def follow(self, warn: Warn) -> Iterator[AnyRecord]:
        """Yield every record for measuring, and let `read_added` go on from here."""
        self._bytes_seen = self._size() if self.is_one_file else 0
        paths = self._record_files("")
        self._files_seen = set(paths)
        yield from self._read_files(paths, warn)

    def read_added(self) -> list[AnyRecord]:
        """Return the records stored since the store was last read. A record may be returned twice."""
        if not self.is_one_file:
            paths = [path for path in self.listing(self.path) if path not in self._files_seen and _is_records(path)]
            self._files_seen.update(paths)
            return list(self._read_files(paths, lambda _: None))
        with self.reading(), Path(self.path).open("rb") as file:
            start, self._bytes_seen = file.seek(self._bytes_seen), self._size()
            added = io.BytesIO(file.read(max(self._bytes_seen - start, 0)))
        return list(read_records(added, self.name, lambda _: None))

    def listing(self, folder: str) -> list[str]:
        """Return the paths in `folder` as it is now, or none if it does not exist."""
        with self.reading():
            self.files.invalidate_cache()
            try:
                return list(self.files.ls(folder, detail=False))
            except FileNotFoundError:
                return []

    @contextmanager
    def reading(self, name: str | None = None) -> Iterator[None]:
        """Turn whatever the backend raises into a sentence."""
        try:
            yield
        except CachebenchError:
            raise
        except Exception as error:  # Each fsspec backend has its own errors.
            raise InputError(f"{name or self.name} cannot be read: {cause_of(error)}.") from None

    def beside(self, name: str) -> str:
        """Return the path of a hidden working file or folder kept with the records."""
        return f"{self.path}.{name}" if self.is_one_file else f"{self.path}/.{name}"

    def put(self, path: str, content: bytes, *, durable: bool = True) -> None:
        """Write one whole file, so that a reader sees all of it or none. A `durable` one survives a power cut."""
        if not self.is_local:
            self.files.pipe_file(path, content)
            return
        target = Path(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        unfinished = target.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            with unfinished.open("wb") as file:
                _write(file, content, durable=durable)
            unfinished.replace(target)
        finally:
            unfinished.unlink(missing_ok=True)
        if durable:
            _sync_folder(target.parent)

    def overwrite(self, path: str, content: bytes, *, durable: bool) -> None:
        """Replace a small file's content with content of the same size. On a disk this needs no free space."""
        if self.is_local and Path(path).exists():
            with Path(path).open("r+b") as file:
                _write(file, content, durable=durable)
        else:
            self.put(path, content, durable=durable)

    def _record_files(self, name_start: str) -> list[str]:
        with self.reading():
            self.files.invalidate_cache()
            if self.files.isfile(self.path):
                return [self.path]
            found = self.files.find(self.path)
        return sorted(path for path in found if _is_records(path) and path.rpartition("/")[2].startswith(name_start))

    def _read_files(self, paths: Iterable[str], warn: Warn, for_measuring: bool = True) -> Iterator[AnyRecord]:
        for path in paths:
            name = self.name if path == self.path else f"{self.name.rstrip('/')}{path.removeprefix(self.path)}"
            with self.reading(name), self._open(path) as file:
                has_grown = partial(_has_grown, path, file) if self.is_local else None
                yield from read_records(file, name, warn, for_measuring=for_measuring, has_grown=has_grown)

    def _open(self, path: str) -> IO[bytes]:
        # fsspec's wrapper around a local file makes reading its lines several times slower.
        return Path(path).open("rb", buffering=_BUFFER_BYTES) if self.is_local else self.files.open(path, "rb")

    def _size(self) -> int:
        """Return the file's size between two appends, which is at the end of a line."""
        with self.reading(), _append_lock(self.path):
            return Path(self.path).stat().st_size

    def _append(self, line: bytes) -> None:
        path = Path(self.path)
        path.parent.mkdir(parents=True, exist_ok=True)
        with _append_lock(self.path):
            with path.open("a+b") as file:
                file.seek(0)
                if not encoding_of(file.read(4)).startswith("utf-8"):
                    raise OSError("it is not UTF-8, so new records cannot be added to it")
                size = file.seek(0, os.SEEK_END)
                file.seek(max(size - 1, 0))
                is_torn = file.read(1) not in (b"", b"\n")
            try:
                with path.open("ab") as file:
                    _write(file, b"\n" + line if line and is_torn else line, durable=True)
            except OSError:
                os.truncate(path, size)  # A full disk would leave half a record.
                raise
        _sync_folder(path.parent)


def read_all(locations: Iterable[str], warn: Warn, *, for_measuring: bool = False) -> Iterator[AnyRecord]:
    """Yield the records in every file and folder. Each must exist."""
    for location in locations:
        store = Store(location)
        if not store.exists():
            raise InputError(f"{store.name} does not exist: give a .jsonl file of records, or a folder of them.")
        yield from store.read(warn, for_measuring=for_measuring)


def cause_of(error: BaseException) -> str:
    """Describe a storage error in a few words, with no secret in them."""
    cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return mask(" ".join(cause.split())).rstrip(".")


def _append_lock(path: str) -> BaseFileLock:
    return FileLock(f"{path}.lock", timeout=_LOCK_SECONDS)


def _has_grown(path: str, file: IO[bytes]) -> bool:
    """Whether the file no longer ends where `file` stands, once any append under way is over."""
    lock = _append_lock(path)
    # Reading must not create a lock file, and a reader may lack permission to open the one that is there.
    if Path(lock.lock_file).exists():
        with suppress(OSError), lock:
            pass
    return os.fstat(file.fileno()).st_size != file.tell()


def _is_records(path: str) -> bool:
    name = path.rpartition("/")[2]
    # macOS leaves "._name" companions on foreign disks.
    return name.lower().endswith(_SUFFIX) and not name.startswith("._")


def _trial_name(cell: str, strategy: str, seed: int) -> str:
    return f"{cell}-{re.sub(r'[^\w.]+', '_', strategy, flags=re.ASCII)[-80:]}-seed{seed}"


def _write(file: IO[bytes], content: bytes, *, durable: bool) -> None:
    file.write(content)
    file.flush()
    if durable:
        os.fsync(file.fileno())


def _sync_folder(folder: Path) -> None:
    # Windows and some network disks cannot sync a folder.
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
