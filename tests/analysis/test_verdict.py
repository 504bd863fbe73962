from datetime import UTC, datetime

import pytest

from cachebench.pricing.rates import Prices, Rates, Tier
from cachebench.records.schema import Bill, Refetch
from cachebench.reports.reading import read_report
from cachebench.settings.prices import Reading
from tests.made_records import call, cell, judge, record, row
from tests.support import SHORT, run_cell

CONTROL = row("none", 1.0, 1.1, 1.2)
TOO_LONG = row("none", 1.0, 1.1, 1.2, fits=False)
TRACES = {"cell": cell(fill=None, workload={"kind": "trace"})}
DOUBLED = Prices(agent=Rates(source="later", base=Tier(input=2, cached=0.2, output=2)))


def test_the_cheapest_row_that_fits_and_clears_the_bar_wins():
    result = judge(
        CONTROL,
        row("forgetful", 0.1, 0.1, 0.1, acc=0.89),
        row("oversized", 0.2, 0.2, 0.2, fits=False),
        row("good", 0.5, 0.56, 0.6, acc=0.9),
        row("dear", 2, 2, 2),
    )
    assert list(result.rows) == ["good", "none", "dear", "forgetful", "oversized"]
    assert result.outcome == ("good", True)
    assert result.rows["good"]["seed_spread_pct"] == pytest.approx(100 * 0.1 / 0.56)
    assert result.rows["good"]["vs_reference_pct"] == pytest.approx(-49.7, abs=0.1)


def test_the_runner_up_is_the_second_cheapest_and_the_baseline_is_always_the_control():
    rivals = row("good", 0.5, 0.55, 0.6), row("fair", 0.8, 0.88, 0.96)
    for control in (CONTROL, TOO_LONG):
        result = judge(control, *rivals)
        assert (result.cell["reference"], result.rows["good"]["bill_vs_reference_pct"]) == ("none", pytest.approx(-50))
        (report,) = read_report(["r.jsonl"], Reading(), print).cells
        assert report.decision.runner_up.strategy == "fair"


@pytest.mark.parametrize(("summarizer", "supported"), [(None, False), ("openai:m", True)])
def test_a_winner_that_rests_on_the_simulators_summaries_is_not_supported(summarizer, supported):
    simulated = {"cell": cell(evidence="simulated", provider="sim", simulator={}, summarizer=summarizer)}
    result = judge(
        row("none", 1.0, 1.1, 1.2, **simulated),
        row("recorded", 0.5, 0.56, 0.6, counters={"records_found": 1}, **simulated),
        row("plain", 0.8, 0.88, 0.96, **simulated),
    )
    (report,) = read_report(["r.jsonl"], Reading(), print).cells
    assert result.outcome == ("recorded", supported)
    assert (report.decision.without_summaries is report.row_named("plain")) != supported


@pytest.mark.parametrize(("billed", "supported"), [((1.0, 1.12, 1.2), True), ((1.2, 1.1, 1.0), False)])
def test_a_forecast_whose_control_misses_the_bill_is_not_supported(billed, supported):
    pairs = enumerate(zip((1.0, 1.1, 1.2), billed, strict=True), 1)
    control = [record("none", seed, usd=usd, bill=Bill(usd=bill), **TRACES) for seed, (usd, bill) in pairs]
    assert judge(control, row("good", 0.5, 0.56, 0.6, **TRACES)).outcome == ("good", supported)


def test_the_bar_is_a_share_of_the_controls_accuracy_and_can_be_moved():
    rows = (row("none", 1, 1, acc=0.8), row("lossy", 0.5, 0.5, acc=0.74))
    assert judge(*rows).outcome[0] == "lossy"
    assert judge(*rows, min_correctness=0.95).outcome[0] == "none"


def test_one_oversized_seed_takes_a_row_out():
    result = judge(CONTROL, [*row("mostly", 0.5, 0.5), record("mostly", 3, usd=0.5, fits=False)])
    assert (result.outcome[0], result.rows["mostly"]["dq_pct"]) == ("none", pytest.approx(100 / 3))


def test_a_row_must_be_strictly_cheaper_than_the_control():
    assert judge(CONTROL, row("equal", 1.0, 1.1, 1.2)).outcome == ("none", False)
    assert judge(CONTROL, row("dear", 2.0, 2.2, 2.5)).outcome == ("none", True)


def test_a_gap_inside_the_noise_is_not_supported_and_says_what_would_settle_it():
    result = judge(CONTROL, row("close", 0.9, 1.12, 1.1))
    verdict = result.cell["verdict"]
    assert (result.outcome, verdict["ties"]) == (("close", False), ["none"])
    assert verdict["text"].startswith("Confirm close before you ship it.")
    assert "About 10 more conversations would settle it, for about $21.40" in verdict["text"]
    assert "--repeats 13" in verdict["next_command"]
    assert "--max-spend 55.6" in verdict["next_command"]


