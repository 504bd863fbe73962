"""cachebench audit"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from cachebench.errors import InputError
from cachebench.settings.audit import AuditSettings
from cachebench.settings.base import Group, setting
from cachebench.settings.output import Output
from cachebench_cli.console import emit, say, warn
from cachebench_cli.flags import takes_settings

if TYPE_CHECKING:
    from cachebench.reports.audit.result import Audit
    from cachebench.traces.reading import Progress


class AuditOutput(Group):
    """Output."""

    format: Literal["table", "json", "csv"] = setting("table", "What goes to stdout. CSV has a row per conversation.")
    html: str | None = setting(None, "Also write the audit, with timelines, as one HTML file.")


class AuditOptions(AuditSettings, AuditOutput):
    pass


@takes_settings(AuditOptions, without=[name for name in AuditOptions.model_fields if name.startswith("summarizer")])
def command(
    paths: Annotated[list[str], Parameter(help="Logs, or folders of them. Nothing else is read.", negative=[])],
    /,
    **flags: Any,
) -> int:
    """Say where the money in your logs went, what cache misses cost, and what a change would save. Needs no key."""
    from cachebench.reports.audit.result import audit_logs

    options = AuditOptions.parse(flags)
    if options.html:
        _check_page(options.html)
    with _progress_bar() as progress:
        audit = audit_logs(paths, options.only(AuditSettings), warn, progress)
    emit(str(audit) if options.format == "table" else _as_data(audit, options.format))
    if options.html:
        from cachebench_cli.output import writing

        with writing("--html"):
            Path(options.html).write_text(audit.to_html(), encoding="utf-8")
        say(f"Wrote {options.html}")
    return 0


def _check_page(name: str) -> None:
    from cachebench_cli.output import check_destinations

    # A slip such as `--html *.json` would write over a log.
    if Path(name).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--html {name} is not the name of a page: give one that ends in .html.")
    check_destinations(Output(html=name))


def _as_data(audit: "Audit", format: str) -> str:
    from cachebench.reports.audit.data import render_csv
    from cachebench.reports.data import as_json

    if format == "json":
        return as_json(audit.to_dict())
    for note in audit.notes:
        say(f"Note: {note}")
    return render_csv(audit)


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
