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
    from cachebench.reports.audit.rendered import Audit
    from cachebench.traces.reading import Progress


class AuditOutput(Group):
    """Output."""

    format: Literal["table", "json", "csv"] = setting("table", "What goes to stdout.", common=True)
    by: Literal["conversation", "model", "day", "project", "tool", "finding"] | None = setting(
        None, "Print only this table, in full. Default for CSV: conversation.", common=True
    )
    html: str | None = setting(None, "Also write the audit, with timelines, as one HTML file.", common=True)


class AuditOptions(AuditSettings, AuditOutput):
    pass


@takes_settings(AuditOptions, without=[name for name in AuditOptions.model_fields if name.startswith("summarizer")])
def command(
    paths: Annotated[list[str], Parameter(help="Logs, or folders of them. Nothing else is read.", negative=[])],
    /,
    **flags: Any,
) -> int:
    """Say what broke the cache in your logs and how to fix it, and where the money went. Needs no key."""
    from cachebench.auditing.audit import audit_logs
    from cachebench.reports.audit.rendered import Audit

    options = AuditOptions.parse(flags)
    if options.html:
        _check_page(options.html)
    with _progress_bar() as progress:
        audit = Audit.of(audit_logs(paths, options.only(AuditSettings), warn, progress))
    emit(_printed(audit, options))
    if options.html:
        from cachebench_cli.output import writing

        with writing("--html"):
            Path(options.html).write_text(audit.to_html(), encoding="utf-8")
        say(f"Wrote {options.html}")
    for failure in audit.failures:
        say(f"cachebench: {failure}")
    return 1 if audit.failures else 0


def _check_page(name: str) -> None:
    from cachebench_cli.output import check_destinations

    # A slip such as `--html *.json` would write over a log.
    if Path(name).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--html {name} is not the name of a page: give one that ends in .html.")
    check_destinations(Output(html=name))


def _printed(audit: "Audit", options: AuditOutput) -> str:
    from cachebench.reports.audit.rendered import render_breakdown, render_csv

    if options.format == "table":
        return render_breakdown(audit, options.by) if options.by else str(audit)
    if options.format == "json":
        from cachebench.reports.data import as_json

        return as_json(audit.to_dict())
    for note in audit.notes:
        say(f"Note: {note}")
    return render_csv(audit, options.by or "conversation")


@contextmanager
def _progress_bar() -> Iterator["Progress | None"]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

    columns = ("Reading logs", BarColumn(), DownloadColumn(), TimeRemainingColumn())
    # Refreshing by itself takes a thread, and logs are read on all cores only in a process that has no other.
    with Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total, refresh=True)
