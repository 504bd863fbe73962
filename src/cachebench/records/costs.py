"""The price of a stored call."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cachebench.pricing.rates import Prices, Rates
from cachebench.records.schema import Call


class Cost(NamedTuple):
    input: float
    output: float

    @property
    def total(self) -> float:
        return self.input + self.output


def cost_of(call: Call, prices: Prices, *, assume_cached: int = 0) -> Cost:
    """Price `call`. Unreported cache reads count as `assume_cached`, so by default this is an upper bound."""
    if call.input is None:
        return Cost(0.0, 0.0)
    tier = prices.for_role(call.role).tier(call.input)
    cached = assume_cached if call.cached is None else call.cached
    input_usd = tier.input_usd(call.input, cached, call.written, call.written_1h or 0)
    return Cost(call.price_factor * input_usd, call.price_factor * tier.output_usd(call.output or 0))


def cost_of_all(calls: Sequence[Call], rates: Rates) -> Cost:
    """Return the sum of `cost_of`, several times quicker: within a tier, tokens are added up and priced once."""
    billed = [call for call in calls if call.input is not None]
    if not billed:
        return Cost(0.0, 0.0)
    if any(call.price_factor != 1 for call in billed):
        prices = Prices(agent=rates)
        return Cost(*map(sum, zip(*(cost_of(call, prices) for call in billed), strict=True)))
    groups = [(rates.base, billed)]
    if rates.long and rates.long is not rates.base:
        tiers = rates.base, rates.long
        groups = [(tier, [call for call in billed if rates.tier(call.input or 0) is tier]) for tier in tiers]
    input_usd = output_usd = 0.0
    for tier, group in groups:
        tokens = cached = written = written_1h = output = 0
        for call in group:
            tokens += call.input or 0
            cached += call.cached or 0
            written += (call.input or 0) - (call.cached or 0) if call.written is None else call.written
            written_1h += call.written_1h or 0
            output += call.output or 0
        input_usd += tier.input_usd(tokens, cached, written, written_1h)
        output_usd += tier.output_usd(output)
    return Cost(input_usd, output_usd)


def spent_on(calls: Iterable[Call], prices: Prices) -> float:
    """Return the money spent: what the provider says it charged, and where it does not say, the price."""
    return sum(cost_of(call, prices).total if call.charged_usd is None else call.charged_usd for call in calls)


def reusable_input(call: Call) -> int:
    """Return the reusable prefix in the provider's tokens, by the share that it is of ours."""
    return round((call.input or 0) * call.reusable_tokens / call.prompt_tokens) if call.prompt_tokens else 0
