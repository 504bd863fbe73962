"""Observation masking: old tool results become a placeholder.

    cachebench live --fill 1.5 --strategies tool_result,examples/observation_masking.py:build

Results are masked in batches. Each edit breaks the cached prefix, so masking one on every
call would bill the rest of the conversation afresh each time.
"""

from agent_framework import CompactionStrategy, Content, Message

from cachebench import StrategyContext

PLACEHOLDER = "[An old tool result was removed.]"
KEEP = 2
BATCH = 3


def build(context: StrategyContext) -> CompactionStrategy:
    async def mask(messages: list[Message]) -> bool:
        results = [part for message in messages for part in message.contents if part.type == "function_result"]
        whole_batches = max(len(results) - KEEP, 0) // BATCH * BATCH
        unmasked = [result for result in results[:whole_batches] if result.result != PLACEHOLDER]
        for result in unmasked:
            # Clients send `items` where there are any, so both must change.
            result.result, result.items = PLACEHOLDER, [Content.from_text(PLACEHOLDER)]
        return bool(unmasked)

    return mask
