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

    def tighten(self) -> bool:
        """Drop stale blocks, or all if that was not enough. Return whether there was more to drop."""
        if self._drops == "all" or not self._histories:
            return False
        self._drops = "stale" if self._drops == "nothing" else "all"
        return True

    def remember(self, response: ChatResponse, sent: Sequence[Message], options: Mapping[str, Any]) -> None:
        """Note the history that each signed block in `response` is bound to."""
        if signatures := [signature for message in response.messages for signature in _signatures(message)]:
            history = _opening(options)
            for message in sent:
                history = _after(history, message)
            self._histories.update(dict.fromkeys(signatures, history))

    def accepted(self, messages: Sequence[Message], options: Mapping[str, Any]) -> list[Message]:
        """Return `messages` without the blocks to drop, and without empty messages, which Claude refuses."""
        if self._drops == "nothing":
            return [message for message in messages if any(map(_says_something, message.contents))]
        kept, history = [], _opening(options)
        for original in messages:
            message = copy.copy(original)
            if self._drops == "all" or any(self._histories.get(one) != history for one in _signatures(message)):
                message.contents = [content for content in message.contents if content.type != "text_reasoning"]
            if any(map(_says_something, message.contents)):
                kept.append(message)
                history = _after(history, message)
        return kept


def _signatures(message: Message) -> list[str]:
    thoughts = (content for content in message.contents if content.type == "text_reasoning")
    return [content.protected_data for content in thoughts if content.protected_data]


def _opening(options: Mapping[str, Any]) -> int:
    return hash(Prompt.of([], options).segments)


def _after(history: int, message: Message) -> int:
    return hash((history, *flatten([message]), *_signatures(message)))


def _says_something(content: Content) -> bool:
    return content.type != "text" or bool(content.text)
