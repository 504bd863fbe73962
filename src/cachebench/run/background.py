"""Do something at intervals while a block of code runs."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context


@contextmanager
def repeating(action: Callable[[], object], seconds: float, *, wait: float | None = None) -> Iterator[None]:
    """Call `action` from a thread, every `seconds`. On leaving, wait up to `wait` seconds for a call under way."""
    leaving = threading.Event()

    def repeat() -> None:
        while not leaving.wait(seconds):
            action()

    thread = threading.Thread(target=copy_context().run, args=(repeat,), daemon=True)
    thread.start()
    try:
        yield
    finally:
        leaving.set()
        thread.join(wait)
