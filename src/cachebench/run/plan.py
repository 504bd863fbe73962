"""Check everything that can be checked for free, and find the trials that the store lacks."""

import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from cachebench.errors import InputError, SeedFailed
from cachebench.providers.routes import upstream_order
from cachebench.records.costs import spent_on
from cachebench.records.reading import Warn
from cachebench.records.schema import Cell, Origin, Record
from cachebench.records.store import Store
from cachebench.run.cell import set_up
from cachebench.run.placement import placed
from cachebench.settings.experiment import Experiment
from cachebench.strategies import catalog
from cachebench.strategies.bundle import StrategyBundle
from cachebench.strategies.catalog import Entry
from cachebench.strategies.context import BuildContext
from cachebench.trial.meter import Meter
from cachebench.trial.setup import Setup
from cachebench.trial.summarizer import SummarizerClient
from cachebench.workloads.model import WorkloadSource
from cachebench.workloads.sources import source_for

DEFAULT_FOLDER = "runs"


@dataclass(frozen=True)
class CellPlan:
    setup: Setup
    entries: tuple[Entry, ...]
    seeds: tuple[int, ...]
    results: str

    @property
    def strategies(self) -> tuple[str, ...]:
        return tuple(entry.name for entry in self.entries)

    def wants(self, record: Record) -> bool:
        """Whether `record` is an attempt at one of this plan's trials."""
        return (
            record.cell.id == self.setup.cell.id
            and any(
                (entry.name, entry.fingerprint) == (record.strategy, record.strategy_source) for entry in self.entries
            )
            and record.seed in self.seeds
            and (record.run == self.setup.run_id or not self.setup.operation.fresh)
        )

    def stored(self, warn: Warn) -> Iterator[Record]:
        found = Store(self.results).read(warn)
        return (record for record in found if isinstance(record, Record) and self.wants(record))


@dataclass(frozen=True)
class Launch:
    """One start of a run. A retried flow run is the same run, launched again."""

    id: str
    max_spend: float | None
    spent_before: float
    board: str | None = None


class Job:
    """One trial to carry out. Not a dataclass, or Prefect would walk through a whole trace for each task."""

    def __init__(self, launch: Launch, cell: CellPlan, strategy: Entry, seed: int) -> None:
        self.launch = launch
        self.cell = cell
        self.strategy = strategy
        self.seed = seed
        self.name = f"{strategy.name} seed {seed}"


@dataclass(frozen=True)
class Plan:
    experiment: Experiment
    launch: Launch
    cells: tuple[CellPlan, ...]
    jobs: tuple[Job, ...]
    warnings: tuple[str, ...]

    @property
    def trials(self) -> int:
        return sum(len(cell.strategies) * len(cell.seeds) for cell in self.cells)


def plan_cell(
    experiment: Experiment,
    run_id: str,
    *,
    source: WorkloadSource | None = None,
    offline: bool = False,
    origin: Origin | None = None,
) -> CellPlan:
    """Resolve one cell and build each of its strategies. Touches no store."""
    entries = catalog.choose(experiment.strategies, labelled=experiment.workload == "memory")
    if experiment.server_history and len(entries) > 1:
        raise InputError("--server-history leaves nothing here to compact: use it with --strategies none alone.")
    setup = set_up(experiment, source or source_for(experiment.cell_settings), run_id, offline=offline)
    if origin is not None:
        setup = replace(setup, cell=setup.cell.model_copy(update={"origin": origin}))
    bench = BuildContext.of(setup.settings, SummarizerClient(_no_meter, None))
    for entry in entries:
        # A plug-in that raises fails its own trials, before their first call.
        with suppress(SeedFailed):
            StrategyBundle(entry, bench)
    first = experiment.seed_offset + 1
    return CellPlan(
        setup=setup,
        entries=tuple(entries),
        seeds=tuple(range(first, first + experiment.repeats)),
        results=experiment.results or str(Path(DEFAULT_FOLDER, _folder_name(setup.cell))),
    )


def plan_run(experiment: Experiment, cells: Sequence[CellPlan], *, prefect: bool, spent_already: float = 0.0) -> Plan:
    """Test each cell's store, and list the trials that have no result in it."""
    warnings = [warning for cell in cells for warning in warnings_about(cell.setup)]
    spent: dict[str, float] = {}
    missing: list[tuple[CellPlan, Entry, int]] = []
    for cell in cells:
        Store(cell.results).check_writable()
        done = set()
        for record in cell.stored(warnings.append):
            spent[record.attempt] = spent_on(record.calls, record.prices)
            if record.done:
                done.add((record.strategy, record.seed))
        # Seed by seed, so that a run cut short still has every strategy on the same seeds.
        missing += [
            (cell, entry, seed) for seed in cell.seeds for entry in cell.entries if (entry.name, seed) not in done
        ]
    shared = all(Store(cell.results).is_shared for cell in cells)
    experiment = placed(experiment, [cell.setup for cell, _, _ in missing], prefect=prefect, store_is_shared=shared)
    board = None
    if experiment.runner != "threads":
        if not shared:
            raise InputError(f"Other processes cannot reach {cells[0].results}: change --results or --runner.")
        sent = {id(cell): replace(cell, results=_anywhere(cell.results)) for cell in cells}
        missing = [(sent[id(cell)], entry, seed) for cell, entry, seed in missing]
        board = _anywhere(cells[0].results)
    launch = Launch(uuid.uuid4().hex, experiment.max_spend, spent_already + sum(spent.values()), board)
    jobs = tuple(Job(launch, *trial) for trial in missing)
    return Plan(experiment, launch, tuple(cells), jobs, tuple(dict.fromkeys(warnings)))


def _anywhere(results: str) -> str:
    """Return a location that means the same from any working directory."""
    store = Store(results)
    return str(store.path) if store.is_local else results


def warnings_about(setup: Setup) -> Iterator[str]:
    yield from setup.prices.warnings()
    if setup.agent.provider == "openrouter" and not upstream_order():
        yield "OpenRouter may switch upstream and lose the cache: set OPENROUTER_PROVIDER_ORDER to pin it."
    if setup.settings.server_history and not setup.uses_server_history:
        yield f"--server-history has no effect: {setup.agent.provider} keeps no history."
    if setup.scripts_tools and not setup.settings.scripted_tools and setup.cell.workload["kind"] == "planted":
        yield (
            f"Lookups are scripted: on {setup.agent.name}, pinning them with tool_choice would fail "
            "or break the cache that is being measured."
        )


def _folder_name(cell: Cell) -> str:
    return re.sub(r"[^\w.]+", "-", f"{cell.provider}-{cell.model[-60:]}-{cell.id}", flags=re.ASCII)


def _no_meter() -> Meter:
    raise InputError("A strategy may not call its summarizer while it is being built.")
