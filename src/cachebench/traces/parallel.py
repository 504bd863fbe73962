"""Spread the reading of many files over the machine's cores."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import islice

_MOST_WORKERS = 8
# How many results may wait for the caller, so that memory does not follow the size of the folder.
_MOST_WAITING = 24


def can_fork() -> bool:
    """Workers are forked: a spawned one would run the caller's script again, and would hash text differently.

    Forking is safe only in a process that has no other thread.
    """
    alone = threading.active_count() == 1 and not multiprocessing.current_process().daemon
    return alone and hasattr(os, "fork") and (os.cpu_count() or 1) > 1


def in_processes[Job, Result](work: Callable[[Job], Result], jobs: Sequence[Job]) -> Iterator[Result]:
    """Yield each job's result, in order."""
    workers, rest = min(os.cpu_count() or 1, len(jobs), _MOST_WORKERS), iter(jobs)
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start_worker)
    try:
        waiting = deque(pool.submit(work, job) for job in islice(rest, _MOST_WAITING))
        while waiting:
            waiting.extend(pool.submit(work, job) for job in islice(rest, 1))
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    # The caller's work on the results cannot be shared out, so it gets a core first.
    os.nice(2)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
