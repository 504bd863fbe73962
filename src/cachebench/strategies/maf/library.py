"""maf-compaction, imported without its notice that it is experimental, and the one private name needed of it."""

from cachebench_agent.agent_framework.recall import maf

from maf_compaction._request import RECALL_PROMPT_KEY  # isort: skip

__all__ = ["RECALL_PROMPT_KEY", "maf"]
