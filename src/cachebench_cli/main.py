"""Choose the command, and turn errors into a sentence and an exit status."""

import atexit
import gc
import logging
import os
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError

from cachebench.errors import CachebenchError, InputError
from cachebench_cli.console import say

# Each is imported only when it is run, so that --help is quick.
_COMMANDS = {
    "audit": "Say where the money in your logs went, and what a change would save.",
    "trace": "Forecast each strategy on your own recorded conversations.",
    "live": "Run the benchmark, on the simulator or a real model.",
    "report": "Print the table and verdict from stored records.",
    "explain": "Walk one trial call by call.",
    "tune": "Search settings for the cheapest that keeps the facts.",
    "check": "Fail a build when a strategy misses a limit or regresses.",
    "strategies": "List the strategies.",
    "capabilities": "Check maf-compaction's storage, media and result handling.",
    "replay": "Measure cache reuse on a scripted transcript.",
    "advise": "Say whether compacting that transcript saves money.",
    "recall": "Ask once what a scripted conversation still holds.",
    "summary": "Weigh cost against recall on that conversation.",
    "sim-server": "Serve the simulator over HTTP on loopback.",
}


def _version() -> str:
    from importlib.metadata import version

    return version("cachebench")


def build_app() -> App:
    app = App(
        name="cachebench",
        help="Which compaction strategy should your agent ship? Measure its cost, cache counted, and what it forgets.",
        help_format="plaintext",
        version=_version,
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for position, (name, summary) in enumerate(_COMMANDS.items()):
        app.command(
            f"cachebench_cli.commands.{name.replace('-', '_')}:command",
            name=name,
            help=summary,
            sort_key=position,
        )
    return app


def run(arguments: Sequence[str]) -> int:
    """Return 0 when done, 1 when a seed or check failed or the run stopped early, and 2 for bad input."""
    # What the libraries would log is counted in the records, and shown as flags.
    for library in ("agent_framework", "maf_compaction", "azure"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    try:
        return int(build_app()(list(arguments), exit_on_error=False, print_error=False) or 0)
    except (CycloptsError, InputError) as error:
        say(f"cachebench: {' '.join(str(error).split())}")
        return 2
    except CachebenchError as error:
        say(f"cachebench: {error}")
        return 1
    except KeyboardInterrupt:
        say("cachebench: interrupted.")
        return 1
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1


def main() -> None:
    # A trial or a report makes millions of short-lived objects, and the default collects every few hundred.
    # Older generations stay frequent, or finished trials would pile up in memory.
    gc.set_threshold(20_000, 2, 2)
    # Python's last collection would take a tenth of a second, to free what the exit frees anyway.
    atexit.register(gc.freeze)
    sys.exit(run(_with_command(sys.argv[0], sys.argv[1:])))


def _with_command(program: str, arguments: list[str]) -> list[str]:
    """Take maf-cachebench's forms too: a program for each command, and flags alone for replay."""
    command = os.path.basename(program).removesuffix(".exe").partition("cachebench_")[2]  # noqa: PTH119
    if command in _COMMANDS:
        return [command, *arguments]
    only_flags = arguments and arguments[0].startswith("-") and arguments[0] not in ("-h", "--help", "--version")
    return ["replay", *arguments] if only_flags else arguments
