"""Put a cell's rows in order, and say which of them may win."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, geometric_mean

from cachebench.analysis.diagnostics import SUMMARY_FAILURES
from cachebench.analysis.flags import FLAGS, flag_name
from cachebench.analysis.row import SEEDS_DISAGREE, Row
from cachebench.records.schema import Cell
from cachebench.settings.experiment import CEILINGS, CONTROL

_ORDER = {name: position for position, name in enumerate(FLAGS)}


@dataclass(frozen=True)
class Ranking:
    """`seeds` are those that each row should have."""

    cell: Cell
    unordered: Sequence[Row]
    seeds: frozenset[int]
    bar: float

    @property
    def paired(self) -> bool:
        """Whether a seed is the same conversation in every row."""
        return "imported" not in self.cell.workload

    @property
    def seeds_are_alike(self) -> bool:
        return self.cell.workload.get("kind") != "trace"

    @property
    def unit(self) -> str:
        """What a reader calls a seed."""
        return "seed" if self.seeds_are_alike else "conversation"

    @cached_property
    def control(self) -> Row | None:
        return next((row for row in self.unordered if row.strategy == CONTROL and row.results), None)

    @cached_property
    def cost_figure(self) -> str:
        """`seed_usd`, unless some row does not know how its cost splits."""
        known = all(row.mean.seed_usd is not None for row in self.unordered if row.by_seed)
        return "seed_usd" if known else "run_usd"

    @cached_property
    def rows(self) -> list[Row]:
        """Those that clear the bar, then the rest, each by cost. A disqualified control comes last."""
        return sorted(
            self.unordered,
            key=lambda row: (
                row.disqualified and row is self.control,
                not row.by_seed,
                not self.clears_bar(row),
                self.standing(row),
                row.strategy != CONTROL,
                row.strategy,
            ),
        )

    @cached_property
    def candidates(self) -> list[Row]:
        """The rows that may win, cheapest first."""
        return [row for row in self.rows if row.by_seed and self.clears_bar(row) and self._may_win(row)]

    @property
    def baseline_accuracy(self) -> float:
        """The control's acc1. One that overflowed has none, and the bar is then of a perfect score."""
        accuracy = self.control.mean.acc1 if self.control else None
        return 1.0 if accuracy is None else accuracy

    def cost(self, row: Row) -> float:
        """Return the row's mean cost, as its table shows it."""
        return float(getattr(row.mean, self.cost_figure) or 0)

    def standing(self, row: Row, figure: str | None = None) -> float:
        """Return the cost by which rows are ordered. It is no sum of money, and is never shown.

        A row that lacks seeds is scaled by what they cost another, or missing a dear one would look cheap.
        """
        figure = figure or self.cost_figure
        own, yardstick = row.each(figure), self._fullest.each(figure)
        shared = [yardstick[seed] for seed in own if seed in yardstick]
        if self.paired and 0 < len(shared) < len(yardstick) and min(shared) > 0:
            matched = [own[seed] for seed in own if seed in yardstick]
            return self._typical(matched) * self._typical(list(yardstick.values())) / self._typical(shared)
        return self._typical(list(own.values())) if own else 0.0

    def clears_bar(self, row: Row) -> bool:
        return self._clears(row.mean.acc1) and bool(row.by_seed)

    def passes(self, row: Row) -> dict[int, bool]:
        """For each seed: it fitted, and it cleared the bar."""
        return {
            seed: not any(result.disqualified for result in results) and self._clears(row.by_seed[seed].acc1)
            for seed, results in row.results.items()
        }

    def excluded(self, row: Row) -> bool:
        """A row that skipped lookups had a shorter conversation, and would look cheap for it."""
        return row.unsound or self._unfetched_beyond_control(row) > 0

    def flags(self, row: Row) -> list[str]:
        return sorted(self._flags(row), key=lambda shown: (_ORDER[flag_name(shown)], shown))

    @cached_property
    def _fullest(self) -> Row:
        return max(self.unordered, key=lambda row: (len(row.by_seed), row is self.control, row.strategy))

    def _typical(self, costs: Sequence[float]) -> float:
        """Conversations of different sizes are compared by ratio, so that the largest does not decide."""
        return fmean(costs) if self.seeds_are_alike or min(costs) <= 0 else geometric_mean(costs)

    def _clears(self, accuracy: float | None) -> bool:
        return accuracy is None or accuracy >= self.bar * self.baseline_accuracy - 1e-9

    def _may_win(self, row: Row) -> bool:
        control_fits = self.control is not None and not self.control.disqualified
        if row.disqualified or self.excluded(row) or row.strategy in CEILINGS:
            return False
        if self.control is None or row is self.control or not control_fits:
            return True
        least = self.cell.workload.get("min_saving", 0)
        return not row.idle and not (least and self.standing(row) >= (1 - least) * self.standing(self.control))

    def _unfetched_beyond_control(self, row: Row) -> float:
        expected = self.control.mean.nofetch if self.control else None
        return 0 if expected is None or row.mean.nofetch is None else row.mean.nofetch - expected

    def _flags(self, row: Row) -> Iterator[str]:
        wrote = row.diagnostics["REC"] or row.diagnostics["SUMMARISED"]
        raised = {
            "DQ": row.disqualified,
            "OVERFLOW": len(row.by_seed) < len(row.results),
            "EXCL": self.excluded(row) and not row.disqualified,
            "ERR": row.failures,
            "PARTIAL": self.seeds - row.results.keys() - row.failures.keys(),
            "FETCH": self._unfetched_beyond_control(row),
            "IDLE": row.idle,
            "CEILING": row.strategy in CEILINGS,
            "SPLIT": (row.acc1_spread or 0) > SEEDS_DISAGREE,
            "WRITTEN": wrote
            and self.cell.simulator is not None
            and (self.cell.summarizer or "sim:").startswith("sim:"),
            "THROTTLED": row.throttled,
            "RECONNECTED": row.reconnected,
        }
        yield from (name for name, condition in raised.items() if condition)
        for mark, count in row.diagnostics.items():
            if mark == SUMMARY_FAILURES:
                yield f"{mark}{count}"
            elif flag_name(mark) in FLAGS:
                yield f"{mark}:{count}" if FLAGS[flag_name(mark)].counter and mark != "REC" else mark
