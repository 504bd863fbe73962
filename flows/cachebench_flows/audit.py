"""The audit flow: watch what an agent's logs cost, and fail when a limit is passed."""

from contextlib import suppress
from typing import Annotated

from prefect import flow, get_run_logger
from prefect.runtime import deployment
from prefect.utilities.annotations import quote
from pydantic import Field

from cachebench.auditing.period import EmptyPeriodError
from cachebench.errors import CachebenchError
from cachebench.reports.audit.rendered import Audit
from cachebench.run.audit_history import AuditHistory
from cachebench.run.cell import DEFAULT_FOLDER
from cachebench.secrets import mask
from cachebench.settings.audit import AuditSettings
from cachebench.settings.verdict import Percent
from cachebench_flows.deployed import durable_location
from cachebench_flows.form import OTHER_SETTINGS, Form, Results, SettingValues
from cachebench_flows.logs import Days, Logs, Until, as_text, due_time, note_empty_period, paths_of, period_of
from cachebench_tasks import audit as tasks

_FORM = Form(AuditSettings, {"until", "max_lost_pct", "max_increase_pct"}, renamed={"since": "days"})


class AuditFailed(CachebenchError):
    """A limit was passed. The audit was kept and attached all the same."""

    def __init__(self, message: str, audit: Audit) -> None:
        super().__init__(message)
        self.audit = audit


@flow(name="audit", persist_result=False)
def audit(
    logs: Logs,
    days: Days = 1,
    until: Until = None,
    max_lost_pct: Annotated[
        Percent | None, Field(description="End Failed if the findings cost more than this share of the bill.")
    ] = None,
    max_increase_pct: Annotated[
        float | None, Field(description="End Failed if a conversation costs this much more than in the last audit.")
    ] = None,
    results: Results = None,
    settings: Annotated[Annotated[SettingValues, _FORM] | None, OTHER_SETTINGS] = None,
) -> Audit | None:
    """Say where the money in your logs went, what broke the cache, and what has changed since the last audit."""
    logger = get_run_logger()
    with _FORM.rewording_errors():
        paths, values, period = paths_of(logs), _FORM.values(settings), period_of(days, until)
        end = period.end if period else due_time()
        history = AuditHistory(durable_location(results) if deployment.id else results or DEFAULT_FOLDER, paths)
        baseline = values.get("baseline") or history.last_before(end)
        options = AuditSettings.parse(
            values
            | {
                "since": as_text(period.start) if period and days else None,
                "until": as_text(end) if period else None,
                "baseline": baseline,
                "max_lost_pct": max_lost_pct,
                "max_increase_pct": max_increase_pct if baseline else None,
            }
        )
        try:
            result: Audit = tasks.read_logs(paths, quote(options), _FORM.reword)  # type: ignore[call-overload]
        except EmptyPeriodError as error:
            note_empty_period(error, key="audit")
            return None
        problem = _problem_with(result)
        compared = f"Compared with {mask(baseline)}." if baseline else "There is no earlier audit to compare with."
        logger.info("%s", compared)
        with suppress(Exception):  # A failing API must not lose the audit.
            tasks.attach(result, "The run failed. " * bool(problem) + compared, _FORM.reword)
        tasks.keep(quote(result), history, end)  # type: ignore[call-overload]
    if problem:
        raise AuditFailed(problem, result)
    return result


def _problem_with(result: Audit) -> str:
    """Say which limits were passed, and name the dearest finding, preferring one that is new."""
    if not result.failures:
        return ""
    new = result.baseline.new_findings if result.baseline else []
    named = [f"{'New' if new else 'The dearest finding'}: {one}" for one in (new or result.findings)[:1]]
    return mask(" ".join([*map(_FORM.reword, result.failures), *named]))
