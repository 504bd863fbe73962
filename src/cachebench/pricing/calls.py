"""Price a logged call as its seller did: at its time, on its tier, and with whatever else it was charged for."""

from collections.abc import Iterable
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from cachebench.errors import InputError
from cachebench.pricing.lists import Modifiers, is_listed_seller, listing_of
from cachebench.pricing.rates import Rates, tier_of
from cachebench.settings.audit import ModelPrice
from cachebench_agent.conversation import Usage

# Prices that depend on the time of day change on a quarter of an hour at the finest.
_PRICE_PERIOD = 900
# These two are not in genai-prices. They are from OpenAI's guide to prompt caching, and Anthropic's to data residency.
_TWELVE_HOUR_WRITE = 2.5
_US_ONLY, _US_ONLY_FACTOR = ("inference_geo", "us"), 1.1
# Usage records' words for a tier, where genai-prices has others.
_LISTED_AS = {
    ("service_tier", "batch"): ("processing", "batch"),
    ("traffic_type", "on_demand_flex"): ("service_tier", "flex"),
    ("traffic_type", "on_demand_priority"): ("service_tier", "priority"),
}
_AT_THE_RATE_OF_TEXT = ("input_image_tokens", "cached_image_tokens")
_FREE = Rates(source="the name of a free model", base=tier_of(0, 0, 0, None))


class CallPrice(NamedTuple):
    """The rates of a call's tokens, and what it cost beyond them."""

    rates: Rates
    extra_input_usd: float = 0.0
    extra_output_usd: float = 0.0
    """With fees for tools that the provider ran."""
    unpriced: tuple[str, ...] = ()
    """What the log says of the call that may change its price, and that no price is known for."""


class _Prices(NamedTuple):
    usual: CallPrice
    units: dict[str, float]
    """USD for one of each other count that has a price, such as a web search."""


class PriceList:
    """A model's own prices come first, then those that are given for every model, and then the published ones."""

    def __init__(self, by_model: Iterable[ModelPrice] = (), for_all: Rates | None = None) -> None:
        self._for_all = for_all
        self._by_model = {
            one.model.lower(): Rates(
                source=f"--model-price {one.model}", base=tier_of(one.input, one.cached, one.output, one.write)
            )
            for one in by_model
        }
        self._prices = lru_cache(maxsize=1024)(self._look_up)

    def price(self, model: str, seller: str | None, time: float | None, usage: Usage) -> CallPrice | None:
        """Return None if the model has no price. Without a `time`, today's is used."""
        prices = self._prices(model, seller, usage.modifiers, None if time is None else time // _PRICE_PERIOD)
        if prices is None or not (usage.other_counts or usage.written_12h):
            return prices and prices.usual
        rates, _, _, unpriced = prices.usual
        tier = rates.tier(usage.input or 0)
        on_input, on_output = (
            (usage.written_12h or 0) * (_TWELVE_HOUR_WRITE * tier.input - tier.write_rate()) / 1e6,
            0.0,
        )
        for name, count in usage.other_counts:
            # Tokens of another kind, such as audio, are already among the input or output at the rate of text.
            if name not in prices.units:
                unpriced += () if name in _AT_THE_RATE_OF_TEXT else (name.replace("_", " "),)
            elif name.startswith("input_"):
                on_input += count * (prices.units[name] - tier.input / 1e6)
            else:
                on_output += count * (prices.units[name] - (tier.output / 1e6 if name.startswith("output_") else 0))
        return CallPrice(rates, on_input, on_output, unpriced)

    def _look_up(self, model: str, seller: str | None, modifiers: Modifiers, period: float | None) -> _Prices | None:
        if given := self._by_model.get(model.strip().lower()) or self._for_all:
            return _Prices(CallPrice(given, unpriced=_named(modifiers)), {})
        if model.lower().endswith(":free"):
            return _Prices(CallPrice(_FREE), {})
        if (listing := listing_of(model, seller)) is None:
            return None
        at = datetime.now(UTC) if period is None else datetime.fromtimestamp(period * _PRICE_PERIOD, UTC)
        wanted = {_LISTED_AS.get(one, one) for one in modifiers}
        # Gateways sell fast mode as a model of its own.
        if model.lower().endswith("-fast") and "fast" not in listing.id:
            wanted.add(("speed", "fast"))
        listed = tuple(sorted(one for one in wanted if listing.has_price_for(one, at)))
        try:
            rates = listing.rates(at, listed)
        except InputError:
            return None  # A list that cannot be used makes one model's dollars unknown. The others still count.
        if rates is None:
            return None
        if _US_ONLY in wanted:
            rates = rates.times(_US_ONLY_FACTOR, "in the US only")
        unpriced = _named(wanted - {*listed, _US_ONLY})
        if seller and not is_listed_seller(seller, listing):
            unpriced += (f"{listing.id} as sold by {seller}",)
        return _Prices(CallPrice(rates, unpriced=unpriced), listing.unit_prices(at, listed))


def _named(modifiers: Iterable[tuple[str, str]]) -> tuple[str, ...]:
    return tuple(f"the {name.replace('_', ' ')} {value}" for name, value in sorted(modifiers))
