import random

import pytest

from cachebench.pricing.rates import Prices, Rates, Tier
from cachebench.records.costs import cost_of, cost_of_all
from tests.made_records import call

WITH_WRITES = Tier(input=3, cached=0.3, output=15, write=3.75)


def any_call(chance):
    tokens = chance.randrange(2000)
    cached = chance.choice([None, chance.randint(0, tokens)])
    written = chance.choice([None, chance.randint(0, tokens - (cached or 0))])
    written_1h = written and chance.randint(0, written)
    return call(input=tokens, cached=cached, written=written, written_1h=written_1h, output=chance.randrange(99))


@pytest.mark.parametrize(
    "tiers",
    [
        {"base": Tier(input=1, cached=0.1, output=4)},
        {"base": WITH_WRITES},
        {"base": WITH_WRITES, "long": Tier(input=6, cached=0.6, output=22, write=7.5), "long_above": 1000},
    ],
    ids=["flat", "write fee", "price line"],
)
def test_calls_priced_together_cost_what_they_cost_one_by_one(tiers):
    chance, prices = random.Random(1), Prices(agent=Rates(source="a test", **tiers))
    calls = [call(cached=None, outcome="failed"), *(any_call(chance) for _ in range(200))]
    one_by_one = [sum(part) for part in zip(*(cost_of(one, prices) for one in calls), strict=True)]
    assert list(cost_of_all(calls, prices.agent)) == pytest.approx(one_by_one)
