"""Paired statistics, with the seed as the unit. Intervals are Student's; docs/reference/results.md has the method."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import fmean, stdev
from typing import NamedTuple, Self

ALPHA = 0.05
MOST_SEEDS = 1000
_POWER = 0.8
# Below this, two figures differ only by rounding.
ROUNDING = 1e-9


class Interval(NamedTuple):
    low: float
    high: float


@dataclass(frozen=True)
class Estimate:
    """A figure estimated from `count` seeds. `deviation` is that of one seed, and needs two to be known.

    `evenness` is below 1 where a few seeds outweigh the rest. The deviation is then less certain.
    """

    value: float
    deviation: float | None
    count: int
    evenness: float = 1.0

    @classmethod
    def mean_of(cls, values: Sequence[float]) -> Self:
        return cls(fmean(values), stdev(values) if len(values) > 1 else None, len(values))

    @classmethod
    def weighted_mean_of(cls, pairs: Sequence[tuple[float, float]]) -> Self:
        """`pairs` are values with their weights. The noise is that of a ratio estimator."""
        values, weights = zip(*pairs, strict=True)
        mean, usual_weight = fmean(values, weights), fmean(weights)
        return cls.mean_of([mean + (value - mean) * weight / usual_weight for value, weight in pairs])

    @property
    def interval(self) -> Interval | None:
        """The 95% interval."""
        if self.deviation is None:
            return None
        half = self._t(1 - ALPHA / 2, self.count) * self.deviation / math.sqrt(self.count)
        return Interval(self.value - half, self.value + half)

    def is_negative(self, alpha: float) -> bool:
        """Whether a one-sided test at `alpha` puts the figure below zero."""
        return self._would_show_negative(self.count, alpha, power=0.5)

    def seeds_to_settle(self, alpha: float) -> int | None:
        """Return the seeds at which that test would probably succeed, if it would within MOST_SEEDS."""
        more = range(self.count + 1, MOST_SEEDS + 1)
        return next((seeds for seeds in more if self._would_show_negative(seeds, alpha, power=_POWER)), None)

    def _would_show_negative(self, seeds: int, alpha: float, *, power: float) -> bool:
        if self.deviation is None:
            return False
        needed = self._t(1 - alpha, seeds) + self._t(power, seeds)
        return -self.value > needed * self.deviation / math.sqrt(seeds) + ROUNDING

    def _t(self, probability: float, seeds: int) -> float:
        return _t_quantile(probability, max(self.evenness * seeds - 1, 1))


def mean_interval(values: Sequence[float]) -> Interval | None:
    """Return the 95% interval of a mean, if there are two values or more."""
    return Estimate.mean_of(values).interval if values else None


@dataclass(frozen=True)
class CostRatio:
    """One row's cost over another's, on the seeds that both have. Logarithms make it symmetric."""

    log: Estimate

    @classmethod
    def typical(cls, costs: Mapping[int, float], reference: Mapping[int, float]) -> Self | None:
        """The geometric mean of the seeds' ratios, in which each seed counts alike."""
        pairs = _pairs(costs, reference)
        return cls(Estimate.mean_of([math.log(cost / base) for cost, base in pairs])) if pairs else None

    @classmethod
    def of_totals(cls, costs: Mapping[int, float], reference: Mapping[int, float]) -> Self | None:
        """The ratio of the two bills. Its noise is the jackknife's: how far it moves when a seed is left out."""
        pairs = _pairs(costs, reference)
        if len(pairs) < 2:
            return cls.typical(costs, reference)
        total, base_total = (math.fsum(side) for side in zip(*pairs, strict=True))
        without = [math.log((total - cost) / (base_total - base)) for cost, base in pairs]
        # Kish's effective sample size, over the real one.
        evenness = base_total**2 / math.fsum(base**2 for _, base in pairs) / len(pairs)
        return cls(Estimate(math.log(total / base_total), (len(pairs) - 1) * stdev(without), len(pairs), evenness))

    @property
    def change(self) -> float:
        """The ratio, less one."""
        return math.expm1(self.log.value)

    @property
    def interval(self) -> Interval | None:
        logs = self.log.interval
        return Interval(math.expm1(logs.low), math.expm1(min(logs.high, 700))) if logs else None


def mcnemar(passes: Mapping[int, bool], reference: Mapping[int, bool]) -> float | None:
    """Return the exact two-sided p-value that two rows pass equally often, on the seeds that both have."""
    pairs = [(passed, reference[seed]) for seed, passed in passes.items() if seed in reference]
    if not pairs:
        return None
    only_first, only_second = pairs.count((True, False)), pairs.count((False, True))
    discordant = only_first + only_second
    tail = sum(math.comb(discordant, count) for count in range(min(only_first, only_second) + 1))
    return min(2 * tail / (1 << discordant), 1.0)


def _pairs(costs: Mapping[int, float], reference: Mapping[int, float]) -> list[tuple[float, float]]:
    return [(cost, reference[seed]) for seed, cost in costs.items() if cost > 0 and reference.get(seed, 0) > 0]


@lru_cache(maxsize=4096)
def _t_quantile(probability: float, degrees_of_freedom: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees_of_freedom, probability))
