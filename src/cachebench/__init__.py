"""Benchmark compaction strategies on what they cost with the prompt cache, and what they forget.

The names here are the whole public Python interface. Modules below are internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cachebench.errors import CachebenchError, InputError

if TYPE_CHECKING:
    from cachebench.api import audit, benchmark, check, explain, read_results, trace, tune
    from cachebench.reports.audit.rendered import Audit
    from cachebench.reports.check import CheckResult
    from cachebench.reports.explain import ExplainResult
    from cachebench.results import Results, Row, Table, TuneResult
    from cachebench_agent.strategy import StrategyContext

__all__ = [
    "Audit",
    "CachebenchError",
    "CheckResult",
    "ExplainResult",
    "InputError",
    "Results",
    "Row",
    "StrategyContext",
    "Table",
    "TuneResult",
    "audit",
    "benchmark",
    "check",
    "explain",
    "read_results",
    "trace",
    "tune",
]

# Each name is imported on first use, so that the command line starts quickly.
_HOMES = {
    "Audit": "reports.audit.rendered",
    "CheckResult": "reports.check",
    "ExplainResult": "reports.explain",
    "StrategyContext": "strategies.context",
    **dict.fromkeys(("Results", "Row", "Table", "TuneResult"), "results"),
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"cachebench.{_HOMES.get(name, 'api')}"), name)
