"""The scheduler: admit a trial under the cap, claim it, hand it to an executor, and note how it ends."""

import queue
import random
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, Protocol

from cachebench.errors import RunStopped, StoreError
from cachebench.records.schema import Record
from cachebench.run.budget import Budget
from cachebench.run.claims import CAP_REACHED, SharedRunState
from cachebench.run.plan import Job, Plan
from cachebench.run.worker import GRACE_SECONDS, RecordNotSaved, WorkerState, scheduling_here
from cachebench.secrets import mask
from cachebench.trial.controller import POLL_SECONDS

type Outcome = Record | BaseException


class Future(Protocol):
    def add_done_callback(self, fn: Callable[[Any], None], /) -> None: ...


class Executor(Protocol):
    """Where jobs run: Prefect's task runner, or a plain pool. It retries transient failures."""

    def submit(self, job: Job) -> Future: ...

    def outcome(self, future: Any) -> Outcome:
        """Return the record or the error of a job that has ended."""


class Scheduler:
    """Carries out one plan. Another thread may read its counts, to show progress."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.failures: dict[Job, str] = {}
        self.unsaved: list[RecordNotSaved] = []
        self.stop_reason: str | None = None
        self.budget = Budget(plan.experiment, plan.billing)
        self._state = SharedRunState(plan)
        self._controller = self._state.controller
        self._waiting = deque(plan.jobs)
        self._running: dict[Job, Future] = {}
        self._ended: queue.SimpleQueue[Job] = queue.SimpleQueue()
        self._interrupted_at: float | None = None

    @property
    def succeeded(self) -> int:
        """How many trials have a result, from this run or another, other than a crash of their strategy."""
        return len(self.plan.billing.done) - len(self.plan.billing.crashes)

    @property
    def failed(self) -> int:
        billing = self.plan.billing
        return len(billing.crashes) + sum(job.trial not in billing.done for job in list(self.failures))

    @property
    def missing(self) -> list[Job]:
        return [job for job in self.plan.jobs if job.trial not in self.plan.billing.done]

    @property
    def status(self) -> str:
        """What follows the count of trials in a line of progress."""
        is_waiting = not self._running and bool(self._state.other_runs)
        failed, waiting = f"{self.failed} failed, ", ", waiting for another run on the same results"
        return failed * bool(self.failed) + self.plan.billing.in_words + waiting * is_waiting

    def run(
        self,
        open_executor: Callable[[Plan], AbstractContextManager[Executor]],
        on_start: Callable[[], None] | None = None,
    ) -> None:
        """Run the plan's jobs. Each is submitted only when there is room, so a stop leaves no queue to drain."""
        if not self._waiting:
            return
        here = WorkerState(self._controller, self._state.add_spend)
        with scheduling_here(self.plan.launch, here), self._state.synced(), open_executor(self.plan) as executor:
            try:
                if on_start:
                    on_start()
                while (self._running or self._can_start) and not self._grace_is_over():
                    has_room = len(self._running) < self.plan.experiment.concurrency
                    if not (self._can_start and has_room and self._start_one(executor)):
                        self._collect(executor)
            except BaseException as error:  # Prefect raises here when the run is cancelled.
                self._controller.stop(
                    "interrupted" if type(error) is KeyboardInterrupt else "cancelled", interrupt=True
                )
                while self._running and not self._grace_is_over():
                    self._collect(executor)
                raise
            self.stop_reason = self.stop_reason or self._controller.stop_reason

    @property
    def _can_start(self) -> bool:
        return bool(self._waiting) and not (self.stop_reason or self._controller.stop_reason)

    def _start_one(self, executor: Executor) -> bool:
        """Return False if no trial can start until one ends, here or in another run."""
        if not (candidates := list(self._candidates())):
            return not self._waiting
        job = next(filter(self._fits, candidates), None)
        if job is None:
            if self._can_start and not self._running and not self._state.other_runs:
                self.stop_reason = CAP_REACHED
            return not self._can_start
        try:
            # Another run may have taken the trial, or the money, since the last look.
            is_ours = self._state.claim(job.trial) and self._fits(job)
        except StoreError as error:
            is_ours, self.stop_reason = False, str(error)
        if not is_ours or not self._can_start:
            self._release(job)
            if job.trial not in self.plan.billing.done:
                time.sleep(random.uniform(0, self._state.poll_seconds))  # So that two runs do not collide again.
            return True
        self._waiting.remove(job)
        self.plan.billing.latest.pop(job.trial, None)
        self._running[job] = executor.submit(job)
        self._running[job].add_done_callback(lambda _: self._ended.put(job))
        return True

    def _candidates(self) -> Iterator[Job]:
        """Yield the free trials of the first seed that has any. Later seeds wait, so that strategies stay paired."""
        done = self.plan.billing.done
        while self._waiting and self._waiting[0].trial in done:
            self._waiting.popleft()
        first = None
        for job in self._waiting:
            if not self._state.is_taken(job.trial) and job.trial not in done:
                first = first or job
                if (job.cell is not first.cell) or job.seed != first.seed:
                    return
                yield job

    def _fits(self, job: Job) -> bool:
        if not self._can_start:
            return False
        other_runs = self._state.other_runs
        held = self.budget.hold(
            job, self._running, sum(claims.held_usd for claims in other_runs) if other_runs else None
        )
        if held is not None:
            self._state.held_usd = held
        return held is not None

    def _collect(self, executor: Executor) -> None:
        """Wait briefly for a job to end."""
        try:
            job = self._ended.get(timeout=POLL_SECONDS)
        except queue.Empty:
            if self._running and all(map(self.budget.is_hopeless, self._running)):
                self._controller.stop(CAP_REACHED)
            return
        outcome, billing = executor.outcome(self._running.pop(job)), self.plan.billing
        if isinstance(outcome, Record):
            billing.add_record(outcome, billing.location_of[job.trial])
            self.budget.note_completed(job)
        elif isinstance(outcome, RecordNotSaved):
            # Let running trials finish. Their records are saved elsewhere, so the money spent on them is not wasted.
            billing.add(outcome.spend)
            self.unsaved.append(outcome)
            self.stop_reason = self.stop_reason or self._controller.stop_reason or str(outcome)
        elif isinstance(outcome, RunStopped):
            self._controller.stop(str(outcome))
        else:
            self.failures[job] = mask(str(outcome) or type(outcome).__name__)
        self._release(job, reread=not isinstance(outcome, Record))

    def _release(self, job: Job, *, reread: bool = False) -> None:
        if not self._running:
            self._state.held_usd = 0.0
        self._state.release(job.trial, reread=reread)

    def _grace_is_over(self) -> bool:
        """Whether to stop waiting after an interrupt. A trial still going by then is only waiting to retry."""
        if not self._controller.interrupted:
            return False
        self._interrupted_at = self._interrupted_at or time.monotonic()
        return time.monotonic() - self._interrupted_at > GRACE_SECONDS
