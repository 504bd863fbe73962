"""Gather records into cells, and each cell into rows with a decision."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cache, cached_property
from typing import Self

from cachebench.analysis.decision import Decision, decide
from cachebench.analysis.eligibility import Bar
from cachebench.analysis.measurement import Measurement, measure
from cachebench.analysis.ranking import Ranking, Versus
from cachebench.analysis.row import Row, versioned_name
from cachebench.pricing.rates import Prices
from cachebench.records.journal import Spend
from cachebench.records.reading import AnyRecord
from cachebench.records.schema import Cell, Evidence
from cachebench.reference.measurement import measure_imported
from cachebench.reference.records import ImportedRecord
from cachebench.secrets import masked
from cachebench.settings.prices import Reading


@dataclass(frozen=True)
class Expected:
    """What a run set out to measure in a cell, and how it wants that read."""

    cell: Cell
    strategies: Sequence[str]
    seeds: Sequence[int]
    prices: Prices
    bar: float
    results: str
    min_passages_pct: float | None = None


@dataclass(frozen=True)
class CellReport(Ranking):
    """A ranking, with how it was priced and where its records are.

    `seed_prices` is filled where each conversation has its own model. `repriced` says that the table does
    not use the prices that were recorded, and `mixed_prices` that the records disagree on them.
    `store_spent_usd` is all that is known to have been billed into the same store, which a spend cap counts,
    and `shares_store` says that it may hold other cells.
    """

    prices: Prices
    sources: tuple[str, ...] = ()
    seed_prices: Mapping[int, Prices] = field(default_factory=dict)
    repriced: bool = False
    mixed_prices: bool = False
    store_spent_usd: float = 0.0
    shares_store: bool = False

    @cached_property
    def decision(self) -> Decision:
        return decide(self)

    @cached_property
    def reference(self) -> Row | None:
        """The row that costs are compared with: always the control, even over the window, if it has a cost."""
        return self.control if self.control and self.control.by_seed else None

    @cached_property
    def against_reference(self) -> dict[Row, Versus]:
        reference = self.reference
        return {
            row: self.versus(row, reference) if reference and row is not reference else Versus() for row in self.rows
        }

    @property
    def results(self) -> str | None:
        """The one store that holds the records, if there is only one."""
        return self.sources[0] if len(self.sources) == 1 else None

    @property
    def spent_usd(self) -> float:
        return sum(attempt.spent_usd for row in self.measured for attempt in row.attempts)

    def prices_of(self, seed: int) -> Prices:
        return self.seed_prices.get(seed, self.prices)

    def held_to(self, bar: Bar) -> Self:
        """Return the same rows, judged against another bar."""
        return replace(self, bar=bar)


@dataclass(frozen=True)
class Report:
    """Every cell that was read.

    `other_spend` was billed into the same stores, for attempts that are in none of the cells.
    """

    cells: list[CellReport]
    other_spend: Sequence[Spend] = ()

    @property
    def spent_usd(self) -> float:
        return sum(cell.spent_usd for cell in self.cells) + sum(spend.usd for spend in self.other_spend)

    def spent_on(self, evidence: Evidence) -> float:
        shown = sum(cell.spent_usd for cell in self.cells if cell.cell.evidence == evidence)
        return shown + sum(spend.usd for spend in self.other_spend if spend.evidence == evidence)


@dataclass
class _CellRecords:
    """A cell's attempts as they are read. Prices and the bar come from the plan, or else the newest record."""

    cell: Cell
    prices: Prices
    bar: Bar
    newest: datetime | None
    attempts: dict[str, tuple[str | None, Measurement]] = field(default_factory=dict)
    price_lists: set[Prices] = field(default_factory=set)
    seed_prices: dict[int, Prices] = field(default_factory=dict)
    repriced: bool = False
    newest_sources: dict[str, tuple[datetime, str | None]] = field(default_factory=dict)
    planned: set[str] = field(default_factory=set)

    def add(self, record: AnyRecord, billed_at: Prices) -> None:
        if self.newest is not None and record.started >= self.newest:
            self.prices, self.newest = billed_at, record.started
            self.bar = Bar(record.min_correctness, record.min_passages_pct)
        if self.cell.workload.get("own_prices"):
            self.seed_prices[record.seed] = billed_at
        else:
            self.price_lists.add(billed_at)
        self.repriced |= billed_at is not record.prices and billed_at != record.prices
        self.measure(record, billed_at, billed_at)

    def measure(self, record: AnyRecord, prices: Prices, billed_at: Prices) -> None:
        if isinstance(record, ImportedRecord):
            self.planned.update(record.source.strategies)
            self.attempts[record.attempt] = None, measure_imported(record, prices)
            return
        self.attempts[record.attempt] = record.strategy_source, measure(record, prices, billed_at=billed_at)
        if record.started >= self.newest_sources.get(record.strategy, (record.started,))[0]:
            self.newest_sources[record.strategy] = record.started, record.strategy_source

    def rows(self, planned: Iterable[str]) -> list[Row]:
        by_name: dict[str, list[Measurement]] = {name: [] for name in planned}
        for source, attempt in self.attempts.values():
            # An edited strategy is another strategy. Its earlier versions are named by their source.
            _, newest = self.newest_sources.get(attempt.strategy, (None, None))
            name = attempt.strategy if source == newest else versioned_name(attempt.strategy, source)
            by_name.setdefault(name, []).append(attempt)
        return [Row.of(name, attempts) for name, attempts in by_name.items()]


