import re
import shlex
import subprocess
import sys

import pytest

from cachebench.settings.base import flag
from cachebench.settings.experiment import Experiment
from cachebench_cli.main import build_app

COMMANDS = [name for name in build_app() if not name.startswith("-")]


@pytest.fixture(autouse=True)
def _wide_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")


@pytest.mark.parametrize("command", COMMANDS)
def test_help_is_short_and_has_an_example_that_parses_and_the_way_to_the_rest(cli, command):
    shown = cli(command, "--help").out
    assert len(set(re.findall(r"--[\w-]+", shown))) <= 30
    assert "--help-all" in shown
    (example,) = re.findall(r"Example:\s+cachebench (.*)", shown)
    assert example.split()[0] == command
    build_app().parse_args(shlex.split(example), exit_on_error=False)


def test_help_shows_the_common_flags_and_help_all_every_setting(cli):
    short, whole = cli("live", "--help").out, cli("live", "--help-all").out
    assert [name in short for name in ("--max-spend", "--band-share", "--from-jsonl")] == [True, False, False]
    assert [name for name in Experiment.model_fields if flag(name) not in whole] == []


def test_the_commands_for_maf_cachebench_are_listed_only_by_help_all(cli):
    short, whole = ({*re.findall(r"^│ ([\w-]+)", cli(asked).out, re.M)} for asked in ("--help", "--help-all"))
    assert (whole - short, "capabilities" in short) == ({"replay", "advise", "recall", "summary"}, True)


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from cachebench_cli.main import run; run(['live', '--help']); print(*sys.modules, file=sys.stderr)"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stderr.split()
    assert not {"prefect", "agent_framework", "scipy", "openai", "altair"} & set(loaded)
