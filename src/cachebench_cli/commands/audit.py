"""cachebench audit"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from cachebench.settings.audit import AuditSettings
from cachebench.settings.base import Group, setting
from cachebench_cli.console import emit, say, warn
from cachebench_cli.flags import takes_settings

if TYPE_CHECKING:
    from cachebench.traces.reading import Progress


class AuditOutput(Group):
    """Output."""

    format: Literal["table", "json", "csv"] = setting("table", "What goes to stdout. CSV has a row per conversation.")


class AuditOptions(AuditSettings, AuditOutput):
    pass


@takes_settings(AuditOptions, without=[name for name in AuditOptions.model_fields if name.startswith("summarizer")])
def command(
    paths: Annotated[list[str], Parameter(help="Logs, or folders of them. Nothing else is read.", negative=[])],
    /,
    **flags: Any,
) -> int:
    """Say where the money in your logs went, what cache misses cost, and what a change would save. Needs no key."""
    from cachebench.reports.audit.data import render_csv
    from cachebench.reports.audit.result import audit_logs
    from cachebench.reports.data import as_json

    options = AuditOptions.parse(flags)
    with _progress_bar() as progress:
        audit = audit_logs(paths, options.only(AuditSettings), warn, progress)
    match options.format:
        case "table":
            emit(str(audit))
        case "json":
            emit(as_json(audit.to_dict()))
        case "csv":
            emit(render_csv(audit))
            for note in audit.notes:
                say(f"Note: {note}")
    return 0


@contextmanager
def _progress_bar() -> Iterator["Progress | None"]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

    columns = ("Reading logs", BarColumn(), DownloadColumn(), TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
