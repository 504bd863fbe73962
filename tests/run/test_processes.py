import os
from pathlib import Path

import pytest

from cachebench.run.plan import plan_cell, plan_run
from cachebench.settings.experiment import Experiment
from tests.support import COMPOSED, PRICES, ROOT, finish, scores_of, small_cell, spawn


@pytest.mark.parametrize(
    ("settings", "cores", "placement"),
    [
        ({}, 3, ("processes", 3)),
        ({}, 64, ("processes", 4)),
        ({}, 1, ("threads", 4)),
        ({"repeats": 1}, 3, ("threads", 4)),
        ({"runner": "threads"}, 3, ("threads", 4)),
        ({"results": "memory://results"}, 3, ("threads", 4)),
        ({"provider": "openai:m", **PRICES}, 3, ("threads", 4)),
    ],
)
def test_only_a_large_simulated_run_goes_to_processes_unasked(monkeypatch, serve, settings, cores, placement):
    serve()
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores), raising=False)
    experiment = Experiment.parse({"strategies": "truncation", "repeats": 100} | settings)
    placed = plan_run(experiment, [plan_cell(experiment, "run")], prefect=False).experiment
    assert (placed.runner, placed.concurrency) == placement


def test_processes_give_the_same_table_quietly(live):
    arguments = {"strategies": f"context_window,{COMPOSED},{ROOT}/examples/observation_masking.py:build"}
    result = finish(spawn("live", "--no-prefect", *small_cell(runner="processes", results="apart", **arguments)))
    assert list(map(scores_of, result.rows.values())) == list(map(scores_of, live(**arguments).rows.values()))
    assert [line for line in result.err.splitlines() if "trials" not in line] == []
    assert [path.name for path in Path("apart").iterdir() if path.name.startswith(".")] == []
