"""Settings that only affect what a command prints."""

from typing import Literal

from cachebench.settings.base import Group, setting


class Output(Group):
    """Output."""

    format: Literal["table", "json", "csv", "markdown"] = setting("table", "What goes to stdout.")
    wide: bool = setting(False, "Show every column and flag.")
