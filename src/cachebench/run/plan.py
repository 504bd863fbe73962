"""Check everything that can be checked for free, and find the trials that the store lacks."""

import re
import uuid
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from cachebench import scoring
from cachebench.errors import InputError
from cachebench.providers.options import option_warnings
from cachebench.providers.routes import SIM, parse_target, token_scale, upstream_order
from cachebench.records.journal import Spend, TrialKey
from cachebench.records.reading import Warn
from cachebench.records.schema import Cell, Origin, Record
from cachebench.records.store import Store
from cachebench.run.billing import Billing
from cachebench.run.cell import as_first_release, as_second_release, set_up
from cachebench.run.earlier import earlier_cell
from cachebench.run.placement import placed
from cachebench.secrets import mask
from cachebench.settings.experiment import CONTROL, CellSettings, Experiment
from cachebench.settings.strategies import StrategySpec
from cachebench.strategies import catalog, maf
from cachebench.strategies.requirements import why_unusable
from cachebench.trial.agent import check_strategies
from cachebench.trial.setup import Setup
from cachebench.workloads.model import WorkloadSource
from cachebench.workloads.sources import source_for

DEFAULT_FOLDER = "runs"
UNSAVED_FOLDER = f"{DEFAULT_FOLDER}/unsaved"
_MOST_PROBES = 20_000


@dataclass(frozen=True)
class CellPlan:
    """The trials of one cell. `left_out` says why strategies that were asked for cannot run here."""

    setup: Setup
    entries: tuple[StrategySpec, ...]
    seeds: tuple[int, ...]
    results: str
    left_out: tuple[str, ...] = ()

    @property
    def strategies(self) -> tuple[str, ...]:
        return tuple(entry.name for entry in self.entries)

    @property
    def trials(self) -> list[TrialKey]:
        cell = self.setup.cell.id
        return [TrialKey(cell, entry.name, entry.fingerprint, seed) for seed in self.seeds for entry in self.entries]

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
    """One start of a run. A retried flow run is the same run, launched again.

    Records that the store will not take are put in `unsaved_folder`.
    """

    id: str
    unsaved_folder: str


class Job:
    """One trial to carry out. Not a dataclass, or Prefect would walk through a whole trace for each task."""

    def __init__(self, launch: Launch, cell: CellPlan, strategy: StrategySpec, seed: int) -> None:
        self.launch = launch
        self.cell = cell
        self.strategy = strategy
        self.seed = seed
        self.trial = TrialKey(cell.setup.cell.id, strategy.name, strategy.fingerprint, seed)
        fill = cell.setup.cell.fill
        self.name = f"{strategy.name} seed {seed}" + (f" at fill {fill:g}" if fill else "")


@dataclass(frozen=True)
class Plan:
    """`jobs` are the trials that had no result when the plan was made. `billing` is kept up to date as it runs."""

    experiment: Experiment
    launch: Launch
    cells: tuple[CellPlan, ...]
    jobs: tuple[Job, ...]
    warnings: tuple[str, ...]
    billing: Billing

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
    chosen: Collection[str] = (),
) -> CellPlan:
    """Resolve one cell and build each of its strategies. Writes nothing. `chosen` settings are not the user's."""
    entries = catalog.choose(experiment.strategies, labelled=experiment.workload == "memory")
    if experiment.server_history and len(entries) > 1:
        raise InputError("--server-history leaves nothing here to compact: use it with --strategies none alone.")
    if experiment.media_profile != "none" and (reason := why_unusable(maf.DISTRIBUTION)):
        raise InputError(f"--media-profile cannot be used here: {reason}.")
    setup = _set_up_or_resume(experiment, source, run_id, offline)
    if origin is not None:
        setup = replace(setup, cell=setup.cell.model_copy(update={"origin": origin}))
    seeds = tuple(range(experiment.seed_offset + 1, experiment.seed_offset + 1 + experiment.repeats))
    _check_probes(setup, seeds[0])
    check_strategies(setup, entries)
    results = _results_of(experiment, setup.cell)
    plan = CellPlan(setup, tuple(entries), seeds, results, tuple(catalog.left_out(experiment.strategies)))
    pays_for_summaries = setup.agent.provider == SIM and setup.summarizer.provider != SIM
    return _without_earlier_purchases(plan, experiment, chosen) if pays_for_summaries and not experiment.fresh else plan


def plan_run(
    experiment: Experiment,
    cells: Sequence[CellPlan],
    *,
    prefect: bool,
    billed_earlier: Iterable[Spend] = (),
    unsaved_folder: str = UNSAVED_FOLDER,
) -> Plan:
    """Test each cell's store, and list the trials that have no result in it."""
    warnings = [warning for cell in cells for warning in warnings_about(cell)]
    for results in dict.fromkeys(cell.results for cell in cells):
        Store(results).check_writable()
    billing = billing_of(cells, warnings.append, billed_earlier, follow=True)
    launch = Launch(uuid.uuid4().hex, unsaved_folder)
    # A worker process may have another working directory.
    portable = [replace(cell, results=_anywhere(cell.results)) for cell in cells]
    jobs = tuple(job for cell in portable for job in _missing_jobs(cell, billing, launch))
    shared = all(store.is_shared for store in billing.stores.values())
    experiment = placed(experiment, [job.cell.setup for job in jobs], prefect=prefect, store_is_shared=shared)
    if experiment.runner != "threads" and not shared:
        raise InputError(f"Other processes cannot reach {mask(cells[0].results)}: change --results or --runner.")
    return Plan(experiment, launch, tuple(cells), jobs, tuple(dict.fromkeys(warnings)), billing)


