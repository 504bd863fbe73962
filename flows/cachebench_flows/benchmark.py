"""The benchmark flow: strategies and seeds mapped to retrying tasks, then a summary."""

from dataclasses import replace
from typing import Annotated, Any

from prefect import flow, get_run_logger
from prefect.runtime import deployment, flow_run
from prefect.utilities.annotations import quote
from pydantic import Field

from cachebench.analysis import gate
from cachebench.errors import CachebenchError, InputError
from cachebench.run.execution import RunResult, conclude, conducting
from cachebench.run.placement import check_runner
from cachebench.run.plan import Plan, plan_cell, plan_run
from cachebench.settings.base import Positive
from cachebench.settings.experiment import (
    DEFAULT_STRATEGIES,
    Concurrency,
    Experiment,
    Repeats,
    Runner,
    Settings,
    SpendCap,
    strategy_name,
)
from cachebench.settings.gate import Gate
from cachebench.settings.workload import Fill
from cachebench_flows.caller import current_caller
from cachebench_flows.deployed import refuse_to_pay_twice, results_of_this_run
from cachebench_flows.dispatch import dispatch
from cachebench_flows.form import described
from cachebench_tasks.summary import summary

_USUAL = Experiment()
_STRATEGIES, _FILLS, _SETTINGS = ",".join(DEFAULT_STRATEGIES), [_USUAL.fill], Settings()


class BenchmarkFailed(CachebenchError):
    """Some seeds failed, the run stopped early, or its check failed. The summary was made all the same."""

    def __init__(self, conclusion: RunResult) -> None:
        super().__init__(conclusion.problem)
        self.conclusion = conclusion


@flow(name="benchmark", persist_result=False)
def benchmark(
    provider: Annotated[str, described(Experiment, "provider")] = _USUAL.provider,
    strategies: Annotated[str | list[str], described(Experiment, "strategies")] = _STRATEGIES,
    repeats: Annotated[Repeats, described(Experiment, "repeats")] = _USUAL.repeats,
    context_window: Annotated[Positive, described(Experiment, "context_window")] = _USUAL.context_window,
    fills: Annotated[
        list[Fill], Field(min_length=1, description="Conversation sizes over the window: a cell for each.")
    ] = _FILLS,
    results: Annotated[str | None, Field(description="A folder or fsspec URL that every worker can reach.")] = None,
    max_spend: Annotated[SpendCap | None, described(Experiment, "max_spend")] = None,
    concurrency: Annotated[Concurrency, described(Experiment, "concurrency")] = _USUAL.concurrency,
    runner: Annotated[Runner, described(Experiment, "runner")] = _USUAL.runner,
    check: Annotated[Gate | None, Field(description="End Failed unless a strategy meets these limits.")] = None,
    settings: Settings = _SETTINGS,
) -> RunResult:
    """Measure what each compaction strategy costs with the prompt cache counted, and what it forgets."""
    run = {
        "provider": provider,
        "strategies": strategies,
        "repeats": repeats,
        "context_window": context_window,
        "results": results or None,
        "max_spend": max_spend,
        "concurrency": concurrency,
        "runner": runner,
    }
    caller, logger = current_caller(), get_run_logger()
    plan = caller.plan if caller else _plan(settings.model_dump() | run, fills, check)
    for warning in plan.warnings:
        logger.warning(warning)
    logger.info("%d of %d trials to run; records go to %s", len(plan.jobs), plan.trials, plan.cells[0].results)
    with conducting(plan) as progress:
        if caller:
            caller.watch(progress)
        dispatch(progress)
    conclusion = conclude(progress, lambda plan: summary(quote(plan), with_charts=not caller or caller.has_ui))  # type: ignore[call-overload]
    if check and check.strategy and not conclusion.problem:
        conclusion = _checked(conclusion, check)
    if conclusion.problem:
        raise BenchmarkFailed(conclusion)
    return conclusion


def parameters_for(experiment: Experiment) -> dict[str, Any]:
    """Return the flow's parameters that mean `experiment`."""
    top_level = experiment.model_dump(mode="json", exclude=set(Settings.model_fields))
    return {"fills": [top_level.pop("fill")], **top_level, "settings": experiment.only(Settings)}


def _plan(values: dict[str, Any], fills: list[float], check: Gate | None) -> Plan:
    if deployment.id:
        values |= {"fresh": True, "results": results_of_this_run(values["results"])}
    experiments = [Experiment.parse(values | {"fill": fill}) for fill in dict.fromkeys(fills)]
    check_runner(experiments[0], prefect=True)
    cells = [plan_cell(experiment, str(flow_run.id)) for experiment in experiments]
    if check and check != Gate() and strategy_name(check.strategy or "") not in cells[0].strategies:
        raise InputError(f"check.strategy must be one of this run's strategies: {', '.join(cells[0].strategies)}.")
    plan = plan_run(experiments[0], cells, prefect=True)
    if deployment.id:
        refuse_to_pay_twice(plan)
    return plan


def _checked(conclusion: RunResult, check: Gate) -> RunResult:
    logger = get_run_logger()
    findings = gate.check(conclusion.report, check, logger.warning)
    for finding in findings:
        logger.info("%s", finding)
    failed = [finding.text for finding in findings if not finding.passed]
    return replace(conclusion, problem=f"The check failed: {'; '.join(failed)}." if failed else None)
