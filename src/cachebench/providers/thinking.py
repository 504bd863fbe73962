"""Leave out the thinking that a model will no longer accept, where the service cannot be asked to drop it."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from agent_framework import ChatResponse, Content, Message

from cachebench.prompts.prompt import Prompt, flatten


class ThinkingFilter:
    """A thinking block is stale once anything before it differs from the request that it answered."""

    def __init__(self) -> None:
        self._drops: Literal["nothing", "stale", "all"] = "nothing"
        self._histories: dict[str, int] = {}
        self._last_history = 0

    def tighten(self) -> bool:
        """Drop stale blocks, or all if that was not enough. Return whether there was more to drop."""
        if self._drops == "all" or not self._histories:
            return False
        self._drops = "stale" if self._drops == "nothing" else "all"
        return True

    def accepted(self, messages: Sequence[Message], options: Mapping[str, Any]) -> list[Message]:
        """Return `messages` without the blocks to drop, and without empty messages, which Claude refuses."""
        kept, history = [], hash(Prompt.of([], options).segments)
        for original in messages:
            message = original
            if self._is_dropped(_signatures(original), history):
                message = copy.copy(original)
                message.contents = [content for content in original.contents if content.type != "text_reasoning"]
            if any(map(_says_something, message.contents)):
                kept.append(message)
                history = hash((history, *flatten([message]), *_signatures(message)))
        self._last_history = history
        return kept

    def remember(self, response: ChatResponse) -> None:
        """Note that each signed block in `response` is bound to the request that was accepted last."""
        for message in response.messages:
            self._histories.update(dict.fromkeys(_signatures(message), self._last_history))

    def _is_dropped(self, signatures: Sequence[str], history: int) -> bool:
        if self._drops == "stale":
            return any(self._histories.get(signature) != history for signature in signatures)
        return self._drops == "all"


def _signatures(message: Message) -> list[str]:
    thoughts = (content for content in message.contents if content.type == "text_reasoning")
    return [content.protected_data for content in thoughts if content.protected_data]


def _says_something(content: Content) -> bool:
    return content.type != "text" or bool(content.text)
