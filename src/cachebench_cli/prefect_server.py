"""Find the user's Prefect server, or keep a temporary one for the length of a command."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path

from cachebench.errors import RunStopped

_DEFAULTS = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "PREFECT_SERVER_LOGGING_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
    # With Prefect's default of five retries, a server that has gone down would delay the summary by minutes.
    "PREFECT_CLIENT_MAX_RETRIES": "3",
}
_START_SECONDS = 180
_temporary_urls: set[str] = set()
_OR_WITHOUT = "or add --no-prefect"


class TemporaryServer(ExitStack):
    """A server that starts in the background as soon as this is made.

    Prefect's own launcher shares our process group and the user's database. Its server would then
    die on Ctrl-C before the summary, outlive a kill, and lock out a second run.
    """

    def __init__(self, *, keeps_history: bool = False) -> None:
        super().__init__()
        try:
            self._log = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            command = [sys.executable, "-P", "-m", "cachebench_cli.temporary_server", *["--history"] * keeps_history]
            self._process = self.enter_context(
                subprocess.Popen(
                    command,
                    env=_DEFAULTS | dict(os.environ),
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=self._log,
                    start_new_session=True,
                )
            )
        except OSError as error:
            raise _did_not_start(error.strerror or "") from None

    def wait(self) -> str:
        """Return the server's address once it answers."""
        import httpx

        port = self._process.stdout.readline().decode().strip() if self._process.stdout else ""
        url, deadline = f"http://127.0.0.1:{port}/api", time.monotonic() + _START_SECONDS
        with httpx.Client(trust_env=False) as client:
            while port and self._process.poll() is None and time.monotonic() < deadline:
                try:
                    if not client.get(f"{url}/health").is_success:
                        break
                    return url
                except httpx.TransportError:
                    time.sleep(0.05)
        self._log.seek(0)
        raise _did_not_start(self._log.read().decode(errors="replace").strip().rpartition("\n")[2])


# The server that `starting_early` began, until `prefect_server` takes it over.
_started_early: list[TemporaryServer] = []


@contextmanager
def starting_early() -> Iterator[None]:
    """Let the temporary server start while the command imports and plans, unless a server is plainly configured."""
    if os.environ.get("PREFECT_API_URL") or _started_early:
        yield
        return
    with TemporaryServer() as server:
        _started_early.append(server)
        try:
            yield
        finally:
            _started_early.clear()


@contextmanager
def prefect_server(*imports: str) -> Iterator[None]:
    """Use the user's server during the block, or else a temporary one.

    Prefect reads its settings on import, so nothing may import it before this does. The modules named in `imports` are
    loaded while the server starts.
    """
    _prepare_environment()
    from prefect.settings import (
        PREFECT_API_URL,
        PREFECT_LOGGING_TO_API_ENABLED,
        get_current_settings,
        temporary_settings,
    )

    if get_current_settings().api.url:
        while _started_early:
            _started_early.pop().close()
        _check_users_server()
        yield
        return
    with _started_early.pop() if _started_early else TemporaryServer() as server:
        for module in imports:
            import_module(module)
        url = server.wait()
        _temporary_urls.add(url)
        # Nobody could read the logs on this server, so none are sent to it.
        with temporary_settings({PREFECT_API_URL: url, PREFECT_LOGGING_TO_API_ENABLED: False}):
            try:
                yield
            finally:
                flush()


def is_configured() -> bool:
    """Whether the user has a server. Importing Prefect takes seconds, so it is asked only if it has settings."""
    if os.environ.get("PREFECT_API_URL"):
        return True
    home = Path(os.environ.get("PREFECT_HOME", "~/.prefect"))
    profiles = os.environ.get("PREFECT_PROFILES_PATH", home / "profiles.toml")
    markers = {profiles: b"", "prefect.toml": b"", ".env": b"prefect_", "pyproject.toml": b"tool.prefect"}
    files = {Path(name).expanduser(): marker for name, marker in markers.items()}
    try:
        if not any(file.is_file() and marker in file.read_bytes().lower() for file, marker in files.items()):
            return False
    except OSError:
        return False
    _prepare_environment()
    from prefect.settings import get_current_settings

    return bool(get_current_settings().api.url)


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


def _did_not_start(cause: str) -> RunStopped:
    cause = cause or "it gave no reason"
    return RunStopped(f"Prefect's temporary server did not start ({cause}): try again, {_OR_WITHOUT}.")


def _prepare_environment() -> None:
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    # An HTTP proxy cannot reach this machine, and Prefect's clients read the hosts to bypass only from the environment.
    bypassed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    has_proxy = any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in os.environ)
    if has_proxy and bypassed != "*":
        hosts = dict.fromkeys([*filter(None, bypassed.split(",")), "127.0.0.1", "localhost", "::1"])
        os.environ.update(dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(hosts)))


def flush() -> None:
    """Send what is queued while there is a server, or Prefect keeps trying as the process exits."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    APILogWorker.drain_all(timeout=5)
    EventsWorker.drain_all(timeout=5)
