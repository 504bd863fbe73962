"""Where a flow's trials run."""

import logging
from typing import Any

from prefect.task_runners import ProcessPoolTaskRunner, TaskRunner, ThreadPoolTaskRunner

from cachebench.run.station import become_worker
from cachebench.settings.experiment import Experiment


def dask_setup(worker: object) -> None:
    """Dask calls this in each worker of the local cluster."""
    become_worker()


def task_runner(experiment: Experiment, jobs: int) -> TaskRunner[Any]:
    at_once = min(experiment.concurrency, jobs)
    if experiment.runner == "threads":
        return ThreadPoolTaskRunner(max_workers=at_once)
    if experiment.runner == "processes":
        return ProcessPoolTaskRunner(max_workers=at_once)
    from prefect_dask.task_runners import DaskTaskRunner

    if experiment.dask_address:
        return DaskTaskRunner(address=experiment.dask_address)
    # Named, because Dask otherwise finds its own address by way of a public one.
    local = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL, "preload": [__name__]}
    workers = min(at_once, 2)
    return DaskTaskRunner(cluster_kwargs={"n_workers": workers, "threads_per_worker": -(-at_once // workers), **local})
