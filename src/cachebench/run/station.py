"""This process's part in a launch: its controller, and how it is told to stop."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Any

from cachebench.run.board import Board
from cachebench.run.plan import Launch
from cachebench.trial.controller import RunController

# After an interrupt, trials store what they spent at once.
GRACE_SECONDS = 3.0


@dataclass(frozen=True)
class Station:
    controller: RunController
    board: Board | None


_stations: dict[str, Station] = {}
_stations_lock = threading.Lock()


@contextmanager
def station_of(launch: Launch) -> Iterator[Station]:
    """Join `launch`. Jobs carry only its id, since they may be sent to another process."""
    with _stations_lock:
        if launch.id not in _stations:
            controller = RunController(max_spend=launch.max_spend, spent_before=launch.spent_before)
            board = Board(launch.board, launch.id, controller) if launch.board else None
            _stations[launch.id] = Station(controller, board)
        station = _stations[launch.id]
    with station.board.attended() if station.board else nullcontext():
        yield station


def stop_trials_on_signals() -> dict[signal.Signals, Any]:
    """Turn Ctrl-C, SIGTERM and a hang-up into an orderly stop of the trials here. Return the handlers replaced."""

    def stop(number: int, _: object) -> None:
        _interrupt_all()
        signal.signal(number, signal.SIG_DFL)  # A second one ends the process at once.

    if threading.current_thread() is not threading.main_thread():
        return {}
    numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it.
        numbers.append(signal.SIGHUP)
    return {number: signal.signal(number, stop) for number in numbers}


@cache
def become_worker() -> None:
    """Ctrl-C reaches the whole process group, and would lose what a worker has paid for.
    A worker whose parent was killed would go on spending, and then wait for ever."""
    stop_trials_on_signals()
    if parent := multiprocessing.parent_process():
        threading.Thread(target=_leave_after, args=(parent,), daemon=True).start()


def _leave_after(parent: multiprocessing.process.BaseProcess) -> None:
    parent.join()
    _interrupt_all()
    time.sleep(GRACE_SECONDS)
    os._exit(1)


def _interrupt_all() -> None:
    for station in list(_stations.values()):
        station.controller.stop("interrupted", interrupt=True)
