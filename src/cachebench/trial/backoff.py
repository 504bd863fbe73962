"""The one policy for resending a request, for agent, recall and summarizer calls alike."""

import random
from dataclasses import dataclass

from cachebench.providers.faults import Fault


@dataclass(frozen=True)
class _Limits:
    attempts: int
    first_wait: float
    longest_wait: float
    total_wait: float


_THROTTLES = _Limits(attempts=10, first_wait=2, longest_wait=60, total_wait=300)
_FAILURES = _Limits(attempts=5, first_wait=1, longest_wait=20, total_wait=60)
LONGEST_RETRY_AFTER = _THROTTLES.total_wait
# A server that keeps asking for no wait at all still gets a growing one.
_FIRST_WAIT_WHEN_TOLD = 0.05


class Backoff:
    """The resends of one call. `scale` multiplies our own waits, not those that a server asks for."""

    def __init__(self, scale: float) -> None:
        self._scale = scale
        self._waits: dict[_Limits, list[float]] = {_THROTTLES: [], _FAILURES: []}

    def next_wait(self, fault: Fault) -> float | None:
        """Return the seconds to wait before a resend, or None to give up."""
        limits = _THROTTLES if fault.kind == "throttled" else _FAILURES
        waits = self._waits[limits]
        first = limits.first_wait if fault.retry_after is None else _FIRST_WAIT_WHEN_TOLD
        own = min(first * self._scale * 2 ** len(waits), limits.longest_wait) * random.uniform(0.75, 1)
        waits.append(max(own, fault.retry_after or 0.0))
        return waits[-1] if len(waits) < limits.attempts and sum(waits) <= limits.total_wait else None
