"""Let a program in the flow's own process hand it a checked plan, and watch the run.

This is apart from the flow because task runners pickle the flow's globals, and a ContextVar cannot be.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from cachebench.run.schedule import Scheduler


@dataclass(frozen=True)
class Caller:
    scheduler: Scheduler
    on_start: Callable[[], None] = lambda: None
    has_ui: bool = True


_caller: ContextVar[Caller | None] = ContextVar("caller", default=None)


@contextmanager
def called_by(caller: Caller) -> Iterator[None]:
    token = _caller.set(caller)
    try:
        yield
    finally:
        _caller.reset(token)


def current_caller() -> Caller | None:
    return _caller.get()
