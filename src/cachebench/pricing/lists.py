"""Published price lists: genai-prices, which is offline, and OpenRouter's."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from cachebench.errors import InputError, UnlistedPrice
from cachebench.pricing.rates import Rates, Tier, tier_of

_GENAI_FIELDS = ("input_mtok", "cache_read_mtok", "output_mtok", "cache_write_mtok")
_OPENROUTER_FIELDS = ("prompt", "input_cache_read", "completion", "input_cache_write")


def listed_rates(model: str, vendor: str | None) -> Rates | None:
    """Return today's rates for `model` from the genai-prices bundle, if it has them."""
    from genai_prices import Usage, calc_price
    from genai_prices.types import TieredPrices

    now = datetime.now(UTC)
    try:
        found = calc_price(Usage(input_tokens=1), model, provider_id=vendor, genai_request_timestamp=now)
    except LookupError:
        return None
    prices = [vars(found.model_price).get(field) for field in _GENAI_FIELDS]
    if prices[0] is None:
        return None
    lines = sorted({step.start for price in prices if isinstance(price, TieredPrices) for step in price.tiers})
    if len(lines) > 1:
        raise InputError(f"{model} has more than one long-context price line: pass the --price-* flags.")
    base = [price.base if isinstance(price, TieredPrices) else price for price in prices]
    long = [price.tiers[0].price if isinstance(price, TieredPrices) else price for price in prices]
    return Rates(
        source=f"genai-prices {version('genai-prices')} ({found.provider.id}, {found.model.id})",
        base=_tier(base, float),
        long=_tier(long, float) if lines else None,
        long_above=lines[0] if lines else None,
    )


def openrouter_rates(model: str, base_url: str) -> Rates | None:
    """Return the rates in OpenRouter's model list, which needs no key."""
    import httpx

    try:
        listing = httpx.get(f"{base_url.rstrip('/')}/models", timeout=30).raise_for_status().json()["data"]
        pricing = next((entry["pricing"] for entry in listing if entry["id"] == model), None)
        return None if pricing is None else _from_openrouter(pricing)
    except (httpx.HTTPError, ValueError, LookupError, TypeError) as error:
        raise UnlistedPrice(
            f"OpenRouter's model list gave no usable price for {model} ({type(error).__name__}): "
            "pass --price-input, --price-cached and --price-output."
        ) from None


def _from_openrouter(pricing: Mapping[str, Any]) -> Rates:
    def per_million(prices: Mapping[str, Any]) -> Tier:
        tier = _tier([prices.get(field) for field in _OPENROUTER_FIELDS], lambda usd: round(float(usd) * 1e6, 9))
        # The list writes 0 where a write has no fee of its own.
        return tier if tier.write else tier.model_copy(update={"write": None})

    long = next((entry for entry in pricing.get("overrides") or () if "min_prompt_tokens" in entry), None)
    return Rates(
        source="OpenRouter's model list",
        base=per_million(pricing),
        long=per_million({**pricing, **long}) if long else None,
        long_above=long["min_prompt_tokens"] if long else None,
    )


def _tier(prices: list[Any], convert: Callable[[Any], float]) -> Tier:
    cached, output, write = (None if price is None else convert(price) for price in prices[1:])
    return tier_of(convert(prices[0]), cached, output, write)
