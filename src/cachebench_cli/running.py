"""Carry out plans for a command, through the flow or without it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from cachebench.analysis.report import Report
from cachebench.english import counted
from cachebench.errors import CachebenchError, RunStopped
from cachebench.providers.routes import SIM
from cachebench.records.schema import Record
from cachebench.run.cell import CellPlan
from cachebench.run.conclusion import RunResult, conclude
from cachebench.run.launcher import Launcher, pool_executor
from cachebench.run.plan import Plan, needs_prefect, plan_run
from cachebench.run.progress import in_the_terminal
from cachebench.run.schedule import Scheduler
from cachebench.run.shipping import code_for_winner
from cachebench.settings.experiment import Experiment
from cachebench_cli.console import say, warn
from cachebench_cli.dry_run import print_forecast
from cachebench_cli.output import check_destinations, print_report, show_texts
from cachebench_cli.prefect_server import is_configured, is_temporary, prefect_server
from cachebench_cli.run_options import RunOptions

# A function, because Prefect may be imported only once its settings are in place.
type FlowCall = Callable[[], tuple[Any, dict[str, Any]]]


class CommandLauncher(Launcher, ExitStack):
    """A command's run. It shows its progress, and all its plans share one Prefect server.

    If `prefect` is None, free, offline work uses Prefect only where a server is configured. `flow` gives the flow
    and the parameters that mean the same as the command. Without one, each plan is given to the flow `trials`.
    """

    def __init__(self, experiment: Experiment, *, prefect: bool | None, flow: FlowCall | None = None) -> None:
        self._flow = flow
        self._prefect = prefect
        self.may_use_prefect = prefect is not False
        Launcher.__init__(self, experiment, warn)
        ExitStack.__init__(self)

    def _uses_prefect(self, cells: Sequence[CellPlan]) -> bool:
        if self._prefect is not None:
            return self._prefect
        return any(cell.setup.calls_a_server for cell in cells) or needs_prefect(self._experiment) or is_configured()

    def _execute(self, plan: Plan) -> RunResult:
        stored, places = plan.trials - len(plan.jobs), list(dict.fromkeys(cell.results for cell in plan.cells))
        more = f" and {len(places) - 1} more" * (len(places) > 1)
        resumed = f" ({stored} are already stored)" * bool(stored)
        say(f"Running {counted(len(plan.jobs), 'trial')}{resumed}. Records: {places[0]}{more}")
        if plan.jobs and self._uses_prefect(plan.cells):
            agent = plan.cells[0].setup.agent
            client = [] if agent.provider == SIM else [agent.route.package]
            self.enter_context(prefect_server("cachebench_flows.benchmark", *client))
            return self._through_a_flow(plan)
        scheduler = Scheduler(plan)
        with in_the_terminal(scheduler) as on_start:
            scheduler.run(pool_executor, on_start)
        return conclude(scheduler)

    def _through_a_flow(self, plan: Plan) -> RunResult:
        from prefect import tags

        from cachebench_flows.trials import COMMAND_TAG, NO_UI_TAG, BenchmarkFailed, Planned, trials

        flow: Any
        flow, parameters = self._flow() if self._flow else (trials, {"planned": Planned(plan)})
        started: list[str] = []
        try:
            with tags(COMMAND_TAG, *[NO_UI_TAG] * is_temporary()):
                result: RunResult = flow.with_options(
                    on_running=[lambda flow, flow_run, state: started.append(str(flow_run.id))]
                )(**parameters)
        except BenchmarkFailed as failure:
            return failure.conclusion
        except CachebenchError:
            raise
        except Exception as error:  # Prefect's client raises errors of many kinds.
            cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]:.200}"
            if not started:
                raise RunStopped(
                    f"Prefect could not start the run ({cause}): try again, or add --no-prefect."
                ) from None
            warn(f"Prefect could not end the run ({cause}). The records are stored.")
            if self._flow:  # It planned for itself, so its records carry the flow run's id.
                cells = [replace(cell, setup=replace(cell.setup, run_id=started[0])) for cell in plan.cells]
                plan = plan_run(plan.experiment, cells, prefect=True)
            return conclude(Scheduler(plan))
        return result


def measure_cell(
    options: RunOptions,
    plan: Callable[[str], CellPlan],
    *,
    show: Callable[[CellPlan, Report], None] | None = None,
    advice: str = "",
    flow: FlowCall | None = None,
) -> int:
    """Plan one cell, then forecast it or run it.

    `plan` is given the run's id. `advice` follows the reason, if the run is incomplete.
    """
    with CommandLauncher(options.experiment, prefect=options.prefect, flow=flow) as launcher:
        cell = plan(launcher.run_id)
        if options.dry_run:
            print_forecast(cell, options.experiment, options)
            return 0
        check_destinations(options)
        result = launcher.carry_out([cell])
    (cell,) = result.cells
    show_texts(stored_records([cell]), options)
    if show:
        show(cell, result.report)
    else:
        print_report(result.report, options, code=code_for_winner(cell, result.report))
    return exit_status(result.problem, advice * result.incomplete)


def stored_records(cells: Sequence[CellPlan]) -> Iterator[Record]:
    """Yield each trial's result, or else its last attempt, in the order of the plan."""
    for cell in cells:
        attempts = sorted(cell.stored(), key=lambda record: (record.done, record.started))
        best = {(record.strategy, record.seed): record for record in attempts}
        yield from (best[name, seed] for name in cell.strategies for seed in cell.seeds if (name, seed) in best)


def exit_status(problem: str | None, advice: str = "") -> int:
    if problem:
        say(f"cachebench: {problem} {advice}".rstrip())
    return 1 if problem else 0


def how_to_resume(experiment: Experiment) -> str:
    return f"The same command{' without --fresh' * experiment.fresh} runs what is missing."
