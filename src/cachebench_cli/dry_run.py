"""Print what a run would do and cost."""

from dataclasses import asdict

from cachebench.analysis.verdict import usd
from cachebench.english import counted
from cachebench.reports.appendix import Appendix
from cachebench.reports.outline import describe_prices
from cachebench.run.forecast import Forecast, forecast
from cachebench.run.plan import CellPlan, warnings_about
from cachebench.settings.experiment import Experiment
from cachebench.settings.output import Output
from cachebench_cli.console import warn
from cachebench_cli.output import print_tables


def print_forecast(cell: CellPlan, experiment: Experiment, output: Output) -> None:
    for warning in warnings_about(cell.setup):
        warn(warning)
    result = forecast(cell, experiment)
    for estimate in result.estimates:
        if estimate.error:
            warn(f"{estimate.strategy} failed on the simulator, so its forecast is cut short: {estimate.error}.")
    rows = [
        {name: value for name, value in asdict(estimate).items() if name != "error"} for estimate in result.estimates
    ]
    total = {"strategy": "total"} | {name: sum(row[name] for row in rows) for name in list(rows[0])[1:]}
    plan = {"seeds": len(cell.seeds), "workload": cell.setup.cell.workload, "prices": cell.setup.prices.model_dump()}
    print_tables(
        [Appendix("rows", describe_prices(cell.setup.prices), rows, shown=[*rows, total])],
        output.format,
        opening=[_opening(cell)],
        closing=[_closing(result, experiment)],
        data={"evidence": "simulated", "spent_usd": 0.0, "forecast_usd": result.usd, **plan},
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


def _closing(result: Forecast, experiment: Experiment) -> str:
    over = experiment.max_spend is not None and result.usd > experiment.max_spend
    return (
        f"Forecast: {usd(result.usd)}, simulated with {result.cache_family} cache rules and replies of "
        f"{experiment.sim_reply_tokens or experiment.assumed_reply_tokens} tokens. Longer replies, or reasoning, "
        f"cost more.{' That is above --max-spend, so the run would stop early.' if over else ''}"
    )
