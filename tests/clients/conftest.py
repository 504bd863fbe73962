import socket

import pytest


@pytest.fixture(autouse=True)
def _with_no_network(monkeypatch):
    """Third-party clients report to their makers, so they run only where there is nothing but loopback."""
    interfaces = [name for _, name in socket.if_nameindex()]
    assert interfaces == ["lo"], "Run these tests with `make test-clients`, which takes the network away."
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
