"""The task that ends a run."""

import base64

from prefect import get_run_logger, task
from prefect.artifacts import create_image_artifact, create_markdown_artifact, create_table_artifact
from prefect.cache_policies import NO_CACHE
from prefect.runtime import flow_run

from cachebench.analysis.report import CellReport, Report
from cachebench.reports.notes import notes_on
from cachebench.reports.outline import render_markdown
from cachebench.reports.ranking import ranking_table
from cachebench.reports.verdict import verdict_of
from cachebench.reports.wording import title_of
from cachebench.run.execution import summarise
from cachebench.run.plan import Plan


@task(name="summary", task_run_name="summary", cache_policy=NO_CACHE, persist_result=False)
def summary(plan: Plan, *, has_ui: bool) -> Report:
    """Build the table and verdict from the store, and attach them to the run."""
    report, logger = summarise(plan), get_run_logger()
    for cell in report.cells:
        logger.info("%s. %s", title_of(cell.cell), " ".join([verdict_of(cell).text, *notes_on(cell)]))
    try:
        if has_ui:
            _attach(report, plan)
    except Exception as error:  # The records are stored, so a missing artifact must not fail the run.
        logger.warning("The summary could not be attached to the run (%s).", type(error).__name__)
    return report


def _attach(report: Report, plan: Plan) -> None:
    # A retry adds its artifacts to those of the first attempt.
    attempt = f"Attempt {flow_run.run_count}, {len(plan.billing.done)} of {plan.trials} trials done"
    verdict = f"**{attempt}.**\n\n{render_markdown(report, compact=True)}"
    create_markdown_artifact(verdict, key="verdict", description=f"{attempt}: the verdict")
    for cell in report.cells:
        where = cell.cell.evidence + (f", fill {cell.cell.fill:g}" if cell.cell.fill else "")
        create_table_artifact(
            [dict(row) for row in ranking_table(cell).rows],
            key="table",
            description=f"{attempt}: the strategies ({where})",
        )
        if chart := _main_chart(cell):
            create_image_artifact(chart, key="chart", description=f"{attempt}: cost against facts kept ({where})")


def _main_chart(cell: CellReport) -> str | None:
    """Return the chart as a data URI, which needs no hosting."""
    from cachebench.reports.charts.drawing import as_svg
    from cachebench.reports.charts.tradeoff import tradeoff

    chart = tradeoff(cell)
    return None if chart is None else f"data:image/svg+xml;base64,{base64.b64encode(as_svg(chart).encode()).decode()}"
