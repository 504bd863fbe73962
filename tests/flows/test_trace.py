import shutil
from pathlib import Path

import pytest

import cachebench
from cachebench_flows.trace import trace
from tests.flows.runs import Observed, deployed
from tests.support import ROOT, finish, records, spawn

CHAT = str(ROOT / "examples/support-chat.json")


def test_the_flow_maps_strategies_and_conversations_to_tasks_and_measures_what_the_library_does(prefect):
    seen = deployed(prefect, trace, tasks=3, logs=CHAT, strategies="truncation", budget=900)
    assert (seen.state, sorted(seen.tasks)) == ("Completed", ["none seed 1", "summary", "truncation seed 1"])
    assert "truncation" in seen.artifacts["verdict"].data
    cachebench.trace(CHAT, strategies="truncation", budget=900, results="library")
    by_flow, by_library = (
        {(one.cell.id, one.strategy, tuple(call.input for call in one.calls)) for one in records(place)}
        for place in (Path("results", str(seen.run.id)), "library")
    )
    assert by_flow == by_library


@pytest.mark.parametrize(
    ("parameters", "message"),
    [({"logs": " "}, "logs is empty"), ({"logs": CHAT, "settings": {"repeats": 2}}, "this flow does not use it")],
)
def test_bad_parameters_are_named(prefect, parameters, message):
    assert message in deployed(prefect, trace, **parameters).message


@pytest.mark.ops
def test_tune_runs_on_a_configured_server_and_sends_it_no_conversation(cli, prefect):
    shutil.copy(CHAT, "chat.json")
    assert cli("tune", "chat.json", "--strategies", "truncation", "--budget", 900).code == 0
    seen = Observed(prefect, tasks=3)
    assert (seen.state, seen.run.parameters) == ("Completed", {"planned": "<Planned>"})


@pytest.mark.ops
def test_a_commands_plan_runs_in_other_processes(prefect):
    flags = ["--strategies=truncation", "--runner=processes", "--concurrency=1", "--results=results"]
    result = finish(spawn("trace", CHAT, *flags), timeout=600)
    assert (result.code, [record.status for record in records()]) == (0, ["completed"] * 2), result.err
