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
from cachebench_cli.help import FOR_MAF_CACHEBENCH, HELP_ALL, CommandHelp, ShortFormatter, closing_lines

# Each is imported only when it is run, so that --help is quick.
_COMMANDS = {
    "audit": CommandHelp(
        "Say where the money in your logs went, and what a change would save.", "logs/ --html audit.html"
    ),
    "trace": CommandHelp(
        "Forecast each strategy on your own recorded conversations.", "logs/ --strategies digest,truncation"
    ),
    "proxy": CommandHelp(
        "Record or compact any client's model calls.", "--upstream https://api.openai.com --record calls.jsonl"
    ),
    "live": CommandHelp(
        "Run the benchmark, on the simulator or a real model.",
        "openai:gpt-5.6-luna --strategies digest --max-spend 2",
    ),
    "report": CommandHelp("Print the table and verdict from stored records.", "runs/ --html report.html"),
    "explain": CommandHelp("Walk one trial call by call.", "runs/ --strategy digest --seed 2"),
    "tune": CommandHelp(
        "Search settings for the cheapest that keeps the facts.",
        "logs/ --strategies digest --sweep context-window=40000,80000",
    ),
    "check": CommandHelp(
        "Fail a build when a strategy misses a limit or regresses.", "runs/ --strategy digest --min-facts-pct 90"
    ),
    "strategies": CommandHelp("List the strategies.", ""),
    "capabilities": CommandHelp(
        "Check maf-compaction's storage, media and result handling.", "--output capabilities.jsonl"
    ),
    "sim-server": CommandHelp("Serve the simulator over HTTP on loopback.", "--port 8400 --model claude-sonnet-5"),
    "replay": CommandHelp(
        "Measure cache reuse on a scripted transcript.", "--providers sim --sizes small", FOR_MAF_CACHEBENCH
    ),
    "advise": CommandHelp(
        "Say whether compacting that transcript saves money.", "sim --size small", FOR_MAF_CACHEBENCH
    ),
    "recall": CommandHelp("Ask once what a scripted conversation still holds.", "sim", FOR_MAF_CACHEBENCH),
    "summary": CommandHelp("Weigh cost against recall on that conversation.", "sim", FOR_MAF_CACHEBENCH),
}


def _version() -> str:
    from importlib.metadata import version

    return version("cachebench")


def build_app(*, short_help: bool = True) -> App:
    app = App(
        name="cachebench",
        help="Which compaction strategy should your agent ship? Measure its cost, cache counted, and what it forgets.",
        help_format="plaintext",
        help_formatter=ShortFormatter() if short_help else None,
        help_epilogue=closing_lines("audit logs/", rest="every command" if short_help else None),
        version=_version,
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for position, (name, command) in enumerate(_COMMANDS.items()):
        app.command(
            f"cachebench_cli.commands.{name.replace('-', '_')}:command",
            name=name,
            help=command.summary,
            help_epilogue=closing_lines(f"{name} {command.example}", rest="every flag" if short_help else None),
            group=command.group,
            sort_key=position,
        )
    return app


def run(arguments: Sequence[str]) -> int:
    """Return 0 when done, 1 when a seed or check failed or the run stopped early, and 2 for bad input."""
    # The records already count the events that these libraries would log, and the report mentions them.
    for library in ("agent_framework", "maf_compaction", "azure"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    app = build_app(short_help=HELP_ALL not in arguments)
    try:
        return int(
            app(["--help" if word == HELP_ALL else word for word in arguments], exit_on_error=False, print_error=False)
            or 0
        )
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
    # A trial or a report makes millions of short-lived objects, and by default Python collects garbage after every
    # few hundred. Older objects are still collected often, or finished trials would pile up in memory.
    gc.set_threshold(20_000, 2, 2)
    # Python's last collection would take a tenth of a second, to free what the exit frees anyway.
    atexit.register(gc.freeze)
    sys.exit(run(_with_command(sys.argv[0], sys.argv[1:])))


def _with_command(program: str, arguments: list[str]) -> list[str]:
    """Accept maf-cachebench's command lines too: `cachebench_live ...` is `live`, and flags alone are `replay`."""
    command = os.path.basename(program).removesuffix(".exe").partition("cachebench_")[2]  # noqa: PTH119
    if command in _COMMANDS:
        return [command, *arguments]
    only_flags = (
        arguments and arguments[0].startswith("-") and arguments[0] not in ("-h", "--help", HELP_ALL, "--version")
    )
    return ["replay", *arguments] if only_flags else arguments
