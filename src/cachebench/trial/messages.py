"""Turn a workload's turns into the framework's messages."""

import base64
from dataclasses import asdict

from agent_framework import Content
from agent_framework import Message as FrameworkMessage

from cachebench.strategies.baselines import LABELS_KEY
from cachebench.workloads.model import Turn
from cachebench_agent.conversation import Message

_ONE_PIXEL_PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGP4DwABAQEAsTj2FAAAAABJRU5ErkJggg=="
)
_BLANK_PDF = (
    b"%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
    b"3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 72 72]>>endobj\ntrailer<</Root 1 0 R>>\n%%EOF\n"
)


def messages_of(turn: Turn) -> list[FrameworkMessage]:
    contents = [Content.from_text(turn.text), *([media(turn.media)] if turn.media else [])]
    labels = {LABELS_KEY: [asdict(label) for label in turn.labels]} if turn.labels else None
    said = FrameworkMessage("user", contents, additional_properties=labels)
    return [*map(as_message, turn.before), said, *map(as_message, turn.after)]


def as_message(message: Message) -> FrameworkMessage:
    if message.role == "tool":
        return FrameworkMessage("tool", [Content.from_function_result(message.answers_call, result=message.text)])
    contents = [Content.from_text(message.text)] if message.text else []
    contents += [Content.from_function_call(call.id, call.name, arguments=call.arguments) for call in message.calls]
    return FrameworkMessage(message.role, contents)


def media(kind: str) -> Content:
    if kind == "image":
        return Content.from_data(_ONE_PIXEL_PNG, "image/png")
    return Content.from_data(_BLANK_PDF, "application/pdf", additional_properties={"filename": "blank.pdf"})


def rich_result(text: str) -> list[Content]:
    """A result with metadata and media, which the library shortens only through the host's hook."""
    return [Content.from_text(text, additional_properties={"source": "lookup"}), media("image")]
