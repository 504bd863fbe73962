"""The trace flow: replay recorded conversations under each strategy."""

from typing import Annotated

from prefect import flow, get_run_logger
from pydantic import Field

from cachebench.auditing.period import EmptyPeriodError
from cachebench.run.conclusion import RunResult
from cachebench.run.tracing import Traces
from cachebench.secrets import mask
from cachebench.settings.base import Positive
from cachebench.settings.experiment import Experiment, SpendCap
from cachebench.settings.traces import FROM_THE_RECORDINGS, NOT_FOR_TRACES, TraceExperiment
from cachebench_flows.deployed import ContinueRun, identify_run
from cachebench_flows.form import OTHER_SETTINGS, Form, Results, SettingValues, described
from cachebench_flows.logs import Days, Logs, Until, note_empty_period, paths_of, period_of
from cachebench_flows.trials import CHECK_PARAMETERS, Check, Strategies, measure_cells

_FORM = Form(
    TraceExperiment,
    {"strategies", "budget", "results", "max_spend"},
    renamed={"fact": "facts", **CHECK_PARAMETERS},
    without=NOT_FOR_TRACES,
    without_default=FROM_THE_RECORDINGS,
)


@flow(name="trace", persist_result=False)
def trace(
    logs: Logs,
    days: Days = None,
    until: Until = None,
    strategies: Strategies = "all",
    budget: Annotated[Positive | None, described(Experiment, "budget")] = None,
    facts: Annotated[
        list[str] | None, Field(description="Values that must stay in the prompt once they have appeared.")
    ] = None,
    results: Results = None,
    max_spend: Annotated[SpendCap | None, described(Experiment, "max_spend")] = None,
    check: Check = None,
    settings: Annotated[Annotated[SettingValues, _FORM] | None, OTHER_SETTINGS] = None,
    continue_run: ContinueRun = None,
) -> RunResult | None:
    """Forecast each compaction strategy on your own recorded conversations. Only a real summarizer costs anything."""
    logger = get_run_logger()
    with _FORM.rewording_errors():
        own = {"strategies": strategies, "budget": budget, "results": results or None, "max_spend": max_spend}
        values = {name: value for name, value in (_FORM.values(settings) | own).items() if value is not None}
        run_id, values = identify_run(values, continue_run)
        options = TraceExperiment.parse(values)
        try:
            traces = Traces.read(
                paths_of(logs),
                options.only(Experiment),
                options,
                facts=facts or (),
                period=period_of(days, until),
                given=options.model_fields_set,
                warn=lambda warning: logger.warning("%s", _FORM.reword(mask(warning))),
            )
        except EmptyPeriodError as error:
            note_empty_period(error, key="verdict")
            return None
        for choice in traces.choices:
            logger.info("%s", _FORM.reword(choice))
        return measure_cells(traces.experiment, [traces.plan(traces.experiment, run_id)], check, _FORM.reword)
