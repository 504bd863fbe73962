"""The benchmark flow: measure strategies on a generated conversation."""

from typing import Annotated, Any

from prefect import flow
from pydantic import Field

from cachebench.run.conclusion import RunResult
from cachebench.run.plan import plan_cell
from cachebench.settings.base import Positive
from cachebench.settings.experiment import DEFAULT_STRATEGIES, Concurrency, Experiment, Repeats, Runner, SpendCap
from cachebench.settings.workload import Fill
from cachebench_flows.deployed import ContinueRun, identify_run
from cachebench_flows.form import OTHER_SETTINGS, Form, Results, SettingValues, described
from cachebench_flows.trials import CHECK_PARAMETERS, BenchmarkFailed, Check, Strategies, measure_cells

__all__ = ["BenchmarkFailed", "benchmark", "parameters_for"]

_USUAL = Experiment()
_STRATEGIES, _FILLS = ",".join(DEFAULT_STRATEGIES), [_USUAL.fill]
_OWN = {
    "provider",
    "strategies",
    "repeats",
    "context_window",
    "results",
    "max_spend",
    "concurrency",
    "runner",
    "budget",
}
_FORM = Form(Experiment, _OWN, renamed={"fill": "fills", **CHECK_PARAMETERS})


@flow(name="benchmark", persist_result=False)
def benchmark(
    provider: Annotated[str, described(Experiment, "provider")] = _USUAL.provider,
    strategies: Strategies = _STRATEGIES,
    repeats: Annotated[Repeats, described(Experiment, "repeats")] = _USUAL.repeats,
    context_window: Annotated[Positive, described(Experiment, "context_window")] = _USUAL.context_window,
    fills: Annotated[
        list[Fill], Field(min_length=1, description="Conversation sizes over the window: a cell for each.")
    ] = _FILLS,
    results: Results = None,
    max_spend: Annotated[SpendCap | None, described(Experiment, "max_spend")] = None,
    concurrency: Annotated[Concurrency, described(Experiment, "concurrency")] = _USUAL.concurrency,
    runner: Annotated[Runner, described(Experiment, "runner")] = _USUAL.runner,
    check: Check = None,
    settings: Annotated[Annotated[SettingValues, _FORM] | None, OTHER_SETTINGS] = None,
    continue_run: ContinueRun = None,
    budget: Annotated[Positive | None, described(Experiment, "budget")] = None,
) -> RunResult:
    """Measure what each compaction strategy costs with the prompt cache counted, and what it forgets."""
    with _FORM.rewording_errors():
        values = _FORM.values(settings) | {
            "provider": provider,
            "strategies": strategies,
            "repeats": repeats,
            "context_window": context_window,
            "results": results or None,
            "max_spend": max_spend,
            "concurrency": concurrency,
            "runner": runner,
            "budget": budget,
        }
        run_id, values = identify_run(values, continue_run)
        experiments = [Experiment.parse(values | {"fill": fill}) for fill in dict.fromkeys(fills)]
        cells = [plan_cell(experiment, run_id) for experiment in experiments]
        return measure_cells(experiments[0], cells, check, _FORM.reword)


def parameters_for(experiment: Experiment) -> dict[str, Any]:
    """Return the flow's parameters that mean `experiment`."""
    others = experiment.model_dump(mode="json", exclude={*_OWN, "fill"}, exclude_defaults=True)
    return experiment.model_dump(mode="json", include=_OWN) | {"fills": [experiment.fill], "settings": others}
