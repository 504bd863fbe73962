"""cachebench check"""

from functools import cache
from typing import Annotated, Any

from cyclopts import Parameter

from cachebench.errors import InputError
from cachebench.reports.escaping import for_terminal
from cachebench.settings.gate import Gate
from cachebench.settings.prices import PriceSettings, Reading
from cachebench_cli.console import emit, warn
from cachebench_cli.flags import takes_settings


class CheckOptions(Gate, Reading):
    pass


@takes_settings(CheckOptions, without=set(Reading.model_fields) - set(PriceSettings.model_fields))
def command(
    results: Annotated[list[str], Parameter(help="Files or folders of records.", negative=[])], /, **flags: Any
) -> int:
    """Exit 1 if a strategy is over the window, misses a limit, or has regressed."""
    from cachebench.analysis.gate import check
    from cachebench.analysis.report import build_report
    from cachebench.records.store import read_all

    options, warn_once = CheckOptions.parse(flags), cache(warn)
    report = build_report(lambda: read_all(results, warn_once), reading=options)
    if not report.cells:
        raise InputError(f"No records were found in {', '.join(results)}.")
    findings = check(report, options, warn_once)
    emit("".join(f"{for_terminal(str(finding))}\n" for finding in findings))
    return 0 if all(finding.passed for finding in findings) else 1
