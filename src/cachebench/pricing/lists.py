"""Published price lists: genai-prices, which is offline, and OpenRouter's."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from itertools import starmap
from typing import TYPE_CHECKING, Any

from cachebench.errors import InputError, UnlistedPrice
from cachebench.pricing.rates import Rates, Tier, tier_of

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, Provider

_GENAI_FIELDS = ("input_mtok", "cache_read_mtok", "output_mtok", "cache_write_mtok", "cache_write_1h_mtok")
_OPENROUTER_FIELDS = ("prompt", "input_cache_read", "completion", "input_cache_write")

# Bedrock's ids, such as us.anthropic.claude-sonnet-4-5-20250929-v1:0, which have prices of their own.
_BEDROCK_ID = re.compile(r"([a-z-]+\.)?(anthropic|amazon|meta|mistral|openai)\.")
# What logs put after a name: a snapshot's date, or Claude Code's mark for the long window.
_SUFFIX = re.compile(r"([-@]\d{4}-?\d\d-?\d\d|-latest|\[1m\])$")
# OpenRouter's hints on routing, which leave the model as it is.
_ROUTING = re.compile(r":(nitro|floor|exacto|online)$")
# Any other tag is Ollama's, as in deepseek-r1:8b. Bedrock's versions and OpenAI's fine-tunes have colons too.
_LOCAL_TAG = re.compile(r"(?!ft:)[^:]+:(?!\d+$|\d+:|thinking$|free$|extended$)")
_LOCAL_SELLER = re.compile(r"ollama|lm.?studio|(hosted_)?vllm|llama.?cpp")
# These say how a model was reached, and not who was paid: any compatible server is called through these SDKs.
_NO_SELLER = re.compile(r"(openai|anthropic|litellm)\b|localhost|127\.|\[?::1")

type Modifiers = tuple[tuple[str, str], ...]


class Listing:
    """One model in the genai-prices bundle. Its prices can depend on the date, the hour and the call's settings."""

    def __init__(self, provider: "Provider", model: "ModelInfo") -> None:
        self.seller, self.id, self.window = provider.id, model.id, model.context_window
        self._model = model
        # A seller that borrows the maker's list, as Azure does, need not have the maker's tiers.
        self._variants = model.price_variants or [] if any(model is own for own in provider.models) else []
        self._converted: dict[object, Rates | None] = {}

    def rates(self, at: datetime, modifiers: Modifiers = ()) -> Rates | None:
        price = self._model.get_prices(at, dict(modifiers))
        key = (repr(price), modifiers) if modifiers else id(price)
        if key not in self._converted:
            self._converted[key] = self._convert(price, modifiers)
        return self._converted[key]

    def has_price_for(self, modifier: tuple[str, str], at: datetime) -> bool:
        variants = (one for one in self._variants if modifier in one.when.items())
        return any(one.constraint is None or one.constraint.active(at) for one in variants)

    def unit_prices(self, at: datetime, modifiers: Modifiers) -> dict[str, float]:
        """Return the USD for one of each count that has a flat price, by the count's name in `Usage.other_counts`."""
        prices = vars(self._model.get_prices(at, dict(modifiers)))
        return {
            name.replace("_mtok", "_tokens").removesuffix("_kcount"): float(usd) / (1e6 if "_mtok" in name else 1e3)
            for name, usd in prices.items()
            if isinstance(usd, Decimal) and name.endswith(("_mtok", "_kcount"))
        }

    def _convert(self, listed: "ModelPrice", modifiers: Modifiers) -> Rates | None:
        from genai_prices import __version__
        from genai_prices.types import TieredPrices

        prices = [vars(listed).get(field) for field in _GENAI_FIELDS]
        if prices[0] is None:
            return None
        lines = sorted({step.start for price in prices if isinstance(price, TieredPrices) for step in price.tiers})
        if len(lines) > 1:
            raise InputError(f"{self._model.id} has more than one long-context price line: pass the --price-* flags.")
        base = [price.base if isinstance(price, TieredPrices) else price for price in prices]
        long = [price.tiers[0].price if isinstance(price, TieredPrices) else price for price in prices]
        entry = ", ".join((self.seller, self.id, *(value for _, value in modifiers)))
        return Rates(
            source=f"genai-prices {__version__} ({entry})",
            base=_tier(base, float),
            long=_tier(long, float) if lines else None,
            long_above=lines[0] if lines else None,
        )


def listed_rates(model: str, vendor: str | None, at: datetime | None = None) -> Rates | None:
    """Return the rates for `model` from the genai-prices bundle, as they were `at` a time or are now.

    Without a `vendor`, the name may be spelled as logs spell it, such as google/gemini-3-pro-preview.
    """
    listing = _entry(model, vendor) if vendor else listing_of(model)
    return listing.rates(at or datetime.now(UTC)) if listing else None


def listed_window(model: str) -> int | None:
    """Return the context window of `model`, spelled as a log may spell it."""
    listing = listing_of(model)
    return listing.window if listing else None


@lru_cache(maxsize=1024)
def listing_of(model: str, seller: str | None = None) -> Listing | None:
    """Find a model as a log spells it. `seller` is a provider's name or host. A model that ran locally has no price."""
    return next(filter(None, starmap(_entry, _spellings(model, (seller or "").strip().lower()))), None)


def is_listed_seller(seller: str, listing: Listing) -> bool:
    """Whether `listing` has the prices of the seller that a log names, as far as that can be told."""
    return bool(_NO_SELLER.match(seller.lower())) or _seller_id(seller.lower()) == listing.seller


@lru_cache(maxsize=1024)
def _entry(model: str, seller: str | None) -> Listing | None:
    from genai_prices.data_snapshot import get_snapshot

    try:
        return Listing(*get_snapshot().find_provider_model(model, None, seller, None))
    except LookupError:
        return None


@lru_cache(maxsize=256)
def _seller_id(seller: str) -> str | None:
    """Return genai-prices' id for a host, or for a name such as `aws.bedrock` or `groq.chat`."""
    from genai_prices.data_snapshot import get_snapshot

    for name, url in ((None, f"https://{seller}/"), (re.split(r"[._]", seller)[0], None), (seller, None)):
        with suppress(LookupError):
            return get_snapshot().find_provider(None, name, url).id
    return None


def _spellings(model: str, seller: str) -> Iterator[tuple[str, str | None]]:
    """Yield the names and sellers that a log's name for a model may stand for, the likeliest first."""
    whole = _ROUTING.sub("", model.strip().lower())
    route, _, name = whole.rpartition("/")
    if _LOCAL_SELLER.match(seller) or _LOCAL_SELLER.match(route) or _LOCAL_TAG.match(name):
        return
    if seller and (listed := _seller_id(seller)):
        yield whole, listed
        yield _SUFFIX.sub("", whole), listed
    yield whole, None
    if route:
        # A gateway's prefix names who is paid, as in groq/llama-3.3-70b-versatile or openrouter/qwen/qwen3-coder.
        # OpenRouter's own names have the maker's in front, and only it has such a model as claude-opus-4.6-fast.
        prefix, _, rest = whole.partition("/")
        sellers = [(rest, prefix), (whole, "openrouter")]
        yield from reversed(sellers) if name.endswith("-fast") else sellers
    if _BEDROCK_ID.match(name):
        yield name, "aws"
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
