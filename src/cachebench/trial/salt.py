"""Keep trials from warming each other's cache."""

import copy
import secrets
from collections.abc import Mapping, Sequence
from typing import Any

from agent_framework import Message

from cachebench.prompts.prompt import Prompt
from cachebench_agent import conversation


def new_salt() -> str:
    """Digits only: tokenizers cut those into fixed groups, so every salt counts the same."""
    return f"{secrets.randbelow(10**15):015d}"


def salted(salt: str, messages: Sequence[Message], options: Mapping[str, Any]) -> tuple[list[Message], dict[str, Any]]:
    """Put `salt` at the start of the tool schemas, and of the system prompt: some templates drop the tools."""
    messages, options = list(messages), dict(options)
    if tools := options.get("tools"):
        first = copy.copy(tools[0])
        first.description = f"[{salt}] {first.description}"
        options["tools"] = [first, *tools[1:]]
    if not options.get("instructions") and messages and messages[0].role == "system":
        messages[0] = Message("system", [f"[{salt}] {messages[0].text}"])
    else:
        options["instructions"] = f"[{salt}] {options.get('instructions') or ''}".strip()
    return messages, options


def salted_prompt(salt: str, prompt: Prompt) -> Prompt:
    """Do as `salted` does, to a prompt that is already flat."""
    tools = (
        *(tool._replace(description=f"[{salt}] {tool.description}") for tool in prompt.tools[:1]),
        *prompt.tools[1:],
    )
    opens = bool(prompt.messages) and prompt.messages[0].role == "system"
    system = conversation.Message("system", f"[{salt}] {prompt.messages[0].text if opens else ''}".strip())
    return Prompt(tools, (system, *prompt.messages[opens:]))
