import os
from pathlib import Path

import pytest

from cachebench.run.plan import plan_cell, plan_run
from cachebench.run.tracing import Traces
from cachebench.settings.experiment import Experiment
from cachebench.settings.traces import TraceSettings
from tests.support import PRICES


@pytest.mark.parametrize(
    ("settings", "cores", "placement"),
    [
        ({}, 3, ("processes", 3)),
        ({}, 64, ("processes", 4)),
        ({}, 1, ("threads", 1)),
        ({"repeats": 1}, 3, ("threads", 1)),
        ({"runner": "threads"}, 3, ("threads", 1)),
        ({"results": "memory://results"}, 3, ("threads", 1)),
        ({"provider": "openai:m", **PRICES}, 3, ("threads", 4)),
    ],
)
def test_only_a_large_simulated_run_goes_to_processes_unasked(monkeypatch, serve, settings, cores, placement):
    serve()
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores), raising=False)
    experiment = Experiment.parse({"strategies": "truncation", "repeats": 100} | settings)
    placed = plan_run(experiment, [plan_cell(experiment, "run")], prefect=False).experiment
    assert (placed.runner, placed.concurrency) == placement


def test_a_short_conversation_in_a_large_window_starts_no_processes(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(4), raising=False)
    experiment = Experiment.parse({"strategies": "truncation,digest", "context_window": 1_000_000})
    chat = str(Path(__file__).parents[2] / "examples/support-chat.json")
    traces = Traces.read([chat], experiment, TraceSettings(), given={"context_window"}, warn=print)
    cell = traces.plan(traces.experiment, "run", offline=True)
    assert plan_run(traces.experiment, [cell], prefect=False).experiment.runner == "threads"
