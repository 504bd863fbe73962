"""The task that carries out one trial."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from prefect import Task, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.concurrency.asyncio import ConcurrencySlotAcquisitionError
from prefect.concurrency.sync import concurrency

from cachebench.analysis.measurement import Measurement, measure
from cachebench.english import dollars
from cachebench.errors import RunStopped, TransientFailure
from cachebench.records.schema import Record
from cachebench.run.plan import Job
from cachebench.run.worker import attempt, retry_delays


def _is_transient(task: Any, task_run: Any, state: Any) -> bool:
    return isinstance(state.data, TransientFailure)


# Prefect caches and persists nothing here: the store alone decides what is done.
@task(
    name="trial",
    task_run_name="{job.name}",
    cache_policy=NO_CACHE,
    persist_result=False,
    retry_condition_fn=_is_transient,
    retry_jitter_factor=0.5,
)
def trial(job: Job) -> Record:
    """Run one strategy on one seed, and store its record. If the strategy crashes, so does the task."""
    with _slot(job.cell.setup.operation.concurrency_limit):
        record = attempt(job)
    logger, measurement = get_run_logger(), measure(record, record.prices)
    logger.info("%s: %s", job.name, _outcome(measurement))
    if measurement.throttled or measurement.reconnected:
        logger.warning(
            "%s: throttled %d times, reconnected %d times, waited %.1f s",
            *(job.name, measurement.throttled, measurement.reconnected, measurement.waited_seconds),
        )
    return record


def with_retries(job: Job) -> Task[[Job], Record]:
    """Return the task with the retries that `job`'s settings ask for."""
    delays = retry_delays(job)
    return trial.with_options(retries=len(delays), retry_delay_seconds=delays or 0)


@contextmanager
def _slot(limit: str | None) -> Iterator[None]:
    """Hold a slot of a global limit. Once it is held, a failure of Prefect's API does not end the paid trial."""
    held = ExitStack()
    try:
        if limit:
            held.enter_context(concurrency(limit, occupy=1, strict=True, raise_on_lease_renewal_failure=False))
    except Exception as error:
        if isinstance(error, ConcurrencySlotAcquisitionError) and error.__cause__ is None:
            raise RunStopped(f"there is no global concurrency limit {limit!r}: create it in Prefect") from None
        raise TransientFailure(f"Prefect gave no slot of {limit!r} ({type(error).__name__})") from None
    try:
        yield
    finally:
        with suppress(Exception):  # A lease that is not given back expires.
            held.close()


def _outcome(measurement: Measurement) -> str:
    metrics = measurement.metrics
    if metrics is None:
        return f"overflowed ({measurement.error})"
    fit = ", over the window" if measurement.disqualified else ""
    return f"scored; {dollars(metrics.seed_usd or 0)}, {metrics.facts_kept:g} of {metrics.facts_total} facts kept{fit}"
