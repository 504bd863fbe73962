"""Make a reply's tool calls the same on every run and route before it joins the history."""

import uuid

from agent_framework import Message


def normalise_reply(reply: Message, place: str) -> None:
    """Strategies count a tool call's id as text, so a random one would change the measurement."""
    for index, content in enumerate(reply.contents):
        if content.type == "function_call":
            content.id = f"af-call-{uuid.uuid5(uuid.NAMESPACE_OID, f'{place}/{index}/{content.call_id}').hex}"
