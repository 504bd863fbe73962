"""A message's content, which all three APIs give as a string or as a list of typed parts."""

import json
from typing import Any

from cachebench_agent.conversation import Attachment, Message
from cachebench_agent.digest.providers import SIGNED_THINKING

type Json = dict[str, Any]

MARKERS = ("cache_control", "prompt_cache_breakpoint")
"""The fields with which Anthropic and OpenAI mark the end of a prefix to cache."""

_TEXT = frozenset(("text", "input_text", "output_text"))
_THINKING = frozenset(("thinking", "redacted_thinking"))
_MEDIA = ("image", "audio", "video", "file", "document", "screenshot")
_MEDIA_FIELDS = ("data", "url", "image_url", "file_data", "file_url", "file_id")


def string(value: object) -> str:
    """Return a field that must be text. A missing one is empty."""
    if value is None or isinstance(value, str):
        return value or ""
    raise ValueError(f"expected text, not {type(value).__name__}")


def objects(value: object) -> list[Json]:
    """Return a field that must be a list of objects. A missing one is empty."""
    if value is None:
        return []
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        return value
    raise ValueError("expected a list of objects")


def parts_of(content: object, text_type: str = "text") -> list[Json]:
    if isinstance(content, str):
        return [{"type": text_type, "text": content}] if content else []
    return objects(content)


def without(fields: Json, *names: str) -> Json:
    return {name: value for name, value in fields.items() if name not in names}


def opaque(part: Json) -> Attachment:
    """Describe something that we do not read. Cache markers are left out, since they move between calls."""
    return Attachment("other", string(part.get("type")), json.dumps(without(part, *MARKERS), ensure_ascii=False))


def read_content(content: object) -> tuple[str, tuple[Attachment, ...]]:
    """Return the text and the attachments. Tool calls among the parts are left to the caller."""
    if isinstance(content, str):
        return content, ()
    parts = objects(content)
    text = "\n".join(string(part.get("text")) for part in parts if part.get("type") in _TEXT)
    return text, tuple(attachment for part in parts if (attachment := _attachment(part)))


def edited_content(content: object, edited: Message, text_type: str = "text") -> str | list[Json]:
    """Return the content with the text of `edited`, and without the attachments that it has lost."""
    if not isinstance(content, list):
        return edited.text
    kept = [part for part in content if _attachment(part) in (None, *edited.attachments)]
    if edited.text != read_content(content)[0]:
        kept = _with_text(kept, edited.text, text_type)
    markers = {name: part[name] for part in content for name in MARKERS if part.get(name)}
    if markers and not any(part.get(name) for part in kept for name in markers):
        return with_marker(kept, markers)
    return kept


def with_marker(parts: list[Json], marker: Json) -> list[Json]:
    """Return the parts with a cache marker on the last that can carry one, which thinking cannot."""
    for place in reversed(range(len(parts))):
        if parts[place].get("type") not in _THINKING:
            return [*parts[:place], parts[place] | marker, *parts[place + 1 :]]
    return parts


def _with_text(parts: list[Json], text: str, text_type: str) -> list[Json]:
    """Replace all the text parts with one, in the place of the first."""
    texts = [place for place, part in enumerate(parts) if part.get("type") in _TEXT]
    calls = [place for place, part in enumerate(parts) if part.get("type") == "tool_use"]
    place = (texts or calls or [len(parts)])[0]
    # Citations and annotations point into the old text.
    first = without(parts[place], "citations") if texts else {"type": text_type}
    new: Json = first | {"text": text} | ({"annotations": []} if "annotations" in first else {})
    others = [part for part in parts if part.get("type") not in _TEXT]
    return [*others[:place], *([new] if text else []), *others[place:]]


def _attachment(part: Json) -> Attachment | None:
    kind = string(part.get("type"))
    if kind in _TEXT or kind == "tool_use":
        return None
    if kind in _THINKING:
        words = part.get("thinking") or part.get("data")
        label = SIGNED_THINKING if part.get("signature") or kind == "redacted_thinking" else "reasoning"
        return Attachment("thinking", label, words if isinstance(words, str) else json.dumps(words or ""))
    # The address or the bytes are in the part itself, in its `source`, or in a field that is named as its type.
    inner = part.get("source") or part.get(kind)
    source = inner if isinstance(inner, dict) else part
    data = next((source[name] for name in _MEDIA_FIELDS if isinstance(source.get(name), str)), None)
    if data is not None and source.get("type") != "text" and any(word in kind for word in _MEDIA):
        return Attachment("media", string(source.get("media_type")) or kind, data)
    return opaque(part)
