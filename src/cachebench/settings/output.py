"""Settings that only affect how a command is launched, and what it writes."""

from typing import Literal

from cachebench.settings.base import Group, setting


class Launching(Group):
    """Launching."""

    prefect: bool | None = setting(
        None,
        "Run on your Prefect server, or else on a temporary one; --no-prefect uses neither. "
        "By default, only live and capabilities start a temporary one for free, offline work.",
        common=True,
    )
    dry_run: bool = setting(False, "Call no provider; print what the run would do.", common=True)


class Output(Group):
    """Output."""

    format: Literal["table", "json", "csv", "markdown"] = setting("table", "What goes to stdout.", common=True)
    wide: bool = setting(False, "Show every column and flag.", common=True)
    html: str | None = setting(None, "Also write the report, with charts, as one HTML file.", common=True)
    code: str | None = setting(None, "Also write the Python that ships the winner into this file.", common=True)
    plots: str | None = setting(None, "Also write the charts into this folder, as PNG and PDF.")
    show_answers: bool = setting(False, "Print each answer to the closing questions, on stderr.")
    dump_record: str | None = setting(None, "Write each recall record into this folder, as STRATEGY-seedN.txt.")
