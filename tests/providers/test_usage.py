"""Usage as each provider words it. Rates are input 1, read 0.1, write 1.25 and output 0, per million."""

import pytest

from tests.providers.single_call import OUR_COUNT, ask
from tests.support import SHORT, TINY, events, records, run_cell

RATES = {"price_input": 1, "price_cached": 0.1, "price_cache_write": 1.25, "price_output": 0}
CHUNK = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"}
HELLO = {"index": 0, "delta": {"role": "assistant", "content": "Hello."}, "finish_reason": None}
STOP = {"index": 0, "delta": {}, "finish_reason": "stop"}


def reporting(usage):
    return lambda document: document.update(usage=usage)


def chat(prompt, output=0, total=None, **more):
    return {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": total or prompt + output, **more}


def responses(sent, **details):
    return {"input_tokens": sent, "input_tokens_details": details, "output_tokens": 0, "total_tokens": sent}


def claude(fresh, read, written):
    cache = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
    return {"input_tokens": fresh, "output_tokens": 0, **cache}


@pytest.mark.parametrize(
    ("provider", "usage", "hit", "usd"),
    [
        ("openai", chat(10_000, prompt_tokens_details={"cached_tokens": 9000, "cache_write_tokens": 0}), 90, 0.0019),
        ("anthropic", claude(100, 9000, 900), 90, 0.002125),
        ("openai-responses", responses(10_000, cached_tokens=6000, cache_write_tokens=3000), 60, 0.00535),
        ("openai", chat(10_000, prompt_tokens_details={"cached_tokens": 0}), 0, 0.0125),
        ("openai", chat(10_000, prompt_tokens_details=None), None, 0.0125),
    ],
)
def test_input_always_includes_the_cache_and_each_part_has_its_price(serve, provider, usage, hit, usd):
    serve(rewrite=reporting(usage))
    row = run_cell(f"{provider}:m", **RATES, **TINY).rows["none"]
    assert row["input_tokens"] / row["calls"] == 10_000
    assert row["seed_hit_pct"] == hit
    assert row["run_usd"] / row["calls"] == pytest.approx(usd)


PLACES = {
    "Moonshot": {"usage": chat(1000, 60, cached_tokens=800)},
    "beside a standard zero": {"usage": chat(1000, 60, cached_tokens=800, prompt_tokens_details={"cached_tokens": 0})},
    "DeepSeek": {"usage": chat(1000, 60, prompt_cache_hit_tokens=800)},
    "Mistral": {"usage": chat(1000, 60, num_cached_tokens=800)},
    "thinking only in the total": {"usage": chat(1000, 10, total=1060, cached_tokens=800)},
    "a prompt count without the cache": {"usage": chat(200, 60, total=1060, cache_read_input_tokens=800)},
    "numbers as text": {"usage": {"prompt_tokens": "1000", "completion_tokens": 60.0, "cached_tokens": "800"}},
    "Groq": {"x_groq": {"usage": chat(1000, 60, prompt_tokens_details={"cached_tokens": 800})}},
    "llama.cpp": {"timings": {"prompt_n": 200, "cache_n": 800, "predicted_n": 60}},
    "Gemini": {"usageMetadata": {"promptTokenCount": 1000, "cachedContentTokenCount": 800, "totalTokenCount": 1060}},
}


@pytest.mark.parametrize("stream", [False, True])
def test_usage_is_found_wherever_a_compatible_server_puts_it(serve, stream):
    server = serve(disguised=True)

    def counts(place):
        whole = {**CHUNK, "choices": [{**STOP, "message": HELLO["delta"]}], **place}
        pieces = events({**CHUNK, "choices": [HELLO]}, {**CHUNK, "choices": [STOP], **place})
        server.intercept = lambda seen: (200, pieces if stream else whole)
        attempt = ask("openai:m", stream=stream)
        usage = attempt.usage
        return attempt.outcome.response.text, usage.input, usage.cached, usage.output, usage.estimated

    assert {name: counts(place) for name, place in PLACES.items()} == dict.fromkeys(
        PLACES, ("Hello.", 1000, 800, 60, False)
    )


@pytest.mark.parametrize(
    "chunks",
    [
        [{"choices": [HELLO]}, {"choices": [{**STOP, "usage": chat(1000, 60)}]}],
        [{"choices": [HELLO], "usage": chat(1000, 1)}, {"choices": [STOP], "usage": chat(1000, 60)}],
        [{"choices": [HELLO]}, {"choices": [STOP], "usage": chat(1000, 60)}, {"choices": [], "usage": chat(0)}],
    ],
    ids=["inside the choice", "running totals", "closing zeros"],
)
def test_a_streams_usage_is_counted_once(serve, chunks):
    serve(disguised=True, intercept=lambda seen: (200, events(*(CHUNK | chunk for chunk in chunks))))
    usage = ask("openai:m", stream=True).usage
    assert (usage.input, usage.output) == (1000, 60)


@pytest.mark.parametrize("usage", [None, chat(0), chat(100, prompt_tokens_details={"cached_tokens": 900}), "none"])
@pytest.mark.parametrize("provider", ["openai", "mistral"])
def test_an_answer_without_usable_usage_is_kept_and_counted_by_us(serve, provider, usage):
    serve(disguised=True, rewrite=reporting(usage))
    attempt = ask(f"{provider}:m")
    assert (attempt.usage.input, attempt.usage.cached, attempt.usage.estimated) == (OUR_COUNT, None, True)
    assert attempt.usage.output == pytest.approx(len(attempt.outcome.response.text) / 4, abs=5)
    assert attempt.outcome.response.text


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_stream_without_usage_is_neither_resent_nor_free(serve, provider):
    def without_usage(event):
        for holder in (event, event.get("message", {})):
            if "usage" in holder:
                holder["usage"] = {"output_tokens": 0} if provider == "anthropic" else None

    server = serve(rewrite_event=without_usage)
    run = run_cell(f"{provider}:m", stream=True, **TINY)
    books = server.totals
    assert (len(server.seen), run.rows["none"]["reconnected"]) == (run.rows["none"]["calls"], 0)
    uncached = (books["input_tokens"] * 0.2 + books["output_tokens"] * 1.2) / 1e6
    assert run.results.spent_usd == pytest.approx(uncached, rel=0.05)
    assert any(flag.startswith("ESTIMATED") for flag in run.rows["none"]["flags"])


def test_a_summarizers_cache_writes_are_charged_on_their_own_line(serve):
    serve(rewrite=reporting(chat(5000, prompt_tokens_details={"cached_tokens": 0, "cache_write_tokens": 5000})))
    row = run_cell("openai:m", strategies="summarization", **RATES, **TINY).rows["summarization"]
    summaries = sum(call.role == "summarizer" for call in records(strategy="summarization")[0].calls)
    assert row["summarizer_usd"] / summaries == pytest.approx(0.00625)


def test_unreported_writes_are_assumed_and_the_report_says_so(serve):
    serve(model="gpt-4o")
    assert "priced as written" in run_cell("openai:m", **RATES, **TINY).notes


def test_without_cache_figures_cost_is_a_range_and_no_verdict_is_supported(serve):
    cell = {"fill": 0.9, **SHORT}
    truth = run_cell(results="truth", **cell).rows["none"]["seed_usd"]
    serve(rewrite=lambda document: document["usage"].pop("prompt_tokens_details"))
    run = run_cell("openai:m", strategies="truncation", repeats=2, **cell)
    row = run.rows["none"]
    assert row["seed_usd_low"] == pytest.approx(truth, rel=0.15)
    assert row["seed_usd"] > 2 * truth
    assert (run.cell["verdict"]["supported"], "NOCACHE" in row["flags"]) == (False, True)
    assert f"<=${row['seed_usd']:.4f}" in str(run.results)


def test_a_provider_may_leave_out_a_miss(serve):
    def omit_zero(document):
        if not document["usage"]["prompt_tokens_details"]["cached_tokens"]:
            del document["usage"]["prompt_tokens_details"]

    server = serve(rewrite=omit_zero)
    calls = run_cell("mistral:m", **TINY).calls
    assert (calls[0].cached, sum(call.cached for call in calls)) == (0, server.totals["cached_tokens"])


def test_a_count_that_is_missing_beside_explicit_zeros_stays_unknown(serve):
    server = serve(rewrite=lambda document: len(server.seen) == 9 and document["usage"].pop("prompt_tokens_details"))
    assert run_cell("openai:m", **TINY).rows["none"]["seed_hit_pct"] is None


@pytest.mark.parametrize(("own_key", "each"), [(True, 0.105), (False, 0.005)])
def test_what_a_gateway_charges_is_what_is_spent_and_capped(serve, own_key, each):
    charge = {"cost": 0.005, "is_byok": own_key, "cost_details": {"upstream_inference_cost": 0.1}}
    server = serve(rewrite=lambda document: document["usage"].update(charge))
    run = run_cell("openrouter:m", **TINY)
    assert run.results.spent_usd == pytest.approx(each * len(server.seen))
    assert run.rows["none"]["run_usd"] == pytest.approx(server.totals["usd"])
    assert "The provider charged" in run.notes
    capped = run_cell("openrouter:m", **TINY, results="capped", max_spend=2.5 * each)
    assert capped.results.spent_usd == pytest.approx(3 * each)


def test_a_server_that_trims_prompts_silently_is_caught(serve):
    def trim(document):
        sent = min(document["usage"]["prompt_tokens"], 2048)
        document["usage"] = chat(sent, 10, prompt_tokens_details={"cached_tokens": 0})

    serve(rewrite=trim)
    run = run_cell("openai:m", strategies="truncation", **TINY)
    assert "CLIPPED" in run.rows["none"]["flags"]
    assert run.cell["verdict"]["strategy"] is None


def test_cache_that_the_provider_lost_is_not_blamed_on_the_strategy(serve):
    def switch_upstream(document):
        moved = len(server.seen) in (8, 10)
        document["provider"] = "beta" if moved else "alpha"
        if moved:
            document["usage"]["prompt_tokens_details"]["cached_tokens"] = 0

    server = serve(rewrite=switch_upstream)
    assert {"CACHEMISS", "REROUTED"} <= set(run_cell("openrouter:m", **TINY).rows["none"]["flags"])


def test_cache_that_the_strategy_lost_is_not_blamed_on_the_provider():
    row = run_cell(strategies="sliding_window").rows["sliding_window"]
    assert row["seed_hit_pct"] < 10
    assert "CACHEMISS" not in row["flags"]
