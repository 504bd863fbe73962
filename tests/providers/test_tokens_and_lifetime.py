"""The provider's own token count, and the price of a longer cache lifetime."""

import re

import pytest

from cachebench.errors import InputError
from cachebench.prompts.tokens import usual_token_scale
from tests.support import PRICES, SHORT, TINY, records, run_cell

CELL = {"strategies": "truncation", "fill": 2.2, **SHORT, **PRICES}


@pytest.mark.parametrize(
    ("model", "scale"),
    [
        ("claude-haiku-4-5-20251001", 1.4),
        ("anthropic/claude-sonnet-4.6", 1.4),
        ("claude-sonnet-4-20250514", 1.4),
        ("claude-3-7-sonnet", 1.4),
        ("claude-opus-4-7", 2.0),
        ("us.anthropic.claude-sonnet-5-5", 2.0),
        ("gemini-3-pro-preview", 1.3),
        ("gpt-5.6-luna", 1.0),
        ("smol", 1.0),
    ],
)
def test_a_models_name_gives_its_token_scale(model, scale):
    assert usual_token_scale(model) == scale


@pytest.mark.parametrize(
    ("model", "billed", "tokenizer"),
    [
        ("claude-sonnet-5", 1.9, "estimator"),
        pytest.param("claude-sonnet-5", 1.2, "tiktoken", marks=pytest.mark.ops),
        pytest.param("claude-haiku-4-5", 1.37, "estimator", marks=pytest.mark.ops),
    ],
)
def test_a_strategy_stays_inside_the_window_that_claude_counts(serve, model, billed, tokenizer):
    serve(model=model, tokenizer="tiktoken", token_scale=billed, context_limit=12_000, disguised=True)
    run = run_cell(f"anthropic:{model}", **CELL, tokenizer=tokenizer)
    assert [run.rows[name]["dq_pct"] for name in ("none", "truncation")] == [100, 0]
    assert "SCALE" not in run.rows["truncation"]["flags"]


def test_a_scale_that_proves_too_low_is_flagged_with_one_that_works(serve):
    serve(tokenizer="tiktoken", token_scale=1.9, disguised=True)
    low = run_cell("anthropic:deployed", **CELL)
    assert (low.rows["truncation"]["dq_pct"], "SCALE" in low.rows["truncation"]["flags"]) == (100, True)
    scale = float(re.search(r"--token-scale (\d+(\.\d+)?)", low.notes)[1])
    assert 1.9 <= scale <= 2.1
    assert run_cell("anthropic:deployed", **CELL, token_scale=scale).rows["truncation"]["dq_pct"] == 0


def test_the_fill_is_in_the_providers_tokens():
    row = run_cell("sim:claude-sonnet-5", fill=0.9).rows["none"]
    assert row["tokens_peak"] == pytest.approx(0.9 * 12_000, rel=0.06)
    assert records()[0].cell.token_scale == 2


@pytest.mark.parametrize("setting", [{"cache_lifetime": "1h"}, {"cache_lifetime": 3600}, {"sim_cache_lifetime": 3600}])
def test_a_one_hour_cache_outlasts_a_pause_and_is_written_at_twice_the_input_rate(setting):
    run = run_cell("sim:claude-sonnet-5", turn_gap=600, fill=0.9, **setting)
    read, written = sum(call.cached for call in run.calls), sum(call.written for call in run.calls)
    fresh, output = sum(call.input for call in run.calls) - read - written, sum(call.output for call in run.calls)
    assert read > 5 * written > 0
    assert run.results.spent_usd == pytest.approx((2 * fresh + 0.2 * read + 4 * written + 10 * output) / 1e6)


def test_over_http_the_request_chooses_the_lifetime(serve):
    server = serve(model="claude-sonnet-5")
    cell = {"turn_gap": 600, "fill": 0.9, **SHORT}
    assert run_cell("anthropic:claude-sonnet-5", **cell).rows["none"]["seed_hit_pct"] == 0
    assert server.totals["written_1h_tokens"] == 0
    assert run_cell("anthropic:claude-sonnet-5", **cell, cache_lifetime="1h").rows["none"]["seed_hit_pct"] > 60
    assert server.seen[-1].body["cache_control"] == {"type": "ephemeral", "ttl": "1h"}


def test_a_lifetime_that_cannot_be_had_is_not_passed_over_in_silence():
    assert any(
        "--cache-lifetime has no effect" in warning for warning in run_cell(cache_lifetime="1h", **TINY).warnings
    )
    with pytest.raises(InputError, match=r"--cache-lifetime.*'5m' or '1h'"):
        run_cell(cache_lifetime="12h")
