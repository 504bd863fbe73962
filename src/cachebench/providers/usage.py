"""Token counts that mean the same on every provider."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from agent_framework import ChatResponse

from cachebench.providers.response_recorder import Exchange
from cachebench.providers.routes import Route
from cachebench.simulator.client import WRITTEN_1H
from cachebench_agent.conversation import Usage

# The names that servers give each count, at any depth of their usage object.
_INPUT = ("prompt_tokens", "input_tokens", "prompt_eval_count", "promptTokenCount")
_OUTPUT = ("completion_tokens", "output_tokens", "eval_count", "candidatesTokenCount", "predicted_n")
_TOTAL = ("total_tokens", "totalTokenCount")
_CACHED = (
    "cached_tokens",
    "cache_read_input_tokens",
    "cache_read_tokens",
    "cached_input_tokens",
    "cached_prompt_tokens",
    "num_cached_tokens",
    "prompt_cache_hit_tokens",
    "prompt_eval_cached_count",
    "cachedContentTokenCount",
    "cache_n",
)
_WRITTEN = ("cache_write_tokens", "cache_creation_input_tokens", "cache_creation_tokens")
_WRITTEN_1H = ("ephemeral_1h_input_tokens",)
_HOLDERS = ("usage", "usageMetadata", "timings")


NO_USAGE = Usage()


def simulated_usage(response: ChatResponse) -> Usage:
    """Read the usage of the simulator in this process, which has no wire."""
    details: Mapping[str, Any] = response.usage_details or {}
    return Usage(
        input=details.get("input_token_count"),
        cached=details.get("cache_read_input_token_count"),
        written=details.get("cache_creation_input_token_count"),
        written_1h=details.get(WRITTEN_1H),
        output=details.get("output_token_count"),
    )


def usage_of(exchange: Exchange, route: Route, *, one_hour_cache: bool) -> Usage:
    """Read the usage from the wire: the clients drop fields, and add up a stream's running totals."""
    wire = _wire_usage(exchange)
    sent, output, total = _first(wire, _INPUT), _first(wire, _OUTPUT), _first(wire, _TOTAL)
    cached, written = _largest(wire, _CACHED), _largest(wire, _WRITTEN)
    charged = _charge(wire) if route.reports_charges else None
    in_cache = (cached or 0) + (written or 0)
    if sent is None and (computed := _first(wire, ("prompt_n",))) is not None:
        sent = computed + in_cache  # llama.cpp's timings.
    elif sent is not None and (route.input_leaves_cache_out or total == sent + in_cache + (output or 0)):
        sent += in_cache
    if not sent or (cached or 0) > sent:
        return Usage(output=output or None, charged_usd=charged)
    if total is not None and not route.input_leaves_cache_out:
        # Some compatible servers bill thinking, yet count it only in the total.
        output = max(output or 0, total - sent)
    # A cache that is written and read in one request may count its tokens as both.
    written = None if written is None else min(written, sent - (cached or 0))
    for_an_hour = _largest(wire, _WRITTEN_1H)
    if for_an_hour is None and one_hour_cache:
        for_an_hour = written  # A gateway does not split writes by lifetime.
    return Usage(sent, cached, written, min(for_an_hour or 0, written or 0) or None, output, charged)


def upstream_of(exchange: Exchange) -> str | None:
    """Return the upstream that a gateway such as OpenRouter says it used."""
    names = (payload.get("provider") for payload in exchange.payloads)
    return next((name for name in names if isinstance(name, str)), None)


def _wire_usage(exchange: Exchange) -> dict[str, Any]:
    """Merge the usage objects of a body or stream. They are running totals, so the last that is not zero wins."""
    merged: dict[str, Any] = {}
    for usage in _usage_objects(exchange):
        merged |= {name: value for name, value in usage.items() if value or (name not in merged and value is not None)}
    return merged


def _usage_objects(exchange: Exchange) -> Iterator[Mapping[str, Any]]:
    for payload in exchange.payloads:
        if "done" in payload:
            yield payload  # Ollama's counts stand beside its message.
    for part in exchange.parts:
        yield from (usage for name in _HOLDERS if isinstance(usage := part.get(name), Mapping))


def _first(usage: Mapping[str, Any], names: tuple[str, ...]) -> int | None:
    counts = [count for name in names if (count := _count(usage.get(name))) is not None]
    return next(filter(None, counts), 0) if counts else None


def _largest(usage: Mapping[str, Any], names: tuple[str, ...]) -> int | None:
    """A server may leave the standard field at zero and fill one of its own."""
    levels = [usage, *(inner for inner in usage.values() if isinstance(inner, Mapping))]
    levels += [inner for level in levels[1:] for inner in level.values() if isinstance(inner, Mapping)]
    counts = (_count(level.get(name)) for level in levels for name in names)
    return max((count for count in counts if count is not None), default=None)


def _count(value: Any) -> int | None:
    """Some servers write a count as 12.0, or as "12"."""
    try:
        return int(value) if 0 <= int(value) <= 10**12 else None
    except (TypeError, ValueError, OverflowError):
        return None


def _charge(wire: Mapping[str, Any]) -> float | None:
    """With the user's own upstream key, `cost` is only the gateway's fee."""
    parts: list[Any] = [wire.get("cost")]
    if isinstance(details := wire.get("cost_details"), Mapping) and wire.get("is_byok") is not False:
        parts.append(details.get("upstream_inference_cost") or 0)
    return float(sum(parts)) if all(isinstance(usd, int | float) and 0 <= usd < math.inf for usd in parts) else None
