"""Change a request until its provider accepts it, and remember each change for the rest of the trial."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from agent_framework import ChatResponse, Message

from cachebench.providers.clients import ProviderClient
from cachebench.providers.options import as_adjusted, instructions_to_send
from cachebench.providers.routes import SIM, Target
from cachebench.providers.thinking import ThinkingFilter

# Options that a trial can do without, and the words that providers reject them in.
_OPTIONAL = {
    "temperature": r"temperature",
    "prompt_cache_key": r"prompt_cache_key",
    "cache_control": r"cache_control",
    "tool_choice": r"tool.?choice",
    "include": r"encrypted.content is not supported",
    "reasoning_effort": r"reasoning.effort",
    "reasoning": r"reasoning.effort|'reasoning'",
    "output_config": r"output_config|effort",
    "think": r"support thinking",
    "thinking": r"thinking",
    "max_tokens": r"max_(completion_|output_)?tokens",
    "tools": r"not support (tools|tool use|function)|that support tool use",
}
_TOOLS_WITH_REASONING = re.compile(r"tools?\b.{0,80}reasoning.effort|reasoning.effort.{0,80}\btools\b")
_BINDING = re.compile(r"block_binding|thinking-binding")
_STALE_THINKING = re.compile(
    r"signature.{0,40}thinking|thinking.{0,60}(signature|modified|bound|conversation|prefix|mismatch)"
    r"|encrypted.content.{0,200}(verified|decrypted)"
)
_UNKNOWN_CAP = re.compile(r"unsupported|unknown|unrecogni|not (permitted|allowed|supported)|extra")


class Adjustments:
    """`dropped` names each option that is no longer sent as the settings ask."""

    def __init__(self, target: Target, client: ProviderClient) -> None:
        self.dropped = list(client.changed)
        self._thinking = ThinkingFilter()
        self._target = target
        self._options = client.options
        self._extra_fields = client.extra_fields

    def request(
        self, messages: Sequence[Message], given: Mapping[str, Any], keep: Sequence[str]
    ) -> tuple[Sequence[Message], dict[str, Any]]:
        """Return the messages and options to send. Options in `keep` are sent even if they were rejected before."""
        options = self._adjusted(given, keep)
        if self._target.provider == SIM:
            return messages, options
        messages = self._thinking.accepted(messages, options)
        instructions = instructions_to_send(self._target, options.get("instructions"), options)
        if isinstance(instructions, list):
            if messages and messages[0].role == "system":
                # The client refuses a system message beside instructions in blocks.
                instructions, messages = [*instructions, {"type": "text", "text": messages[0].text}], messages[1:]
            options["instructions"] = instructions
        return messages, options

    def answered(self, response: ChatResponse) -> None:
        self._thinking.remember(response)

    def _adjusted(self, given: Mapping[str, Any], keep: Sequence[str]) -> dict[str, Any]:
        return as_adjusted(self._target, {**self._options, **given}, set(self.dropped) - _kept(given, keep))

    def adjust(self, complaint: str, given: Mapping[str, Any], keep: Sequence[str]) -> bool:
        """Make the one change that `complaint` calls for. Return whether there was one left to make."""
        complaint, sent = complaint.lower(), self._adjusted(given, keep)
        if self._extra_fields and self._extra_fields.supply_missing(complaint):
            return True
        name = self._to_rewrite(complaint, sent) or _to_leave_out(complaint, sent)
        if name is None or name in _kept(given, keep):
            return False
        if name not in self.dropped:
            self.dropped.append(name)
        return True

    def _to_rewrite(self, complaint: str, sent: Mapping[str, Any]) -> str | None:
        if _BINDING.search(complaint) and "block_binding" in sent.get("thinking", ()):
            return "block_binding"
        if _STALE_THINKING.search(complaint) and self._thinking.tighten():
            return "thinking_blocks"
        if self._extra_fields is None:
            return None
        if _TOOLS_WITH_REASONING.search(complaint) and "reasoning" not in self.dropped:
            return "reasoning"
        if "max_completion_tokens" in complaint and "max_tokens" in sent and _UNKNOWN_CAP.search(complaint):
            # Older compatible servers know the cap only as max_tokens.
            return "max_completion_tokens"
        field = self._extra_fields.stop_sending(complaint)
        return field and f"message.{field}"


def _to_leave_out(complaint: str, sent: Mapping[str, Any]) -> str | None:
    return next((name for name, pattern in _OPTIONAL.items() if name in sent and re.search(pattern, complaint)), None)


def _kept(options: Mapping[str, Any], keep: Sequence[str]) -> set[str]:
    """A choice of `auto` is what a provider does anyway, so no strategy loses by its being left out."""
    return {name for name in keep if not (name == "tool_choice" and options.get(name) == "auto")}
