"""Make a report from stored results."""

from collections.abc import Sequence
from functools import cache

from cachebench.analysis.report import Report, build_report
from cachebench.english import dollars
from cachebench.errors import InputError
from cachebench.records.journal import read_journals
from cachebench.records.reading import Warn
from cachebench.records.store import read_all
from cachebench.settings.prices import Reading


def read_report(paths: Sequence[str], reading: Reading, warn: Warn, *, allow_empty: bool = False) -> Report:
    warn_once = cache(warn)
    report = build_report(
        lambda: read_all(paths, warn_once, for_measuring=True),
        reading=reading,
        sources=paths,
        billed=read_journals(paths),
    )
    if not report.cells and not allow_empty:
        billed = f", though {dollars(report.spent_usd)} was billed for trials that were killed" * bool(report.spent_usd)
        raise InputError(f"No records were found in {', '.join(paths)}{billed}: give .jsonl files, or folders of them.")
    for cell in report.cells:
        for warning in cell.prices.warnings():
            warn_once(warning)
    return report
