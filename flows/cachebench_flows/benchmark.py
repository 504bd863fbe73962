"""The benchmark flow: plan, submit the trials as retrying tasks, summarise."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Annotated, Any

from prefect import flow, get_run_logger
from prefect.runtime import deployment, flow_run
from prefect.utilities.annotations import quote
from pydantic import Field

from cachebench.errors import CachebenchError, InputError
from cachebench.reports.check import check_report
from cachebench.run.execution import RunResult, conclude
from cachebench.run.placement import check_runner
from cachebench.run.plan import UNSAVED_FOLDER, Plan, plan_cell, plan_run
from cachebench.run.schedule import Scheduler
from cachebench.secrets import mask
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
from cachebench.settings.strategies import built_in_specs
from cachebench.settings.workload import Fill
from cachebench_flows.caller import Caller, current_caller
from cachebench_flows.deployed import in_home_folder, refuse_to_pay_twice, results_of_run, run_to_continue, with_advice
from cachebench_flows.form import described
from cachebench_flows.progress import showing_progress
from cachebench_flows.runners import task_executor
from cachebench_tasks.summary import summary

_USUAL = Experiment()
_STRATEGIES, _FILLS = ",".join(DEFAULT_STRATEGIES), [_USUAL.fill]
_STRATEGY_NAMES = (
    f"Names with commas between, file.py:build for your own, or all. The names: {', '.join(built_in_specs())}."
)


class BenchmarkFailed(CachebenchError):
    """Some seeds failed, the run stopped early, or its check failed. The summary was made all the same."""

    def __init__(self, conclusion: RunResult) -> None:
        super().__init__(conclusion.problem)
        self.conclusion = conclusion


@flow(name="benchmark", persist_result=False)
def benchmark(
    provider: Annotated[str, described(Experiment, "provider")] = _USUAL.provider,
    strategies: Annotated[str | list[str], Field(description=_STRATEGY_NAMES)] = _STRATEGIES,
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
    settings: Annotated[Settings | None, Field(description="Choose Settings to open all the others.")] = None,
    continue_run: Annotated[
        str | None,
        Field(description="The ID of a deployed run that stopped. Only the trials that it lacks are bought."),
    ] = None,
) -> RunResult:
    """Measure what each compaction strategy costs with the prompt cache counted, and what it forgets."""
    values = (settings or Settings()).model_dump() | {
        "provider": provider,
        "strategies": strategies,
        "repeats": repeats,
        "context_window": context_window,
        "results": results or None,
        "max_spend": max_spend,
        "concurrency": concurrency,
        "runner": runner,
    }
    # A command has planned already, so that bad input is refused before Prefect starts.
    caller = current_caller() or Caller(Scheduler(_plan(values, fills, check, continue_run)))
    _submit_trials(caller)
    result = conclude(caller.scheduler, lambda plan: summary(quote(plan), has_ui=caller.has_ui))  # type: ignore[call-overload]
    if check and check.strategy and not result.problem:
        result = _checked(result, check)
    if result.problem:
        raise BenchmarkFailed(with_advice(result, caller.scheduler.plan) if deployment.id else result)
    return result


def parameters_for(experiment: Experiment) -> dict[str, Any]:
    """Return the flow's parameters that mean `experiment`."""
    top_level = experiment.model_dump(mode="json", exclude=set(Settings.model_fields))
    return {"fills": [top_level.pop("fill")], **top_level, "settings": experiment.only(Settings)}


def _plan(values: dict[str, Any], fills: list[float], check: Gate | None, continue_run: str | None) -> Plan:
    run_id, unsaved_folder = str(flow_run.id), UNSAVED_FOLDER
    if deployment.id:
        run_id, unsaved_folder = run_to_continue(continue_run) or run_id, in_home_folder(UNSAVED_FOLDER)
        values |= {"fresh": True, "results": results_of_run(values["results"], run_id)}
    elif continue_run:
        raise InputError("continue_run is for deployments. Here the same parameters run only what is missing.")
    experiments = [Experiment.parse(values | {"fill": fill}) for fill in dict.fromkeys(fills)]
    check_runner(experiments[0], prefect=True)
    cells = [plan_cell(experiment, run_id) for experiment in experiments]
    if check and check != Gate() and strategy_name(check.strategy or "") not in cells[0].strategies:
        choices = f"check.strategy must be one of this run's strategies: {', '.join(cells[0].strategies)}."
        raise InputError(" ".join([choices, *cells[0].left_out]))
    plan = plan_run(experiments[0], cells, prefect=True, unsaved_folder=unsaved_folder)
    if deployment.id:
        refuse_to_pay_twice(plan)
    return plan


def _submit_trials(caller: Caller) -> None:
    """Make a task of each missing trial, as the cap and the concurrency allow."""
    logger, plan = get_run_logger(), caller.scheduler.plan
    for warning in plan.warnings:
        logger.warning("%s", mask(warning))
    logger.info("%d of %d trials to run; records go to %s", len(plan.jobs), plan.trials, mask(plan.cells[0].results))
    with showing_progress(caller.scheduler) if caller.has_ui else nullcontext():
        caller.scheduler.run(task_executor, caller.on_start)


def _checked(result: RunResult, check: Gate) -> RunResult:
    logger = get_run_logger()
    findings = check_report(result.report, check, logger.warning).findings
    for finding in findings:
        logger.info("%s", finding)
    failed = [finding.text for finding in findings if not finding.passed]
    return replace(result, problem=f"The check failed: {'; '.join(failed)}." if failed else None)
