"""cachebench tune"""

from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from cachebench.settings.config_file import load_settings
from cachebench.settings.output import Launching, Output
from cachebench.settings.tuning import TuneSettings
from cachebench_cli.commands.trace import Facts
from cachebench_cli.console import emit, say, warn
from cachebench_cli.flags import Config, takes_settings

if TYPE_CHECKING:
    from cachebench.analysis.tuning import Tuning


class TuneOptions(TuneSettings, Launching, Output):
    pass


@takes_settings(TuneOptions, without=["dry_run", "show_answers", "dump_record", "show_facts", "wide"])
def command(
    sources: Annotated[
        list[str] | None,
        Parameter(help="Recorded conversations, or a PROVIDER[:MODEL]. Default: the workload on sim.", negative=[]),
    ] = None,
    /,
    *,
    sweep: Annotated[
        list[str] | None, Parameter(help="SETTING=A,B,C. May be repeated.", negative=[], allow_leading_hyphen=True)
    ] = None,
    fact: Facts = None,
    config: Config = None,
    **flags: Any,
) -> int:
    """Find the cheapest setting that fits and keeps the facts, and check it on seeds that did not choose it."""
    from cachebench.run.tuning import tune
    from cachebench_cli.output import check_destinations
    from cachebench_cli.running import CommandLauncher, exit_status, how_to_resume

    paths, flags = _split(sources or [], flags)
    options = load_settings(TuneOptions, config, flags)
    check_destinations(options)
    with ExitStack() as closing:
        tuning = tune(
            options,
            sweep or [],
            paths=paths,
            facts=fact or [],
            launch=lambda experiment: closing.enter_context(CommandLauncher(experiment, prefect=options.prefect)),
            say=say,
            warn=warn,
        )
    _print(tuning, options)
    return exit_status(tuning.problem, how_to_resume(options) if tuning.incomplete else "")


def _split(sources: list[str], flags: dict[str, Any]) -> tuple[list[str], dict[str, Any]]:
    """A lone argument that is no file may be a provider, as it is for `live`."""
    from pathlib import Path

    from cachebench.providers.routes import ROUTES

    if len(sources) == 1 and not Path(sources[0]).exists() and sources[0].partition(":")[0].lower() in ROUTES:
        return [], {**flags, "provider": sources[0]}
    return sources, flags


def _print(tuning: "Tuning", output: Output) -> None:
    from cachebench.reports.data import as_csv, as_json
    from cachebench.reports.tuning import candidates_table, render_tuning, sections_of, tuning_data
    from cachebench_cli.output import draw, write_code

    match output.format:
        case "json":
            emit(as_json(tuning_data(tuning)))
        case "csv":
            emit(as_csv(candidates_table(tuning).rows))
        case _:
            emit(render_tuning(tuning, markdown=output.format == "markdown", code_file=output.code))
    write_code([choice.winner.python for choice in tuning.choices if choice.winner], output.code)
    draw(tuning.report, output, [candidates_table(tuning)], sections_of(tuning))