def billing_of(cells: Sequence[CellPlan], warn: Warn, earlier: Iterable[Spend] = (), *, follow: bool) -> Billing:
    """Read what the cells' stores hold. `follow` prepares to read later what is added to them."""
    setup = cells[0].setup
    billing = Billing(
        {trial: cell.results for cell in cells for trial in cell.trials},
        evidence={cell.setup.cell.evidence for cell in cells},
        only_run=setup.run_id if setup.operation.fresh else None,
    )
    for spend in earlier:
        billing.add(spend)
    billing.read(warn, follow=follow)
    return billing


def _missing_jobs(cell: CellPlan, billing: Billing, launch: Launch) -> Iterator[Job]:
    """Go seed by seed, so that a run cut short still has every strategy on the same seeds.

    After the control come the strategies that summarise: they make the most calls, so they would end last.
    """
    order = sorted(cell.entries, key=lambda entry: (entry.name != CONTROL, not entry.summarizer))
    jobs = (Job(launch, cell, entry, seed) for seed in cell.seeds for entry in order)
    return (job for job in jobs if job.trial not in billing.done)


def _set_up_or_resume(experiment: Experiment, source: WorkloadSource | None, run_id: str, offline: bool) -> Setup:
    """A paid cell that an earlier release began goes on as it was, so that an upgrade buys nothing again."""
    agent, settings = parse_target(experiment.provider), experiment.cell_settings

    def set_up_with(scale: float) -> Setup:
        return set_up(experiment, source or source_for(settings, scale), run_id, offline=offline)

    def has_records(setup: Setup) -> bool:
        found = Store(_results_of(experiment, setup.cell)).read(lambda _: None)
        in_cell = (record for record in found if isinstance(record, Record) and record.cell.id == setup.cell.id)
        return any(record.run == run_id or not experiment.fresh for record in in_cell)

    scale = token_scale(agent, experiment)
    if agent.provider == SIM or not Store(experiment.results or DEFAULT_FOLDER).exists():
        return set_up_with(scale)
    unscaled = set_up_with(1.0)
    if unscaled.cell.evidence != "live":
        return set_up_with(scale)
    candidates = [as_first_release(unscaled)]
    with suppress(InputError):  # The workload may not fit its window once it is scaled.
        current = unscaled if scale == 1 else set_up_with(scale)
        candidates = [current, as_second_release(current), *candidates]
    return next(filter(has_records, candidates), None) or set_up_with(scale)


def _without_earlier_purchases(plan: CellPlan, experiment: Experiment, chosen: Collection[str]) -> CellPlan:
    """Show an earlier version's cell if it has every trial of `plan`. Otherwise leave out the rows that it paid for."""
    store = Store(experiment.results or DEFAULT_FOLDER)
    earlier = earlier_cell(plan.setup, store.read(lambda _: None), chosen) if store.exists() else None
    if earlier is None:
        return plan
    cell, results = earlier.cell, _results_of(experiment, earlier.cell)
    wanted = {(entry.name, entry.fingerprint, seed) for entry in plan.entries for seed in plan.seeds}
    advice = "To pay for a new measurement with today's simulator and scorer, add --fresh."
    if wanted <= earlier.trials():
        known = {name: value for name, value in cell.settings.items() if name in CellSettings.model_fields}
        setup = replace(plan.setup, cell=cell, settings=CellSettings.parse(known), prices=earlier.records[0].prices)
        note = f"An earlier version paid for these trials, so its results are shown, at its settings. {advice}"
        return replace(plan, setup=setup, results=results, left_out=(*plan.left_out, note))
    paid = sorted({strategy for strategy, _, _ in wanted & earlier.trials(paid=True)})
    notes = (
        f"{name} is left out, since an earlier version paid for it: see `cachebench report {mask(results)}`. {advice}"
        for name in paid
    )
    entries = tuple(entry for entry in plan.entries if entry.name not in paid)
    return replace(plan, entries=entries, left_out=(*plan.left_out, *notes))


def _check_probes(setup: Setup, seed: int) -> None:
    if (probes := sum(question.repeats for question in setup.source.workload(seed).questions)) > _MOST_PROBES:
        raise InputError(
            f"A trial would ask {probes:,} closing questions, over the limit of {_MOST_PROBES:,}: "
            "lower --probe-repeats or --tool-turns."
        )


def _results_of(experiment: Experiment, cell: Cell) -> str:
    return experiment.results or str(Path(DEFAULT_FOLDER, _folder_name(cell)))


def _anywhere(results: str) -> str:
    """Return a location that means the same from any working directory."""
    store = Store(results)
    return str(store.path) if store.is_local else results


def warnings_about(cell: CellPlan) -> Iterator[str]:
    setup = cell.setup
    yield from cell.left_out
    for prices in dict.fromkeys([setup.prices, *(model.prices for model in setup.seed_models.values())]):
        yield from prices.warnings()
    yield from option_warnings(setup.agent, setup.settings)
    if setup.cell.scorer is None and setup.cell.evidence == "live":
        yield (
            "This cell was begun by cachebench 0.1, so it goes on with that version's scorer and token counts, and "
            "nothing is bought again. To measure it with today's, add --fresh."
        )
    elif setup.cell.scorer and setup.cell.scorer < scoring.REVISION and setup.cell.workload["kind"] == "agentic":
        yield (
            "This cell was begun before steps, the plan and misleading prompts were scored. It goes on without them, "
            "so that nothing is bought again. To measure them, add --fresh."
        )
    if setup.cell.workload["kind"] == "agentic" and not (setup.agent.simulator or setup.settings.wait_for_pauses):
        yield "The workload's pauses are not waited for, so no cache expires as it would: add --wait-for-pauses."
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