def test_no_more_is_spent_on_a_control_that_has_no_rival():
    verdict = judge(row("none", 1), row("lossy", 0.2, acc=0.5), row("worse", 0.1, acc=0.3)).cell["verdict"]
    assert verdict["next_command"] == "cachebench explain r.jsonl --strategy lossy"


def test_a_simulated_summary_is_flagged_whatever_it_costs():
    assert "WRITTEN" in run_cell(strategies="summarization", price_input=0, **SHORT).rows["summarization"]["flags"]


def test_a_row_is_not_made_cheap_by_missing_the_dearest_seed():
    failed = record("lucky", 3, status="failed")
    result = judge(row("none", 1, 1, 10), [*row("lucky", 0.9, 0.9), failed], row("halved", 0.5, 0.5, 5))
    assert (list(result.rows), result.outcome) == (["halved", "lucky", "none"], ("halved", True))


def test_one_seed_supports_nothing():
    assert "not proven by 1 conversation" in judge(row("none", 1), row("cheap", 0.1)).cell["verdict"]["text"]


def test_a_control_that_does_not_fit_sets_the_bar_and_the_winner_must_beat_the_runner_up():
    clear = judge(TOO_LONG, row("best", 2, 2.1, 2.2), row("next", 4, 4.1, 4.3))
    assert (clear.outcome, list(clear.rows)[-1], clear.cell["reference"]) == (("best", True), "none", "none")
    assert judge(TOO_LONG, row("best", 2, 2.1, 2.2), row("next", 2.4, 2, 2.1)).outcome == ("best", False)
    assert judge(TOO_LONG, row("lossy", 1, 1, 1, acc=0.5)).outcome == (None, False)


def test_a_control_that_cannot_answer_ranks_nothing():
    assert judge(row("none", 1, 1, acc=0.2), row("cheap", 0.1, 0.1, acc=0.2)).outcome == ("none", False)
    assert judge(row("none", 1, 1, acc=0.2, fits=False), row("cheap", 0.1, 0.1)).outcome == (None, False)
    assert judge(row("cheap", 0.1, 0.1)).outcome == (None, False)


def test_seeds_that_disagree_are_shown():
    result = judge([*CONTROL[:2], record("none", 3, acc=0.7)])
    assert "SPLIT" in result.rows["none"]["flags"]
    assert "cannot rank the strategies" in result.cell["verdict"]["text"]


def test_rows_that_had_another_conversation_are_not_compared():
    skipped = judge(CONTROL, row("skipper", 0.5, 0.5, 0.5, nofetch=2))
    assert (skipped.outcome[0], skipped.rows["skipper"]["flags"]) == ("none", ["EXCL", "FETCH"])
    assert judge(row("none", 1, 1, nofetch=2), row("whole", 2, 2)).outcome[0] is None


def test_repeated_measurements_are_averaged_within_their_seed():
    result = judge(row("none", 1, 4), row("none", 3))
    assert (result.rows["none"]["seeds"], result.rows["none"]["seed_usd"], result.data["spent_usd"]) == (2, 3, 8)


def test_price_flags_reprice_and_a_table_never_mixes_lists():
    rows = (CONTROL, row("later", 0.5, 0.5, 0.5, prices=DOUBLED, started=datetime(2026, 6, 1, tzinfo=UTC)))
    mixed = judge(*rows)
    assert [mixed.rows[name]["seed_usd"] for name in ("none", "later")] == pytest.approx([2.2, 1])
    assert mixed.data["spent_usd"] == pytest.approx(3.3 + 3)
    assert judge(*rows, price_input=10).rows["none"]["seed_usd"] == pytest.approx(11)


def test_the_total_bill_decides_though_most_conversations_say_otherwise():
    result = judge(row("none", *[1] * 7, 80, **TRACES), row("x", *[0.4] * 7, 110, **TRACES))
    assert result.outcome == ("none", False)
    assert result.rows["x"]["vs_reference_pct"] < 0 < result.rows["x"]["bill_vs_reference_pct"]
    assert result.rows["x"]["bill_vs_reference_pct"] == pytest.approx(100 * (112.8 / 87 - 1))
    assert "95% interval" not in result.verdict
    assert "on the total bill: x is cheaper in a typical conversation" in result.verdict


def test_a_saving_must_show_in_the_total_to_be_supported():
    control = row("none", *[1] * 9, 80, **TRACES)
    assert judge(control, row("x", *[0.4] * 9, 81, **TRACES)).outcome == ("x", False)
    assert judge(control, row("x", *[0.4] * 9, 33, **TRACES)).outcome == ("x", True)


