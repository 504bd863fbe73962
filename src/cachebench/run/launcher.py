"""Carry out cell plans without Prefect: in a pool, with the retries that Prefect's tasks would have."""

import gc
import logging
import multiprocessing
import random
import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent import futures
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass

import cloudpickle

from cachebench.errors import CachebenchError, RunStopped, TransientFailure
from cachebench.records.journal import Spend
from cachebench.records.reading import Warn
from cachebench.run.cell import CellPlan
from cachebench.run.conclusion import RunResult, conclude
from cachebench.run.plan import Job, Plan, check_runner, plan_run
from cachebench.run.schedule import Outcome, Scheduler
from cachebench.run.worker import attempt, become_worker, retry_delays, state_of
from cachebench.settings.experiment import Experiment
from cachebench.trial.controller import POLL_SECONDS


class Launcher:
    """One run without Prefect, which may carry out several plans under one spend cap.

    Trials and forecasts run in other threads or processes, so the caller's may have a running event loop.
    """

    may_use_prefect = False

    def __init__(self, experiment: Experiment, warn: Warn) -> None:
        check_runner(experiment, prefect=self.may_use_prefect)
        self.run_id = uuid.uuid4().hex
        self._experiment = experiment
        self._warn = warn
        self._billed: list[Spend] = []

    @property
    def spent_usd(self) -> float:
        """Everything that counts against the cap."""
        return sum(spend.usd for spend in self._billed)

    def carry_out(self, cells: Sequence[CellPlan]) -> RunResult:
        plan = plan_run(self._experiment, cells, prefect=self._uses_prefect(cells), billed_earlier=self._billed)
        for warning in plan.warnings:
            self._warn(warning)
        try:
            return self._execute(plan)
        finally:
            self._billed = plan.billing.spends()

    def _uses_prefect(self, cells: Sequence[CellPlan]) -> bool:
        return False

    def _execute(self, plan: Plan) -> RunResult:
        scheduler = Scheduler(plan)
        scheduler.run(pool_executor)
        return conclude(scheduler)


@dataclass(frozen=True)
class PoolExecutor:
    pool: futures.Executor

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
            return RunStopped("a worker process died")


@contextmanager
def pool_executor(plan: Plan) -> Iterator[PoolExecutor]:
    at_once = plan.experiment.concurrency
    pool: futures.Executor
    if plan.experiment.runner == "processes":
        # Not forked: this process has threads, whose locks a fork would copy while held.
        spawn = multiprocessing.get_context("spawn")
        pool = futures.ProcessPoolExecutor(at_once, spawn, initializer=_start_worker, initargs=gc.get_threshold())
    else:
        pool = futures.ThreadPoolExecutor(at_once)
    with pool:
        yield PoolExecutor(pool)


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
