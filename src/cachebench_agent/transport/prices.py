"""A model's list prices, from the offline bundle of genai-prices, and how long its provider keeps a cache."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from cachebench_agent.conversation import Usage
from cachebench_agent.wire.content import Json

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_LIFETIMES = {"5m": 300, "30m": 1800, "1h": 3600, "12h": 43_200}
_KEEPS_THIRTY_MINUTES = re.compile(r"gpt-(5\.[6-9]|[6-9])")
_KEEPS_FIVE_MINUTES = re.compile(r"claude|gpt-|(^|/)o\d")


def cache_settings(body: Json, markers: list[Json], host: str) -> dict[str, Any]:
    """Return what the model and the request's own cache options tell, as Digest's settings."""
    model = str(body.get("model") or "").lower()
    asked = [marker["cache_control"].get("ttl", "5m") for marker in markers if "cache_control" in marker]
    if _KEEPS_THIRTY_MINUTES.search(model):
        asked = [(body.get("prompt_cache_options") or {}).get("ttl", "30m")]
    # The last marker is the history's, which is the part that a cut replaces.
    lifetime = asked[-1] if asked else "5m" if _KEEPS_FIVE_MINUTES.search(model) else ""
    settings: dict[str, Any] = {"cache_lifetime": _LIFETIMES[lifetime]} if lifetime in _LIFETIMES else {}
    if (listing := _listing(model, host)) is None:
        return settings
    prices = listing.get_prices(datetime.now(UTC))
    if (plain := _rate(prices.input_mtok)) is None:
        return settings
    write = _rate(prices.cache_write_mtok)
    if write and lifetime in ("1h", "12h"):
        # Where the bundle has no rate for the longer lifetime, these are Anthropic's and OpenAI's published ones.
        write = (_rate(prices.cache_write_1h_mtok) or 2 * plain) if lifetime == "1h" else 2.5 * plain
    write, read = write or plain, _rate(prices.cache_read_mtok)
    line = next((tier.start for tier in getattr(prices.input_mtok, "tiers", ())), None)
    read = write if read is None else min(read, write)
    return settings | {"read_price": read, "write_price": write, "price_line": line}


def list_price(usage: Usage, model: str | None, host: str) -> float | None:
    """Return what a call costs in USD, or None if its model or its size is unknown."""
    listing = _listing(model, host) if model else None
    if listing is None or usage.input is None:
        return None
    from genai_prices import Usage as Counts

    counts = Counts(
        input_tokens=usage.input,
        cache_read_tokens=usage.cached or 0,
        cache_write_tokens=usage.written or 0,
        cache_write_1h_tokens=usage.written_1h or 0,
        output_tokens=usage.output or 0,
    )
    prices = listing.get_prices(datetime.now(UTC), dict(usage.modifiers))
    inner = (list_price(call.usage, call.model or model, host) or 0 for call in usage.inner_calls)
    return float(prices.calc_price(counts)["total_price"]) + sum(inner)


def load() -> None:
    """Read the bundle now, so that no call waits for it."""
    list_price(Usage(input=1), "gpt-5", "")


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


def _rate(price: Any) -> float | None:
    return None if price is None else float(getattr(price, "base", price))