def build_report(
    records: Callable[[], Iterable[AnyRecord]],
    *,
    reading: Reading | None = None,
    expected: Mapping[str, Expected] | None = None,
    sources: Sequence[str] = (),
    priced_like: CellReport | None = None,
    billed: Iterable[Spend] = (),
) -> Report:
    """Reduce records as they are read. `records` is called again only if a cell mixes price lists.

    `priced_like` imposes another cell's prices. `billed` may hold attempts that have no record here.
    """
    reading, expected = reading or Reading(), expected or {}
    overridden = cache(lambda recorded: recorded.overridden_by(reading))

    def billed_at(record: AnyRecord) -> Prices:
        return priced_like.prices_of(record.seed) if priced_like else overridden(record.prices)

    cells = {
        id: _CellRecords(plan.cell, plan.prices, Bar(plan.bar, plan.min_passages_pct), None)
        for id, plan in expected.items()
    }
    for record in records():
        if record.cell.id not in cells:
            cells[record.cell.id] = _CellRecords(masked(record.cell), record.prices, Bar(), record.started)
        cells[record.cell.id].add(record, billed_at(record))
    mixed = {id: cell for id, cell in cells.items() if cell.price_lists - {cell.prices}}
    for record in records() if mixed else ():
        if cell := mixed.get(record.cell.id):
            cell.measure(record, cell.prices, billed_at(record))
    reports = [_cell_report(cell, expected.get(id), reading, sources) for id, cell in cells.items()]
    shown = {attempt for cell in cells.values() for attempt in cell.attempts}
    others = list({spend.attempt: spend for spend in billed if spend.attempt not in shown}.values())
    spent = {
        evidence: Report(reports, others).spent_on(evidence) for evidence in {one.cell.evidence for one in reports}
    }
    # A run reads only its own cells, so it cannot tell what else its store holds.
    shared = len(reports) > 1 or bool(expected)
    reports = [replace(one, store_spent_usd=spent[one.cell.evidence], shares_store=shared) for one in reports]
    return Report(sorted(reports, key=lambda report: _place(report.cell)), others)


def _cell_report(
    records: _CellRecords, expected: Expected | None, reading: Reading, sources: Sequence[str]
) -> CellReport:
    asked = {"correctness": reading.min_correctness, "passages_pct": reading.min_passages_pct}
    rates = {(prices.agent.base, prices.agent.long) for prices in {records.prices, *records.price_lists}}
    return CellReport(
        cell=records.cell,
        measured=records.rows(expected.strategies if expected else sorted(records.planned)),
        seeds=frozenset(expected.seeds if expected else (attempt.seed for _, attempt in records.attempts.values())),
        bar=replace(records.bar, **{name: value for name, value in asked.items() if value is not None}),
        prices=records.prices,
        sources=(expected.results,) if expected else tuple(sources),
        seed_prices=records.seed_prices,
        repriced=records.repriced or bool(records.price_lists - {records.prices}),
        mixed_prices=len(rates) > 1,
    )


def _place(cell: Cell) -> tuple[object, ...]:
    settings = sorted((name, str(value)) for name, value in cell.settings.items())
    return cell.evidence, cell.provider, cell.model, cell.context_window, cell.fill or 0, settings, cell.id
