import json
import subprocess
from pathlib import Path

import pytest

from cachebench.reference.session_store import SessionStore
from cachebench.strategies import hooks
from cachebench.strategies.maf import media
from tests.support import CACHEBENCH


def run(cli, *flags):
    result = cli("capabilities", "--no-prefect", *flags)
    return result.code, {record["scenario"]: record for record in map(json.loads, result.out.splitlines())}


@pytest.mark.parametrize("flags", ["", "--stream", "--session-mode roundtrip --history-mode incremental"])
def test_all_seventeen_pass(cli, flags):
    code, found = run(cli, *flags.split())
    assert (code, len(found), {record["passed"] for record in found.values()}) == (0, 17, {True})
    assert {(record["record_type"], record["evidence"]) for record in found.values()} == {
        ("cachebench_capability", "offline_simulated")
    }
    assert found["media_select_pdf"]["configuration"]["selector"] == "host"
    assert found["interrupted_stream"]["configuration"]["stream"] is True


async def losing_state(self, session_id, data, *, lease=None):
    self.events += ["save_attempt", "committed"]
    self.put(session_id, data | {"state": {}})


async def describing_nothing(content, message):
    return None


@pytest.mark.parametrize(
    ("scenario", "damage", "failing"),
    [
        ("fenced", ("setattr", SessionStore, "save", losing_state), {"history_committed", "host_state_retained"}),
        ("stale", ("setattr", SessionStore, "save", losing_state), {"expected_error", "commit_outcome", "ordering"}),
        (
            "migrate",
            ("setattr", SessionStore, "migrate", lambda self, data: data),
            {"expected_error", "no_model_retry"},
        ),
        (
            "media_describe",
            ("setitem", hooks.MEDIA_HOOKS, "describe", describing_nothing),
            {"excluded_turns", "description_input"},
        ),
        (
            "media_select_pdf",
            ("setattr", media, "_hold_other_media", lambda messages: None),
            {"rejected_media_preserved"},
        ),
        (
            "result_rewrite",
            ("setitem", hooks.RESULT_HOOKS, "preserve", lambda result, text: False),
            {"shortened_only_when_authorized"},
        ),
        (
            "result_invalid",
            ("setitem", hooks.RESULT_HOOKS, "invalid", hooks.rewrite_sole_text),
            {"invalid_rewrite_rejected"},
        ),
    ],
)
def test_the_checks_fail_when_the_store_or_the_hook_is_broken(cli, monkeypatch, scenario, damage, failing):
    getattr(monkeypatch, damage[0])(*damage[1:])
    code, found = run(cli, "--scenario", scenario)
    assert code == 1
    assert failing <= {name for name, passed in found[scenario]["checks"].items() if not passed}


@pytest.mark.ops
def test_the_flow_has_a_task_for_each_scenario_and_fails_with_one(cli, prefect, monkeypatch):
    monkeypatch.setitem(hooks.MEDIA_HOOKS, "describe", describing_nothing)
    result = cli("capabilities", "--output", "out/found.jsonl")
    assert (result.code, result.out, "16 of 17" in result.err) == (1, "", True)
    assert len(Path("out/found.jsonl").read_text().splitlines()) == 17


def test_the_output_must_be_new_and_is_never_read_as_cost_records(cli):
    assert cli("capabilities", "--no-prefect", "--scenario", "branch", "--output", "c.jsonl").code == 0
    written = Path("c.jsonl").read_text()
    assert cli("capabilities", "--output", "c.jsonl").refused("new file")
    assert (Path("c.jsonl").read_text(), cli("report", "c.jsonl").code) == (written, 2)
    assert cli("capabilities", "--scenario", "interrupted_stream").refused("--stream")


def test_the_references_program_name_runs_it():
    command = [f"{CACHEBENCH}_capabilities", "--scenario", "branch", "--no-prefect"]
    assert json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["passed"]
