"""The task that ends a run."""

from prefect import get_run_logger, task
from prefect.artifacts import create_markdown_artifact, create_table_artifact
from prefect.cache_policies import NO_CACHE

from cachebench.analysis.report import Report
from cachebench.reports.markdown import render_markdown
from cachebench.reports.outline import outline_of
from cachebench.run.conduct import summarise
from cachebench.run.plan import Plan


@task(name="summary", task_run_name="summary", cache_policy=NO_CACHE, persist_result=False)
def summary(plan: Plan) -> Report:
    """Build the table and verdict from the store, and attach them to the run."""
    report = summarise(plan)
    for cell in report.cells:
        outline = outline_of(cell, wide=False)
        rows = [dict(zip(outline.headings, row, strict=True)) for _, rows in outline.sections for row in rows]
        create_table_artifact(rows, key="table", description="Strategies, best first")
        get_run_logger().info("%s. %s", outline.title, " ".join([cell.verdict.text, *cell.notes]))
    create_markdown_artifact(render_markdown(report), key="verdict", description="Verdict and table")
    return report
