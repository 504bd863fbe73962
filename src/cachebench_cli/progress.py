"""Show how a run is going, and stop it cleanly on Ctrl-C."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar

from cachebench.run.execution import Progress
from cachebench.run.station import stop_trials_on_signals
from cachebench_cli.console import say

_REDRAW_SECONDS = 0.2
_LOG_LINE_SECONDS = 15.0


@contextmanager
def watching() -> Iterator[Callable[[Progress], None]]:
    """Yield the function to call when the trials begin."""
    with ExitStack() as stack:

        def watch(progress: Progress) -> None:
            stack.enter_context(_stopping_on_signals())
            stack.enter_context(_drawing(progress))

        yield watch


@contextmanager
def _drawing(progress: Progress) -> Iterator[None]:
    finished = threading.Event()
    thread = threading.Thread(target=_draw, args=(progress, finished), daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()


def _draw(progress: Progress, finished: threading.Event) -> None:
    console, total = Console(stderr=True), progress.plan.trials
    columns = (
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("trials, {task.description}"),
        TimeElapsedColumn(),
    )
    logged = time.monotonic()
    with Bar(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=total)
        while not finished.wait(_REDRAW_SECONDS):
            bar.update(task, completed=progress.done, description=progress.spend)
            if not console.is_terminal and time.monotonic() - logged > _LOG_LINE_SECONDS:
                logged = time.monotonic()
                say(f"{progress.done}/{total} trials, {progress.spend}")


@contextmanager
def _stopping_on_signals() -> Iterator[None]:
    previous = stop_trials_on_signals()
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
