"""A request as a provider sees it, whatever client or wire format carried it."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from cachebench.prompts.prefix import shared_length
from cachebench_agent.conversation import Message, Request, ToolCall, ToolSpec, arguments_text

# Reading logs uses these types too, and should not wait for the framework to load.
if TYPE_CHECKING:
    from agent_framework import Message as FrameworkMessage

    from cachebench.prompts.tokens import Tokenizer


@dataclass(frozen=True)
class Prompt(Request):
    """A request with the text that is counted and cached."""

    _rendered: tuple[str, ...] = field(default=(), compare=False, repr=False)

    @classmethod
    def of(cls, messages: Sequence[FrameworkMessage], options: Mapping[str, Any], held: Sequence[Message] = ()) -> Self:
        """Flatten a request that follows what the server `held`. Reasoning and media are not prompt text."""
        from agent_framework import FunctionTool

        instructions = options.get("instructions")
        opening = [Message("system", instructions)] if instructions else []
        tools = [tool for tool in options.get("tools") or () if isinstance(tool, FunctionTool)]
        return cls(
            tools=tuple(
                ToolSpec(tool.name, tool.description, tool.to_json_schema_spec()["function"]["parameters"])
                for tool in tools
            ),
            messages=(*opening, *held, *flatten(messages)),
        )

    @cached_property
    def segments(self) -> tuple[str, ...]:
        """The text of the prompt: one segment for all the tools, then one for each message."""
        schemas = "\n".join(
            f"{tool.description}\n{tool.name} {json.dumps(tool.parameters.get('properties', {}), sort_keys=True)}"
            for tool in self.tools
        )
        new = (message.rendered() for message in self.messages[len(self._rendered) :])
        return (*([schemas] if schemas else []), *self._rendered, *new)

    def after(self, previous: Prompt) -> Self:
        """Reuse the text of the messages that `previous` began with too, to render and hash it once."""
        shared = shared_length(previous.messages, self.messages)
        return replace(self, _rendered=previous.segments[bool(previous.tools) :][:shared])

    def tokens(self, tokenizer: Tokenizer) -> int:
        return sum(map(tokenizer.count_tokens, self.segments))


def flatten(messages: Sequence[FrameworkMessage]) -> list[Message]:
    """Return one entry for each message, and for each tool result."""
    flat: list[Message] = []
    for message in messages:
        texts: list[str] = []
        calls: list[ToolCall] = []
        for content in message.contents:
            if content.type == "text":
                texts.append(content.text or "")
            elif content.type == "function_call":
                calls.append(ToolCall(content.call_id or "", content.name or "", arguments_text(content.arguments)))
            elif content.type == "function_result":
                # Clients send the items when there are any, so a stale `result` must not be scored.
                items = [item.text or "" for item in content.items or () if item.type == "text"]
                text = "\n".join(items) if content.items else str(content.result or "")
                flat.append(Message("tool", text, answers_call=content.call_id or ""))
        if texts or calls:
            flat.append(Message(str(message.role), "\n".join(texts), tuple(calls)))
    return flat


def unpaired_calls(messages: Sequence[Message]) -> bool:
    """Whether a tool call lacks its result, or a result its call. Providers refuse both."""
    waiting: Counter[str] = Counter()
    for message in messages:
        waiting.update(call.id for call in message.calls)
        if message.role == "tool":
            waiting[message.answers_call] -= 1
            if waiting[message.answers_call] < 0:
                return True
    return waiting.total() > 0
