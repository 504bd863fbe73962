"""One strategy's seeds, taken together."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Self

from cachebench.analysis.diagnostics import Diagnostic
from cachebench.analysis.measurement import Measurement, Metrics, range_or_none
from cachebench.analysis.reasons import Reason, Why
from cachebench.settings.experiment import CONTROL

SEEDS_DISAGREE = 0.2


@dataclass(frozen=True, eq=False)
class Row:
    """One strategy's attempts in a cell, and their mean figures.

    `results` are the attempts that were scored or overflowed, and `by_seed` the figures of those scored.

    `failures` has the error of each seed that ended in one, and `crashes` those that the strategy raised.
    `diagnostics` and `counters` hold the largest count in any seed.

    A `Ranking` fills in the last three fields. `cost` is the mean that a table shows, and `standing` the
    cost by which rows are ordered, which allows for missing seeds.
    """

    strategy: str
    attempts: Sequence[Measurement]
    results: Mapping[int, Sequence[Measurement]]
    by_seed: Mapping[int, Metrics]
    mean: Metrics
    failures: Mapping[int, str]
    crashes: Mapping[int, str]
    diagnostics: Counter[Diagnostic]
    counters: Counter[str]
    cost: float = 0.0
    standing: float = 0.0
    reasons: tuple[Reason, ...] = ()

    @classmethod
    def of(cls, strategy: str, attempts: Sequence[Measurement]) -> Self:
        results: dict[int, list[Measurement]] = {}
        for attempt in attempts:
            if attempt.status in ("completed", "overflowed"):
                results.setdefault(attempt.seed, []).append(attempt)
        # Repeated measurements of a seed are averaged within it, so that each seed counts once.
        scored = {seed: [one.metrics for one in many if one.metrics] for seed, many in results.items()}
        by_seed = {seed: many[0] if len(many) == 1 else Metrics.mean(many) for seed, many in scored.items() if many}
        # A later attempt makes good a failure, but not a crash: the strategy could do that again.
        errors = [
            one for one in attempts if one.status == "crashed" or (one.status == "failed" and one.seed not in results)
        ]
        every_result = [one for many in results.values() for one in many]
        return cls(
            strategy=strategy,
            attempts=attempts,
            results=results,
            by_seed=by_seed,
            mean=Metrics.mean(list(by_seed.values())),
            failures={one.seed: one.error or "" for one in errors},
            crashes={one.seed: one.error or "" for one in errors if one.crashed},
            diagnostics=_largest(one.diagnostics for one in every_result),
            counters=_largest(one.counters for one in every_result),
        )

    @property
    def eligible(self) -> bool:
        return not self.reasons

    @property
    def whys(self) -> frozenset[Why]:
        return frozenset(reason.why for reason in self.reasons)

    @property
    def is_control(self) -> bool:
        return self.strategy == CONTROL

    @property
    def superseded(self) -> bool:
        """Whether this is an earlier version of a strategy that has since been edited."""
        return bool(self.attempts) and self.attempts[0].strategy != self.strategy

    @property
    def dq_share(self) -> float | None:
        shares = [sum(one.disqualified for one in many) / len(many) for many in self.results.values()]
        return fmean(shares) if shares else None

    @property
    def disqualified(self) -> bool:
        return any(one.disqualified for many in self.results.values() for one in many)

    @property
    def idle(self) -> bool:
        return not self.is_control and bool(self.by_seed) and not self.diagnostics[Diagnostic.ACTED]

    @property
    def cost_is_upper_bound(self) -> bool:
        return bool(self.diagnostics[Diagnostic.CACHE_UNREPORTED])

    @property
    def dropped_options(self) -> list[str]:
        return sorted({name for many in self.results.values() for one in many for name in one.dropped_options})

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
        values = {seed: getattr(metrics, figure) for seed, metrics in self.by_seed.items()}
        return {seed: value for seed, value in values.items() if value is not None}

    def spread(self, figure: str) -> float | None:
        """Return the range of `figure` between seeds, over its median."""
        values = sorted(self.each(figure).values())
        if len(values) < 2 or not values[len(values) // 2]:
            return None
        return (values[-1] - values[0]) / values[len(values) // 2]

    def leads_beyond_spreads(self, other: "Row", figure: str) -> bool:
        """Whether it is cheaper by at least both rows' spreads. That is the test where seeds cannot be paired."""
        saving = 1 - self.standing / other.standing if other.standing else 0.0
        spreads = (row.spread(figure) for row in (self, other))
        return saving > 0 and all(spread is not None and spread <= saving for spread in spreads)


def versioned_name(strategy: str, source: str | None) -> str:
    """Name one version of a strategy. A built-in one has no source until its second revision."""
    return f"{strategy}@{source or 'rev1'}"


def _largest[Key](many: Iterable[Mapping[Key, int]]) -> Counter[Key]:
    largest: Counter[Key] = Counter()
    for counts in many:
        for key, count in counts.items():
            if count > largest.get(key, 0):
                largest[key] = count
    return largest
