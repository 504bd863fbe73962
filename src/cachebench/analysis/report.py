"""Gather records into cells, and each cell into a table and a verdict."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache

from cachebench.analysis.decision import cost_change, cost_ratio, decide
from cachebench.analysis.measurement import Measurement, measure
from cachebench.analysis.notes import notes_on
from cachebench.analysis.ranking import Ranking
from cachebench.analysis.row import Row
from cachebench.analysis.statistics import Interval, mcnemar, mean_interval
from cachebench.analysis.verdict import Verdict, verdict_of
from cachebench.pricing.rates import Prices
from cachebench.records.reading import AnyRecord
from cachebench.records.schema import Cell, Record
from cachebench.reference.measurement import measure_imported
from cachebench.reference.records import ImportedRecord
from cachebench.settings.prices import Reading

DEFAULT_BAR = 0.9


@dataclass(frozen=True)
class Expected:
    """What a run set out to measure in a cell, and how it wants that read."""

    cell: Cell
    strategies: Sequence[str]
    seeds: Sequence[int]
    prices: Prices
    bar: float
    results: str


@dataclass(frozen=True)
class RankedRow:
    """A row with what only its cell can say of it. Costs are compared with the cell's `reference`.

    `cost` is for showing, and `standing` for ordering.
    """

    row: Row
    cell: Cell
    flags: list[str]
    clears_bar: bool
    cost: float
    standing: float
    cost_spread: float | None
    cost_change: float | None
    cost_interval: Interval | None
    facts_interval: Interval | None
    mcnemar_p: float | None


@dataclass(frozen=True)
class CellReport:
    ranking: Ranking
    prices: Prices
    lines: list[RankedRow]
    reference: str | None
    verdict: Verdict
    notes: list[str]
    results: str | None
    samples: dict[str, Record]

    @property
    def cell(self) -> Cell:
        return self.ranking.cell

    @property
    def spent_usd(self) -> float:
        return sum(attempt.spent_usd for line in self.lines for attempt in line.row.attempts)


@dataclass(frozen=True)
class Report:
    cells: list[CellReport]

    @property
    def spent_usd(self) -> float:
        return sum(cell.spent_usd for cell in self.cells)


@dataclass
class _Gathered:
    """A cell's attempts as they are read. Without a plan to say, the newest record gives prices and bar."""

    cell: Cell
    prices: Prices
    bar: float
    newest: datetime | None
    attempts: dict[str, tuple[str | None, Measurement]] = field(default_factory=dict)
    price_lists: set[Prices] = field(default_factory=set)
    newest_sources: dict[str, tuple[datetime, str | None]] = field(default_factory=dict)
    samples: dict[tuple[str, str | None], Record] = field(default_factory=dict)
    planned: set[str] = field(default_factory=set)

    def add(self, record: AnyRecord, prices: Prices, billed_at: Prices, detailed: bool) -> None:
        if isinstance(record, ImportedRecord):
            self.planned.update(record.source.strategies)
            self.attempts[record.attempt] = None, measure_imported(record, prices)
            return
        source, key = record.strategy_source, (record.strategy, record.strategy_source)
        detailed = detailed or record.cell.workload.get("kind") == "trace"
        self.attempts[record.attempt] = source, measure(record, prices, billed_at=billed_at, detailed=detailed)
        if record.started >= self.newest_sources.get(record.strategy, (record.started,))[0]:
            self.newest_sources[record.strategy] = record.started, source
        if detailed and record.scores and record.seed <= self.samples.get(key, record).seed:
            self.samples[key] = record

    def row_name(self, strategy: str, source: str | None) -> str:
        """An edited plug-in is another strategy. Its earlier versions are named by their source."""
        return strategy if source is None or source == self.newest_sources[strategy][1] else f"{strategy}@{source}"


