"""What runs beside your own agent, to compact its conversation and to log its calls.

`Digest` and `Recorder` are middleware for Agent Framework. `Transport` does both for the openai and anthropic SDKs,
and `compact` for one request's body. The proxy is a command. `add_compaction` gives an agent of the framework any
strategy, and `StrategyContext` and `StrategyBundle` are what a strategy is built from and into.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cachebench_agent.agent_framework.digest import Digest
    from cachebench_agent.agent_framework.recorder import Recorder
    from cachebench_agent.agent_framework.truncation import DeepTruncation
    from cachebench_agent.agent_framework.wiring import add_compaction
    from cachebench_agent.strategy import StrategyBundle, StrategyContext
    from cachebench_agent.transport.compaction import compact
    from cachebench_agent.transport.http import Transport

__all__ = [
    "DeepTruncation",
    "Digest",
    "Recorder",
    "StrategyBundle",
    "StrategyContext",
    "Transport",
    "add_compaction",
    "compact",
]

_HOMES = {
    "DeepTruncation": "agent_framework.truncation",
    "Digest": "agent_framework.digest",
    "Recorder": "agent_framework.recorder",
    "StrategyBundle": "strategy",
    "StrategyContext": "strategy",
    "add_compaction": "agent_framework.wiring",
    "Transport": "transport.http",
    "compact": "transport.compaction",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that each door needs only its own dependencies."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
