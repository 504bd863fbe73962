"""Prefect's ephemeral server, in a process that ends when its parent does, however that ends."""

import os
import shutil
import sys
import tempfile
import threading


def serve(port: int) -> None:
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

    uvicorn.run(create_app(ephemeral=True, final=True), host="127.0.0.1", port=port, log_level="error")


if __name__ == "__main__":
    serve(int(sys.argv[1]))
