"""Published price lists: genai-prices, which is offline, and OpenRouter's."""

import re
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from cachebench.errors import InputError, UnlistedPrice
from cachebench.pricing.rates import Rates, Tier, tier_of

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

_GENAI_FIELDS = ("input_mtok", "cache_read_mtok", "output_mtok", "cache_write_mtok", "cache_write_1h_mtok")
_OPENROUTER_FIELDS = ("prompt", "input_cache_read", "completion", "input_cache_write")

# Bedrock's ids, such as us.anthropic.claude-sonnet-4-5-20250929-v1:0, which have prices of their own.
_BEDROCK_ID = re.compile(r"([a-z-]+\.)?(anthropic|amazon|meta|mistral|openai)\.")
# What logs put after a name: a snapshot's date, or Claude Code's mark for the long window.
_SUFFIX = re.compile(r"([-@]\d{4}-?\d\d-?\d\d|-latest|\[1m\])$")


class _Listing:
    """One model in the genai-prices bundle. Its prices can depend on the date and the hour."""

    def __init__(self, vendor: str, model: "ModelInfo") -> None:
        self._vendor = vendor
        self._model = model
        self.window = model.context_window
        self._converted: dict[int, Rates | None] = {}

    def rates(self, at: datetime) -> Rates | None:
        price = self._model.get_prices(at)
        if id(price) not in self._converted:
            self._converted[id(price)] = self._convert(price)
        return self._converted[id(price)]

    def _convert(self, listed: "ModelPrice") -> Rates | None:
        from genai_prices.types import TieredPrices

        prices = [vars(listed).get(field) for field in _GENAI_FIELDS]
        if prices[0] is None:
            return None
        lines = sorted({step.start for price in prices if isinstance(price, TieredPrices) for step in price.tiers})
        if len(lines) > 1:
            raise InputError(f"{self._model.id} has more than one long-context price line: pass the --price-* flags.")
        base = [price.base if isinstance(price, TieredPrices) else price for price in prices]
        long = [price.tiers[0].price if isinstance(price, TieredPrices) else price for price in prices]
        return Rates(
            source=f"genai-prices {version('genai-prices')} ({self._vendor}, {self._model.id})",
            base=_tier(base, float),
            long=_tier(long, float) if lines else None,
            long_above=lines[0] if lines else None,
        )


def listed_rates(model: str, vendor: str | None, at: datetime | None = None) -> Rates | None:
    """Return the rates for `model` from the genai-prices bundle, as they were `at` a time or are now.

    Without a `vendor`, the name may be spelled as logs spell it, such as google/gemini-3-pro-preview.
    """
    listing = _listing(model, vendor)
    return listing.rates(at or datetime.now(UTC)) if listing else None


def listed_window(model: str) -> int | None:
    """Return the context window of `model`, spelled as a log may spell it."""
    listing = _listing(model, None)
    return listing.window if listing else None


@lru_cache(maxsize=1024)
def _listing(model: str, vendor: str | None) -> _Listing | None:
    from genai_prices.data_snapshot import get_snapshot

    for name, seller in [(model, vendor)] if vendor else _spellings(model):
        try:
            provider, found = get_snapshot().find_provider_model(name, None, seller, None)
        except LookupError:
            continue
        return _Listing(provider.id, found)
    return None


def _spellings(model: str) -> Iterator[tuple[str, str | None]]:
    """Yield the names and vendors that a log's name for a model may stand for, the likeliest first."""
    whole = model.strip().lower()
    route, _, name = whole.rpartition("/")
    yield whole, None
    if route:
        # A gateway's prefix names who is paid, as in groq/llama-3.3-70b-versatile or openrouter/qwen/qwen3-coder.
        seller, _, rest = whole.partition("/")
        yield rest, seller
    if _BEDROCK_ID.match(name):
        yield name, "aws"
    if not route.startswith(("ollama", "lm_studio", "lmstudio", "hosted_vllm")):
        yield name, None
        yield _SUFFIX.sub("", name), None


def openrouter_rates(model: str, base_url: str, *, use_proxy: bool = True) -> Rates | None:
    """Return the rates in OpenRouter's model list, which needs no key."""
    import httpx

    try:
        response = httpx.get(f"{base_url.rstrip('/')}/models", timeout=30, trust_env=use_proxy)
        listing = response.raise_for_status().json()["data"]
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
    cached, output, write, *write_1h = (None if price is None else convert(price) for price in prices[1:])
    return tier_of(convert(prices[0]), cached, output, write, *write_1h)
