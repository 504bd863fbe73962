"""Find the user's Prefect server, or keep a temporary one for the length of a command."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager

import httpx

from cachebench.errors import RunStopped

_QUIET = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "PREFECT_SERVER_LOGGING_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
}
_START_SECONDS = 180
_temporary_urls: set[str] = set()
_OR_WITHOUT = "or add --no-prefect"


@contextmanager
def prefect_server() -> Iterator[None]:
    """Prefect reads its settings on import, so nothing may import it before this does."""
    for name, value in _QUIET.items():
        os.environ.setdefault(name, value)
    from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

    if get_current_settings().api.url:
        _check_users_server()
        yield
        return
    with temporary_server() as url, temporary_settings({PREFECT_API_URL: url}):
        _temporary_urls.add(url)
        try:
            yield
        finally:
            flush()


def is_temporary() -> bool:
    """Whether the server in use has no UI, and will be gone before anyone could look."""
    from prefect.settings import get_current_settings

    return get_current_settings().api.url in _temporary_urls


def _check_users_server() -> None:
    from prefect import get_client

    with get_client(sync_client=True) as client:
        if (error := client.api_healthcheck()) is not None:
            raise RunStopped(
                f"Prefect does not answer at {client.api_url.host} ({type(error).__name__}): "
                f"start it, unset PREFECT_API_URL, {_OR_WITHOUT}."
            )


@contextmanager
def temporary_server() -> Iterator[str]:
    """Prefect's own launcher shares our process group and the user's database. Its server would then
    die on Ctrl-C before the summary, outlive a kill, and lock out a second run."""

    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            [sys.executable, "-P", "-m", "cachebench_cli.temporary_server"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,
        ) as server,
    ):
        port = server.stdout.readline().decode().strip() if server.stdout else ""
        url = f"http://127.0.0.1:{port}/api"
        if not (port and _started(server, url)):
            log.seek(0)
            cause = log.read().decode(errors="replace").strip().rpartition("\n")[2] or "it gave no reason"
            raise RunStopped(f"Prefect's temporary server did not start ({cause}): try again, {_OR_WITHOUT}.")
        yield url


def _started(server: subprocess.Popen[bytes], url: str) -> bool:
    deadline = time.monotonic() + _START_SECONDS
    with httpx.Client(trust_env=False) as client:
        while server.poll() is None and time.monotonic() < deadline:
            try:
                return client.get(f"{url}/health").is_success
            except httpx.TransportError:
                time.sleep(0.05)
    return False


def flush() -> None:
    """Send what is queued while there is a server, or Prefect keeps trying as the process exits."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    APILogWorker.drain_all(timeout=5)
    EventsWorker.drain_all(timeout=5)
