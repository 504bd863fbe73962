"""When a command imports Prefect, and when it uses a server."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

CHAT = ROOT / "examples/support-chat.json"


def in_a_new_process(*arguments):
    script = "import sys; from cachebench_cli.main import run; print(run(sys.argv[1:]), 'prefect' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", script, *map(str, arguments)], capture_output=True, text=True)
    return done.stdout.splitlines()[-1].split(), done.stderr


@pytest.mark.parametrize("command", ["trace", "tune"])
def test_free_offline_work_does_not_even_import_prefect(command):
    assert in_a_new_process(command, CHAT, "--strategies", "truncation")[0] == ["0", "False"]


@pytest.mark.ops
@pytest.mark.parametrize("file", [".env", "home/profiles.toml"])
def test_a_server_that_is_named_in_one_of_prefects_files_is_used(prefect_api, monkeypatch, file):
    from prefect.client.orchestration import SyncPrefectClient

    Path("home").mkdir()
    profile = "active = 'mine'\n[profiles.mine]\n" * file.endswith(".toml")
    Path(file).write_text(f"{profile}PREFECT_API_URL='{prefect_api}'\n")
    monkeypatch.setenv("PREFECT_HOME", "home")
    with SyncPrefectClient(prefect_api) as client:
        before = len(client.read_flow_runs())
        assert in_a_new_process("trace", CHAT, "--strategies", "truncation")[0] == ["0", "True"]
        assert len(client.read_flow_runs()) == before + 1
