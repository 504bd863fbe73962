"""What runs inside your own agent: `Digest` compacts its conversation, and `Recorder` logs its calls."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cachebench_agent.agent_framework.digest import Digest
    from cachebench_agent.recorder import Recorder

__all__ = ["Digest", "Recorder"]

_HOMES = {"Digest": "agent_framework.digest", "Recorder": "recorder"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that each door needs only its own dependencies."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
