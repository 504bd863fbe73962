"""Print what a run would do and cost."""

from collections.abc import Iterator
from dataclasses import asdict

from cachebench.english import counted, dollars
from cachebench.reports.commands import spend_cap
from cachebench.reports.table import Table
from cachebench.reports.wording import describe_prices
from cachebench.run.billing import Billing
from cachebench.run.budget import MARGIN, rounded_up
from cachebench.run.cell import CellPlan
from cachebench.run.forecast import Forecast, forecast
from cachebench.run.plan import billing_of, warnings_about
from cachebench.settings.experiment import Experiment
from cachebench.settings.output import Output
from cachebench_cli.console import warn
from cachebench_cli.output import print_tables


def print_forecast(cell: CellPlan, experiment: Experiment, output: Output) -> None:
    """Price the trials that the store lacks."""
    for warning in warnings_about(cell):
        warn(warning)
    billing = billing_of([cell], warn, follow=False)
    result = forecast(cell, experiment, billing.done)
    for estimate in result.estimates:
        if estimate.error:
            warn(f"{estimate.strategy} failed on the simulator, so its forecast is cut short: {estimate.error}.")
    rows = [
        {name: value for name, value in asdict(estimate).items() if name != "error"} for estimate in result.estimates
    ]
    total = {"strategy": "total"} | {name: sum(row[name] for row in rows) for name in list(rows[0])[1:]}
    plan = {"seeds": len(cell.seeds), "workload": cell.setup.cell.workload, "prices": cell.setup.prices.model_dump()}
    stored = {"stored_trials": len(billing.done), "stored_usd": billing.usd}
    print_tables(
        [Table("rows", describe_prices(cell.setup.prices), rows, shown=[*rows, total])],
        output.format,
        opening=[_opening(cell)],
        closing=[" ".join(_closing(result, experiment, billing))],
        data={"evidence": "simulated", "spent_usd": 0.0, "forecast_usd": result.usd, **stored, **plan},
    )


def _opening(plan: CellPlan) -> str:
    workload = plan.setup.source.workload(plan.seeds[0])
    return (
        f"DRY RUN  {plan.setup.agent.name}, window {plan.setup.settings.context_window:,}: "
        f"{counted(len(plan.strategies), 'strategy', 'strategies')} x {counted(len(plan.seeds), 'seed')}. "
        "Nothing was called. "
        f"A conversation has {len(workload.turns)} turns, about {plan.setup.source.largest_prompt_tokens:,} tokens "
        f"and {len(workload.facts)} facts; {sum(question.repeats for question in workload.questions)} probes follow."
    )


def _closing(result: Forecast, experiment: Experiment, billing: Billing) -> Iterator[str]:
    setup = result.plan.setup
    yield (
        f"Forecast: {dollars(result.usd)}, simulated with {result.cache_family} cache rules and replies of "
        f"{experiment.sim_reply_tokens or experiment.assumed_reply_tokens} tokens. Longer replies, or reasoning, "
        "cost more."
    )
    if billing.usd or billing.done:
        yield (
            f"That is for what is missing: the results hold {len(billing.done)} of the "
            f"{counted(len(result.plan.trials), 'trial')}, and {dollars(billing.usd)} has been billed into them."
        )
    if result.usd and experiment.max_spend is not None and billing.usd + result.usd > experiment.max_spend:
        needed = rounded_up(billing.usd + MARGIN * result.usd)
        yield f"That is above --max-spend, so the run would stop early: it needs {needed:g}."
    if result.usd and experiment.max_spend is None and setup.cell.evidence == "live":
        yield f"To run it, put --max-spend {rounded_up(billing.usd + spend_cap(result.usd)):g} in place of --dry-run."
    if setup.settings.wait_for_pauses and not setup.agent.simulator:
        turns = setup.source.workload(result.plan.seeds[0]).turns
        if seconds := sum(step.gap or 0 for turn in turns for step in turn.script):
            yield f"A trial waits about {counted(round(seconds / 60), 'minute')} for the workload's pauses."
