"""Prefect's ephemeral server, in a process that ends when its parent does, however that ends."""

import asyncio
import os
import shutil
import socket
import sqlite3
import sys
import tempfile
import threading
from contextlib import closing, suppress
from importlib.metadata import version
from pathlib import Path


def serve() -> None:
    # Held from the start: a port that is only named can be taken during the seconds of imports.
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    os.write(1, b"%d\n" % listener.getsockname()[1])
    os.dup2(2, 1)
    home = tempfile.mkdtemp(prefix="cachebench-prefect-")

    def leave_with_parent() -> None:
        sys.stdin.read()
        shutil.rmtree(home, ignore_errors=True)
        os._exit(0)

    threading.Thread(target=leave_with_parent, daemon=True).start()
    users_home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect")
    os.environ.update(
        PREFECT_HOME=home,
        PREFECT_SERVER_DATABASE_CONNECTION_URL=f"sqlite+aiosqlite:///{home}/prefect.db",
        PREFECT_SERVER_UI_ENABLED="false",
        PREFECT_API_BLOCKS_REGISTER_ON_START="false",
    )
    _create_database(Path(home, "prefect.db"), users_home / f"cachebench-empty-{version('prefect')}.db")
    import uvicorn
    from prefect.server.api.server import create_app

    uvicorn.Server(uvicorn.Config(create_app(ephemeral=True, final=True), log_level="error")).run([listener])


def _create_database(database: Path, template: Path) -> None:
    """Migrating a new database is most of the server's start, so an empty copy is kept for the next."""
    with suppress(OSError, RuntimeError, sqlite3.Error):
        _copy(template.expanduser(), database)
        return
    from prefect.server.database import provide_database_interface

    asyncio.run(provide_database_interface().create_db())
    with suppress(OSError, RuntimeError, sqlite3.Error):
        _copy(database, template.expanduser())


def _copy(source: Path, target: Path) -> None:
    """Copy a database whole or not at all, and fail if it is missing or damaged."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=target.parent) as folder,
        closing(sqlite3.connect(f"{source.resolve().as_uri()}?mode=ro", uri=True)) as connection,
    ):
        connection.execute("VACUUM INTO ?", [str(partial := Path(folder, target.name))])
        partial.replace(target)


if __name__ == "__main__":
    serve()
