"""Keep a run in step with its workers and with other runs on the same stores: claims, spend and the stop.

All of it goes through the stores' journals. There is no lock, since an object store has none. A run writes its
claim and then reads the others', so of two runs that claim the same trial at least one sees the other and withdraws.
"""

import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from cachebench.errors import CachebenchError, StoreError
from cachebench.records.journal import Claims, Journal, Spend, TrialKey
from cachebench.records.store import cause_of
from cachebench.run.background import repeating
from cachebench.run.plan import Plan
from cachebench.trial.controller import RunController

CAP_REACHED = "the spend cap is reached"
_RENEW_SECONDS = 5.0
LAPSE_SECONDS = 60.0


class SharedRunState:
    """The scheduler's view of the journals. `held_usd` is what its running trials may still spend."""

    def __init__(self, plan: Plan) -> None:
        self.controller = RunController()
        self.billing = plan.billing
        self.held_usd = 0.0
        self.poll_seconds = max(store.poll_seconds for store in plan.billing.stores.values())
        self._plan = plan
        # This process writes the journal entries with these ids, so it need not read them back.
        self._own = {plan.launch.id}
        self._journals = {location: Journal(store) for location, store in plan.billing.stores.items()}
        self._claimed: set[TrialKey] = set()
        self._written: dict[str, Claims] = {}
        self._other_runs: dict[str, list[Claims]] = {}
        self._lock = threading.RLock()

    @contextmanager
    def synced(self) -> Iterator[None]:
        """Read and write the journals regularly during the block, and remove this run's claims at its end."""
        with _marked_alive(self._plan.launch.id):
            try:
                with repeating(self._sync, self.poll_seconds):
                    yield
            finally:
                for location in self._written:
                    with suppress(CachebenchError):
                        self._read(location, urgent=True)
                    self._journals[location].remove_claims(self._plan.launch.id)

    def add_spend(self, spend: Spend) -> None:
        """Count `spend`, and start no further call once the cap is reached."""
        self._own.add(spend.attempt)
        self.billing.add(spend)
        self._enforce_cap()

    @property
    def other_runs(self) -> list[Claims]:
        """The claims of other runs that are still going, and share this one's trials and cap."""
        return list({claims.launch: claims for found in list(self._other_runs.values()) for claims in found}.values())

    def is_taken(self, trial: TrialKey) -> bool:
        return any(trial in claims.trials for claims in self._other_runs.get(self.billing.location_of[trial], ()))

    def claim(self, trial: TrialKey) -> bool:
        """Claim `trial`. Return False if another run has claimed or finished it; the caller must then release it."""
        location = self.billing.location_of[trial]
        with self._lock:
            self._claimed.add(trial)
            try:
                self._write(location)
            except Exception as error:  # Each fsspec backend has its own errors.
                name = self.billing.stores[location].name
                raise StoreError(f"no trial can be claimed in {name} ({cause_of(error)})") from None
            try:
                self._read(location)
            except CachebenchError as error:
                raise StoreError(str(error).rstrip(".")) from None
            return not self.is_taken(trial) and trial not in self.billing.done

    def release(self, trial: TrialKey, *, reread: bool = False) -> None:
        location = self.billing.location_of[trial]
        # An error is ignored here. If the store is down, the next claim or record will fail and report it.
        with self._lock, suppress(Exception):
            self._claimed.discard(trial)
            self._write(location)
            if reread:
                self._read(location, urgent=True)

    def _sync(self) -> None:
        with self._lock:
            own = {self.billing.location_of[trial] for trial in self._claimed}
            for location in own | {location for location, other_runs in self._other_runs.items() if other_runs}:
                # Running trials go on if the store is down. The error is reported when a record cannot be saved.
                with suppress(Exception):
                    self._read(location)
                if location in own:
                    with suppress(Exception):
                        self._write(location)

    def _write(self, location: str) -> None:
        """Write this run's claims, if they have changed or are due for renewal."""
        trials = tuple(sorted((one for one in self._claimed if self.billing.location_of[one] == location), key=str))
        last, now = self._written.get(location), time.time()
        claims = Claims(
            launch=self._plan.launch.id,
            run=self._plan.cells[0].setup.run_id,
            evidence=self.billing.evidence,
            renewed=last.renewed if last and now - last.renewed < _RENEW_SECONDS else now,
            trials=trials,
            held_usd=self.held_usd,
            stop_reason=self.controller.stop_reason,
            interrupted=self.controller.interrupted,
        )
        if claims != last:
            self._journals[location].write_claims(claims)
            self._written[location] = claims

    def _read(self, location: str, *, urgent: bool = False) -> None:
        journal = self._journals[location]
        spends, found = journal.read(without=self._own)
        living = [claims for claims in found if _is_living(claims, journal)]
        other_runs = [claims for claims in living if claims.trials and self.billing.counts(claims.run, claims.evidence)]
        for spend in spends:
            self.billing.add(spend)
        # Another run drops its claim when it finishes a trial. Read its records first, or we would buy that trial too.
        self.billing.read_added(location, urgent=urgent or bool(living or self._other_runs.get(location)))
        self._other_runs[location] = other_runs
        self._enforce_cap()

    def _enforce_cap(self) -> None:
        cap = self._plan.experiment.max_spend
        if cap is not None and self.billing.usd >= cap:
            self.controller.stop(CAP_REACHED)


@contextmanager
def _marked_alive(launch: str) -> Iterator[None]:
    """Hold a lock that the system frees when this process dies, however it dies."""
    lock = None
    with suppress(OSError):  # Without the lock, others learn of a crash only when our claims expire.
        lock = _life_lock(launch)
        lock.acquire()
    try:
        yield
    finally:
        if lock is not None:
            lock.release()
            with suppress(OSError):
                Path(lock.lock_file).unlink()


def _is_living(claims: Claims, journal: Journal) -> bool:
    """Whether the run that made `claims` is still going.

    One on this machine is if it holds its lock file, and one elsewhere if it has renewed its claims lately.
    """
    try:
        lock = _life_lock(claims.launch)
        if Path(lock.lock_file).exists():
            with lock:
                journal.remove_claims(claims.launch)
                return False
    except Timeout:
        return True
    except OSError:  # The lock is another user's.
        pass
    return time.time() - claims.renewed < LAPSE_SECONDS


def _life_lock(launch: str) -> BaseFileLock:
    return FileLock(Path(tempfile.gettempdir(), f"cachebench-{launch}.lock"), timeout=0)
