"""Show a run's progress in Prefect's UI."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.runtime import flow_run

from cachebench.run.background import repeating
from cachebench.run.schedule import Scheduler

_UPDATE_SECONDS = 2.0
_LAST_UPDATE_SECONDS = 10.0


@contextmanager
def in_the_ui(scheduler: Scheduler) -> Iterator[None]:
    """Update an artifact from a thread of its own, so that an API that is slow or failing holds up no trial."""
    attempt, total = flow_run.run_count, scheduler.plan.trials
    artifact: Any = None

    def show() -> None:
        nonlocal artifact
        done = scheduler.succeeded
        description = f"Attempt {attempt}: {done} of {total} done, {scheduler.status}"
        with suppress(Exception):
            if artifact is None:
                artifact = create_progress_artifact(100 * done / total, key="progress", description=description)
            else:
                update_progress_artifact(artifact, 100 * done / total, description=description)

    with repeating(show, _UPDATE_SECONDS, last=True, wait=_LAST_UPDATE_SECONDS):
        yield
