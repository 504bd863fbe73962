"""cachebench live"""

from typing import Annotated, Any

from cyclopts import Parameter

from cachebench.settings.base import Group, setting
from cachebench.settings.config_file import load_settings
from cachebench.settings.experiment import Experiment
from cachebench.settings.output import Output
from cachebench_cli.flags import Config, takes_settings


class Launching(Group):
    """Launching."""

    prefect: bool = setting(True, "Run through the Prefect flow. Its temporary server takes some seconds to start.")
    dry_run: bool = setting(False, "Call nothing; print the plan, and a forecast of calls, tokens and dollars.")


class LiveOptions(Experiment, Launching, Output):
    pass


@takes_settings(LiveOptions)
def command(
    provider: Annotated[str | None, Parameter(help="PROVIDER or PROVIDER:MODEL. Default: sim, the simulator.")] = None,
    *,
    config: Config = None,
    from_jsonl: Annotated[
        list[str] | None,
        Parameter(help="Run nothing; report on these files or folders.", consume_multiple=True, negative=[]),
    ] = None,
    **flags: Any,
) -> int:
    """Run the benchmark, on the simulator or a real model."""
    options = load_settings(LiveOptions, config, flags if provider is None else {**flags, "provider": provider})
    if from_jsonl:
        from cachebench_cli.commands.report import ReportOptions, report_on

        return report_on(from_jsonl, options.only(ReportOptions))

    from cachebench.run.plan import plan_cell
    from cachebench_cli.dry_run import print_forecast
    from cachebench_cli.output import print_report
    from cachebench_cli.running import carry_out, exit_status, new_run_id

    experiment = options.only(Experiment)
    cell = plan_cell(experiment, new_run_id(), offline=options.dry_run)
    if options.dry_run:
        print_forecast(cell, experiment, options)
        return 0
    conclusion = carry_out(experiment, [cell], prefect=options.prefect)
    print_report(conclusion.report, options)
    return exit_status(conclusion)
