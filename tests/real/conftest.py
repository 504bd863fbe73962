import os
from contextlib import contextmanager

import httpx
import pytest

from deployments.stack import running
from tests.ops.conftest import free_port
from tests.support import ROOT, eventually

MODEL = ROOT / ".cache/smol.gguf"


@contextmanager
def serving(command, health, tmp_path, **variables):
    def healthy():
        try:
            return httpx.get(health).is_success
        except httpx.TransportError:
            return False

    with (tmp_path / "server.log").open("wb") as log, running(command, os.environ | variables, log):
        eventually(healthy)
        yield


@pytest.fixture
def llama_url(tmp_path):
    """Start llama.cpp with one slot and no cache beside it, and give its base URL."""
    port = free_port()
    command = f"llama-server -m {MODEL} --host 127.0.0.1 --port {port} --offline -c 8192 -np 1 --cache-ram 0".split()
    with serving(command, f"http://127.0.0.1:{port}/health", tmp_path):
        yield f"http://127.0.0.1:{port}/v1"
