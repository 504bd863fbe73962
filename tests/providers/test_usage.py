"""Usage as each provider words it. Rates are input 1, read 0.1, write 1.25 and output 0, per million."""

import pytest

from tests.support import records

RATES = {"price_input": 1, "price_cached": 0.1, "price_cache_write": 1.25, "price_output": 0}


def reporting(usage):
    return lambda document: document.update(usage=usage)


def chat(prompt, output=0, total=None, **more):
    return {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": total or prompt + output, **more}


def responses(sent, **details):
    return {"input_tokens": sent, "input_tokens_details": details, "output_tokens": 0, "total_tokens": sent}


@pytest.mark.parametrize(
    ("provider", "usage", "hit", "usd"),
    [
        ("openai", chat(10_000, prompt_tokens_details={"cached_tokens": 9000, "cache_write_tokens": 0}), 90, 0.0019),
        (
            "anthropic",
            {
                "input_tokens": 100,
                "cache_read_input_tokens": 9000,
                "cache_creation_input_tokens": 900,
                "output_tokens": 0,
            },
            90,
            0.002125,
        ),
        (
            "openrouter",
            chat(10_000, prompt_tokens_details={"cached_tokens": 9000, "cache_write_tokens": 900}, cost=0.005),
            90,
            0.002125,
        ),
        ("openai-responses", responses(10_000, cached_tokens=6000, cache_write_tokens=3000), 60, 0.00535),
        ("openai", chat(10_000, prompt_tokens_details={"cached_tokens": 0}), 0, 0.0125),
        ("openai", chat(10_000, prompt_tokens_details=None), None, 0.0125),
        ("openai", chat(10_000, prompt_cache_hit_tokens=8000), 80, 0.0033),
    ],
)
def test_input_always_includes_the_cache_and_each_part_has_its_price(live, serve, provider, usage, hit, usd):
    serve(rewrite=reporting(usage))
    row = live(f"{provider}:m", **RATES).rows["none"]
    assert row["input_tokens"] / row["calls"] == 10_000
    assert row["seed_hit_pct"] == hit
    assert row["run_usd"] / row["calls"] == pytest.approx(usd)


def test_reasoning_that_is_only_in_the_total_is_billed_as_output(live, serve):
    serve(rewrite=reporting(chat(21, 0, total=81)))
    row = live("openai:m").rows["none"]
    assert row["output_tokens"] / row["calls"] == 60


def test_a_summarizers_cache_writes_are_charged_on_their_own_line(live, serve):
    serve(rewrite=reporting(chat(5000, prompt_tokens_details={"cached_tokens": 0, "cache_write_tokens": 5000})))
    row = live("openai:m", strategies="summarization", **RATES).rows["summarization"]
    summaries = sum(call.role == "summarizer" for call in records(strategy="summarization")[0].calls)
    assert row["summarizer_usd"] / summaries == pytest.approx(0.00625)


def test_unreported_writes_are_assumed_and_the_report_says_so(live, serve):
    serve(model="gpt-4o")
    assert "priced as written" in " ".join(live("openai:m", **RATES).cell["notes"])


def test_without_cache_figures_cost_is_a_range_and_no_verdict_is_supported(cli, live, serve):
    serve()
    truth = live("openai:m", results="truth", fill=0.9).rows["none"]["seed_usd"]
    serve(rewrite=lambda document: document["usage"].pop("prompt_tokens_details"))
    result = live("openai:m", fill=0.9, strategies="truncation", repeats=2)
    row = result.rows["none"]
    assert row["seed_usd_low"] == pytest.approx(truth, rel=0.15)
    assert row["seed_usd"] > 2.5 * truth
    assert (result.cell["verdict"]["supported"], "NOCACHE" in row["flags"]) == (False, True)
    assert f"{row['seed_usd_low']:.4f}-{row['seed_usd']:.4f}" in cli("report", "results").out


@pytest.mark.parametrize("provider", ["mistral", "openai"])
def test_a_provider_may_leave_out_a_miss(live, serve, provider):
    def omit_zero(document):
        if not document["usage"]["prompt_tokens_details"]["cached_tokens"]:
            del document["usage"]["prompt_tokens_details"]

    serve(rewrite=omit_zero)
    assert live(f"{provider}:m").rows["none"]["seed_hit_pct"] > 85


def test_a_count_that_is_missing_beside_explicit_zeros_stays_unknown(live, serve):
    server = serve(rewrite=lambda document: len(server.seen) == 9 and document["usage"].pop("prompt_tokens_details"))
    assert live("openai:m").rows["none"]["seed_hit_pct"] is None


@pytest.mark.parametrize(("own_key", "each"), [(True, 0.105), (False, 0.005)])
def test_what_a_gateway_charges_is_what_is_spent_and_capped(live, serve, own_key, each):
    charge = {"cost": 0.005, "is_byok": own_key, "cost_details": {"upstream_inference_cost": 0.1}}
    server = serve(rewrite=lambda document: document["usage"].update(charge))
    result = live("openrouter:m")
    assert result.data["spent_usd"] == pytest.approx(each * len(server.seen))
    assert result.rows["none"]["run_usd"] == pytest.approx(server.totals["usd"])
    assert "The provider charged" in " ".join(result.cell["notes"])
    assert live("openrouter:m", results="capped", max_spend=2.5 * each).data["spent_usd"] == pytest.approx(3 * each)


def test_a_gap_between_our_count_and_the_bill_is_shown(live, serve):
    def double(document):
        usage = document["usage"]
        usage["total_tokens"] += usage["prompt_tokens"]
        usage["prompt_tokens"] *= 2

    serve(rewrite=double)
    assert "billed 2.00 tokens for each one" in " ".join(live("openai:m").cell["notes"])


def test_a_server_that_trims_prompts_silently_is_caught(live, serve):
    def trim(document):
        sent = min(document["usage"]["prompt_tokens"], 4096)
        document["usage"] = chat(sent, 10, prompt_tokens_details={"cached_tokens": 0})

    serve(rewrite=trim)
    result = live("openai:m", strategies="truncation")
    assert "CLIPPED" in result.rows["none"]["flags"]
    assert result.cell["verdict"]["strategy"] is None


def test_cache_that_the_provider_lost_is_not_blamed_on_the_strategy(live, serve):
    def switch_upstream(document):
        moved = len(server.seen) in (14, 20)
        document["provider"] = "beta" if moved else "alpha"
        if moved:
            document["usage"]["prompt_tokens_details"]["cached_tokens"] = 0

    server = serve(rewrite=switch_upstream)
    assert {"CACHEMISS", "REROUTED"} <= set(live("openrouter:m").rows["none"]["flags"])


def test_cache_that_the_strategy_lost_is_not_blamed_on_the_provider(live):
    row = live(strategies="sliding_window").rows["sliding_window"]
    assert row["seed_hit_pct"] < 10
    assert "CACHEMISS" not in row["flags"]
