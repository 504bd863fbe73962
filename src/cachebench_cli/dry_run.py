"""Print what a run would do and cost."""

import json
from dataclasses import asdict

from cachebench.analysis.verdict import usd
from cachebench.reports.data import as_csv
from cachebench.reports.escaping import for_markdown
from cachebench.reports.markdown import markdown_table
from cachebench.reports.outline import describe_prices
from cachebench.reports.text import paragraph, table
from cachebench.run.forecast import Forecast, forecast
from cachebench.run.plan import CellPlan, warnings_about
from cachebench.settings.experiment import Experiment
from cachebench.settings.output import Output
from cachebench_cli.console import emit, warn

_HEADINGS = ("strategy", "calls", "input tokens", "cached", "output tokens", "USD", "USD if uncached")


def print_forecast(cell: CellPlan, experiment: Experiment, output: Output) -> None:
    for warning in warnings_about(cell.setup):
        warn(warning)
    result = forecast(cell, experiment)
    estimates = [asdict(estimate) for estimate in result.estimates]
    columns = list(zip(*(estimate.values() for estimate in estimates), strict=True))
    figures = [*zip(*columns, strict=True), ("total", *map(sum, columns[1:]))]
    rows = [[row[0], *(f"{count:,}" for count in row[1:5]), *(f"{cost:,.4f}" for cost in row[5:])] for row in figures]
    opening, closing = _opening(result), _closing(result, experiment)
    match output.format:
        case "json":
            plan = {
                "seeds": len(cell.seeds),
                "workload": cell.setup.cell.workload,
                "prices": cell.setup.prices.model_dump(),
            }
            summary = {"evidence": "simulated", "spent_usd": 0.0, "forecast_usd": result.usd}
            emit(json.dumps({**summary, **plan, "rows": estimates}, indent=2) + "\n")
        case "csv":
            emit(as_csv(estimates))
        case "markdown":
            body = markdown_table(_HEADINGS, [list(map(for_markdown, row)) for row in rows], right=range(1, 7))
            emit("\n\n".join([*map(for_markdown, opening), body, for_markdown(closing)]) + "\n")
        case "table":
            body = "\n".join(table(_HEADINGS, [("", rows[:-1]), ("", rows[-1:])], words_last=False))
            emit("\n\n".join(["\n".join(map(paragraph, opening)), body, paragraph(closing)]) + "\n")


def _opening(result: Forecast) -> list[str]:
    plan = result.plan
    workload = plan.setup.source.workload(plan.seeds[0])
    return [
        f"DRY RUN  {plan.setup.agent.name}, window {plan.setup.settings.context_window:,}: "
        f"{len(plan.strategies)} strategies x {len(plan.seeds)} seeds. Nothing was called.",
        f"A conversation has {len(workload.turns)} turns, about {plan.setup.source.largest_prompt_tokens:,} tokens "
        f"and {len(workload.facts)} facts; {sum(question.repeats for question in workload.questions)} probes follow.",
        describe_prices(plan.setup.prices),
    ]


def _closing(result: Forecast, experiment: Experiment) -> str:
    over = experiment.max_spend is not None and result.usd > experiment.max_spend
    return (
        f"Forecast: {usd(result.usd)}, simulated with {result.cache_family} cache rules and replies of "
        f"{experiment.sim_reply_tokens or experiment.assumed_reply_tokens} tokens. Longer replies, or reasoning, "
        f"cost more.{' That is above --max-spend, so the run would stop early.' if over else ''}"
    )
