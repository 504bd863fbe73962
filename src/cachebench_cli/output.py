"""Print a report in the format that was asked for."""

from cachebench.analysis.report import Report
from cachebench.reports.data import render_csv, render_json
from cachebench.reports.markdown import render_markdown
from cachebench.reports.text import render_text
from cachebench.settings.output import Output
from cachebench_cli.console import emit


def print_report(report: Report, output: Output) -> None:
    match output.format:
        case "table":
            emit(render_text(report, wide=output.wide))
        case "markdown":
            emit(render_markdown(report, wide=output.wide))
        case "json":
            emit(render_json(report))
        case "csv":
            emit(render_csv(report))
