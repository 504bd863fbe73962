import inspect
import re
import tomllib
from importlib import import_module
from pathlib import Path

import pytest

RELEASED = tomllib.loads(Path(__file__).with_name("released.toml").read_text())


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_a_command_keeps_its_released_flags(cli, monkeypatch, command):
    monkeypatch.setenv("COLUMNS", "300")
    offered = set(re.findall(r"--[\w-]+", cli(command, "--help-all").out))
    assert set(RELEASED["flags"][command].split()) - offered == set()


@pytest.mark.parametrize("name", RELEASED["flows"])
def test_a_flow_keeps_its_released_parameters_in_their_order(name):
    flow, released = getattr(import_module(f"cachebench_flows.{name}"), name), RELEASED["flows"][name].split()
    assert list(inspect.signature(flow.fn).parameters)[: len(released)] == released
