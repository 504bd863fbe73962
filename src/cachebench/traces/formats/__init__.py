"""The formats that traces are read from.

Each is a `Format`: the `FORMAT` of a module here, or one that another package names under the entry point group
`cachebench.formats`. Neither kind is listed anywhere, and both are asked and read in the same way.
"""

import pkgutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points

from cachebench.errors import InputError
from cachebench.traces.fields import Json
from cachebench.traces.logs import Log
from cachebench.traces.model import Trace
from cachebench.traces.requests import LoggedRequest
from cachebench.traces.snapshots import Snapshot

ENTRY_POINT_GROUP = "cachebench.formats"

type Found = Trace | LoggedRequest | Snapshot


class Rank(IntEnum):
    """A format of a lower rank is asked first."""

    OWN_RECORDS = 0
    OWN_MESSAGES = 1
    ANY_MESSAGES = 2
    NO_MESSAGES = 3


@dataclass(frozen=True)
class Format:
    """`recognises` is shown the first records of a file. The first format to accept one reads the whole file.

    A trace without calls is left out, so `read` need not check for that.
    """

    name: str
    recognises: Callable[[Json], bool]
    read: Callable[[Log], Iterable[Found]]
    rank: Rank = Rank.OWN_RECORDS


@cache
def all_formats() -> list[Format]:
    """Installed formats come first, so that one can take over files that a built-in format of its rank would read."""
    modules = (import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__))
    return [*map(_installed, entry_points(group=ENTRY_POINT_GROUP)), *(module.FORMAT for module in modules)]


def _installed(entry: EntryPoint) -> Format:
    try:
        found = entry.load()
    except Exception as error:  # Importing another package can raise anything.
        raise InputError(f"The log format {entry.name} ({entry.value}) cannot be loaded: {error!r}.") from error
    if not isinstance(found, Format):
        raise InputError(f"The log format {entry.name} ({entry.value}) is not a cachebench.traces.formats.Format.")
    return found
