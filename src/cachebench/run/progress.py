"""Show a run's progress in the terminal, and stop it cleanly on Ctrl-C."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from cachebench.run.background import repeating
from cachebench.run.schedule import Scheduler
from cachebench.run.worker import stop_trials_on_signals

_REDRAW_SECONDS = 0.2
_LOG_LINE_SECONDS = 15.0


@contextmanager
def in_the_terminal(scheduler: Scheduler) -> Iterator[Callable[[], None]]:
    """Yield the function to call when the trials begin. Until then, Ctrl-C ends the program as usual."""
    with ExitStack() as stack:

        def on_start() -> None:
            for number, handler in stop_trials_on_signals().items():
                stack.callback(signal.signal, number, handler)
            stack.enter_context(_drawing(scheduler))

        yield on_start


@contextmanager
def _drawing(scheduler: Scheduler) -> Iterator[None]:
    console, total = Console(stderr=True), scheduler.plan.trials

    def print_line() -> None:
        print(f"{scheduler.succeeded}/{total} trials, {scheduler.status}", file=sys.stderr, flush=True)

    def redraw() -> None:
        bar.update(task, completed=scheduler.succeeded, description=scheduler.status)

    columns = BarColumn(), MofNCompleteColumn(), TextColumn("trials, {task.description}"), TimeElapsedColumn()
    # A record that cannot be saved is printed on stderr. If rich handled stderr, it would wrap that line of JSON.
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal, redirect_stderr=False)
    task = bar.add_task("", total=total)
    with bar, repeating(redraw, _REDRAW_SECONDS) if console.is_terminal else repeating(print_line, _LOG_LINE_SECONDS):
        yield
