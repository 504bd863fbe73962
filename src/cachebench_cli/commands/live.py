"""cachebench live"""

from typing import Annotated, Any

from cyclopts import Parameter

from cachebench.settings.config_file import load_settings
from cachebench_cli.flags import Config, Provider, RunOptions, takes_settings, with_provider


@takes_settings(RunOptions)
def command(
    provider: Provider = None,
    *,
    config: Config = None,
    from_jsonl: Annotated[
        list[str] | None,
        Parameter(help="Run nothing; report on these files or folders.", consume_multiple=True, negative=[]),
    ] = None,
    **flags: Any,
) -> int:
    """Run the benchmark, on the simulator or a real model."""
    options = load_settings(RunOptions, config, with_provider(flags, provider))
    if from_jsonl:
        from cachebench_cli.commands.report import ReportOptions, report_on

        return report_on(from_jsonl, options.only(ReportOptions))

    from cachebench.run.plan import plan_cell
    from cachebench_cli.dry_run import print_forecast
    from cachebench_cli.output import check_destinations, print_report, show_texts
    from cachebench_cli.running import Launcher, exit_status, how_to_resume, stored_records

    with Launcher(options.experiment, prefect=options.prefect) as launcher:
        cell = plan_cell(options.experiment, launcher.run_id, offline=options.dry_run)
        if options.dry_run:
            print_forecast(cell, options.experiment, options)
            return 0
        check_destinations(options)
        conclusion = launcher.carry_out([cell])
    show_texts(stored_records([cell]), options)
    print_report(conclusion.report, options)
    return exit_status(conclusion.problem, how_to_resume(options.experiment))
