"""cachebench report"""

from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any

from cyclopts import Parameter

from cachebench.settings.output import Output
from cachebench.settings.prices import Reading
from cachebench_cli.console import warn
from cachebench_cli.flags import takes_settings


class ReportOptions(Reading, Output):
    pass


@takes_settings(ReportOptions, without=["code"])
def command(
    paths: Annotated[list[str], Parameter(help="Files, folders or fsspec URLs of records.", negative=[])],
    /,
    **flags: Any,
) -> int:
    """Print the table and verdict from stored records. Calls nothing; the price flags reprice."""
    return report_on(paths, ReportOptions.parse(flags))


def report_on(paths: Sequence[str], options: ReportOptions) -> int:
    from cachebench.records.store import read_all
    from cachebench.reports.reading import read_report
    from cachebench_cli.output import check_destinations, print_report, show_texts

    check_destinations(options)
    warn_once = cache(warn)
    report = read_report(paths, options, warn_once)
    show_texts(read_all(paths, warn_once), options)
    print_report(report, options)
    return 0
