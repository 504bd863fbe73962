"""The executor for a run without Prefect: a pool, with the retries that Prefect's tasks would have."""

import gc
import logging
import multiprocessing
import random
import time
from collections.abc import Iterator
from concurrent import futures
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass

import cloudpickle

from cachebench.errors import CachebenchError, RunStopped, TransientFailure
from cachebench.run.plan import Job, Plan
from cachebench.run.schedule import Outcome
from cachebench.run.worker import attempt, become_worker, retry_delays, state_of
from cachebench.trial.controller import POLL_SECONDS

_WORKER_DIED = "a worker process died"


@dataclass(frozen=True)
class PoolExecutor:
    pool: futures.Executor
    capacity: int

    def submit(self, job: Job) -> futures.Future[Outcome]:
        try:
            return self.pool.submit(_with_retries, _PicklableJob(job))
        except BrokenProcessPool as error:
            failed = futures.Future[Outcome]()
            failed.set_exception(error)
            return failed

    def outcome(self, future: futures.Future[Outcome]) -> Outcome:
        try:
            return future.result()
        except BrokenProcessPool:
            return RunStopped(_WORKER_DIED)


@contextmanager
def pool_executor(plan: Plan) -> Iterator[PoolExecutor]:
    capacity = plan.experiment.concurrency
    pool: futures.Executor
    if plan.experiment.runner == "processes":
        # Not forked: this process has threads, whose locks a fork would copy while held.
        spawn = multiprocessing.get_context("spawn")
        pool = futures.ProcessPoolExecutor(capacity, spawn, initializer=_start_worker, initargs=gc.get_threshold())
    else:
        pool = futures.ThreadPoolExecutor(capacity)
    with pool:
        yield PoolExecutor(pool, capacity)


def _start_worker(*gc_threshold: int) -> None:
    become_worker()
    gc.set_threshold(*gc_threshold)
    logging.disable()


class _PicklableJob:
    """Sends a job to another process as Prefect would: plain pickle cannot take a strategy's builder."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def __getstate__(self) -> bytes:
        return bytes(cloudpickle.dumps(self.job))

    def __setstate__(self, pickled: bytes) -> None:
        self.job = cloudpickle.loads(pickled)


def _with_retries(sent: _PicklableJob) -> Outcome:
    delays, controller = retry_delays(sent.job), state_of(sent.job.launch).controller
    while True:
        try:
            return attempt(sent.job)
        except CachebenchError as error:
            if not delays or not isinstance(error, TransientFailure):
                return error
        until = time.monotonic() + delays.pop(0) * random.uniform(0.5, 1.5)
        while time.monotonic() < until and controller.stop_reason is None:
            time.sleep(POLL_SECONDS / 10)
