"""Show how a run is going, and stop it cleanly on Ctrl-C."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar

from cachebench.run.execution import status_of
from cachebench.run.schedule import Scheduler
from cachebench.run.worker import stop_trials_on_signals
from cachebench_cli.console import say

_REDRAW_SECONDS = 0.2
_LOG_LINE_SECONDS = 15.0


@contextmanager
def watching(scheduler: Scheduler) -> Iterator[Callable[[], None]]:
    """Yield the function to call when the trials begin."""
    with ExitStack() as stack:

        def on_start() -> None:
            stack.enter_context(_stopping_on_signals())
            stack.enter_context(_drawing(scheduler))

        yield on_start


@contextmanager
def _drawing(scheduler: Scheduler) -> Iterator[None]:
    finished = threading.Event()
    thread = threading.Thread(target=_draw, args=(scheduler, finished), daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()


def _draw(scheduler: Scheduler, finished: threading.Event) -> None:
    console, total = Console(stderr=True), scheduler.plan.trials
    columns = (
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("trials, {task.description}"),
        TimeElapsedColumn(),
    )
    logged = time.monotonic()
    # Redirected, a record that is printed for want of a disk would be wrapped.
    with Bar(*columns, console=console, transient=True, disable=not console.is_terminal, redirect_stderr=False) as bar:
        task = bar.add_task("", total=total)
        while not finished.wait(_REDRAW_SECONDS):
            bar.update(task, completed=scheduler.finished, description=status_of(scheduler))
            if not console.is_terminal and time.monotonic() - logged > _LOG_LINE_SECONDS:
                logged = time.monotonic()
                say(f"{scheduler.finished}/{total} trials, {status_of(scheduler)}")


@contextmanager
def _stopping_on_signals() -> Iterator[None]:
    previous = stop_trials_on_signals()
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
