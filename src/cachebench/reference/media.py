"""The attachments that --media-profile adds to user turns, and --result-rewrite-profile to tool results."""

import base64

from agent_framework import Content, Message

from cachebench.trial.messages import messages_of
from cachebench.workloads.model import Turn

_ONE_PIXEL_PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGP4DwABAQEAsTj2FAAAAABJRU5ErkJggg=="
)
_BLANK_PDF = (
    b"%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
    b"3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 72 72]>>endobj\ntrailer<</Root 1 0 R>>\n%%EOF\n"
)


def media(kind: str) -> Content:
    if kind == "image":
        return Content.from_data(_ONE_PIXEL_PNG, "image/png")
    return Content.from_data(_BLANK_PDF, "application/pdf", additional_properties={"filename": "blank.pdf"})


def rich_result(text: str) -> list[Content]:
    """A result with metadata and media, which the library shortens only through the host's hook."""
    return [Content.from_text(text, additional_properties={"source": "lookup"}), media("image")]


def messages_with_media(turn: Turn) -> list[Message]:
    messages = messages_of(turn)
    if turn.media:
        messages[len(turn.before)].contents.append(media(turn.media))
    return messages
