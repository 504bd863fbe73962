"""Carry out a plan without Prefect, with the retries that its tasks would have."""

import gc
import logging
import multiprocessing
import random
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool

import cloudpickle

from cachebench.errors import CachebenchError, TransientFailure
from cachebench.run.attempt import attempt, retry_delays
from cachebench.run.execution import Progress, RunResult, conclude, conducting
from cachebench.run.placement import waits
from cachebench.run.plan import Job, Plan
from cachebench.run.station import become_worker, station_of
from cachebench.trial.controller import POLL_SECONDS


def run_without_prefect(plan: Plan, watch: Callable[[Progress], None] = lambda _: None) -> RunResult:
    pool, at_once = _pool_for(plan)
    running: dict[Future[CachebenchError | None], Job] = {}
    with conducting(plan) as progress, pool:
        watch(progress)

        def collect() -> None:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                progress.note(running.pop(future), future.result())

        try:
            for job in plan.jobs:
                if len(running) == at_once:
                    collect()
                if progress.controller.stop_reason is None:
                    running[pool.submit(_with_retries, _Parcel(job))] = job
            while running:
                collect()
        except BrokenProcessPool:
            progress.controller.stop("a worker process died")
        except BaseException:
            progress.controller.stop("interrupted", interrupt=True)
            raise
    return conclude(progress)


def _pool_for(plan: Plan) -> tuple[Executor, int]:
    at_once = plan.experiment.concurrency
    if plan.experiment.runner == "processes":
        # Not forked: this process has threads, whose locks a fork would copy while held.
        spawn = multiprocessing.get_context("spawn")
        return ProcessPoolExecutor(at_once, spawn, initializer=_start_worker, initargs=gc.get_threshold()), at_once
    at_once = at_once if any(waits(cell.setup) for cell in plan.cells) else 1
    return ThreadPoolExecutor(at_once), at_once


def _start_worker(*gc_threshold: int) -> None:
    become_worker()
    gc.set_threshold(*gc_threshold)
    logging.disable()


class _Parcel:
    """Sends a job to another process as Prefect would: plain pickle cannot take a strategy's builder."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def __getstate__(self) -> bytes:
        return bytes(cloudpickle.dumps(self.job))

    def __setstate__(self, pickled: bytes) -> None:
        self.job = cloudpickle.loads(pickled)


def _with_retries(parcel: _Parcel) -> CachebenchError | None:
    job = parcel.job
    delays = retry_delays(job)
    while True:
        try:
            attempt(job)
            return None
        except CachebenchError as error:
            if not delays or not isinstance(error, TransientFailure):
                return error
        until = time.monotonic() + delays.pop(0) * random.uniform(0.5, 1.5)
        with station_of(job.launch) as station:
            while time.monotonic() < until and station.controller.stop_reason is None:
                time.sleep(POLL_SECONDS / 10)
