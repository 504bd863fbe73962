"""Benchmark compaction strategies on what they cost with the prompt cache, and what they forget.

The names here are the whole public Python interface. Modules below are internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cachebench.errors import CachebenchError, InputError

if TYPE_CHECKING:
    from cachebench.api import Results, Row, Table, benchmark, read_results
    from cachebench.strategies.context import StrategyContext

__all__ = ["CachebenchError", "InputError", "Results", "Row", "StrategyContext", "Table", "benchmark", "read_results"]


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(
        import_module("cachebench.strategies.context" if name == "StrategyContext" else "cachebench.api"), name
    )
