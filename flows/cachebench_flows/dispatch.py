"""Hand a plan's jobs to the task runner, no more at once than the concurrency allows."""

import queue
import time
from collections import deque
from contextlib import suppress
from typing import Any

from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.futures import PrefectFuture

from cachebench.errors import SeedFailed
from cachebench.run.execution import Progress
from cachebench.run.plan import Job
from cachebench.run.station import GRACE_SECONDS
from cachebench_flows.runners import task_runner
from cachebench_tasks.trial import with_retries

_POLL_SECONDS = 0.2
_ARTIFACT_SECONDS = 2.0


def dispatch(progress: Progress) -> None:
    """Submit a job only when a place is free, so that a stopped run leaves no queue to drain."""
    plan = progress.plan
    if not plan.jobs:
        return
    with task_runner(plan.experiment, len(plan.jobs)) as runner:
        window = _Window(progress)
        task, waiting = with_retries(plan.jobs[0]), deque(plan.jobs)
        try:
            while window.running or (waiting and progress.controller.stop_reason is None):
                if (
                    waiting
                    and len(window.running) < plan.experiment.concurrency
                    and not progress.controller.stop_reason
                ):
                    job = waiting.popleft()
                    window.add(job, runner.submit(task, {"job": job}))
                elif not window.collect():
                    break
        except BaseException:  # Prefect raises here when the run is cancelled.
            progress.controller.stop("cancelled", interrupt=True)
            while window.running and window.collect():
                pass
            raise
        window.publish()


class _Window:
    """The jobs in flight, and the progress artifact that follows them."""

    def __init__(self, progress: Progress) -> None:
        self.running: dict[int, tuple[Job, PrefectFuture[Any]]] = {}
        self._progress = progress
        self._ended: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._artifact: Any = create_progress_artifact(0.0, key="progress", description=self._description())
        self._published = time.monotonic()
        self._interrupted_at: float | None = None

    def add(self, job: Job, future: PrefectFuture[Any]) -> None:
        self.running[id(job)] = job, future
        future.add_done_callback(lambda _: self._ended.put(id(job)))

    def collect(self) -> bool:
        """Wait briefly for a job to end. Return False once an interrupt's grace has run out."""
        with suppress(queue.Empty):
            job, future = self.running.pop(self._ended.get(timeout=_POLL_SECONDS))
            self._progress.note(job, _error_of(future))
        now = time.monotonic()
        if self._progress.controller.interrupted:
            self._interrupted_at = self._interrupted_at or now
            # A trial that is waiting to retry has nothing to store, and is not waited for.
            return now - self._interrupted_at < GRACE_SECONDS
        if now - self._published > _ARTIFACT_SECONDS:
            self.publish()
        return True

    def publish(self) -> None:
        share = 100 * self._progress.done / self._progress.plan.trials
        update_progress_artifact(self._artifact, share, description=self._description())
        self._published = time.monotonic()

    def _description(self) -> str:
        progress = self._progress
        return f"{progress.done} of {progress.plan.trials} trials, {progress.spend}"


def _error_of(future: PrefectFuture[Any]) -> BaseException | None:
    try:
        outcome = future.result(raise_on_failure=False)
    except Exception as error:  # Its worker died.
        return SeedFailed(f"{type(error).__name__}: {error}")
    return outcome if isinstance(outcome, BaseException) else None
