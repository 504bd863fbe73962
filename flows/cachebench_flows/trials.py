"""What the benchmark and trace flows share: plan the trials, run each as a retrying task, and summarise."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Annotated

from prefect import flow, get_run_logger
from prefect.runtime import deployment, flow_run
from prefect.utilities.annotations import quote
from pydantic import Field

from cachebench.errors import CachebenchError, InputError
from cachebench.run.cell import CellPlan
from cachebench.run.conclusion import RunResult
from cachebench.run.plan import UNSAVED_FOLDER, Plan, check_runner, plan_run
from cachebench.run.progress import in_the_terminal
from cachebench.run.schedule import Scheduler
from cachebench.secrets import mask
from cachebench.settings.experiment import Experiment, strategy_name
from cachebench.settings.gate import Gate
from cachebench.settings.strategies import built_in_specs
from cachebench_flows.deployed import advice_for, check_earlier_attempts, in_home_folder
from cachebench_flows.progress import in_the_ui
from cachebench_flows.runners import task_executor
from cachebench_tasks.summary import summary

# A run that a command started shows its progress in that terminal, and Ctrl-C stops it in order.
COMMAND_TAG = "command-line"
# Nobody can look at a run on a temporary server, so no time is spent on its artifacts.
NO_UI_TAG = "temporary-server"

_NAMES = f"Names with commas between, file.py:build for your own, or all. The names: {', '.join(built_in_specs())}."
Strategies = Annotated[str | list[str], Field(description=_NAMES)]
Check = Annotated[Gate | None, Field(description="End Failed unless a strategy meets these limits.")]
CHECK_PARAMETERS = {name: f"check.{name}" for name in Gate.model_fields if name not in Experiment.model_fields}


class BenchmarkFailed(CachebenchError):
    """Some seeds failed, the run stopped early, or its check failed. The summary was made all the same."""

    def __init__(self, conclusion: RunResult) -> None:
        super().__init__(conclusion.problem)
        self.conclusion = conclusion


class Planned:
    """Wraps a plan that is a flow's parameter.

    Prefect sends its server all that it can read of a parameter, and a plan may hold the user's conversations.
    It cannot read an object that has only slots, and sends the name of the class instead.
    """

    __slots__ = ("plan",)

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        """Prefect pickles a flow's parameters for each task in another process. Those tasks need only their job."""
        return str, ("<Planned>",)


@flow(name="trials", persist_result=False, validate_parameters=False)
def trials(planned: Planned) -> RunResult:
    """Run the trials that a command has planned, such as one round of `cachebench tune`."""
    return _run_trials(planned.plan)


def measure_cells(
    experiment: Experiment, cells: Sequence[CellPlan], check: Gate | None, reword: Callable[[str], str]
) -> RunResult:
    check_runner(experiment, prefect=True)
    if check and check != Gate() and strategy_name(check.strategy or "") not in cells[0].strategies:
        choices = f"check.strategy must be one of this run's strategies: {', '.join(cells[0].strategies)}."
        raise InputError(" ".join([choices, *cells[0].left_out]))
    unsaved_folder = in_home_folder(UNSAVED_FOLDER) if deployment.id else UNSAVED_FOLDER
    plan = plan_run(experiment, cells, prefect=True, unsaved_folder=unsaved_folder)
    check_earlier_attempts(plan)
    return _run_trials(plan, check, reword)


def _run_trials(plan: Plan, check: Gate | None = None, reword: Callable[[str], str] = str) -> RunResult:
    """Make a task of each missing trial, as the cap and the concurrency allow, and end with the summary."""
    logger, scheduler, has_ui = get_run_logger(), Scheduler(plan), NO_UI_TAG not in flow_run.tags
    for warning in plan.warnings:
        logger.warning("%s", reword(mask(warning)))
    logger.info("%d of %d trials to run; records go to %s", len(plan.jobs), plan.trials, mask(plan.cells[0].results))
    with ExitStack() as showing:
        if has_ui:
            showing.enter_context(in_the_ui(scheduler))
        on_start = showing.enter_context(in_the_terminal(scheduler)) if COMMAND_TAG in flow_run.tags else None
        scheduler.run(task_executor, on_start)
    advise = partial(advice_for, plan)
    result: RunResult = summary(quote(scheduler), check, advise=advise, reword=reword, has_ui=has_ui)  # type: ignore[call-overload]
    if result.problem:
        raise BenchmarkFailed(result)
    return result
