"""The two lengths of help. `--help` shows only the panels that most people need, and `--help-all` shows them all."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from cyclopts import Group
from cyclopts.help import DefaultFormatter, HelpPanel

if TYPE_CHECKING:
    from rich.console import Console, ConsoleOptions

HELP_ALL = "--help-all"
# These are cyclopts' default panels, so a command or parameter is in the short help unless it is given a group.
COMMON_FLAGS = "Parameters"
_SHORT_PANELS = ("Commands", "Arguments", COMMON_FLAGS)

FOR_MAF_CACHEBENCH = Group("For users of maf-cachebench", sort_key=100)


@dataclass(frozen=True)
class CommandHelp:
    """`example` is what follows the command's name. One with a `group` is listed only by `--help-all`."""

    summary: str
    example: str
    group: Group | None = None


def closing_lines(example: str, *, rest: str | None) -> str:
    """Return the end of a help page. `rest` names what the page leaves out, if anything."""
    return f"Example:\n  cachebench {example}" + (f"\n\nUse {HELP_ALL} to see {rest}." if rest else "")


class ShortFormatter(DefaultFormatter):
    """Prints the short help. It also leaves out aliases, and the --no- form of a switch that is off by default."""

    def __call__(self, console: "Console", options: "ConsoleOptions", panel: HelpPanel) -> None:
        if panel.title in _SHORT_PANELS:
            entries = [
                entry.copy(
                    positive_names=entry.positive_names[:1],
                    negative_names=entry.negative_names if entry.default else (),
                )
                for entry in panel.entries
            ]
            super().__call__(console, options, panel.copy(entries=entries))
