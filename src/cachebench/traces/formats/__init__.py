"""The formats that traces are read from. A module here that has a `FORMAT` is found without being listed."""

import pkgutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from importlib import import_module
from typing import NamedTuple

from cachebench.traces.fields import Json
from cachebench.traces.logs import Log
from cachebench.traces.model import Trace
from cachebench.traces.requests import Request
from cachebench.traces.snapshots import Snapshot


class Copy(NamedTuple):
    """A conversation whose calls another file may have at first hand, such as a fork. It is counted last."""

    trace: Trace


type Found = Trace | Copy | Request | Snapshot


class Rank(IntEnum):
    """A format of a lower rank is asked first."""

    OWN_RECORDS = 0
    OWN_MESSAGES = 1
    ANY_MESSAGES = 2
    NO_MESSAGES = 3


@dataclass(frozen=True)
class Format:
    """`recognises` is shown the first records of a file. The first format to accept one reads the whole file."""

    name: str
    recognises: Callable[[Json], bool]
    read: Callable[[Log], Iterable[Found]]
    rank: Rank = Rank.OWN_RECORDS


def all_formats() -> list[Format]:
    modules = (import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__))
    return [module.FORMAT for module in modules if hasattr(module, "FORMAT")]
