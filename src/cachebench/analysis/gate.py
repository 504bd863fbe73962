"""Hold one row to limits, and to the same strategy's row in earlier results."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from cachebench.analysis.row import Row
from cachebench.analysis.statistics import ROUNDING, CostRatio, Estimate, Interval
from cachebench.settings.gate import Gate


@dataclass(frozen=True)
class Limit:
    """`setting` names the limit. `value` is None where the records lack the figure, which fails it."""

    setting: str
    value: float | None
    limit: float

    @property
    def met(self) -> bool:
        if self.value is None:
            return False
        return (self.limit - self.value if self.setting.startswith("max") else self.value - self.limit) > -ROUNDING


@dataclass(frozen=True)
class Change:
    """A paired change on the baseline: in percent for cost, and in points for what is kept."""

    figure: Literal["cost", "facts", "passages"]
    now: float
    change: float
    interval: Interval
    tolerance: float

    @property
    def regressed(self) -> bool:
        """Whether the whole interval is worse than the tolerance."""
        return (self.interval.low if self.figure == "cost" else -self.interval.high) > self.tolerance

    @property
    def doubtful(self) -> bool:
        """Whether it is worse on average, but inside the noise."""
        return not self.regressed and (self.change if self.figure == "cost" else -self.change) > self.tolerance


def limits_on(row: Row, gate: Gate) -> list[Limit]:
    figures = {
        "min_facts_pct": row.mean.facts_pct,
        "min_passages_pct": row.mean.passages_pct,
        "max_seed_usd": row.mean.seed_usd,
        "min_hit_pct": row.mean.seed_hit_pct,
    }
    return [Limit(name, value, limit) for name, value in figures.items() if (limit := getattr(gate, name)) is not None]


def changes_since(before: Row, row: Row, tolerance: float, *, by_total: bool) -> Iterator[Change]:
    """Yield nothing unless the rows share two seeds. With `by_total`, cost is the whole bill's."""
    costs = row.each("seed_usd"), before.each("seed_usd")
    ratio = CostRatio.of_totals(*costs) if by_total else CostRatio.typical(*costs)
    if ratio is None or ratio.interval is None:
        return
    low, high = ratio.interval
    yield Change("cost", row.mean.seed_usd or 0, 100 * ratio.change, Interval(100 * low, 100 * high), tolerance)
    for figure in ("facts", "passages"):
        now, then = row.each(f"{figure}_pct"), before.each(f"{figure}_pct")
        points = [now[seed] - then[seed] for seed in now.keys() & then.keys()]
        if points and (interval := (estimate := Estimate.mean_of(points)).interval):
            bounded = Interval(max(interval.low, -100), min(interval.high, 100))
            yield Change(figure, getattr(row.mean, f"{figure}_pct"), estimate.value, bounded, tolerance)
