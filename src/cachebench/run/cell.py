"""Turn an experiment into a cell: resolve providers and prices, and work out its identity and its results' place."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from cachebench import scoring
from cachebench.errors import InputError, RunStopped
from cachebench.pricing.rates import Prices, Rates
from cachebench.providers.options import check_options
from cachebench.providers.prices import rates_for
from cachebench.providers.routes import (
    SIM,
    Target,
    check_environment,
    parse_target,
    served_profile,
    simulator_profile,
    token_scale,
)
from cachebench.records.journal import TrialKey
from cachebench.records.schema import Cell, Origin, Record
from cachebench.records.store import Store
from cachebench.settings.experiment import CellSettings, Experiment, Operation
from cachebench.settings.simulator import SimulatorSettings
from cachebench.settings.strategies import StrategySpec
from cachebench.settings.verdict import DEFAULT_BAR
from cachebench.simulator.profile import Profile
from cachebench.trial.setup import Setup
from cachebench.workloads.model import WorkloadSource

DEFAULT_FOLDER = "runs"

_LIBRARIES = ("agent-framework-core", "maf-compaction")
_PRICE_FLAGS = "--{0}price-input, --{0}price-cached and --{0}price-output"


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

    def stored(self) -> Iterator[Record]:
        return filter(self.wants, Store(self.results).own_records())


def set_up(experiment: Experiment, source: WorkloadSource, run_id: str, *, offline: bool = False) -> Setup:
    """Check and resolve all that a trial needs. `offline` needs no key, and asks nothing beyond this machine."""
    agent, summarizer = parse_target(experiment.provider), parse_target(_summarizer_spec(experiment))
    if summarizer.provider == SIM and agent.provider != SIM:
        raise InputError("A simulated summarizer cannot serve a real agent: change --summarizer-provider.")
    check_options(agent, experiment)
    resolved = {target: _resolve(target, experiment, offline) for target in dict.fromkeys([agent, summarizer])}
    agent, summarizer = resolved[agent], resolved[summarizer]
    return Setup(
        run_id=run_id,
        cell=_cell(experiment, source, agent, summarizer),
        settings=experiment.cell_settings,
        operation=experiment.only(Operation),
        source=source,
        agent=agent,
        summarizer=summarizer,
        prices=_prices(experiment, agent, summarizer, offline),
        min_correctness=DEFAULT_BAR if experiment.min_correctness is None else experiment.min_correctness,
        min_passages_pct=experiment.min_passages_pct,
        token_scale=token_scale(agent, experiment),
    )


def results_location(experiment: Experiment, cell: Cell) -> str:
    folder = re.sub(r"[^\w.]+", "-", f"{cell.provider}-{cell.model[-60:]}-{cell.id}", flags=re.ASCII)
    return experiment.results or str(Path(DEFAULT_FOLDER, folder))


def _summarizer_spec(experiment: Experiment) -> str:
    spec, agent = experiment.summarizer_provider, parse_target(experiment.provider)
    return experiment.provider if not spec or spec.strip().lower() == agent.provider else spec


def _resolve(target: Target, experiment: Experiment, offline: bool) -> Target:
    if target.provider == SIM:
        return replace(target, simulator=simulator_profile(target, experiment))
    if offline:
        # A dry run must name the same cell as the run, to find its records. It needs no server, though.
        with suppress(RunStopped):
            return replace(target, simulator=served_profile(target))
        return target
    check_environment(target)
    return replace(target, simulator=served_profile(target))


def _prices(experiment: Experiment, agent: Target, summarizer: Target, offline: bool) -> Prices:
    agent_rates = Rates.from_flags(experiment) or rates_for(
        agent, spec=experiment.provider, flags=_PRICE_FLAGS.format(""), offline=offline
    )
    own = Rates.from_summarizer_flags(experiment)
    if own is None and summarizer != agent:
        spec, flags = _summarizer_spec(experiment), _PRICE_FLAGS.format("summarizer-")
        own = rates_for(summarizer, spec=spec, flags=flags, offline=offline)
    return Prices(agent=agent_rates, summarizer=own)


def _origin(experiment: Experiment, agent: Target) -> Origin:
    if agent.provider != SIM:
        return Origin(provider=agent.name)
    overrides = experiment.only(SimulatorSettings).model_dump(exclude_defaults=True)
    return Origin(provider=experiment.provider.strip(), flags=overrides)


def _cell(experiment: Experiment, source: WorkloadSource, agent: Target, summarizer: Target) -> Cell:
    settings = experiment.cell_settings
    simulator = agent.simulator or summarizer.simulator
    workload, scale = source.description(), token_scale(agent, experiment)
    cell = Cell(
        id="unset",
        evidence="simulated" if simulator else "live",
        provider=agent.provider,
        model=agent.model,
        endpoint=agent.endpoint,
        summarizer=None if summarizer == agent else summarizer.name,
        context_window=settings.context_window,
        fill=settings.fill if "target_tokens" in workload else None,
        settings=settings.model_dump(mode="json"),
        workload=workload,
        simulator=simulator.model_dump() if simulator else None,
        scorer=scoring.REVISION,
        token_scale=None if scale == 1 else scale,
        versions=_library_versions(),
        origin=_origin(experiment, agent),
    )
    return identified(cell, settings, simulator)


def identified(cell: Cell, settings: CellSettings, simulator: Profile | None = None) -> Cell:
    # Defaults are left out, so that a setting added later does not rename the cells that lack it.
    identity = cell.model_dump(mode="json", exclude={"id", "origin"}, exclude_none=True)
    identity["settings"] = settings.model_dump(mode="json", exclude_defaults=True)
    identity["simulator"] = simulator and simulator.model_dump(mode="json", exclude_none=True)
    digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()
    return cell.model_copy(update={"id": digest[:12]})


@cache
def _library_versions() -> dict[str, str]:
    """maf-compaction may be missing, beside a framework that is too new for it."""
    versions = {}
    for library in _LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[library] = version(library)
    return versions
