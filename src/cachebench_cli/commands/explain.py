"""cachebench explain"""

from typing import Annotated, Any

from cyclopts import Parameter

from cachebench.settings.gate import ExplainOptions
from cachebench.settings.output import Output
from cachebench_cli.console import warn
from cachebench_cli.flags import takes_settings


class PrintedExplainOptions(ExplainOptions, Output):
    pass


@takes_settings(PrintedExplainOptions, without=set(Output.model_fields) - {"format"})
def command(
    paths: Annotated[list[str], Parameter(help="Files or folders of records.", negative=[])], /, **flags: Any
) -> int:
    """Walk one trial call by call: its cache breaks, its lost facts, and where the money went."""
    from cachebench.reports.explain import explain
    from cachebench_cli.output import print_tables

    options = PrintedExplainOptions.parse(flags)
    result = explain(paths, options, warn)
    print_tables(result.tables, options.format, opening=result.opening, data=result.to_dict())
    return 0
