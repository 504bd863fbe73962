"""The course of a command that measures one cell: plan it, then forecast it or run it."""

from collections.abc import Callable

from cachebench.analysis.report import Report
from cachebench.run.plan import CellPlan
from cachebench.run.shipping import code_for_winner
from cachebench_cli.dry_run import print_forecast
from cachebench_cli.flags import RunOptions
from cachebench_cli.output import check_destinations, print_report, show_texts
from cachebench_cli.running import CommandLauncher, FlowCall, exit_status, stored_records


def measure_cell(
    options: RunOptions,
    plan: Callable[[str], CellPlan],
    *,
    show: Callable[[CellPlan, Report], None] | None = None,
    advice: str = "",
    flow: FlowCall | None = None,
) -> int:
    """`plan` is given the run's id. `advice` follows the reason, if the run is incomplete."""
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
