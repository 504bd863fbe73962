"""The task that ends a run of trials."""

import base64
from collections.abc import Callable
from dataclasses import replace

from prefect import get_run_logger, task
from prefect.artifacts import create_image_artifact, create_markdown_artifact, create_table_artifact
from prefect.cache_policies import NO_CACHE
from prefect.runtime import flow_run

from cachebench.analysis.report import CellReport, Report
from cachebench.english import counted
from cachebench.errors import InputError
from cachebench.reports.check import check_report
from cachebench.reports.escaping import for_markdown
from cachebench.reports.notes import notes_on
from cachebench.reports.outline import render_markdown
from cachebench.reports.strategy_table import rows_as_text
from cachebench.reports.verdict import verdict_of
from cachebench.reports.wording import title_of
from cachebench.run.conclusion import RunResult, conclude
from cachebench.run.schedule import Scheduler
from cachebench.settings.gate import Gate


@task(name="summary", task_run_name="summary", cache_policy=NO_CACHE, persist_result=False)
def summary(
    scheduler: Scheduler,
    check: Gate | None,
    *,
    advise: Callable[[RunResult], str],
    reword: Callable[[str], str],
    has_ui: bool,
) -> RunResult:
    """Build the table and verdict from the store, apply the check, and attach all of it to the run."""
    result, logger = conclude(scheduler), get_run_logger()
    for cell in result.report.cells:
        logger.info("%s. %s", title_of(cell.cell), reword(" ".join([verdict_of(cell).text, *notes_on(cell)])))
    is_checked = bool(check and check.strategy)
    if result.problem:
        problem = " ".join([result.problem, *["The check was not made."] * is_checked, advise(result)]).rstrip()
    else:
        problem = _failed_check(result.report, check, reword) if check and is_checked else ""
    result = replace(result, problem=reword(problem) or None)
    try:
        if has_ui:
            _attach(result, scheduler, reword, passed_check=is_checked and not problem)
    except Exception as error:  # The records are stored, so a missing artifact must not fail the run.
        logger.warning("The summary could not be attached to the run (%s).", type(error).__name__)
    return result


def _failed_check(report: Report, check: Gate, reword: Callable[[str], str]) -> str:
    logger = get_run_logger()
    try:
        findings = check_report(report, check, lambda warning: logger.warning("%s", reword(warning))).findings
    except InputError as error:
        return f"The check could not be made. {error}"
    for finding in findings:
        logger.info("%s", reword(str(finding)))
    failed = [finding.text for finding in findings if not finding.passed]
    return f"The check failed: {'; '.join(failed)}." if failed else ""


def _attach(result: RunResult, scheduler: Scheduler, reword: Callable[[str], str], *, passed_check: bool) -> None:
    # A retry adds its artifacts to the first attempt's, and a card in the UI shows about 30 characters of a
    # description. So each description begins with what tells it from the others.
    plan, attempt = scheduler.plan, f"Attempt {flow_run.run_count}"
    done = f"{scheduler.succeeded} of {plan.trials} trials done"
    opening = [f"**{attempt}, {done}.**"]
    if stored := plan.trials - len(plan.jobs):
        opening.append(f"Measured earlier, and read from the results: {counted(stored, 'trial')}.")
    if result.problem:
        opening.append(f"**The run failed.** {for_markdown(result.problem)}")
    opening += ["The check passed."] * passed_check
    verdict = "\n\n".join([*opening, reword(render_markdown(result.report, compact=True))])
    create_markdown_artifact(
        verdict, key="verdict", description=f"{attempt}{', failed' * bool(result.problem)}: {done}"
    )
    for cell in result.report.cells:
        which = attempt + (f", fill {cell.cell.fill:g}" if cell.cell.fill else "") + f", {cell.cell.evidence}"
        rows = rows_as_text(cell)
        create_table_artifact(rows, key="table", description=f"{which}: the strategies")
        if chart := _main_chart(cell):
            create_image_artifact(chart, key="chart", description=f"{which}: cost against facts kept")


def _main_chart(cell: CellReport) -> str | None:
    """Return the chart as a data URI, which needs no hosting."""
    from cachebench.reports.charts.drawing import as_svg
    from cachebench.reports.charts.tradeoff import tradeoff

    chart = tradeoff(cell)
    return None if chart is None else f"data:image/svg+xml;base64,{base64.b64encode(as_svg(chart).encode()).decode()}"
