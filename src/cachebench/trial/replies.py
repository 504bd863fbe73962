"""Make a reply's tool calls the same on every run and route before it joins the history."""

import uuid
from collections.abc import Mapping
from typing import Any

from agent_framework import Message


def normalise_reply(reply: Message, place: str) -> None:
    """Strategies count a tool call's id as text, so a random one would change the measurement."""
    for index, content in enumerate(reply.contents):
        if content.type == "function_call":
            content.id = f"af-call-{uuid.uuid5(uuid.NAMESPACE_OID, f'{place}/{index}/{content.call_id}').hex}"
            # They count these too, which served only to join a stream's pieces.
            if "tool_call_index" in content.additional_properties:
                content.additional_properties = _without_stream_indexes(content.additional_properties)


def _without_stream_indexes(properties: Mapping[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in properties.items() if key not in ("tool_call_index", "tool_call_choice_index")}
    if nested := _without_stream_indexes(kept.pop("openai")) if "openai" in kept else None:
        kept["openai"] = nested
    return kept
