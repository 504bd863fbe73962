"""cachebench tune"""

from dataclasses import replace
from typing import Annotated, Any

from cyclopts import Parameter

from cachebench.errors import InputError
from cachebench.settings.base import Count, Group, setting
from cachebench.settings.config_file import load_settings
from cachebench.settings.gate import Percent
from cachebench_cli.commands.trace import Facts, TraceOptions, read_traces
from cachebench_cli.flags import Config, takes_settings


class Searching(Group):
    """Search."""

    max_loss_pct: Percent = setting(10.0, "The largest share of the facts that a setting may lose.")
    check_repeats: Count | None = setting(None, "Further seeds on which the choice is checked. Default: --repeats.")


class TuneOptions(Searching, TraceOptions):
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
    from cachebench.run.plan import plan_cell
    from cachebench.run.tuning import experiment_at, points_of, tune
    from cachebench_cli.output import check_destinations
    from cachebench_cli.running import Launcher, exit_status, how_to_resume
    from cachebench_cli.tuned import print_tuning

    files, flags = _split(sources or [], flags)
    options, points, traces = load_settings(TuneOptions, config, flags), points_of(sweep or []), None
    if files:
        traces, options = read_traces(files, fact or [], options)
        options = options.model_copy(update={"fill": 0.0})
    elif fact or options.facts_file:
        raise InputError("--fact and --facts-file go with recorded conversations: name some.")
    with Launcher(options.experiment, prefect=options.prefect) as launcher:
        plan = traces.plan if traces else plan_cell
        cells = [plan(experiment_at(options.experiment, point), launcher.run_id) for point in points]
        choosing, held_out = _divide(cells[0].seeds, options, by_turns=traces is not None)
        check_destinations(options)
        plans = [(point, replace(cell, seeds=choosing)) for point, cell in zip(points, cells, strict=True)]
        tuning = tune(plans, held_out, options.max_loss_pct, launcher.carry_out)
    print_tuning(tuning, options.experiment, options, max_loss_pct=options.max_loss_pct, spent_usd=launcher.spent_usd)
    return exit_status(tuning.problem, how_to_resume(options.experiment))


def _split(sources: list[str], flags: dict[str, Any]) -> tuple[list[str], dict[str, Any]]:
    """A lone argument that is no file may be a provider, as it is for `live`."""
    from pathlib import Path

    from cachebench.providers.routes import ROUTES

    if len(sources) == 1 and not Path(sources[0]).exists() and sources[0].partition(":")[0].lower() in ROUTES:
        return [], {**flags, "provider": sources[0]}
    return sources, flags


def _divide(seeds: tuple[int, ...], options: TuneOptions, *, by_turns: bool) -> tuple[tuple[int, ...], tuple[int, ...]]:
    if by_turns:
        return seeds[::2], seeds[1::2]
    more = options.repeats if options.check_repeats is None else options.check_repeats
    return seeds, tuple(range(seeds[-1] + 1, seeds[-1] + 1 + more))
