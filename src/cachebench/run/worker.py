"""Carry out one job, in whichever process it was sent to: run its trial, journal its spend, store its record."""

import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from cachebench.errors import StoreError
from cachebench.records.journal import Journal, Spend
from cachebench.records.schema import Record
from cachebench.records.store import Store, cause_of
from cachebench.run.background import repeating
from cachebench.run.billing import is_result
from cachebench.run.plan import Job, Launch
from cachebench.strategies.crashes import StrategyCrashed
from cachebench.trial.controller import RunController
from cachebench.trial.trial import run_trial

# After an interrupt, running trials get this long to store their partial records.
GRACE_SECONDS = 3.0
_SAVE_ATTEMPTS = 3


class RecordNotSaved(StoreError):
    """The store did not take a record. It is in the folder `kept_in`, or else it was printed."""

    def __init__(self, message: str, spend: Spend, kept_in: str | None) -> None:
        super().__init__(message, spend, kept_in)  # All of them, so that it can be pickled.
        self.spend = spend
        self.kept_in = kept_in

    def __str__(self) -> str:
        return str(self.args[0])


@dataclass(frozen=True)
class WorkerState:
    """What one process knows of a launch.

    `add_spend` is set only in the scheduler's process. Other processes report their spend through the journal.
    """

    controller: RunController = field(default_factory=RunController)
    add_spend: Callable[[Spend], None] | None = None


# Jobs carry only their launch's id, since they may be sent to another process.
_states: dict[str, WorkerState] = {}


def state_of(launch: Launch) -> WorkerState:
    return _states.setdefault(launch.id, WorkerState())


@contextmanager
def scheduling_here(launch: Launch, state: WorkerState) -> Iterator[None]:
    _states[launch.id] = state
    try:
        yield
    finally:
        # A thread that is still waiting to retry must find the run stopped.
        state.controller.stop("the run has ended")
        _states[launch.id] = WorkerState(state.controller, lambda _: None)


def attempt(job: Job) -> Record:
    """Return the trial's record, or raise why it has no result. Whatever was paid for is stored first."""
    state, store = state_of(job.launch), Store(job.cell.results)
    state.controller.check()
    if state.add_spend:
        record = _run_and_store(job, state, store)
    else:
        become_worker()
        with _obeying_the_scheduler(job.launch, state.controller, store):
            state.controller.check()
            record = _already_done(job, store) or _run_and_store(job, state, store)
    if record.status == "crashed":
        raise StrategyCrashed(record.error)
    return record


def retry_delays(job: Job) -> list[float]:
    """Return the seconds to wait before each further attempt at a trial that had a transient failure."""
    operation = job.cell.setup.operation
    return [min(5 * operation.retry_delay * 2**retry, 300) for retry in range(min(operation.trial_attempts, 50) - 1)]


def _run_and_store(job: Job, state: WorkerState, store: Store) -> Record:
    setup, trial, journal = job.cell.setup, job.trial, Journal(store)
    spend = Spend(uuid.uuid4().hex, setup.run_id, trial.cell, setup.cell.evidence, *trial[1:])

    def write_spend() -> None:
        # The trial goes on if the store is down. The error is reported when its record cannot be saved.
        with suppress(Exception):
            journal.write_spend(spend)

    def pay(usd: float) -> None:
        nonlocal spend
        spend = replace(spend, calls=spend.calls + 1, usd=spend.usd + usd)
        write_spend()
        if state.add_spend:
            state.add_spend(spend)

    write_spend()  # Create the journal entry now, so that a disk that fills up later cannot lose the spend.
    with state.controller.charging((trial.cell, trial.strategy, trial.seed), pay):
        result = run_trial(setup, job.strategy, job.seed, state.controller)
    record = result.record.model_copy(update={"attempt": spend.attempt})
    if record.calls or record.status != "stopped":
        _save(record, store, job)
    journal.remove_spend(spend.attempt)
    if result.error is not None and not record.done:
        raise result.error
    return record


def _already_done(job: Job, store: Store) -> Record | None:
    """Return the job's stored result, if any. Dask runs a task again if its worker died, even after it was stored."""
    only = replace(job.cell, entries=(job.strategy,), seeds=(job.seed,))
    found = store.own_records(trial=(job.trial.cell, job.strategy.name, job.seed))
    return next((one for one in found if is_result(one) and only.wants(one)), None)


def _save(record: Record, store: Store, job: Job) -> None:
    for number in range(1, _SAVE_ATTEMPTS + 1):
        try:
            store.save(record)
            return
        except Exception as error:  # Each fsspec backend has its own errors.
            cause = cause_of(error)
            time.sleep(job.cell.setup.operation.retry_delay * (number < _SAVE_ATTEMPTS))
    message = f"a record could not be written to {store.name} ({cause})"
    raise RecordNotSaved(message, Spend.of(record), _rescue(record, job.launch))


def _rescue(record: Record, launch: Launch) -> str | None:
    """Keep `record` in another folder and return that, or as a last resort print it."""
    with suppress(OSError):
        Store(launch.unsaved_folder).save(record)
        return str(Path(launch.unsaved_folder).resolve())
    with suppress(OSError):
        Store(folder := str(Path(tempfile.gettempdir(), "cachebench-unsaved"))).save(record)
        return folder
    sys.stderr.write(f"{record.to_line()}\n")
    sys.stderr.flush()
    return None


@contextmanager
def _obeying_the_scheduler(launch: Launch, controller: RunController, store: Store) -> Iterator[None]:
    """Stop this process's trials when the scheduler's claims say so, or vanish because its run has ended."""
    journal, seen = Journal(store), False

    def look() -> None:
        nonlocal seen
        with suppress(Exception):  # A store that is down must not end a trial.
            claims = journal.claims_of(launch.id)
            if claims is None and seen:
                controller.stop("the run has ended")
            elif claims and claims.stop_reason:
                controller.stop(claims.stop_reason, interrupt=claims.interrupted)
            seen |= claims is not None

    look()
    with repeating(look, store.poll_seconds, wait=0):
        yield


def stop_trials_on_signals() -> dict[signal.Signals, Any]:
    """Turn Ctrl-C, SIGTERM and a hang-up into an orderly stop of the trials here. Return the handlers replaced."""

    def stop(number: int, _: object) -> None:
        _interrupt_all()
        signal.signal(number, signal.SIG_DFL)  # A second one ends the process at once.

    if threading.current_thread() is not threading.main_thread():
        return {}
    numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it.
        numbers.append(signal.SIGHUP)
    return {number: signal.signal(number, stop) for number in numbers}


@cache
def become_worker() -> None:
    """Make this process stop its trials on Ctrl-C, which reaches the whole process group, and when its parent dies."""
    stop_trials_on_signals()
    if parent := multiprocessing.parent_process():
        threading.Thread(target=_leave_after, args=(parent,), daemon=True).start()


def _leave_after(parent: multiprocessing.process.BaseProcess) -> None:
    parent.join()
    _interrupt_all()
    time.sleep(GRACE_SECONDS)
    os._exit(1)


def _interrupt_all() -> None:
    for state in list(_states.values()):
        state.controller.stop("interrupted", interrupt=True)
