"""Token counts that mean the same on every provider."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from agent_framework import ChatResponse

from cachebench.providers.response_recorder import Exchange
from cachebench.providers.routes import Route
from cachebench.simulator.client import WRITTEN_1H


class Usage(NamedTuple):
    """`input` includes cache reads and writes, and `output` includes reasoning. None is unreported."""

    input: int | None = None
    cached: int | None = None
    written: int | None = None
    output: int | None = None
    charged_usd: float | None = None
    impossible: str = ""
    written_1h: int | None = None


def usage_of(response: ChatResponse | None, exchange: Exchange | None, route: Route) -> Usage:
    """Read the client's figures, and from the wire those that it drops."""
    details: Mapping[str, Any] = (response.usage_details if response else None) or {}
    wire = _wire_usage(exchange)
    cache_details = wire.get("prompt_tokens_details") or wire.get("input_tokens_details") or {}
    sent = _first(details.get("input_token_count"), wire.get("prompt_tokens"), wire.get("input_tokens"))
    if sent is None:
        return Usage()
    charged = _charge(wire) if route.reports_charges else None
    cached = _first(
        details.get("cache_read_input_token_count"),
        cache_details.get("cached_tokens"),
        wire.get("cache_read_input_tokens"),
        wire.get("prompt_cache_hit_tokens"),
        wire.get("prompt_eval_cached_count"),
    )
    written = _first(
        details.get("cache_creation_input_token_count"),
        cache_details.get("cache_write_tokens"),
        wire.get("cache_creation_input_tokens"),
    )
    output = _first(details.get("output_token_count"), wire.get("completion_tokens"), wire.get("output_tokens"))
    if route.input_leaves_cache_out:
        sent += (cached or 0) + (written or 0)
    elif (total := _first(wire.get("total_tokens"))) is not None:
        # Some compatible servers bill thinking, yet count it only in the total.
        output = max(output or 0, total - sent)
    if (cached or 0) > sent:
        return Usage(sent, None, None, output, charged, f"{cached:,} cached tokens in a prompt of {sent:,}")
    # A cache that is written and read in one request may count its tokens as both.
    written = None if written is None else min(written, sent - (cached or 0))
    hour = _first(details.get(WRITTEN_1H), (wire.get("cache_creation") or {}).get("ephemeral_1h_input_tokens"))
    return Usage(sent, cached, written, output, charged, written_1h=min(hour or 0, written or 0) or None)


def upstream_of(exchange: Exchange | None) -> str | None:
    """Return the upstream that a gateway such as OpenRouter says it used."""
    names = [payload.get("provider") for payload in exchange.payloads] if exchange else []
    return next((name for name in names if isinstance(name, str)), None)


def _wire_usage(exchange: Exchange | None) -> dict[str, Any]:
    """Merge the usage objects of a body or stream. They are running totals, so the last one wins."""
    merged: dict[str, Any] = {}
    for payload in exchange.payloads if exchange else ():
        for holder in (payload, payload.get("response"), payload.get("message")):
            if isinstance(holder, Mapping) and isinstance(usage := holder.get("usage"), Mapping):
                merged |= {name: value for name, value in usage.items() if value is not None}
        if "prompt_eval_cached_count" in payload:
            merged["prompt_eval_cached_count"] = payload["prompt_eval_cached_count"]
    return merged


def _charge(wire: Mapping[str, Any]) -> float | None:
    """With the user's own upstream key, `cost` is only the gateway's fee."""
    parts: list[Any] = [wire.get("cost")]
    if isinstance(details := wire.get("cost_details"), Mapping) and wire.get("is_byok") is not False:
        parts.append(details.get("upstream_inference_cost") or 0)
    return float(sum(parts)) if all(isinstance(usd, int | float) and 0 <= usd < math.inf for usd in parts) else None


def _first(*counts: object) -> int | None:
    return next((max(count, 0) for count in counts if isinstance(count, int)), None)
