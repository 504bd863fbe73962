"""What the audit and trace flows share: which logs they read, and for which period."""

import math
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated

from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.runtime import flow_run
from pydantic import Field

from cachebench.auditing.period import EmptyPeriodError, Period
from cachebench.errors import InputError
from cachebench.reports.escaping import for_markdown
from cachebench.settings.audit import AuditSettings

Logs = Annotated[str | list[str], Field(description="Files or folders that the worker can read, or a bucket's URL.")]
Days = Annotated[
    Annotated[float, Field(gt=0, le=10_000)] | None,
    Field(description="The length of the period to read. None reads all of the logs."),
]
Until = Annotated[
    str | None,
    Field(description="The period's last day or its end, in UTC, such as 2026-09-01. Default: when the run was due."),
]

_SECONDS_IN_A_DAY = 86_400


def paths_of(logs: str | list[str]) -> list[str]:
    paths = [path.strip() for path in ([logs] if isinstance(logs, str) else logs) if path.strip()]
    if not paths:
        raise InputError("logs is empty: give a file, a folder or the URL of a bucket.")
    return paths


def due_time() -> float:
    """Return when this run was due. Unlike the clock, that is the same after a late start, and in a retry."""
    due: datetime = flow_run.scheduled_start_time
    return due.timestamp()


def period_of(days: float | None, until: str | None) -> Period | None:
    if not (days or until):
        return None
    end = AuditSettings.parse({"until": until}).period[1] if until else due_time()
    if not days:
        return Period(-math.inf, end, f"before {as_text(end)}")
    start = end - days * _SECONDS_IN_A_DAY
    return Period(start, end, f"from {as_text(start)} to {as_text(end)}")


def as_text(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat()


def note_empty_period(error: EmptyPeriodError, key: str) -> None:
    """A quiet day is no failure, but the run's page must say why it has no result."""
    get_run_logger().warning("%s", error)
    with suppress(Exception):  # The log has it too.
        create_markdown_artifact(for_markdown(str(error)), key=key, description="No calls in the period")
