"""cachebench proxy"""

from cachebench_agent.proxy.command import command

__all__ = ["command"]
