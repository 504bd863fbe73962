"""Forecast what a plan would spend, by running one seed of it on the simulator."""

from dataclasses import dataclass, replace

from cachebench.providers.routes import SIM, Target
from cachebench.records.costs import cost_of
from cachebench.run.plan import CellPlan
from cachebench.settings.experiment import Experiment
from cachebench.simulator.cache_rules import rules_of
from cachebench.simulator.profile import profile_for
from cachebench.strategies.catalog import Entry
from cachebench.trial.controller import RunController
from cachebench.trial.setup import Setup
from cachebench.trial.trial import run_trial

_COMMONEST_CACHE = "openai-earlier"


@dataclass(frozen=True)
class Estimate:
    """One strategy, over all its seeds."""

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
    estimates: tuple[Estimate, ...]

    @property
    def usd(self) -> float:
        return sum(estimate.usd for estimate in self.estimates)


def forecast(plan: CellPlan, experiment: Experiment) -> Forecast:
    simulated = on_the_simulator(plan.setup, experiment)
    assert simulated.agent.simulator is not None
    estimates = tuple(_estimate(simulated, strategy, plan.seeds) for strategy in plan.entries)
    return Forecast(plan, simulated.agent.simulator.cache.family, estimates)


def on_the_simulator(setup: Setup, experiment: Experiment) -> Setup:
    """Return `setup` with the simulator standing in for each provider."""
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
    # One seed stands for all, so it should be an average one.
    average = experiment.model_copy(update={"sim_reply_spread": 0.0})
    profile = profile_for(
        target.model, average, tokenizer=experiment.tokenizer, reply_tokens=experiment.assumed_reply_tokens
    )
    return Target(SIM, target.model, profile)


def _estimate(setup: Setup, strategy: Entry, seeds: tuple[int, ...]) -> Estimate:
    sampled = seeds[:1] if setup.source.seeds_are_alike else seeds
    results = [run_trial(setup, strategy, seed, RunController()) for seed in sampled]

    calls = [call for result in results for call in result.record.calls]
    times = len(seeds) // len(sampled)
    return Estimate(
        strategy=strategy.name,
        error=next((str(result.error) for result in results if result.error), None),
        calls=times * len(calls),
        input_tokens=times * sum(call.input or 0 for call in calls),
        cached_tokens=times * sum(call.cached or 0 for call in calls),
        output_tokens=times * sum(call.output or 0 for call in calls),
        usd=times * sum(cost_of(call, setup.prices).total for call in calls),
        uncached_usd=times * sum(cost_of(replace(call, cached=0, written=None), setup.prices).total for call in calls),
    )