@pytest.mark.parametrize(
    ("scores", "supported"), [((1, 1, 0.72), False), ((0.99, 0.9, 0.91), False), ((0.96, 0.98, 0.96), True)]
)
def test_a_winner_that_may_be_below_the_bar_is_not_supported(scores, supported):
    wavering = [record("x", seed, usd=0.5, acc=acc) for seed, acc in enumerate(scores, 1)]
    result = judge(CONTROL, wavering, row("steady", 0.7, 0.8, 0.9))
    assert result.outcome == ("x", supported)
    assert ("may forget too much" in result.verdict) is not supported
    assert ("safely remembers enough is steady" in result.verdict) is not supported


def test_when_nothing_is_cheaper_than_a_control_that_fits_it_says_so():
    assert "fits the window and costs $1.10, and no strategy is cheaper" in judge(CONTROL, row("dear", 2, 2, 2)).verdict
    lossy = judge(CONTROL, row("lossy", 0.5, 0.5, 0.5, acc=0.5)).verdict
    assert "lossy costs less, but answered 50% correctly" in lossy


def test_when_nothing_qualifies_it_names_the_nearest_miss_and_what_to_sweep():
    almost = row("tool_summary_anchored", 2, 2, 2, fits=False)
    broken = row("broken", 1, 1, 1, counters={"request_lost": 1})
    result = judge(TOO_LONG, almost, broken, row("truncation", 1, 1, 1, acc=0.4))
    verdict = result.cell["verdict"]
    assert (verdict["strategy"], verdict["nearest_miss"]) == (None, "tool_summary_anchored")
    assert "sweeping --min-groups-before-repeat" in verdict["text"]
    assert verdict["next_command"].startswith("cachebench tune sim:m --strategies tool_summary_anchored")


def test_the_verdict_says_when_the_winner_is_our_own():
    assert "our own work" in judge(CONTROL, row("digest", 0.5, 0.5, 0.6)).verdict
    assert "our own work" not in judge(CONTROL, row("digest", 5, 5, 6), row("x", 0.5, 0.5, 0.6)).verdict


@pytest.mark.parametrize(("tokens", "changes"), [(1000, False), (400_000, True)])
def test_fetching_lost_content_again_is_priced_beside_the_bill(tokens, changes):
    calls = (call(input=100, output=250_000, changed_at=1), call(input=100, output=250_000))
    lossy = row("x", 1, 1, calls=calls, scored={"refetches": (Refetch(call=1, tokens=tokens),)}, **TRACES)
    result = judge(row("none", 1, 1, **TRACES), lossy)
    # One more reply, the prompt read from cache, and the content sent once and then read once.
    assert result.rows["x"]["refetch_usd"] == pytest.approx(0.25 + (100 * 0.1 + tokens * 1.1) / 1e6)
    assert (result.outcome[0], result.rows["x"]["seed_usd"]) == ("x", pytest.approx(0.5002))
    assert ("would change the verdict: no compaction would win" in result.verdict) is changes


def test_conversations_on_different_models_keep_their_own_prices():
    own = {"cell": cell(fill=None, workload={"kind": "trace", "own_prices": True})}
    result = judge([record("none", 1, **own), record("none", 2, prices=DOUBLED, **own)])
    assert (result.rows["none"]["seed_usd"], result.data["spent_usd"]) == (1.5, 3)
    assert "its own model's rates" in result.text


@pytest.mark.parametrize(("fitted", "words"), [(True, "They fitted the window"), (False, "outgrew even")])
def test_a_window_that_we_chose_is_called_squeezed(fitted, words):
    squeezed = cell(fill=None, workload={"kind": "trace", "squeezed": True, "fitted_recorded_window": fitted})
    verdict = judge(row("none", 1, 1, cell=squeezed)).verdict
    assert all(part in verdict for part in ("squeezed", words, "--context-window"))
    assert "squeezed" not in judge(row("none", 1, 1, **TRACES)).verdict


def test_a_provider_that_counts_more_tokens_is_named_as_the_cause_of_an_overflow():
    calls = (call(input=1300, prompt_tokens=1000, changed_at=1),)
    result = judge(row("none", 1, 1, calls=calls), row("x", 1, 1, calls=calls))
    assert ("SCALE" in result.rows["x"]["flags"], "--token-scale 1.3" in result.verdict) == (True, True)


def test_a_winner_on_simulated_summaries_carries_that_caveat_and_a_fallback():
    simulated = {"cell": cell(evidence="simulated", provider="sim", simulator={})}
    calls = (call(input=10, output=500_000), call(role="summarizer", input=10, output=10))
    rows = row("none", 1, 1, **simulated), row("x", 1, 1, calls=calls, **simulated), row("y", 0.7, 0.7, **simulated)
    verdict = judge(*rows).cell["verdict"]
    assert all(
        words in verdict["text"] for words in ("the simulator wrote", "the best choice is y", "cachebench trace")
    )
    assert "--sim-record-share 0.8" in verdict["worse_summarizer_command"]