def build_report(
    records: Callable[[], Iterable[AnyRecord]],
    *,
    reading: Reading | None = None,
    expected: Mapping[str, Expected] | None = None,
    results: str | None = None,
    priced_at: Prices | None = None,
    detailed: bool = False,
) -> Report:
    """Reduce records as they are read. `records` is called again only if a cell mixes price lists.

    A `detailed` report also keeps each trial's lost facts, and one whole record for each row.
    """
    reading, expected = reading or Reading(), expected or {}
    billed = cache(lambda own: priced_at or own.overridden_by(reading))
    cells = {id: _Gathered(plan.cell, plan.prices, plan.bar, None) for id, plan in expected.items()}
    for record in records():
        if record.cell.id not in cells:
            cells[record.cell.id] = _Gathered(record.cell, record.prices, 0.0, record.started)
        gathered, billed_at = cells[record.cell.id], billed(record.prices)
        if gathered.newest is not None and record.started >= gathered.newest:
            gathered.prices, gathered.bar, gathered.newest = billed_at, record.min_correctness, record.started
        gathered.price_lists.add(billed_at)
        gathered.add(record, billed_at, billed_at, detailed)
    mixed = {id for id, gathered in cells.items() if gathered.price_lists - {gathered.prices}}
    for record in records() if mixed else ():
        if record.cell.id in mixed:
            cells[record.cell.id].add(record, cells[record.cell.id].prices, billed(record.prices), detailed)
    reports = [_report(gathered, expected.get(id), reading, results) for id, gathered in cells.items()]
    return Report(sorted(reports, key=lambda report: _place(report.cell)))


def _place(cell: Cell) -> tuple[object, ...]:
    return cell.evidence, cell.provider, cell.model, cell.context_window, cell.fill or 0, cell.id


def _report(gathered: _Gathered, expected: Expected | None, reading: Reading, results: str | None) -> CellReport:
    by_strategy: dict[str, list[Measurement]] = {
        name: [] for name in (expected.strategies if expected else sorted(gathered.planned))
    }
    for source, attempt in gathered.attempts.values():
        by_strategy.setdefault(gathered.row_name(attempt.strategy, source), []).append(attempt)
    ranking = Ranking(
        cell=gathered.cell,
        unordered=[Row(strategy, attempts) for strategy, attempts in by_strategy.items()],
        seeds=frozenset(expected.seeds if expected else (attempt.seed for _, attempt in gathered.attempts.values())),
        bar=gathered.bar if reading.min_correctness is None else reading.min_correctness,
    )
    decision = decide(ranking)
    control_fits = ranking.control is not None and not ranking.control.disqualified
    reference = ranking.control if control_fits else decision.winner
    notes = list(notes_on(ranking))
    if len({(prices.agent.base, prices.agent.long) for prices in {gathered.prices, *gathered.price_lists}}) > 1:
        notes.append("Records were billed at different rates. The table uses the latest; the sum spent, their own.")
    results = expected.results if expected else results
    return CellReport(
        ranking=ranking,
        prices=gathered.prices,
        lines=[_line(ranking, row, reference) for row in ranking.rows],
        reference=reference.strategy if reference else None,
        verdict=verdict_of(ranking, decision, gathered.prices, results),
        notes=notes,
        results=results,
        samples={gathered.row_name(*key): record for key, record in gathered.samples.items()},
    )


def _line(ranking: Ranking, row: Row, reference: Row | None) -> RankedRow:
    other = reference if reference is not row else None
    ratio = cost_ratio(ranking, row, other) if other else None
    facts = mean_interval(list(row.each("facts_kept").values())) if ranking.seeds_are_alike else None
    return RankedRow(
        row=row,
        cell=ranking.cell,
        flags=ranking.flags(row),
        clears_bar=ranking.clears_bar(row),
        cost=ranking.cost(row),
        standing=ranking.standing(row),
        cost_spread=row.spread(ranking.cost_figure),
        cost_change=cost_change(ranking, row, other) if other else None,
        cost_interval=ratio.interval if ratio else None,
        facts_interval=facts and Interval(max(facts.low, 0), min(facts.high, row.mean.facts_total or 0)),
        mcnemar_p=mcnemar(ranking.passes(row), ranking.passes(other)) if other and ranking.paired else None,
    )
