"""A model's list prices, from the offline bundle of genai-prices, and how long its provider keeps a cache."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from cachebench_agent.conversation import Usage
from cachebench_agent.wire.content import Json

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_LIFETIMES = {"5m": 300, "30m": 1800, "1h": 3600, "12h": 43_200}
_KEEPS_THIRTY_MINUTES = re.compile(r"gpt-(5\.[6-9]|[6-9])")
_KEEPS_FIVE_MINUTES = re.compile(r"claude|gpt-|(^|/)o\d")


class _Rates(NamedTuple):
    """USD per million tokens, and the prompt size above which they rise."""

    input: float
    read: float
    write: float
    write_1h: float
    write_12h: float
    output: float
    line: int | None


def cache_settings(body: Json, markers: list[Json], host: str) -> dict[str, Any]:
    """Return what the model and the request's own cache options tell, as Digest's settings."""
    model = str(body.get("model") or "").lower()
    asked = [marker["cache_control"].get("ttl", "5m") for marker in markers if "cache_control" in marker]
    if _KEEPS_THIRTY_MINUTES.search(model):
        asked = [(body.get("prompt_cache_options") or {}).get("ttl", "30m")]
    # The last marker is the history's, which is the part that a cut replaces.
    lifetime = asked[-1] if asked else "5m" if _KEEPS_FIVE_MINUTES.search(model) else ""
    settings: dict[str, Any] = {"cache_lifetime": _LIFETIMES[lifetime]} if lifetime in _LIFETIMES else {}
    if (rates := _rates(model, host, Usage(input=0))) is None:
        return settings
    write = {"1h": rates.write_1h, "12h": rates.write_12h}.get(lifetime, rates.write)
    return settings | {"read_price": min(rates.read, write), "write_price": write, "price_line": rates.line}


def list_price(usage: Usage, model: str | None, host: str) -> float | None:
    """Return what a call's tokens cost in USD, or None if its model or its size is unknown."""
    if not model or usage.input is None or (rates := _rates(model, host, usage)) is None:
        return None
    cached, hour, half_day = usage.cached or 0, usage.written_1h or 0, usage.written_12h or 0
    written = usage.input - cached if usage.written is None else usage.written
    usd = (
        (usage.input - cached - written) * rates.input
        + cached * rates.read
        + (written - hour - half_day) * rates.write
        + hour * rates.write_1h
        + half_day * rates.write_12h
        + (usage.output or 0) * rates.output
    ) / 1e6
    return usd + sum(list_price(call.usage, call.model or model, host) or 0 for call in usage.inner_calls)


def load() -> None:
    """Read the bundle now, so that no call waits for it."""
    _listing("gpt-5", "")


def _rates(model: str, host: str, usage: Usage) -> _Rates | None:
    """Return the rates for a call of this size and service tier, at this hour."""
    listing = _listing(model, host)
    prices = vars(listing.get_prices(datetime.now(UTC), dict(usage.modifiers))) if listing else {}
    if prices.get("input_mtok") is None:
        return None

    def rate(name: str, default: float) -> float:
        price = prices.get(f"{name}_mtok")
        crossed = [tier.price for tier in getattr(price, "tiers", ()) if (usage.input or 0) > tier.start]
        return default if price is None else float(crossed[-1] if crossed else getattr(price, "base", price))

    plain = rate("input", 0)
    write = rate("cache_write", plain)
    # Where the bundle has no rate for a longer lifetime, these are Anthropic's and OpenAI's published ones.
    hour, half_day = (rate("cache_write_1h", 2 * plain), 2.5 * plain) if write > plain else (write, write)
    line = next((tier.start for tier in getattr(prices["input_mtok"], "tiers", ())), None)
    return _Rates(plain, rate("cache_read", plain), write, hour, half_day, rate("output", plain), line)


@lru_cache(maxsize=256)
def _listing(model: str, host: str) -> "ModelInfo | None":
    try:
        from genai_prices.data_snapshot import get_snapshot
    except ImportError:
        return None  # Without the `transport` extra, no model has a price.
    for name, seller in ((model, f"https://{host}"), (model, None), (model.rpartition("/")[2], None)):
        try:
            return get_snapshot().find_provider_model(name, None, None, seller)[1]
        except LookupError:
            continue
    return None
