"""What runs inside your own agent: `Digest` compacts its conversation, and `Recorder` logs its calls."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cachebench_agent.digest import Digest
    from cachebench_agent.recorder import Recorder

__all__ = ["Digest", "Recorder"]


def __getattr__(name: str) -> Any:
    """Import on first use, so that cachebench can mask secrets without loading the framework."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{name.lower()}"), name)
