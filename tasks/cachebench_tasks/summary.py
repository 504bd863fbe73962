"""The task that ends a run."""

import base64

from prefect import get_run_logger, task
from prefect.artifacts import create_image_artifact, create_markdown_artifact, create_table_artifact
from prefect.cache_policies import NO_CACHE

from cachebench.analysis.report import CellReport, Report
from cachebench.reports.markdown import render_markdown
from cachebench.reports.outline import outline_of
from cachebench.run.execution import summarise
from cachebench.run.plan import Plan


@task(name="summary", task_run_name="summary", cache_policy=NO_CACHE, persist_result=False)
def summary(plan: Plan, *, with_charts: bool) -> Report:
    """Build the table and verdict from the store, and attach them to the run."""
    report = summarise(plan)
    for cell in report.cells:
        outline = outline_of(cell, wide=False)
        rows = [dict(zip(outline.headings, row, strict=True)) for _, rows in outline.sections for row in rows]
        where = f"{cell.cell.evidence}, fill {cell.cell.fill}"
        create_table_artifact(rows, key="table", description=f"Strategies, best first ({where})")
        if with_charts and (chart := _main_chart(cell)):
            create_image_artifact(chart, key="chart", description=f"Cost against facts kept ({where})")
        get_run_logger().info("%s. %s", outline.title, " ".join([*cell.notes, cell.verdict.text]))
    create_markdown_artifact(render_markdown(report), key="verdict", description="Verdict and table")
    return report


def _main_chart(cell: CellReport) -> str | None:
    """Return the chart as a data URI, which needs no hosting."""
    from cachebench.reports.charts.drawing import as_svg
    from cachebench.reports.charts.tradeoff import tradeoff

    chart = tradeoff(cell)
    return None if chart is None else f"data:image/svg+xml;base64,{base64.b64encode(as_svg(chart).encode()).decode()}"
