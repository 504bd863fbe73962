"""Digest's state on disk, so that a restart or a second process sends the same bytes."""

import json
import os
import sqlite3
import threading
import time
from pathlib import Path

from cachebench_agent.digest.compactor import Warnings
from cachebench_agent.digest.state import MemoryStore, Saved

_KEPT_SECONDS = 30 * 24 * 3600
# A record's time of last use is corrected no more often than this, so that most reads write nothing.
_USE_PRECISION_SECONDS = 1
_SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA secure_delete = ON;
    PRAGMA journal_size_limit = 4000000;
    CREATE TABLE IF NOT EXISTS records (key TEXT PRIMARY KEY, used REAL NOT NULL, saved TEXT NOT NULL);
    CREATE INDEX IF NOT EXISTS by_use ON records (used);
"""
_BYTES_IN_USE = """
    SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""
_FORGET_OLDEST = """
    DELETE FROM records
    WHERE key IN (SELECT key FROM records ORDER BY used LIMIT 1 + (SELECT count(*) FROM records) / 8)
"""


class DiskStore:
    """A SQLite file that only its owner can read. Past `most_bytes`, it forgets what was used longest ago.

    What cannot be written, as on a full disk, is kept in memory. Otherwise each call would make a new cut.
    """

    def __init__(self, folder: str | os.PathLike[str], *, most_bytes: int = 256_000_000) -> None:
        self.path = Path(folder).expanduser().absolute() / "cuts.sqlite"
        self._most_bytes = most_bytes
        self._lock = threading.Lock()
        self._unwritten = MemoryStore()
        self._warnings = Warnings()
        self._process = 0
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self.path.exists():
                self.path.touch(0o600)
            self.path.chmod(0o600)
            self._database().execute("DELETE FROM records WHERE used < ?", (time.time() - _KEPT_SECONDS,))
        except (OSError, sqlite3.Error) as error:
            raise OSError(f"Cuts cannot be kept in {self.path}: {getattr(error, 'strerror', error)}.") from None

    def get(self, key: str) -> Saved | None:
        if (saved := self._unwritten.get(key)) is not None:
            return saved
        now = time.time()
        try:
            with self._lock:
                row = self._database().execute("SELECT saved, used FROM records WHERE key = ?", (key,)).fetchone()
                saved = json.loads(row[0]) if row else None
                if row and row[1] < now - _USE_PRECISION_SECONDS:
                    self._database().execute("UPDATE records SET used = ? WHERE key = ?", (now, key))
        except (sqlite3.Error, ValueError) as error:
            self._warn(error)
        return saved

    def put(self, key: str, saved: Saved) -> None:
        if self._unwritten.get(key) is not None:
            self._unwritten.put(key, saved)
        try:
            with self._lock:
                database = self._database()
                database.execute("REPLACE INTO records VALUES (?, ?, ?)", (key, time.time(), json.dumps(saved)))
                while database.execute(_BYTES_IN_USE).fetchone()[0] > self._most_bytes:
                    if not database.execute(_FORGET_OLDEST).rowcount:
                        break
        except sqlite3.Error as error:
            self._warn(error)
            self._unwritten.put(key, saved)

    def _database(self) -> sqlite3.Connection:
        # A web server may fork its workers after this store was made, and a connection must not cross a fork.
        if self._process != os.getpid():
            self._connection = sqlite3.connect(self.path, timeout=5, isolation_level=None, check_same_thread=False)
            self._connection.executescript(_SCHEMA)
            self._process = os.getpid()
        return self._connection

    def _warn(self, error: Exception) -> None:
        self._warnings.once(f"Cuts cannot be kept in {self.path}, and will not outlast this process", f": {error}.")
