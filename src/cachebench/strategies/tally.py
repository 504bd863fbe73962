"""Add up a strategy's counters over requests, although the objects that keep them may be rebuilt."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from cachebench_agent.strategy import StrategyBundle


class CounterTotals:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()

    @contextmanager
    def counting(self, bundle: StrategyBundle) -> Iterator[None]:
        before = dict(bundle.counters())
        try:
            yield
        finally:
            for name, count in bundle.counters().items():
                if name.startswith(bundle.levels):
                    self.counts[name] = max(self.counts[name], count)
                else:
                    self.counts[name] += max(count - before.get(name, 0), 0)
