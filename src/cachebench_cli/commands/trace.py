"""cachebench trace"""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from cachebench.settings.config_file import load_settings
from cachebench.settings.traces import FROM_THE_RECORDINGS, NOT_FOR_TRACES, TraceSettings
from cachebench_cli.console import say, warn
from cachebench_cli.flags import Config, takes_settings
from cachebench_cli.run_options import RunOptions

if TYPE_CHECKING:
    from cachebench.analysis.report import Report
    from cachebench.run.cell import CellPlan

Facts = Annotated[
    list[str] | None,
    Parameter(help="A value that must stay in the prompt once it has appeared. May be repeated.", negative=[]),
]

_DEFAULTS = {"strategies": "all"}


class TraceOptions(TraceSettings, RunOptions):
    pass


@takes_settings(
    TraceOptions, without={*NOT_FOR_TRACES, "show_answers"}, defaults=_DEFAULTS | dict.fromkeys(FROM_THE_RECORDINGS)
)
def command(
    files: Annotated[list[str], Parameter(help="Recorded conversations, or folders of them.", negative=[])],
    /,
    *,
    fact: Facts = None,
    config: Config = None,
    **flags: Any,
) -> int:
    """Replay recorded conversations under each strategy. Nothing leaves this machine unless you name a summarizer."""
    from cachebench.reports.replays import replay_tables
    from cachebench.run.shipping import code_for_winner
    from cachebench.run.tracing import Traces
    from cachebench_cli.output import print_report
    from cachebench_cli.running import how_to_resume, measure_cell

    options = load_settings(TraceOptions, config, flags, _DEFAULTS)
    traces = Traces.read(
        files, options.experiment, options, facts=fact or [], given=options.model_fields_set, warn=warn
    )
    for choice in traces.choices:
        say(choice)
    options = TraceOptions.parse(options.model_dump() | traces.experiment.model_dump())

    def show(cell: "CellPlan", report: "Report") -> None:
        tables = replay_tables(traces.source.replays, cell.stored(), show_facts=options.show_facts)
        print_report(report, options, tables, code_for_winner(cell, report))

    plan = partial(traces.plan, options.experiment, offline=options.dry_run)
    return measure_cell(options, plan, show=show, advice=how_to_resume(options.experiment))
