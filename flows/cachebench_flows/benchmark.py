"""The benchmark flow: strategies and seeds mapped to retrying tasks, then a summary."""

from typing import Annotated, Any

from prefect import flow, get_run_logger
from prefect.runtime import deployment, flow_run
from pydantic import Field

from cachebench.errors import CachebenchError
from cachebench.run.conduct import Conclusion, conclude, conducting
from cachebench.run.plan import DEFAULT_FOLDER, Plan, plan_cell, plan_run
from cachebench.settings.base import Positive
from cachebench.settings.experiment import Concurrency, Experiment, Repeats, Runner, Settings, SpendCap
from cachebench.settings.workload import Fill
from cachebench_flows.caller import current_caller
from cachebench_flows.dispatch import dispatch
from cachebench_flows.runners import check_runner
from cachebench_tasks.summary import summary

_FIELDS = Experiment.model_fields
_DEFAULT_STRATEGIES = ",".join(_FIELDS["strategies"].default)


class BenchmarkFailed(CachebenchError):
    """Some seeds failed, or the run stopped early. The summary was made all the same."""

    def __init__(self, conclusion: Conclusion) -> None:
        super().__init__(conclusion.problem)
        self.conclusion = conclusion


def _described(name: str) -> Any:
    return Field(description=_FIELDS[name].description)


@flow(name="benchmark", persist_result=False)
def benchmark(
    provider: Annotated[str, _described("provider")] = _FIELDS["provider"].default,
    strategies: Annotated[list[str] | str, _described("strategies")] = _DEFAULT_STRATEGIES,
    repeats: Annotated[Repeats, _described("repeats")] = _FIELDS["repeats"].default,
    context_window: Annotated[Positive, _described("context_window")] = _FIELDS["context_window"].default,
    fills: Annotated[list[Fill], Field(min_length=1), _described("fill")] = [_FIELDS["fill"].default],  # noqa: B006
    results: Annotated[str | None, _described("results")] = None,
    max_spend: Annotated[SpendCap | None, _described("max_spend")] = None,
    concurrency: Annotated[Concurrency, _described("concurrency")] = _FIELDS["concurrency"].default,
    runner: Annotated[Runner, _described("runner")] = _FIELDS["runner"].default,
    settings: Settings = Settings(),  # noqa: B008
) -> Conclusion:
    """Measure what each compaction strategy costs with the prompt cache counted, and what it forgets."""
    top_level = {
        "provider": provider,
        "strategies": strategies,
        "repeats": repeats,
        "context_window": context_window,
        "results": results,
        "max_spend": max_spend,
        "concurrency": concurrency,
        "runner": runner,
    }
    local = current_caller()
    plan = local.plan if local else _plan(settings.model_dump() | top_level, fills)
    logger = get_run_logger()
    for warning in plan.warnings:
        logger.warning(warning)
    logger.info("%d of %d trials to run; records go to %s", len(plan.jobs), plan.trials, plan.cells[0].results)
    with conducting(plan) as progress:
        if local:
            local.watch(progress)
        dispatch(progress)
    conclusion = conclude(progress, summary)
    if conclusion.problem:
        raise BenchmarkFailed(conclusion)
    return conclusion


def parameters_for(experiment: Experiment) -> dict[str, Any]:
    """Return the flow's parameters that mean `experiment`."""
    top_level = experiment.model_dump(mode="json", exclude=set(Settings.model_fields))
    return {"fills": [top_level.pop("fill")], **top_level, "settings": experiment.only(Settings)}


def _plan(values: dict[str, Any], fills: list[float]) -> Plan:
    run_id = str(flow_run.id)
    if deployment.id:
        # A retry keeps the flow run's id and so resumes. The next scheduled run has another, and starts afresh.
        results = values["results"] or DEFAULT_FOLDER
        one_file = results.lower().endswith(".jsonl") and "://" not in results
        values |= {"fresh": True, "results": results if one_file else f"{results.rstrip('/')}/{run_id}"}
    experiments = [Experiment.parse(values | {"fill": fill}) for fill in dict.fromkeys(fills)]
    check_runner(experiments[0])
    return plan_run(experiments[0], [plan_cell(experiment, run_id) for experiment in experiments])
