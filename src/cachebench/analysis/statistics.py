"""Paired statistics, with the seed as the unit. Intervals are Student's; docs/results.md has the method."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import NamedTuple

ALPHA = 0.05
MOST_SEEDS = 1000
_POWER = 0.8
# Below this, two costs differ only by rounding.
_NO_DIFFERENCE = 1e-9


class Interval(NamedTuple):
    low: float
    high: float


def mean_interval(values: Sequence[float]) -> Interval | None:
    """Return the 95% interval of a mean, if there are two values or more."""
    if len(values) < 2:
        return None
    half = _t_quantile(1 - ALPHA / 2, len(values)) * stdev(values) / math.sqrt(len(values))
    return Interval(fmean(values) - half, fmean(values) + half)


@dataclass(frozen=True)
class CostRatio:
    """One row's cost over another's, on the seeds that both have. Logarithms make it symmetric."""

    logs: tuple[float, ...]

    @classmethod
    def of(cls, costs: Mapping[int, float], reference: Mapping[int, float]) -> "CostRatio | None":
        shared = [seed for seed in costs if costs[seed] > 0 and reference.get(seed, 0) > 0]
        return cls(tuple(math.log(costs[seed] / reference[seed]) for seed in shared)) if shared else None

    @property
    def change(self) -> float:
        """The geometric mean of the ratios, less one."""
        return math.expm1(fmean(self.logs))

    @property
    def interval(self) -> Interval | None:
        logs = mean_interval(self.logs)
        return Interval(math.expm1(logs.low), math.expm1(min(logs.high, 700))) if logs else None

    def is_cheaper(self, *, picked_from: int) -> bool:
        """Whether the first row is cheaper beyond the noise, given that it was the best of `picked_from`.

        Each candidate gets a one-sided share of ALPHA, so that among equals the chance of any being
        called cheapest is at most ALPHA (Bonferroni).
        """
        return len(self.logs) > 1 and self._clears(len(self.logs), picked_from, power=0.5)

    def seeds_to_settle(self, *, picked_from: int) -> int | None:
        """Return the seeds that would probably show this gap, if it is real and MOST_SEEDS would."""
        if len(self.logs) < 2:
            return None
        more = range(len(self.logs) + 1, MOST_SEEDS + 1)
        return next((seeds for seeds in more if self._clears(seeds, picked_from, power=_POWER)), None)

    def _clears(self, seeds: int, picked_from: int, *, power: float) -> bool:
        needed = _t_quantile(1 - ALPHA / max(picked_from, 2), seeds) + _t_quantile(power, seeds)
        return -fmean(self.logs) > needed * stdev(self.logs) / math.sqrt(seeds) + _NO_DIFFERENCE


def mcnemar(passes: Mapping[int, bool], reference: Mapping[int, bool]) -> float | None:
    """Return the exact two-sided p-value that two rows pass equally often, on the seeds that both have."""
    pairs = [(passed, reference[seed]) for seed, passed in passes.items() if seed in reference]
    if not pairs:
        return None
    only_first, only_second = pairs.count((True, False)), pairs.count((False, True))
    discordant = only_first + only_second
    tail = sum(math.comb(discordant, count) for count in range(min(only_first, only_second) + 1))
    return min(2 * tail / (1 << discordant), 1.0)


def _t_quantile(probability: float, sample_size: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(sample_size - 1, probability))
