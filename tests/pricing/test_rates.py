from datetime import UTC, datetime

import pytest

from cachebench.pricing.lists import listed_rates, listed_window
from cachebench.pricing.rates import Prices, Rates, Tier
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


def test_a_long_context_rate_without_a_cached_rate_is_warned_of():
    flags = {"price_input": 1, "price_cached": 0.1, "long_context_threshold": 1000, "price_long_input": 2}
    [warning] = prices(**flags).warnings()
    assert "above 1,000 tokens" in warning
    assert "--price-long-cached" in warning
    assert prices(**flags, price_long_cached=0.2).warnings() == []


@pytest.mark.parametrize(
    "rates",
    [
        Prices(agent=listed_rates("claude-sonnet-5", None)),
        prices(price_input=2, price_cached=0.2, price_cache_write=2.5),
    ],
)
def test_a_one_hour_write_costs_twice_the_input_rate(rates):
    made = call(input=10_000, cached=4000, written=5000, written_1h=3000, output=0)
    assert cost_of(made, rates).total == pytest.approx((1000 * 2 + 4000 * 0.2 + 2000 * 2.5 + 3000 * 4) / 1e6)


def test_a_list_may_have_its_own_one_hour_rate():
    tier = Tier(input=1, cached=0.1, output=5, write=1.25, write_1h=3)
    assert Tier.model_validate_json(tier.model_dump_json()).input_usd(1e6, 0, 1e6, 1e6) == 3


def test_rates_are_those_of_the_calls_date():
    before, after = (listed_rates("gpt-5.6-luna", None, datetime(2026, 7, day, tzinfo=UTC)) for day in (29, 30))
    assert (before.base.input, after.base.input) == (1, 0.2)
    assert listed_rates("claude-sonnet-4-6", None, datetime(2026, 3, 1, tzinfo=UTC)).tier(200_001).input == 6
    assert listed_rates("claude-sonnet-4-6", None, datetime(2026, 4, 1, tzinfo=UTC)).tier(200_001).input == 3


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("claude-sonnet-4.6", "claude-sonnet-4-6"),
        ("anthropic/Claude-Sonnet-4.6", "claude-sonnet-4-6"),
        ("github-copilot/claude-opus-4.5", "claude-opus-4-5"),
        ("claude-opus-4-5-20251101", "claude-opus-4-5"),
        ("google/gemini-3-pro-preview", "gemini-3-pro-preview"),
        ("models/gemini-2.5-pro", "gemini-2.5-pro"),
        ("openai/gpt-5.4-2026-03-05", "gpt-5.4"),
    ],
)
def test_a_logs_spelling_finds_the_model(spelling, name):
    assert listed_rates(spelling, None) == listed_rates(name, None) is not None


def test_a_models_window_is_listed_under_the_same_spellings():
    assert [listed_window(name) for name in ("anthropic/claude-opus-4.5", "unheard-of")] == [200_000, None]


def test_a_resellers_id_has_its_prices_and_a_local_or_unknown_model_has_none():
    assert "aws" in listed_rates("us.anthropic.claude-sonnet-4-5-20250929-v1:0", None).source
    assert [listed_rates(name, None) for name in ("ollama/deepseek-chat", "gpt-5.3-codex-spark", "")] == [None] * 3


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
