"""The chat options that each route needs. They are plain values, so a user's own agent can send the same."""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from cachebench.errors import InputError
from cachebench.providers.routes import SIM, Target, upstream_order
from cachebench.settings.agent import AgentSettings

BINDING_BETA = "thinking-binding-controls-2026-08-01"

_CHAT_COMPLETIONS = ("openai", "azure")
_RESPONSES = {"openai": "openai-responses", "azure": "azure-responses"}
_NO_TOOLS_WITH_REASONING = re.compile(r"gpt-(5\.[6-9]|[6-9])")
_BINDS_THINKING = re.compile(r"(fable|mythos)-(5[.-][1-9]\b|[6-9])|(opus|sonnet|haiku)-(5[.-][5-9]\b|[6-9])")
_NO_ADAPTIVE_THINKING = re.compile(r"claude-3|(opus|sonnet|haiku)-4([.-][0-5]\b|-\d{8}|$)")
# Models before adaptive thinking take a budget in place of an effort. This is the smallest that they accept.
_THINKING_BUDGET = 1024


def request_options(target: Target, settings: AgentSettings, routing_key: str) -> dict[str, Any]:
    """Return the options to send with every request. `routing_key` keeps a conversation on one cache."""
    effort = "none" if turns_reasoning_off(target, settings) else settings.reasoning_effort
    options: dict[str, Any]
    if target.provider == SIM:
        options = {}
    elif target.provider == "anthropic":
        options = {"cache_control": _cache_control(settings), **_thinking(target.model.lower(), effort)}
    elif target.provider == "openrouter":
        options = {"extra_body": _openrouter_body(target, settings, routing_key)}
    elif target.provider == "ollama":
        options = {"think": effort and effort != "none"}
    elif target.route.stores_history:
        options = {"prompt_cache_key": routing_key, "store": False, "reasoning": effort and {"effort": effort}}
        if target.provider == "foundry" and not re.search(r"gpt-[34]", target.model.lower()):
            # The other clients ask for this themselves. Without it, a reasoning model's tool calls cannot be replayed.
            options["include"] = ["reasoning.encrypted_content"]
    else:
        # Gemini refuses any field that it does not know.
        options = {"prompt_cache_key": None if target.is_gemini else routing_key, "reasoning_effort": effort}
    return {name: value for name, value in options.items() if value is not None}


def as_adjusted(target: Target, options: Mapping[str, Any], dropped: Collection[str]) -> dict[str, Any]:
    """Return `options` as they are sent once the provider has rejected those named in `dropped`."""
    sent = dict(options)
    if "reasoning" in dropped and not target.route.stores_history:
        sent["reasoning_effort"] = "none"
    if "block_binding" in dropped and "thinking" in sent:
        sent["thinking"] = {"type": sent["thinking"]["type"]}
        sent.pop("additional_beta_flags", None)
    if "tools" in dropped:
        sent.pop("tool_choice", None)
    if target.provider == "anthropic":
        # Its client would drop this itself, with a warning on every call.
        sent.pop("temperature", None)
    sent = {name: value for name, value in sent.items() if value is not None and name not in dropped}
    if "max_completion_tokens" in dropped and "max_tokens" in sent:
        sent["extra_body"] = {**sent.get("extra_body", {}), "max_tokens": sent.pop("max_tokens")}
    # Claude refuses a thinking budget that leaves no room for the answer.
    if sent.get("thinking", {}).get("budget_tokens", 0) >= sent.get("max_tokens", math.inf):
        del sent["thinking"]
    return sent


def instructions_to_send(target: Target, instructions: Any, options: Mapping[str, Any]) -> Any:
    """Give Claude's instructions a breakpoint of their own, so that they and the tools outlast a compaction.

    The framework's Chat Completions client has no option for this, so it is not done through OpenRouter.
    """
    if target.provider != "anthropic" or not instructions or "cache_control" not in options:
        return instructions
    return [{"type": "text", "text": instructions, "cache_control": options["cache_control"]}]


def client_differences(target: Target, dropped: Collection[str]) -> list[str]:
    """Say what our client does for `target` that no option can, and that a user's client must do too."""
    hooks = "with its response_parser and message_preparer"
    differences = []
    if target.is_gemini:
        differences.append(f"Your client must send each tool call's extra_content (its signature) back, {hooks}.")
    if target.provider == "openai" and "deepseek" in target.model.lower():
        differences.append(f"Your client must send each reply's reasoning_content back, {hooks}.")
    if "thinking_blocks" in dropped:
        differences.append("Your client must leave out each thinking block that follows an edit of the history.")
    return differences


def turns_reasoning_off(target: Target, settings: AgentSettings) -> bool:
    """Whether we send an effort of `none` that the user did not ask for, since the model would refuse tools."""
    return _refuses_tools_with_reasoning(target) and settings.reasoning_effort is None


def check_options(target: Target, settings: AgentSettings) -> None:
    """Refuse settings with which the agent's provider would reject every request."""
    if _refuses_tools_with_reasoning(target) and settings.reasoning_effort not in (None, "none"):
        raise InputError(
            f"{target.model} cannot reason and call tools on Chat Completions: "
            f"use {_RESPONSES[target.provider]}:{target.model}, or --reasoning-effort none."
        )


def option_warnings(target: Target, settings: AgentSettings) -> Iterator[str]:
    """Say what is sent other than as the settings ask."""
    if turns_reasoning_off(target, settings):
        yield (
            f"Reasoning is turned off: {target.model} refuses tools on Chat Completions unless reasoning_effort "
            f"is none. To measure it with reasoning, use {_RESPONSES[target.provider]}:{target.model}."
        )
    takes_budget = target.provider == "anthropic" and _NO_ADAPTIVE_THINKING.search(target.model.lower())
    if takes_budget and settings.reasoning_effort not in (None, "none"):
        yield f"{target.model} takes a thinking budget, not an effort: it is given {_THINKING_BUDGET:,} tokens."
    if settings.cache_lifetime == "1h" and not target.has_cache_lifetime:
        yield f"--cache-lifetime has no effect on {target.name}: only Claude's own cache can be kept for an hour."


def _refuses_tools_with_reasoning(target: Target) -> bool:
    return target.provider in _CHAT_COMPLETIONS and bool(_NO_TOOLS_WITH_REASONING.search(target.model.lower()))


def _cache_control(settings: AgentSettings) -> dict[str, str]:
    return {"type": "ephemeral"} | ({"ttl": "1h"} if settings.cache_lifetime == "1h" else {})


def _thinking(model: str, effort: str | None) -> dict[str, Any]:
    if effort == "none":
        return {"thinking": {"type": "disabled"}}
    if _NO_ADAPTIVE_THINKING.search(model):
        return {"thinking": effort and {"type": "enabled", "budget_tokens": _THINKING_BUDGET}}
    options: dict[str, Any] = {}
    if effort:
        level = "low" if effort == "minimal" else effort
        options = {"thinking": {"type": "adaptive"}, "output_config": {"effort": level}}
    if _BINDS_THINKING.search(model):
        # These models think unasked, and refuse a thinking block once the history before it has been edited.
        options["thinking"] = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
        options["additional_beta_flags"] = [BINDING_BETA]
    return options


def _openrouter_body(target: Target, settings: AgentSettings, routing_key: str) -> dict[str, Any]:
    body: dict[str, Any] = {"session_id": routing_key}
    if order := upstream_order():
        body["provider"] = {"order": order, "allow_fallbacks": False}
    if target.is_claude:
        body["cache_control"] = _cache_control(settings)
    if settings.reasoning_effort:
        body["reasoning"] = {"effort": settings.reasoning_effort}
    return body
