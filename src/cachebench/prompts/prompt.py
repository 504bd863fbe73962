"""A request as a provider sees it, whatever client or wire format carried it."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

# Reading logs uses these types too, and should not wait for the framework to load.
if TYPE_CHECKING:
    from agent_framework import Message

    from cachebench.prompts.tokens import Tokenizer


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: str


class ToolSpec(NamedTuple):
    name: str
    description: str
    parameters: Mapping[str, Any]


class PromptMessage(NamedTuple):
    role: str
    text: str
    calls: tuple[ToolCall, ...] = ()
    answers_call: str = ""

    def rendered(self) -> str:
        calls = "".join(f"\n{call.name}({call.arguments})" for call in self.calls)
        return f"<{self.role}>\n{self.text}{calls}\n"


@dataclass(frozen=True)
class Prompt:
    """Tool schemas, then messages: the order in which providers cache them."""

    tools: tuple[ToolSpec, ...]
    messages: tuple[PromptMessage, ...]
    _rendered: tuple[str, ...] = field(default=(), compare=False, repr=False)

    @classmethod
    def of(cls, messages: Sequence[Message], options: Mapping[str, Any], held: Sequence[PromptMessage] = ()) -> Self:
        """Flatten a request that follows what the server `held`. Reasoning and media are not prompt text."""
        from agent_framework import FunctionTool

        instructions = options.get("instructions")
        opening = [PromptMessage("system", instructions)] if instructions else []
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

    def after(self, previous: Prompt, shared: int) -> Self:
        """Reuse the text of the `shared` messages that `previous` began with, to render and hash it once."""
        return replace(self, _rendered=previous.segments[bool(previous.tools) :][:shared])

    def tokens(self, tokenizer: Tokenizer) -> int:
        return sum(map(tokenizer.count_tokens, self.segments))


def flatten(messages: Sequence[Message]) -> list[PromptMessage]:
    """Return one entry for each message, and for each tool result."""
    flat: list[PromptMessage] = []
    for message in messages:
        texts: list[str] = []
        calls: list[ToolCall] = []
        for content in message.contents:
            if content.type == "text":
                texts.append(content.text or "")
            elif content.type == "function_call":
                calls.append(ToolCall(content.call_id or "", content.name or "", as_json(content.arguments)))
            elif content.type == "function_result":
                # Clients send the items when there are any, so a stale `result` must not be scored.
                items = [item.text or "" for item in content.items or () if item.type == "text"]
                text = "\n".join(items) if content.items else str(content.result or "")
                flat.append(PromptMessage("tool", text, answers_call=content.call_id or ""))
        if texts or calls:
            flat.append(PromptMessage(str(message.role), "\n".join(texts), tuple(calls)))
    return flat


def as_json(arguments: object) -> str:
    """Return a tool call's arguments as JSON text, whether they came as text or as an object."""
    if isinstance(arguments, str):
        return arguments or "{}"
    return json.dumps(arguments or {}, ensure_ascii=False, default=str)


def unpaired_calls(messages: Sequence[PromptMessage]) -> bool:
    """Whether a tool call lacks its result, or a result its call. Providers refuse both."""
    waiting: Counter[str] = Counter()
    for message in messages:
        waiting.update(call.id for call in message.calls)
        if message.role == "tool":
            waiting[message.answers_call] -= 1
            if waiting[message.answers_call] < 0:
                return True
    return waiting.total() > 0
