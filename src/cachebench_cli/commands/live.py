"""cachebench live"""

from contextlib import nullcontext
from functools import partial
from typing import Annotated, Any

from cyclopts import Parameter

from cachebench.settings.config_file import load_settings
from cachebench.settings.experiment import Experiment
from cachebench_cli.flags import Config, Provider, takes_settings, with_provider
from cachebench_cli.help import FOR_MAF_CACHEBENCH
from cachebench_cli.prefect_server import starting_early
from cachebench_cli.run_options import RunOptions


@takes_settings(RunOptions)
def command(
    provider: Provider = None,
    *,
    config: Config = None,
    from_jsonl: Annotated[
        list[str] | None,
        Parameter(
            help="Run nothing; report on these files or folders.",
            consume_multiple=True,
            negative=[],
            group=FOR_MAF_CACHEBENCH,
        ),
    ] = None,
    **flags: Any,
) -> int:
    """Run the benchmark, on the simulator or a real model."""
    options = load_settings(RunOptions, config, with_provider(flags, provider), {"prefect": True})
    if from_jsonl:
        from cachebench_cli.commands.report import ReportOptions, report_on

        return report_on(from_jsonl, options.only(ReportOptions))

    with starting_early() if options.prefect and not options.dry_run else nullcontext():
        from cachebench.run.plan import plan_cell
        from cachebench_cli.running import how_to_resume, measure_cell

        plan = partial(plan_cell, options.experiment, offline=options.dry_run)
        return measure_cell(
            options, plan, advice=how_to_resume(options.experiment), flow=partial(_benchmark, options.experiment)
        )


def _benchmark(experiment: Experiment) -> tuple[Any, dict[str, Any]]:
    from cachebench_flows.benchmark import benchmark, parameters_for

    return benchmark, parameters_for(experiment)
