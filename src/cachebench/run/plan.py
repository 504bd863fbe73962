"""Check everything that can be checked for free, find the trials that the store lacks, and decide where they run."""

import importlib.util
import os
import uuid
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from cachebench import scoring
from cachebench.errors import InputError
from cachebench.providers.options import option_warnings
from cachebench.providers.routes import SIM, upstream_order
from cachebench.records.journal import Spend, TrialKey
from cachebench.records.reading import Warn
from cachebench.records.schema import Origin
from cachebench.records.store import Store
from cachebench.run.billing import Billing
from cachebench.run.cell import DEFAULT_FOLDER, CellPlan, results_location
from cachebench.run.earlier import set_up_or_resume, without_earlier_purchases
from cachebench.secrets import mask
from cachebench.settings.experiment import CONTROL, Experiment
from cachebench.settings.strategies import StrategySpec
from cachebench.strategies import catalog, maf
from cachebench.strategies.requirements import why_unusable
from cachebench.trial.agent import check_strategies
from cachebench.trial.setup import Setup
from cachebench.workloads.model import WorkloadSource

UNSAVED_FOLDER = f"{DEFAULT_FOLDER}/unsaved"
_MOST_PROBES = 20_000
# Processes take seconds to start, and Prefect's take longer. They are used only if the conversations of all trials
# add up to this many tokens. Simulating a million takes about 7 s.
_WORTH_PROCESSES = 2_000_000
_WORTH_PREFECTS_PROCESSES = 10_000_000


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
    setup = set_up_or_resume(experiment, source, run_id, offline)
    if origin is not None:
        setup = replace(setup, cell=setup.cell.model_copy(update={"origin": origin}))
    seeds = tuple(range(experiment.seed_offset + 1, experiment.seed_offset + 1 + experiment.repeats))
    _check_probes(setup, seeds[0])
    check_strategies(setup, entries)
    results = results_location(experiment, setup.cell)
    plan = CellPlan(setup, tuple(entries), seeds, results, tuple(catalog.left_out(experiment.strategies)))
    pays_for_summaries = setup.agent.provider == SIM and setup.summarizer.provider != SIM
    return without_earlier_purchases(plan, experiment, chosen) if pays_for_summaries and not experiment.fresh else plan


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
    warnings += _revised_since_paid_for(jobs, billing)
    shared = all(store.is_shared for store in billing.stores.values())
    experiment = _placed(experiment, [job.cell.setup for job in jobs], prefect=prefect, store_is_shared=shared)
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


def _revised_since_paid_for(jobs: Iterable[Job], billing: Billing) -> Iterator[str]:
    """A user knows when their own plug-in has changed, but not when an upgrade has changed a built-in strategy."""
    paid = {spend.trial for spend in billing.spends() if spend.evidence == "live"}
    other_versions = {(trial.cell, trial.strategy, trial.seed) for trial in paid - billing.location_of.keys()}
    for job in jobs:
        if not job.strategy.source_hash and (job.trial.cell, job.trial.strategy, job.trial.seed) in other_versions:
            yield (
                f"{job.trial.strategy} has changed since it was paid for in this cell, so it is measured again. "
                "To keep the stored result instead, leave it out of --strategies and use `cachebench report`."
            )


def needs_prefect(experiment: Experiment) -> bool:
    return experiment.runner == "dask" or bool(experiment.concurrency_limit)


def check_runner(experiment: Experiment, *, prefect: bool) -> None:
    if not prefect and needs_prefect(experiment):
        raise InputError("--runner dask and --concurrency-limit are Prefect's, so they do not go with --no-prefect.")
    if experiment.runner == "dask" and importlib.util.find_spec("prefect_dask") is None:
        raise InputError("--runner dask needs an extra: in the checkout, run pip install '.[dask]'.")
    if experiment.dask_address and experiment.runner != "dask":
        raise InputError("--dask-address needs --runner dask too.")


def _placed(experiment: Experiment, trials: Sequence[Setup], *, prefect: bool, store_is_shared: bool) -> Experiment:
    """Return `experiment` with its runner and its concurrency settled."""
    is_offline = not any(trial.calls_a_server for trial in trials)
    if experiment.runner == "auto":
        cores = min(_usable_cores(), experiment.concurrency, len(trials))
        tokens = sum(trial.source.largest_prompt_tokens for trial in trials)
        large = tokens >= (_WORTH_PREFECTS_PROCESSES if prefect else _WORTH_PROCESSES)
        if large and cores > 1 and store_is_shared and is_offline:
            return experiment.model_copy(update={"runner": "processes", "concurrency": cores})
    elif experiment.runner != "threads":
        return experiment
    return experiment.model_copy(
        update={"runner": "threads", "concurrency": 1 if is_offline else experiment.concurrency}
    )


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _check_probes(setup: Setup, seed: int) -> None:
    if (probes := sum(question.repeats for question in setup.source.workload(seed).questions)) > _MOST_PROBES:
        raise InputError(
            f"A trial would ask {probes:,} closing questions, over the limit of {_MOST_PROBES:,}: "
            "lower --probe-repeats or --tool-turns."
        )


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
