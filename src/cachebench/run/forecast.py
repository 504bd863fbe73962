"""Forecast what trials would spend, by running them on the simulator."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import accumulate

from cachebench.providers.routes import SIM, Target, simulator_profile
from cachebench.records.costs import cost_of
from cachebench.records.journal import TrialKey
from cachebench.run.cell import CellPlan
from cachebench.settings.experiment import Experiment
from cachebench.settings.strategies import StrategySpec
from cachebench.simulator.cache_rules import rules_of
from cachebench.trial.controller import RunController
from cachebench.trial.setup import Setup
from cachebench.trial.trial import run_trial

_COMMONEST_CACHE = "openai-earlier"


@dataclass(frozen=True)
class TrialForecast:
    """One trial. `running_usd` is its total after each answered call."""

    running_usd: tuple[float, ...]
    uncached_usd: float
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    error: str | None

    @property
    def usd(self) -> float:
        return self.usd_after(len(self.running_usd))

    def usd_after(self, calls: int) -> float:
        return (0.0, *self.running_usd)[min(calls, len(self.running_usd))]


@dataclass(frozen=True)
class StrategyForecast:
    """One strategy, over all the seeds asked for."""

    strategy: str
    calls: int
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    usd: float
    uncached_usd: float
    error: str | None


@dataclass(frozen=True)
class Forecast:
    plan: CellPlan
    cache_family: str
    estimates: tuple[StrategyForecast, ...]

    @property
    def usd(self) -> float:
        return sum(estimate.usd for estimate in self.estimates)


def forecast(plan: CellPlan, experiment: Experiment, done: Collection[TrialKey] = ()) -> Forecast:
    """Forecast the trials of `plan` that are not `done`."""
    simulator = on_the_simulator(plan.setup, experiment).agent.simulator
    assert simulator is not None
    estimates = []
    for strategy in plan.entries:
        seeds = [trial.seed for trial in plan.trials if trial.strategy == strategy.name and trial not in done]
        sampled = seeds[:1] if plan.setup.source.seeds_are_alike else seeds
        trials = [forecast_trial(plan.setup, experiment, strategy, seed) for seed in sampled]
        estimates.append(_estimate(strategy.name, trials * (len(seeds) // max(len(sampled), 1))))
    return Forecast(plan, simulator.cache.family, tuple(estimates))


def forecast_trial(setup: Setup, experiment: Experiment, strategy: StrategySpec, seed: int) -> TrialForecast:
    controller = RunController()
    # A trial needs an event loop of its own, and a notebook's thread already has one running.
    with ThreadPoolExecutor(1) as thread:
        try:
            record = (
                thread.submit(run_trial, on_the_simulator(setup, experiment), strategy, seed, controller)
                .result()
                .record
            )
        finally:
            controller.stop("interrupted", interrupt=True)
    calls, prices = [call for call in record.calls if call.input is not None], setup.for_seed(seed).prices
    uncached = (replace(call, cached=0, written=None, written_1h=None) for call in calls)
    return TrialForecast(
        running_usd=tuple(accumulate(cost_of(call, prices).total for call in calls)),
        uncached_usd=sum(cost_of(call, prices).total for call in uncached),
        input_tokens=sum(call.input or 0 for call in calls),
        cached_tokens=sum(call.cached or 0 for call in calls),
        output_tokens=sum(call.output or 0 for call in calls),
        error=record.error if record.status in ("failed", "crashed") else None,
    )


def on_the_simulator(setup: Setup, experiment: Experiment) -> Setup:
    """Return `setup` with the simulator standing in for each provider."""
    if setup.cell.scorer is None:
        experiment = experiment.model_copy(update={"token_scale": 1.0})
    return replace(
        setup,
        settings=setup.settings.model_copy(update={"scripted_tools": setup.scripts_tools}),
        agent=_stand_in(setup.agent, experiment),
        summarizer=_stand_in(setup.summarizer, experiment),
    )


def _stand_in(target: Target, experiment: Experiment) -> Target:
    if experiment.sim_cache == "model" and rules_of(target.model) is None:
        family = "anthropic" if target.is_claude else _COMMONEST_CACHE
        experiment = experiment.model_copy(update={"sim_cache": family})
    profile = target.simulator if target.provider == SIM and target.simulator else simulator_profile(target, experiment)
    # One seed stands for all, so it should be an average one.
    average = profile.habits.model_copy(update={"reply_spread": 0.0})
    return Target(SIM, target.model, profile.model_copy(update={"habits": average}))


def _estimate(strategy: str, trials: list[TrialForecast]) -> StrategyForecast:
    return StrategyForecast(
        strategy=strategy,
        calls=sum(len(trial.running_usd) for trial in trials),
        input_tokens=sum(trial.input_tokens for trial in trials),
        cached_tokens=sum(trial.cached_tokens for trial in trials),
        output_tokens=sum(trial.output_tokens for trial in trials),
        usd=sum(trial.usd for trial in trials),
        uncached_usd=sum(trial.uncached_usd for trial in trials),
        error=next((trial.error for trial in trials if trial.error), None),
    )
