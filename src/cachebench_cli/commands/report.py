"""cachebench report"""

from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any

from cyclopts import Parameter

from cachebench.errors import InputError
from cachebench.settings.output import Output
from cachebench.settings.prices import Reading
from cachebench_cli.console import warn
from cachebench_cli.flags import takes_settings


class ReportOptions(Reading, Output):
    pass


@takes_settings(ReportOptions)
def command(
    paths: Annotated[list[str], Parameter(help="Files, folders or fsspec URLs of records.", negative=[])],
    /,
    **flags: Any,
) -> int:
    """Print the table and verdict from stored records. Calls nothing; the price flags reprice."""
    return report_on(paths, ReportOptions.parse(flags))


def report_on(paths: Sequence[str], options: ReportOptions) -> int:
    from cachebench.analysis.report import build_report
    from cachebench.records.store import read_all
    from cachebench_cli.output import check_destinations, print_report, show_texts

    check_destinations(options)

    warn_once = cache(warn)
    results = paths[0] if len(paths) == 1 else None
    report = build_report(
        lambda: read_all(paths, warn_once),
        reading=options,
        results=results,
        detailed=bool(options.html or options.plots),
    )
    if not report.cells:
        raise InputError(f"No records were found in {', '.join(paths)}: give .jsonl files, or folders of them.")
    for cell in report.cells:
        for warning in cell.prices.warnings():
            warn_once(warning)
    show_texts(read_all(paths, warn_once), options)
    print_report(report, options)
    return 0
