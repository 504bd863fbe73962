"""Prefect's ephemeral server, in a process that ends when its parent does, however that ends."""

import os
import shutil
import socket
import sys
import tempfile
import threading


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
    os.environ.update(
        PREFECT_HOME=home,
        PREFECT_SERVER_DATABASE_CONNECTION_URL=f"sqlite+aiosqlite:///{home}/prefect.db",
        PREFECT_SERVER_UI_ENABLED="false",
        PREFECT_API_BLOCKS_REGISTER_ON_START="false",
    )
    import uvicorn
    from prefect.server.api.server import create_app

    uvicorn.Server(uvicorn.Config(create_app(ephemeral=True, final=True), log_level="error")).run([listener])


if __name__ == "__main__":
    serve()
