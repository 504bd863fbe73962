"""Prefect's ephemeral server, in a process that ends when its parent does, however that ends."""

import asyncio
import gc
import os
import shutil
import socket
import sys
import tempfile
import threading


def serve(*, keeps_history: bool) -> None:
    """Print the port, and serve. `keeps_history` starts the services that record task runs, which takes a second."""
    # Bind the port now. If we only chose a number, another program could take it during the slow imports.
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
        PREFECT_SERVER_DATABASE_MIGRATE_ON_START="false",
        PREFECT_SERVER_UI_ENABLED="false",
        PREFECT_API_BLOCKS_REGISTER_ON_START="false",
    )
    # The imports leave no garbage, and the collector would take a fifth of their time.
    gc.disable()
    import uvicorn
    from prefect.server.api.server import create_app

    asyncio.run(_create_tables())
    app = create_app(ephemeral=True)
    gc.freeze()
    gc.enable()
    uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="on" if keeps_history else "off")).run([listener])


async def _create_tables() -> None:
    """Create the tables directly. Prefect would run every migration in its history, which takes ten seconds."""
    from prefect.server.database import provide_database_interface
    from sqlalchemy.schema import CreateIndex, CreateTable

    database = provide_database_interface()
    async with (await database.engine()).begin() as connection:
        for table in database.Base.metadata.tables.values():
            await connection.execute(CreateTable(table))
            # The other indexes are for speed, and some of them are for PostgreSQL alone.
            for index in table.indexes:
                if index.unique:
                    await connection.execute(CreateIndex(index, if_not_exists=True))


if __name__ == "__main__":
    serve(keeps_history="--history" in sys.argv)
