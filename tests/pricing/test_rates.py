import pytest

from cachebench.pricing.rates import Prices, Rates
from cachebench.records.costs import cost_of
from cachebench.settings.prices import PriceSettings
from tests.made_records import call
from tests.support import KEY


def prices(**flags):
    return Prices(agent=Rates.from_flags(PriceSettings(**flags)))


def usd(rates, *calls):
    return sum(cost_of(call(input=sent, cached=cached, output=out), rates).total for sent, cached, out in calls)


def test_the_check_vector_of_the_published_long_context_run():
    rates = prices(
        price_input=0.1,
        price_cached=0.01,
        price_cache_write=0.125,
        price_output=0.5,
        price_long_input=0.2,
        price_long_cached=0.02,
        price_long_cache_write=0.25,
        price_long_output=0.75,
        long_context_threshold=272_000,
    )
    run, long = (21_947_955, 21_583_820, 54_499), (11_975_061, 11_852_248, 38_934)
    short = [whole - part for whole, part in zip(run, long, strict=True)]
    below_the_line = [[total // 50 + (index < total % 50) for total in short] for index in range(50)]
    assert usd(rates, long, *below_the_line) == pytest.approx(0.43221218, abs=5e-9)
    assert usd(rates, (4_235_617, 4_230_724, 32_419)) == pytest.approx(0.11015198, abs=5e-9)


def test_the_long_line_reprices_a_whole_call_and_never_a_sum():
    rates = prices(
        price_input=1,
        price_cache_write=1.25,
        long_context_threshold=1000,
        price_long_input=2,
        price_long_cache_write=2.5,
    )
    assert usd(rates, (1001, 0, 0)) == pytest.approx(0.0025025)
    assert usd(rates, (1000, 0, 0)) == pytest.approx(0.00125)
    assert usd(rates, (600, 0, 0), (600, 0, 0)) == pytest.approx(0.0015)


def test_omitted_prices_fall_back():
    rates = prices(price_input=1, price_cache_write=3, long_context_threshold=10, price_long_input=2).agent
    assert rates.base.model_dump() == {"input": 1, "cached": 1, "output": 1, "write": 3}
    assert rates.long.model_dump() == {"input": 2, "cached": 2, "output": 1, "write": None}


def test_a_missing_cached_rate_is_warned_of_before_the_run(live):
    assert "--price-cached" in live(price_input=1).err.splitlines()[0]


def test_a_listed_model_gets_its_rates_and_their_source(live, serve):
    serve(disguised=True)
    rates = live("openai:gpt-5.6-luna").cell["prices"]["agent"]
    assert rates["source"].startswith("genai-prices")
    assert rates["base"] == {"input": 0.2, "cached": 0.02, "output": 1.2, "write": 0.25}
    assert (rates["long_above"], rates["long"]["input"]) == (272_000, 0.4)


def test_an_unlisted_model_is_refused_before_anything_is_spent(live, serve):
    server = serve(disguised=True)
    assert live("openai:my-deployment").refused("my-deployment", "--price-input")
    assert server.seen == []


def test_openrouter_rates_come_from_its_model_list(live, serve):
    server = serve(disguised=True)
    assert live("openrouter:acme/big:free").refused("--price-input")
    pricing = {"prompt": "0.000001", "completion": "0.000004", "input_cache_read": "0.0000001"}
    server.pages["/api/v1/models"] = {"data": [{"id": "acme/big:free", "pricing": pricing}]}
    result = live("openrouter:acme/big:free")
    assert result.cell["prices"]["agent"]["base"] == {"input": 1, "cached": 0.1, "output": 4, "write": None}
    assert KEY not in result.out
