"""Run flows against the tests' Prefect server, and read back what its UI would show."""

import os
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

from prefect.client.schemas.filters import ArtifactFilter, FlowRunFilter, LogFilter
from prefect.client.schemas.sorting import FlowRunSort
from prefect.flow_engine import run_flow

from cachebench.errors import CachebenchError
from cachebench.settings.simulator import SimulatorSettings
from cachebench.simulator.engine import Simulator
from cachebench.simulator.profile import profile_for
from cachebench_agent.recording.log import LogWriter
from cachebench_cli.prefect_server import flush
from scripts import sample_logs
from tests.support import SMALL, TINY, eventually

# A small cell, as the benchmark flow's parameters.
SETTINGS = {
    name: value
    for name, value in (SMALL | TINY).items()
    if name not in ("strategies", "repeats", "context_window", "fill", "results", "format")
}
CELL = {"strategies": "none", "repeats": 2, "context_window": 12_000, "fills": [0.4], "settings": SETTINGS}
CLEAN_DAY, BROKEN_DAY = "2026-09-01", "2026-09-02"


def two_days_of_logs(folder):
    """Write four conversations a day. On the second day, the agent begins to put the time in its instructions."""
    profile = profile_for(sample_logs.MODEL, SimulatorSettings(), tokenizer="estimator", reply_tokens=0, token_scale=1)
    provider = Simulator(profile)
    # The script dates its mended agent a week later than its broken one.
    for day, first, fixed, days_earlier in ((CLEAN_DAY, 0, True, 7), (BROKEN_DAY, 4, False, 0)):
        log = LogWriter(folder / f"{day}.jsonl")
        with patch.object(sample_logs, "START", sample_logs.START - timedelta(days=days_earlier)):
            for number in range(first, first + 4):
                sample_logs.converse(number, provider, log, fixed=fixed)
    return folder


class Observed:
    """A flow run, by default the newest. Given a number of `tasks`, wait until that many have ended."""

    def __init__(self, client, tasks=0, run_id=None):
        flush()
        run_id = run_id or client.read_flow_runs(sort=FlowRunSort.START_TIME_DESC, limit=1)[0].id
        self.run, only = client.read_flow_run(run_id), {"any_": [run_id]}
        self.state, self.message = self.run.state.name, self.run.state.message

        def ended():
            found = client.read_task_runs(flow_run_filter=FlowRunFilter(id=only))
            return len(found) == tasks and all(task.state.is_final() for task in found) and found

        self.tasks = {task.name: task for task in eventually(ended)} if tasks else {}
        self.logs = [log.message for log in client.read_logs(LogFilter(flow_run_id=only))]
        found = client.read_artifacts(artifact_filter=ArtifactFilter(flow_run_id=only))
        self.all_artifacts = sorted((one for one in found if one.key), key=lambda one: one.created)
        self.artifacts = {one.key: one for one in self.all_artifacts}


def deployed(client, flow, tasks=0, **parameters):
    """Run `flow` from a deployment, as a worker would, but in this process."""
    deployment = client.create_deployment(
        client.create_flow(flow),
        "test",
        parameter_openapi_schema=flow.parameters.model_dump_for_openapi(),
        enforce_parameter_schema=True,
    )
    run = client.create_flow_run_from_deployment(
        deployment, parameters={"results": str(Path("results").resolve())} | parameters
    )
    # A worker's temporary folder is no place for results, unless it is also the home folder.
    with suppress(CachebenchError), patch.dict(os.environ, HOME=str(Path.cwd())):
        run_flow(flow, flow_run=run, parameters=run.parameters)
    return Observed(client, tasks, run.id)
