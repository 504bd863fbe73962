"""cachebench trace"""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from cachebench.settings.base import Group, setting
from cachebench.settings.config_file import load_settings
from cachebench.settings.workload import SizeSettings, WorkloadSettings
from cachebench.text_files import read_text
from cachebench_cli.console import say, warn
from cachebench_cli.flags import Config, RunOptions, takes_settings

if TYPE_CHECKING:
    from cachebench.run.tracing import Traces

Facts = Annotated[
    list[str] | None,
    Parameter(help="A value that must stay in the prompt once it has appeared. May be repeated.", negative=[]),
]

_MAX_FACTS_BYTES = 1_000_000
_DEFAULTS = {"strategies": "all"}
_NOT_FOR_TRACES = {*WorkloadSettings.model_fields, *SizeSettings.model_fields} - {
    "max_output_tokens",
    "assumed_reply_tokens",
}
_NOT_FOR_TRACES |= {
    "fill",
    "repeats",
    "seed_offset",
    "scripted_tools",
    "force_tool_calls",
    "server_history",
    "show_answers",
}


class Tracing(Group):
    """Traces."""

    facts_file: str | None = setting(None, "A file with one such value on each line.")
    show_facts: bool = setting(False, "List the facts that were found.")


class TraceOptions(Tracing, RunOptions):
    pass


@takes_settings(
    TraceOptions, without=_NOT_FOR_TRACES, defaults=_DEFAULTS | {"context_window": None, "max_output_tokens": None}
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
    from cachebench_cli.one_cell import measure_cell
    from cachebench_cli.output import print_report
    from cachebench_cli.running import how_to_resume

    traces, options = read_traces(files, fact or [], load_settings(TraceOptions, config, flags, _DEFAULTS))
    return measure_cell(
        options,
        partial(traces.plan, options.experiment, offline=options.dry_run),
        show=lambda cell, report: print_report(
            report, options, list(traces.appendices(cell, show_facts=options.show_facts))
        ),
        advice=how_to_resume(options.experiment),
    )


def read_traces[T: TraceOptions](files: Sequence[str], facts: Sequence[str], options: T) -> tuple["Traces", T]:
    """Read the conversations, and fill in the settings that depend on them."""
    from cachebench.run.tracing import Traces

    listed = read_text(options.facts_file, max_bytes=_MAX_FACTS_BYTES).split("\n") if options.facts_file else []
    own = list(dict.fromkeys(filter(None, (fact.strip() for fact in (*facts, *listed)))))
    traces = Traces.read(files, own, options.experiment, warn)
    chosen = traces.choices(options.experiment, options.model_fields_set, say)
    return traces, options.parse(options.model_dump() | chosen)
