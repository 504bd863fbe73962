"""Carry out one job: run its trial and store the record. This is all that a task does."""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

from cachebench.analysis.measurement import Measurement, measure
from cachebench.errors import StoreError
from cachebench.providers.faults import redact
from cachebench.records.schema import Record
from cachebench.records.store import Store
from cachebench.run.plan import DEFAULT_FOLDER, Job
from cachebench.run.station import become_worker, station_of
from cachebench.trial.trial import run_trial

_SAVE_ATTEMPTS = 3


def attempt(job: Job) -> Measurement:
    """Return the trial's figures, or raise why it has none. Whatever was paid for is stored first."""
    setup = job.cell.setup
    with station_of(job.launch) as station:
        controller = station.controller
        controller.check()
        if station.board:
            become_worker()
            if record := _already_done(job):
                return measure(record, setup.prices)
        result = run_trial(setup, job.strategy, job.seed, controller)
        if result.record.calls or result.record.status != "stopped":
            try:
                _save(result.record, job.cell.results, setup.operation.retry_delay)
            except StoreError as error:
                controller.stop(str(error))
                raise
    if result.error is not None:
        raise result.error
    return measure(result.record, setup.prices)


def retry_delays(job: Job) -> list[float]:
    """Return the seconds to wait before each further attempt at a trial that failed in passing."""
    operation = job.cell.setup.operation
    return [min(5 * operation.retry_delay * 2**retry, 300) for retry in range(min(operation.trial_attempts, 50) - 1)]


def _already_done(job: Job) -> Record | None:
    """A scheduler runs a task again if its worker died, even after the record was stored."""
    only = replace(job.cell, entries=(job.strategy,), seeds=(job.seed,))
    found = Store(only.results).read(lambda _: None, trial=(only.setup.cell.id, job.strategy.name, job.seed))
    return next((one for one in found if isinstance(one, Record) and one.done and only.wants(one)), None)


def _save(record: Record, results: str, retry_delay: float) -> None:
    for number in range(1, _SAVE_ATTEMPTS + 1):
        try:
            Store(results).save(record)
            return
        except Exception as error:  # Each fsspec backend has its own errors.
            cause = redact(str(error))
            time.sleep(retry_delay * (number < _SAVE_ATTEMPTS))
    raise StoreError(f"a record could not be written to {redact(results)} ({cause}); {_rescue(record)}")


def _rescue(record: Record) -> str:
    for folder in (Path(DEFAULT_FOLDER, "unsaved"), Path(tempfile.gettempdir(), "cachebench-unsaved")):
        try:
            Store(str(folder)).save(record)
        except OSError:
            continue
        return f"unsaved records are in {folder.resolve()}: add them to the results, then resume"
    return f"nor could it be kept on this machine, so here it is: {record.to_line()}"
