"""The text inside the framework's messages."""

import json
from collections.abc import Mapping
from typing import Any

from agent_framework import Content, Message

MEDIA = frozenset({"data", "uri", "hosted_file"})
ATTRIBUTION_KEY = "_attribution"

_as_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


def provider_of(message: Message) -> str | None:
    """Return the id of the history or context provider that loaded the message, or None for a run's own."""
    attribution = message.additional_properties.get(ATTRIBUTION_KEY)
    return attribution.get("source_id") if attribution else None


def arguments_text(call: Content) -> str:
    """Return a call's arguments as JSON text, whether they came as text or as an object."""
    if isinstance(call.arguments, str):
        return call.arguments or "{}"
    return _as_json(call.arguments or {})


def arguments_of(call: Content) -> Mapping[str, Any]:
    """Return a call's arguments by name. Text that is not a JSON object becomes the one argument `input`."""
    if not isinstance(call.arguments, str):
        return call.arguments or {}
    try:
        parsed = json.loads(call.arguments or "{}")
    except (ValueError, RecursionError):
        parsed = None
    return parsed if isinstance(parsed, dict) else {"input": call.arguments}


def result_text(result: Content) -> str:
    """Return a tool result's text. Clients send the items when there are any, and `result` only otherwise."""
    if not result.items:
        return "" if result.result is None else str(result.result)
    return "\n".join([item.text or "" for item in result.items if item.type == "text"])


def other_text(content: Content) -> str:
    """Return as JSON a content that has no plain text, such as the result of a tool that the provider runs."""
    return _as_json(content.to_dict())
