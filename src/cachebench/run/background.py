"""Do something at intervals while a block of code runs."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context


@contextmanager
def repeating(
    action: Callable[[], object], seconds: float, *, last: bool = False, wait: float | None = None
) -> Iterator[None]:
    """Call `action` from a thread, every `seconds`, and with `last` once more at the end.

    On leaving the block, wait up to `wait` seconds for the thread to finish.
    """
    leaving = threading.Event()

    def repeat() -> None:
        while not leaving.wait(seconds):
            action()
        if last:
            action()

    thread = threading.Thread(target=copy_context().run, args=(repeat,), daemon=True)
    thread.start()
    try:
        yield
    finally:
        leaving.set()
        thread.join(wait)
