"""Run the proxy on uvicorn, in a process that does nothing else."""

import gc
import logging
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress

import uvicorn

from cachebench_agent.proxy.app import Proxy
from cachebench_agent.transport import prices

_LAST_CALLS_SECONDS = 5


def server_config(proxy: Proxy) -> uvicorn.Config:
    """The server adds no header of its own, and logs nothing, since a path or an error may hold a key."""
    return uvicorn.Config(
        proxy,
        interface="asgi3",
        http="h11",
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="critical",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        # Longer than clients keep an idle connection, so that none sends on one that is being closed.
        timeout_keep_alive=120,
        timeout_graceful_shutdown=_LAST_CALLS_SECONDS,
    )


def serve(proxy: Proxy, listener: socket.socket, announce: Callable[[], None]) -> None:
    """Serve until Ctrl-C or SIGTERM."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("Warning: %(message)s"))
    logging.getLogger("cachebench_agent").addHandler(handler)
    config = server_config(proxy)
    config.load()
    prices.load()
    # A collection then has only the calls' own objects to look through, and not the price list.
    gc.freeze()
    # While one thread makes a cut, the others get the interpreter this soon. The default is 5 ms, at every step.
    sys.setswitchinterval(0.0005)
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        announce()
        uvicorn.Server(config).run([listener])
