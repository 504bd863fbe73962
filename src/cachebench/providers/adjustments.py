"""Change a request until its provider accepts it, and remember each change for the rest of the trial."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from cachebench.providers.clients import Client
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

    def __init__(self, client: Client) -> None:
        self.dropped = list(client.changed)
        self.thinking = ThinkingFilter()
        self._options = dict(client.options)
        self._extra_fields = client.extra_fields
        self._left_out: set[str] = set()

    def options(self, given: Mapping[str, Any], keep: Sequence[str]) -> dict[str, Any]:
        """Return the options to send. Those in `keep` are sent even if they have been rejected before."""
        merged = {**self._options, **given}
        left_out = self._left_out.difference(_kept(merged, keep))
        if "tools" in left_out:
            left_out.add("tool_choice")
        sent = {name: value for name, value in merged.items() if value is not None and name not in left_out}
        if "max_completion_tokens" in self.dropped and "max_tokens" in sent:
            sent["extra_body"] = {**sent.get("extra_body", {}), "max_tokens": sent.pop("max_tokens")}
        # Claude refuses a thinking budget that leaves no room for the answer.
        if sent.get("thinking", {}).get("budget_tokens", 0) >= sent.get("max_tokens", float("inf")):
            del sent["thinking"]
        return sent

    def adjust(self, complaint: str, given: Mapping[str, Any], keep: Sequence[str]) -> bool:
        """Make the one change that `complaint` calls for. Return whether there was one left to make."""
        complaint, sent = complaint.lower(), self.options(given, keep)
        if self._extra_fields and self._extra_fields.supply_missing(complaint):
            return True
        name = self._rewrite(complaint, sent) or self._leave_out(complaint, sent, _kept(sent, keep))
        if name and name not in self.dropped:
            self.dropped.append(name)
        return name is not None

    def _rewrite(self, complaint: str, sent: Mapping[str, Any]) -> str | None:
        thinking = self._options.get("thinking", {})
        if _BINDING.search(complaint) and "block_binding" in thinking:
            self._options["thinking"] = {"type": thinking["type"]}
            del self._options["additional_beta_flags"]
            return "block_binding"
        if _STALE_THINKING.search(complaint) and self.thinking.tighten():
            return "thinking_blocks"
        if self._extra_fields is None:
            return None
        if _TOOLS_WITH_REASONING.search(complaint) and "reasoning" not in self.dropped:
            self._options["reasoning_effort"] = "none"
            return "reasoning"
        if "max_completion_tokens" in complaint and "max_tokens" in sent and _UNKNOWN_CAP.search(complaint):
            # Older compatible servers know the cap only by its first name.
            return "max_completion_tokens"
        return self._extra_fields.stop_sending(complaint)

    def _leave_out(self, complaint: str, sent: Mapping[str, Any], kept: Sequence[str]) -> str | None:
        named = (name for name, pattern in _OPTIONAL.items() if name in sent and re.search(pattern, complaint))
        name = next(named, None)
        if name is None or name in kept:
            return None
        self._left_out.add(name)
        return name


def _kept(options: Mapping[str, Any], keep: Sequence[str]) -> list[str]:
    """A choice of `auto` is what a provider does anyway, so no strategy loses by its being left out."""
    return [name for name in keep if not (name == "tool_choice" and options.get(name) == "auto")]
