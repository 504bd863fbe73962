"""One strategy's seeds, taken together."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from cachebench.analysis.diagnostics import SUMMARY_FAILURES
from cachebench.analysis.measurement import Measurement, Metrics, range_or_none
from cachebench.settings.experiment import CONTROL

SEEDS_DISAGREE = 0.2


@dataclass(frozen=True)
class Row:
    strategy: str
    attempts: Sequence[Measurement]

    @cached_property
    def results(self) -> dict[int, list[Measurement]]:
        """The attempts that gave a result, by seed. A seed measured twice has two."""
        by_seed: dict[int, list[Measurement]] = {}
        for attempt in self.attempts:
            if attempt.status in ("completed", "overflowed"):
                by_seed.setdefault(attempt.seed, []).append(attempt)
        return by_seed

    @cached_property
    def by_seed(self) -> dict[int, Metrics]:
        """Repeated measurements of a seed are averaged within it, so that each seed counts once."""
        figures = {seed: [one.metrics for one in results if one.metrics] for seed, results in self.results.items()}
        return {seed: many[0] if len(many) == 1 else Metrics.mean(many) for seed, many in figures.items() if many}

    @cached_property
    def mean(self) -> Metrics:
        return Metrics.mean(list(self.by_seed.values()))

    @cached_property
    def failures(self) -> dict[int, str]:
        """The error of each seed that failed and has no result."""
        failed = (attempt for attempt in self.attempts if attempt.status == "failed")
        return {attempt.seed: attempt.error or "" for attempt in failed if attempt.seed not in self.results}

    @cached_property
    def diagnostics(self) -> Counter[str]:
        """The largest count of each mark in any seed."""
        largest: Counter[str] = Counter()
        for results in self.results.values():
            for result in results:
                largest |= result.diagnostics
        return largest

    @property
    def dq_share(self) -> float | None:
        shares = [fmean(result.disqualified for result in results) for results in self.results.values()]
        return fmean(shares) if shares else None

    @property
    def disqualified(self) -> bool:
        return bool(self.dq_share)

    @property
    def idle(self) -> bool:
        return self.strategy != CONTROL and bool(self.by_seed) and not self.diagnostics["ACTED"]

    @property
    def unsound(self) -> bool:
        """Whether the row measured something other than its strategy at work."""
        return any(self.diagnostics[mark] for mark in (SUMMARY_FAILURES, "CLIPPED", "ORPHAN"))

    @property
    def throttled(self) -> int:
        return sum(attempt.throttled for attempt in self.attempts)

    @property
    def reconnected(self) -> int:
        return sum(attempt.reconnected for attempt in self.attempts)

    @property
    def waited_seconds(self) -> float:
        return sum(attempt.waited_seconds for attempt in self.attempts)

    @property
    def acc1_spread(self) -> float | None:
        """The range of acc1 between seeds."""
        return range_or_none(list(self.each("acc1").values())) if len(self.by_seed) > 1 else None

    def each(self, figure: str) -> dict[int, float]:
        """Return `figure` for each seed that has it."""
        values = {seed: getattr(figures, figure) for seed, figures in self.by_seed.items()}
        return {seed: value for seed, value in values.items() if value is not None}

    def spread(self, figure: str) -> float | None:
        """Return the range of `figure` between seeds, over its median."""
        values = sorted(self.each(figure).values())
        if len(values) < 2 or not values[len(values) // 2]:
            return None
        return (values[-1] - values[0]) / values[len(values) // 2]
