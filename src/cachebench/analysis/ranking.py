"""Judge a cell's rows, put them in order, and compare them with each other."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

from cachebench.analysis.bill_check import BillCheck
from cachebench.analysis.diagnostics import Diagnostic
from cachebench.analysis.eligibility import Bar, Eligibility
from cachebench.analysis.row import Row
from cachebench.analysis.statistics import CostRatio, Interval, mcnemar, mean_interval
from cachebench.records.schema import Cell


@dataclass(frozen=True)
class Versus:
    """A row against another. Changes are ratios of cost, less one: in a typical seed, and in the whole bill."""

    typical_change: float | None = None
    typical_interval: Interval | None = None
    bill_change: float | None = None
    bill_interval: Interval | None = None
    mcnemar_p: float | None = None


@dataclass(frozen=True)
class Ranking:
    """A cell's rows, judged and put in order.

    `measured` are the rows before they are judged, and `seeds` those that each should have.
    """

    cell: Cell
    measured: Sequence[Row]
    seeds: frozenset[int]
    bar: Bar

    @property
    def paired(self) -> bool:
        """Whether a seed is the same conversation in every row."""
        return "imported" not in self.cell.workload

    @property
    def seeds_are_alike(self) -> bool:
        return self.cell.workload.get("kind") != "trace"

    def means_compare(self, rows: Iterable[Row]) -> bool:
        """Recorded conversations differ in size, so the rows' means compare only if they cover the same ones."""
        return self.seeds_are_alike or len({frozenset(row.by_seed) for row in rows if row.by_seed}) <= 1

    @property
    def scored_during_the_work(self) -> bool:
        """Whether facts are scored at the calls that use them. Each seed then has facts of its own."""
        return self.cell.workload.get("kind") in ("trace", "agentic")

    @property
    def unit(self) -> str:
        """What a reader calls a seed."""
        return "seed" if self.seeds_are_alike else "conversation"

    @cached_property
    def cost_figure(self) -> str:
        """`seed_usd`, unless some row does not know how its cost splits."""
        known = all(row.mean.seed_usd is not None for row in self.measured if row.by_seed)
        return "seed_usd" if known else "run_usd"

    @cached_property
    def eligibility(self) -> Eligibility:
        priced = list(map(self._priced, self.measured))
        min_saving = self.cell.workload.get("min_saving", 0)
        return Eligibility(self.bar, _control_of(priced), self.seeds, min_saving, priced)

    @cached_property
    def rows(self) -> list[Row]:
        """The eligible rows by cost, then the rest by their reasons. A control that does not fit comes last."""
        return sorted(
            (replace(row, reasons=self.eligibility.reasons_against(row)) for row in self.eligibility.rivals),
            key=lambda row: (
                row.is_control and row.disqualified,
                [reason.why for reason in row.reasons],
                not row.by_seed,
                row.standing,
                not row.is_control,
                row.strategy,
            ),
        )

    @cached_property
    def control(self) -> Row | None:
        return _control_of(self.rows)

    @cached_property
    def candidates(self) -> list[Row]:
        """The eligible rows, cheapest first."""
        return [row for row in self.rows if row.eligible]

    @cached_property
    def bill_check(self) -> BillCheck | None:
        """How the control compares with the recorded bill. None unless the cell replays recordings with usage."""
        results = self.control.results.values() if self.control else ()
        return BillCheck.total(check for *_, latest in results if (check := latest.bill_check))

    def rests_on_simulated_summaries(self, row: Row) -> bool:
        """Whether the simulator wrote summaries or records for `row`. A real model's may be worse, and dearer."""
        wrote = row.counters["records_found"] or row.diagnostics[Diagnostic.SUMMARIES]
        return bool(wrote) and self.cell.simulator is not None and (self.cell.summarizer or "sim:").startswith("sim:")

    def row_named(self, strategy: str) -> Row | None:
        return next((row for row in self.rows if row.strategy == strategy), None)

    def missing_seeds(self, row: Row) -> frozenset[int]:
        """Return the seeds that were never run, or were stopped."""
        return self.seeds - row.results.keys() - row.failures.keys()

    def standing(self, row: Row, figure: str) -> float:
        """Return the mean of `figure` by which rows are ordered, so that the lowest bill comes first.

        A row that lacks seeds is scaled by what they cost another, or missing a dear one would look cheap.
        """
        own, fullest = row.each(figure), self._fullest.each(figure)
        shared = [seed for seed in own if seed in fullest]
        if self.paired and 0 < len(shared) < len(fullest) and min(fullest[seed] for seed in shared) > 0:
            return fmean(fullest.values()) * sum(own[seed] for seed in shared) / sum(fullest[seed] for seed in shared)
        return fmean(own.values()) if own else 0.0

    def clears_bar(self, row: Row) -> bool:
        return bool(row.by_seed) and not self.eligibility.shortfalls(row.mean)

    def passes(self, row: Row) -> dict[int, bool]:
        """For each seed: it fitted, and it cleared the bar."""
        return {
            seed: not any(one.disqualified for one in results) and not self.eligibility.shortfalls(row.by_seed[seed])
            for seed, results in row.results.items()
        }

    def cost_ratios(self, row: Row, other: Row) -> tuple[CostRatio, CostRatio] | None:
        """Return `row`'s cost over `other`'s in a typical seed, and in total, if they have seeds in common."""
        costs = row.each(self.cost_figure), other.each(self.cost_figure)
        typical, total = CostRatio.typical(*costs), CostRatio.of_totals(*costs)
        return (typical, total) if self.paired and typical and total else None

    def versus(self, row: Row, other: Row) -> Versus:
        p_value = mcnemar(self.passes(row), self.passes(other)) if self.paired else None
        if ratios := self.cost_ratios(row, other):
            typical, total = ratios
            return Versus(typical.change, typical.interval, total.change, total.interval, p_value)
        change = row.cost / other.cost - 1 if row.by_seed and other.cost else None
        return Versus(typical_change=change, bill_change=change, mcnemar_p=p_value)

    def facts_interval(self, row: Row) -> Interval | None:
        facts = mean_interval(list(row.each("facts_kept").values())) if self.seeds_are_alike else None
        return facts and Interval(max(facts.low, 0), min(facts.high, row.mean.facts_total or 0))

    @cached_property
    def _fullest(self) -> Row:
        return max(self.measured, key=lambda row: (len(row.by_seed), row.is_control, row.strategy))

    def _priced(self, row: Row) -> Row:
        cost = float(getattr(row.mean, self.cost_figure) or 0)
        return replace(row, cost=cost, standing=self.standing(row, self.cost_figure))


def _control_of(rows: Sequence[Row]) -> Row | None:
    return next((row for row in rows if row.is_control and row.results), None)
