"""The executor for a flow: each job becomes a task, on the task runner that was asked for."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from prefect import Task
from prefect.futures import PrefectFuture
from prefect.task_runners import ProcessPoolTaskRunner, TaskRunner, ThreadPoolTaskRunner

from cachebench.errors import SeedFailed
from cachebench.records.schema import Record
from cachebench.run.plan import Job, Plan
from cachebench.run.schedule import Outcome
from cachebench.run.worker import become_worker
from cachebench.settings.experiment import Experiment
from cachebench_tasks.trial import with_retries


@dataclass(frozen=True)
class TaskExecutor:
    runner: TaskRunner[Any]
    task: Task[[Job], Record]

    def submit(self, job: Job) -> PrefectFuture[Any]:
        future: PrefectFuture[Any] = self.runner.submit(self.task, {"job": job})
        return future

    def outcome(self, future: PrefectFuture[Any]) -> Outcome:
        try:
            outcome: Outcome = future.result(raise_on_failure=False)
        except Exception as error:  # Its worker died.
            return SeedFailed(f"{type(error).__name__}: {error}")
        return outcome


@contextmanager
def task_executor(plan: Plan) -> Iterator[TaskExecutor]:
    at_once = min(plan.experiment.concurrency, len(plan.jobs))
    with _task_runner(plan.experiment, at_once) as runner:
        yield TaskExecutor(runner, with_retries(plan.jobs[0]))


def dask_setup(worker: object) -> None:
    """Dask calls this in each worker of the local cluster."""
    become_worker()


def _task_runner(experiment: Experiment, at_once: int) -> TaskRunner[Any]:
    if experiment.runner == "threads":
        return ThreadPoolTaskRunner(max_workers=at_once)
    if experiment.runner == "processes":
        return ProcessPoolTaskRunner(max_workers=at_once)
    from prefect_dask.task_runners import DaskTaskRunner

    if experiment.dask_address:
        return DaskTaskRunner(address=experiment.dask_address)
    # Without a host, Dask finds its own address by opening a socket towards a public one.
    local = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL, "preload": [__name__]}
    workers = min(at_once, 2)
    return DaskTaskRunner(cluster_kwargs={"n_workers": workers, "threads_per_worker": -(-at_once // workers), **local})
