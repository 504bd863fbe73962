import contextlib
import gc
import os
import socket

import pytest
from hypothesis import settings

from tests.support import QUIET_PREFECT, Result, ScriptableServer

os.environ.update(QUIET_PREFECT)
gc.set_threshold(20_000, 2, 2)  # As the command does.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

PROVIDER_PREFIXES = ("OPENAI_", "AZURE_", "FOUNDRY_", "OPENROUTER_", "MISTRAL_", "OLLAMA_", "ANTHROPIC_", "AWS_")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Send the tests that need a Prefect server to one process, so that only one server starts."""
    for item in items:
        if "prefect_api" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("prefect"))


@pytest.fixture(scope="session", autouse=True)
def _isolated_from_this_machine(tmp_path_factory):
    """No test may use the developer's keys, Prefect profile or Azure identity, or leave loopback."""
    connect = socket.socket.connect

    def loopback_only(sock, address):
        assert not isinstance(address, tuple) or address[0] in ("127.0.0.1", "::1", "localhost"), address
        return connect(sock, address)

    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(PROVIDER_PREFIXES) or name in ("PREFECT_API_URL", "PREFECT_API_KEY", "PREFECT_PROFILE"):
                patch.delenv(name)
        patch.setenv("PREFECT_HOME", str(tmp_path_factory.mktemp("prefect-home")))
        patch.setenv("CACHEBENCH_AZURE_CREDENTIAL", "tests.support:FixedCredential")
        patch.setattr(socket.socket, "connect", loopback_only)
        yield


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys):
    """Run a command line in this process."""
    from cachebench_cli.main import run

    def invoke(*arguments):
        capsys.readouterr()
        code = run([str(argument) for argument in arguments])
        return Result(code, *capsys.readouterr())

    return invoke


@pytest.fixture
def live(cli):
    """Run a small cell without Prefect. Keyword arguments are flags."""
    from tests.support import small_cell

    return lambda *arguments, **flags: cli("live", *arguments, "--no-prefect", *small_cell(**flags))


@pytest.fixture
def serve(monkeypatch):
    """Start sim-server, and point every provider at it."""
    with contextlib.ExitStack() as servers:

        def start(**options):
            server = servers.enter_context(ScriptableServer(**options))
            for name, value in server.environment().items():
                monkeypatch.setenv(name, value)
            return server

        yield start


@pytest.fixture(scope="session")
def prefect_api(_isolated_from_this_machine):
    """One Prefect server for all the tests of this process."""
    from cachebench_cli.prefect_server import TemporaryServer

    with TemporaryServer(keeps_history=True) as server:
        yield server.wait()


@pytest.fixture
def prefect(prefect_api, monkeypatch):
    """Configure that server as the user's, here and in child processes, and give a client for it."""
    from prefect import get_client
    from prefect.settings import PREFECT_API_URL, temporary_settings

    from cachebench_cli.prefect_server import flush

    monkeypatch.setenv("PREFECT_API_URL", prefect_api)
    with temporary_settings({PREFECT_API_URL: prefect_api}), get_client(sync_client=True) as client:
        yield client
        flush()
