"""Carry out plans for a command, through the flow or without it."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from cachebench.english import counted
from cachebench.records.schema import Record
from cachebench.run.execution import RunResult
from cachebench.run.placement import check_runner
from cachebench.run.plan import CellPlan, Plan, plan_run
from cachebench.run.pool import run_without_prefect
from cachebench.settings.experiment import Experiment
from cachebench_cli.console import say, warn
from cachebench_cli.prefect_server import is_temporary, prefect_server
from cachebench_cli.progress import watching


class Launcher(ExitStack):
    """One run, which may carry out several plans under one spend cap and on one Prefect server."""

    def __init__(self, experiment: Experiment, *, prefect: bool) -> None:
        super().__init__()
        check_runner(experiment, prefect=prefect)
        self.run_id = uuid.uuid4().hex
        self.spent_usd = 0.0
        self._experiment = experiment
        self._prefect = prefect

    def carry_out(self, cells: Sequence[CellPlan]) -> RunResult:
        plan = plan_run(self._experiment, cells, prefect=self._prefect, spent_already=self.spent_usd)
        for warning in plan.warnings:
            warn(warning)
        stored, places = plan.trials - len(plan.jobs), list(dict.fromkeys(cell.results for cell in cells))
        more = f" and {len(places) - 1} more" * (len(places) > 1)
        resumed = f" ({stored} are already stored)" * bool(stored)
        say(f"Running {counted(len(plan.jobs), 'trial')}{resumed}. Records: {places[0]}{more}")
        if self._prefect and plan.jobs:
            self.enter_context(prefect_server())
            conclusion = _through_the_flow(plan)
        else:
            with watching() as watch:
                conclusion = run_without_prefect(plan, watch)
        self.spent_usd += conclusion.report.spent_usd
        return conclusion


def stored_records(cells: Sequence[CellPlan]) -> Iterator[Record]:
    """Yield each trial's result, or else its last attempt, in the order of the plan."""
    for cell in cells:
        attempts = sorted(cell.stored(lambda _: None), key=lambda record: (record.done, record.started))
        best = {(record.strategy, record.seed): record for record in attempts}
        yield from (best[name, seed] for name in cell.strategies for seed in cell.seeds if (name, seed) in best)


def exit_status(problem: str | None, advice: str = "") -> int:
    if problem:
        say(f"cachebench: {problem} {advice}".rstrip())
    return 1 if problem else 0


def how_to_resume(experiment: Experiment) -> str:
    return f"The same command{' without --fresh' * experiment.fresh} runs what is missing."


def _through_the_flow(plan: Plan) -> RunResult:
    from cachebench_flows.benchmark import BenchmarkFailed, benchmark, parameters_for
    from cachebench_flows.caller import Caller, called_by

    try:
        with watching() as watch, called_by(Caller(plan, watch, has_ui=not is_temporary())):
            conclusion: RunResult = benchmark(**parameters_for(plan.experiment))
    except BenchmarkFailed as failure:
        conclusion = failure.conclusion
    return conclusion
