"""What --media-profile needs of maf-compaction: counting attachments, and describing only PDFs.

Printed code imports `PdfOnlyUserSummary` from this module, so it must stay here.
"""

from typing import Any

from agent_framework import Message

from cachebench.strategies.maf.library import maf
from cachebench_agent.strategy import StrategyContext

# Not the library's own "user_media", which it releases whenever a describe hook is set.
_HOLD_REASON = "host_media_selector"


def media_tokenizer(context: StrategyContext) -> maf.MediaTokenEstimator:
    cost = context.settings["media_tokens"]
    return context.make(maf.MediaTokenEstimator, context.tokenizer, image_tokens=cost, other_media_tokens=cost)


class PdfOnlyUserSummary(maf.UserTurnAnchoredSummarizationCompactionStrategy):
    """Holds back turns with media other than PDF, since maf-compaction 0.9 has no selector of its own.

    The composed strategy bypasses `__call__`, so the two methods that it does call set the holds.
    """

    async def compact_against(self, messages: list[Message], *, prompt_tokens: int, trigger_tokens: int) -> bool:
        _hold_other_media(messages)
        return await super().compact_against(messages, prompt_tokens=prompt_tokens, trigger_tokens=trigger_tokens)

    def replay_summaries(self, messages: list[Message]) -> Any:
        _hold_other_media(messages)
        return super().replay_summaries(messages)


def _hold_other_media(messages: list[Message]) -> None:
    for message in messages:
        parts = (part for part in message.contents if part.type != "text")
        if message.role == "user" and any(part.media_type != "application/pdf" for part in parts):
            maf.set_preserved(message, preserved=True, reason=_HOLD_REASON)
