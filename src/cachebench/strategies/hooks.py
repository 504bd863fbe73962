"""The host's hooks for media in user turns, and for shortening results that carry more than text.

Printed code imports these names from this module, so they must stay here.
"""

from collections.abc import Callable
from typing import Any

from agent_framework import Content, Message

DESCRIPTION = "A blank {media_type} attachment."


async def describe(content: Content, message: Message) -> str | None:
    return DESCRIPTION.format(media_type=content.media_type)


async def decline(content: Content, message: Message) -> str | None:
    return None


MEDIA_HOOKS = {"describe": describe, "decline": decline, "select_pdf": describe}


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


def __getattr__(name: str) -> Any:
    """Code that release 0.1 printed imports this class from here."""
    if name != "PdfOnlyUserSummary":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from cachebench.strategies.maf.media import PdfOnlyUserSummary

    return PdfOnlyUserSummary
