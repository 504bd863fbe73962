"""The price of a stored call."""

from collections import defaultdict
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
    """Return the sum of `cost_of`, several times quicker: calls at the same rates are added up and priced once."""
    groups: defaultdict[tuple[bool, float], list[Call]] = defaultdict(list)
    for call in calls:
        if call.input is not None:
            groups[rates.tier(call.input) is rates.base, call.price_factor].append(call)
    input_usd = output_usd = 0.0
    for (_, factor), group in groups.items():
        tier = rates.tier(group[0].input or 0)
        tokens = cached = written = written_1h = output = 0
        for call in group:
            tokens += call.input or 0
            cached += call.cached or 0
            written += (call.input or 0) - (call.cached or 0) if call.written is None else call.written
            written_1h += call.written_1h or 0
            output += call.output or 0
        input_usd += factor * tier.input_usd(tokens, cached, written, written_1h)
        output_usd += factor * tier.output_usd(output)
    return Cost(input_usd, output_usd)


def spent_on(calls: Iterable[Call], prices: Prices) -> float:
    """Return the money spent: what the provider says it charged, and where it does not say, the price."""
    return sum(cost_of(call, prices).total if call.charged_usd is None else call.charged_usd for call in calls)


def reusable_input(call: Call) -> int:
    """Return the reusable prefix in the provider's tokens. We counted it in ours, so it is scaled as the prompt was."""
    return round((call.input or 0) * call.reusable_tokens / call.prompt_tokens) if call.prompt_tokens else 0
