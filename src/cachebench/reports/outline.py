"""TEMPORARY"""

from types import SimpleNamespace
from typing import Any

from cachebench.reports.ranking import figures_table
from cachebench.reports.wording import describe_prices, spent_if_priced, title_of

__all__ = ["describe_prices", "outline_of", "spent_if_priced", "title_of"]


def outline_of(report: Any, *, wide: bool) -> Any:
    table = figures_table(report, wide=wide)
    return SimpleNamespace(title=title_of(report.cell), headings=table.headings, sections=table.sections)
