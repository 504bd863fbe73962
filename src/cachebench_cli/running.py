"""Carry out a plan for a command, through the flow or without it."""

import uuid
from collections.abc import Sequence

from cachebench.errors import InputError
from cachebench.run.conduct import Conclusion, run_without_prefect
from cachebench.run.plan import CellPlan, Plan, plan_run
from cachebench.settings.experiment import Experiment
from cachebench_cli.console import say, warn
from cachebench_cli.prefect_server import prefect_server
from cachebench_cli.progress import watching


def new_run_id() -> str:
    return uuid.uuid4().hex


def carry_out(experiment: Experiment, cells: Sequence[CellPlan], *, prefect: bool) -> Conclusion:
    if not prefect and (experiment.runner != "threads" or experiment.concurrency_limit):
        raise InputError("--runner and --concurrency-limit are Prefect's: leave out --no-prefect.")
    plan = plan_run(experiment, cells)
    for warning in plan.warnings:
        warn(warning)
    stored = plan.trials - len(plan.jobs)
    places = ", ".join(dict.fromkeys(cell.results for cell in cells))
    say(f"Running {len(plan.jobs)} trials{f' ({stored} are already stored)' if stored else ''}. Records: {places}")
    if prefect and plan.jobs:
        return _through_the_flow(plan)
    with watching() as watch:
        return run_without_prefect(plan, watch)


def exit_status(conclusion: Conclusion) -> int:
    if conclusion.problem:
        say(f"cachebench: {conclusion.problem} The same command runs what is missing.")
    return 1 if conclusion.problem else 0


def _through_the_flow(plan: Plan) -> Conclusion:
    with prefect_server(), watching() as watch:
        from cachebench_flows.benchmark import BenchmarkFailed, benchmark, parameters_for
        from cachebench_flows.caller import Caller, called_by
        from cachebench_flows.runners import check_runner

        check_runner(plan.experiment)
        try:
            with called_by(Caller(plan, watch)):
                conclusion: Conclusion = benchmark(**parameters_for(plan.experiment))
        except BenchmarkFailed as failure:
            conclusion = failure.conclusion
    return conclusion
