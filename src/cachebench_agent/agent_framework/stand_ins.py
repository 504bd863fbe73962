"""Show a prompt through the list that a compaction strategy is given, without taking anything out of that list.

The list may be the tool loop's own, or about to be stored. So originals stay, marked as excluded, and what is sent in
their place is marked as coming from a provider, which the framework does not store as input.
"""

import copy
from collections.abc import Sequence
from typing import Any

from agent_framework import EXCLUDE_REASON_KEY, EXCLUDED_KEY, GROUP_ANNOTATION_KEY, Message

from cachebench_agent.agent_framework.messages import ATTRIBUTION_KEY, provider_of

_SOURCE = "cachebench_digest"


def with_stand_ins(history: Sequence[Message], prompt: Sequence[Message]) -> list[Message]:
    shared = 0
    while shared < min(len(history), len(prompt)) and history[-1 - shared] is prompt[-1 - shared]:
        shared += 1
    hidden = [_marked(m, {EXCLUDED_KEY: True, EXCLUDE_REASON_KEY: _SOURCE}) for m in history[: len(history) - shared]]
    shown = [_marked(m, {ATTRIBUTION_KEY: {"source_id": _SOURCE}}) for m in prompt[: len(prompt) - shared]]
    for number, message in enumerate(shown):
        message.message_id = f"digest-{number}"
        message.additional_properties.pop(GROUP_ANNOTATION_KEY, None)
    return [*hidden, *shown, *history[len(history) - shared :]]


def originals(messages: Sequence[Message]) -> list[Message]:
    """Undo `with_stand_ins`, and any other strategy's exclusions: Digest alone decides what is sent."""
    return [
        _marked(message, {EXCLUDED_KEY: False}) if message.additional_properties.get(EXCLUDED_KEY) else message
        for message in messages
        if provider_of(message) != _SOURCE
    ]


def _marked(message: Message, properties: dict[str, Any]) -> Message:
    copied = copy.copy(message)
    copied.additional_properties = {**message.additional_properties, **properties}
    return copied
