"""What the trials of a run share: where their charges go, a pause after a throttle, and the order to stop."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from cachebench.errors import RunStopped

POLL_SECONDS = 0.1
_GIVE_UPS_BEFORE_STOPPING = 3


class RunController:
    """One for each process of a run. Safe between threads."""

    def __init__(self) -> None:
        self.stop_reason: str | None = None
        self.interrupted = False
        self._payers: dict[object, Callable[[float], None]] = {}
        self._paused_until = 0.0
        self._given_up: set[object] = set()
        self._lock = threading.RLock()

    @contextmanager
    def charging(self, trial: object, pay: Callable[[float], None]) -> Iterator[None]:
        """Give `pay` the cost of each call of `trial` as soon as it is answered."""
        self._payers[trial] = pay
        try:
            yield
        finally:
            self._payers.pop(trial, None)

    def charge(self, trial: object, usd: float) -> None:
        if pay := self._payers.get(trial):
            pay(usd)

    def stop(self, reason: str, *, interrupt: bool = False) -> RunStopped:
        """Start no new call. `interrupt` also abandons those in flight. The first reason stands."""
        with self._lock:
            self.stop_reason = self.stop_reason or reason
            self.interrupted |= interrupt
            return RunStopped(self.stop_reason)

    def check(self) -> None:
        """Raise RunStopped if no further call may start."""
        if self.stop_reason is not None:
            raise RunStopped(self.stop_reason)

    def pause(self, seconds: float) -> None:
        """Hold back every trial: they share the quota that one of them just exhausted."""
        with self._lock:
            self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    async def wait(self, seconds: float = 0.0) -> float:
        """Wait `seconds` and any pause, unless the run stops. Return the time waited."""
        self.check()
        began = now = time.monotonic()
        while (remaining := max(began + seconds, self._paused_until) - now) > 0:
            await asyncio.sleep(min(remaining, POLL_SECONDS))
            self.check()
            now = time.monotonic()
        return now - began

    async def unless_interrupted[T](self, work: asyncio.Task[T]) -> T:
        """Await `work`, abandoning it, and any request in flight, when the run is interrupted."""
        while not (await asyncio.wait([work], timeout=POLL_SECONDS))[0]:
            if self.interrupted:
                work.cancel()
        if work.cancelled():
            raise self.stop("interrupted")
        return work.result()

    def answered(self) -> None:
        with self._lock:
            self._given_up.clear()

    def gave_up(self, trial: object, cause: str) -> None:
        """Stop the run once several trials in a row ran out of resends, with no answer between."""
        with self._lock:
            self._given_up.add(trial)
            if len(self._given_up) >= _GIVE_UPS_BEFORE_STOPPING:
                raise self.stop(f"the provider has stopped answering ({cause})")
