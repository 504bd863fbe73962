"""The host's hooks for media in user turns, and for shortening results that carry more than text."""

from collections.abc import Callable
from typing import Any

from agent_framework import Content, Message

from cachebench.strategies.library import maf

DESCRIPTION = "A blank {media_type} attachment."

# Not the library's own "user_media", which it releases whenever a describe hook is set.
_HOLD_REASON = "host_media_selector"


async def describe(content: Content, message: Message) -> str | None:
    return DESCRIPTION.format(media_type=content.media_type)


async def decline(content: Content, message: Message) -> str | None:
    return None


MEDIA_HOOKS = {"describe": describe, "decline": decline, "select_pdf": describe}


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


def rewrite_sole_text(result: Content, text: str) -> bool:
    """Set the one text item, keeping its metadata. Decline where that would be a guess."""
    items = [item for item in result.items or () if item.type == "text"]
    if len(items) != 1 or items[0].raw_representation is not None:
        return False
    items[0].text = text
    return True


def rewrite_dropping_media(result: Content, text: str) -> bool:
    """Break the library's contract, to show that it notices."""
    result.items = [Content.from_text(text)]
    return True


RESULT_HOOKS: dict[str, Callable[[Content, str], bool]] = {
    "preserve": rewrite_sole_text,
    "invalid": rewrite_dropping_media,
}
