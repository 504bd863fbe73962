"""cachebench check"""

from typing import Annotated, Any

from cyclopts import Parameter

from cachebench.settings.gate import CheckOptions
from cachebench_cli.console import emit, warn
from cachebench_cli.flags import takes_settings


@takes_settings(CheckOptions)
def command(
    results: Annotated[list[str], Parameter(help="Files or folders of records.", negative=[])], /, **flags: Any
) -> int:
    """Exit 1 if a strategy is unfinished, is not eligible, misses a limit, or has regressed."""
    from cachebench.reports.check import check

    result = check(results, CheckOptions.parse(flags), warn)
    emit(str(result))
    return 0 if result.passed else 1
