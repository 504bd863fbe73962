"""Append lines to a file or a pipe that other processes may share."""

import os
import stat
from pathlib import Path

# Opening these by name fails where they are sockets, as under systemd, and loses lines where they are files.
_STANDARD_STREAMS = {Path("/dev/stdout"): 1, Path("/dev/stderr"): 2}


class LogFile:
    """The file is opened for each line, so that it can be rotated."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._last_written: os.stat_result | None = None

    def was_replaced(self) -> bool:
        """Whether the lines written so far have gone to another file, or been deleted. It says so only once."""
        last = self._last_written
        if last is None:
            return False
        try:
            now = self.path.stat()
            replaced = not os.path.samestat(now, last) or now.st_size < last.st_size
        except FileNotFoundError:
            replaced = True
        if replaced:
            self._last_written = None
        return replaced

    def append(self, line: bytes) -> None:
        """Write the line in one piece, so that a crash tears one line at most."""
        if self.path in _STANDARD_STREAMS:
            with open(_STANDARD_STREAMS[self.path], "wb", closefd=False) as stream:
                stream.write(line)
            return
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with open(self.path, "ab", opener=_open_privately) as file:
            before = os.fstat(file.fileno())
            regular = stat.S_ISREG(before.st_mode)
            file.write(b"\n" + line if regular and before.st_size and self._ends_in_a_torn_line() else line)
            file.flush()
            self._last_written = os.fstat(file.fileno()) if regular else None

    def _ends_in_a_torn_line(self) -> bool:
        with self.path.open("rb") as file:
            file.seek(-1, os.SEEK_END)
            return file.read(1) != b"\n"


def _open_privately(path: str, flags: int) -> int:
    """A named pipe that nobody reads fails at once, where a plain `open` would wait for ever."""
    no_wait = getattr(os, "O_NONBLOCK", 0)  # Windows has neither the flag nor such pipes.
    descriptor = os.open(path, flags | no_wait, 0o600)
    if no_wait:
        os.set_blocking(descriptor, True)
    return descriptor
