import os
import signal
from pathlib import Path

import psutil
import pytest

from cachebench.run.plan import plan_cell, plan_run
from cachebench.settings.experiment import Experiment
from tests.support import COMPOSED, PRICES, ROOT, eventually, finish, records, scores_of, small_cell, spawn


def spawn_apart(*arguments, **settings):
    return spawn("live", *arguments, "--no-prefect", *small_cell(runner="processes", concurrency=2, **settings))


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
    result = finish(spawn_apart(results="apart", **arguments))
    assert list(map(scores_of, result.rows.values())) == list(map(scores_of, live(**arguments).rows.values()))
    assert [line for line in result.err.splitlines() if "trials" not in line] == []
    assert [path.name for path in Path("apart").iterdir() if path.name.startswith(".")] == []


@pytest.mark.parametrize("stop", [lambda run: os.killpg(run.pid, signal.SIGINT), lambda run: run.kill()])
def test_workers_stop_with_their_parent_and_keep_what_was_paid_for(serve, stop):
    def hold_after_ten(seen):
        if seen.number > 10:
            eventually(lambda: not any(map(is_running, workers)) and run.poll() is not None)

    server, workers = serve(intercept=hold_after_ten), []
    run = spawn_apart("openai:m", repeats=50)
    eventually(lambda: len(server.seen) == 12)
    workers += psutil.Process(run.pid).children()
    spent = server.totals["input_tokens"]
    stop(run)
    result = finish(run)
    assert ("Traceback" in result.err, len(server.seen)) == (False, 12)
    assert sum(call.input or 0 for record in records() for call in record.calls) == spent
    eventually(lambda: not any(map(is_running, workers)))


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
