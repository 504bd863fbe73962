"""The task that carries out one trial."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from prefect import Task, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.concurrency.sync import concurrency

from cachebench.analysis.measurement import Measurement
from cachebench.analysis.verdict import usd
from cachebench.errors import TransientFailure
from cachebench.run.attempt import attempt, retry_delays
from cachebench.run.plan import Job


def _failed_in_passing(task: Any, task_run: Any, state: Any) -> bool:
    return isinstance(state.data, TransientFailure)


# Prefect caches and persists nothing here: the store alone decides what is done.
@task(
    name="trial",
    task_run_name="{job.name}",
    cache_policy=NO_CACHE,
    persist_result=False,
    retry_condition_fn=_failed_in_passing,
    retry_jitter_factor=0.5,
)
def trial(job: Job) -> None:
    """Run one strategy on one seed, and store its record."""
    with _slot(job.cell.setup.operation.concurrency_limit):
        measurement = attempt(job)
    logger = get_run_logger()
    logger.info("%s: %s", job.name, _outcome(measurement))
    if measurement.throttled or measurement.reconnected:
        logger.warning(
            "%s: throttled %d times, reconnected %d times, waited %.1f s",
            *(job.name, measurement.throttled, measurement.reconnected, measurement.waited_seconds),
        )


def with_retries(job: Job) -> Task[[Job], None]:
    """Return the task with the retries that `job`'s settings ask for."""
    delays = retry_delays(job)
    return trial.with_options(retries=len(delays), retry_delay_seconds=delays or 0)


def _slot(limit: str | None) -> AbstractContextManager[None]:
    return concurrency(limit, occupy=1, strict=True) if limit else nullcontext()


def _outcome(measurement: Measurement) -> str:
    figures = measurement.metrics
    if figures is None:
        return f"overflowed ({measurement.error})"
    fit = ", over the window" if measurement.disqualified else ""
    return f"scored; {usd(figures.seed_usd or 0)}, {figures.facts_kept:g} of {figures.facts_total} facts kept{fit}"
