"""Make a reply the same on every run and route before it joins the history."""

import uuid
from collections.abc import Mapping
from typing import Any

from agent_framework import Message


def normalise_reply(reply: Message, place: str) -> None:
    """Fix what the framework would otherwise fill in later or at random, and so change the measurement."""
    # Left unnamed, a tool call is given the agent's name after its turn. Chat Completions sends that
    # name, so the prefix would break before every tool result, whatever the strategy.
    reply.author_name = ""
    # Strategies count ids as text. A stream's message id is the provider's, and need not even be unique.
    reply.message_id = None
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
