"""The server's own account of what it served."""

import threading
from collections import Counter

from cachebench.pricing.rates import Rates
from cachebench.simulator.engine import Completion

_COUNTS = (
    "requests",
    "completed",
    "throttled",
    "failed",
    "dropped",
    "refused",
    "input_tokens",
    "cached_tokens",
    "written_tokens",
    "written_1h_tokens",
    "output_tokens",
)


class UsageTotals:
    def __init__(self, rates: Rates) -> None:
        self._rates = rates
        self._counts: Counter[str] = Counter(dict.fromkeys(_COUNTS, 0))
        self._usd = 0.0
        self._lock = threading.Lock()

    def count(self, name: str) -> int:
        """Add one to `name`, and return its new total."""
        with self._lock:
            self._counts[name] += 1
            return self._counts[name]

    def bill(self, completion: Completion) -> None:
        tier = self._rates.tier(completion.input_tokens)
        usd = tier.input_usd(
            completion.input_tokens, completion.cached_tokens, completion.written_tokens, completion.written_1h_tokens
        )
        with self._lock:
            self._usd += usd + tier.output_usd(completion.output_tokens)
            self._counts.update(
                completed=1,
                input_tokens=completion.input_tokens,
                cached_tokens=completion.cached_tokens,
                written_tokens=completion.written_tokens or 0,
                written_1h_tokens=completion.written_1h_tokens,
                output_tokens=completion.output_tokens,
            )

    def totals(self) -> dict[str, float]:
        with self._lock:
            return {**self._counts, "usd": self._usd}
