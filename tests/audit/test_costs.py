from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import cachebench
from tests.audit.logs import CLAUDE, GPT, call, claude_code, table

CACHE_COLUMNS = ("cached_tokens", "written_tokens", "written_1h_tokens")


def audit(*rows, without=(), **settings):
    return cachebench.audit(table(*rows, without=without), **settings)


def lost(result):
    return {cause: usd for cause, usd in result.lost_usd.items() if usd}


def test_the_bill_is_split_into_reads_writes_fresh_input_and_output():
    result = audit(
        call(0, 100_000, 0, output=1000), call(10, 130_000, 100_000, written_tokens=20_000, written_1h_tokens=5000)
    )
    assert result.spent_usd == pytest.approx(
        {"reads": 0.02, "writes": 0.25 + 0.0375 + 0.02, "fresh": 0.02, "output": 0.01}
    )
    assert (result.usd, result.conversations[0].usd) == pytest.approx((0.3575, 0.3575))
    assert lost(result) == {}


def test_json_has_each_conversations_tokens():
    data = audit(call(0, 9000, 0, hour=True, output=7), call(9, 3000, 0, compacted=1), call(0, 50, 0, id="b")).to_dict()
    assert {"usd", "predicted_usd", "lost_usd", "what_if"} <= data.keys()
    assert list(data["lost_usd"]) == ["expiry", "compaction", "model_switch", "prefix_change", "unexplained"]
    first, second = data["conversations"]
    expected = {"file": "usage.csv", "models": [CLAUDE], "calls": 2, "input_tokens": 12_000, "cached_tokens": 0}
    expected |= {"written_tokens": 12_000, "written_1h_tokens": 9000, "output_tokens": 7, "compactions": 1}
    assert {key: first[key] for key in expected} == expected
    assert (first["id"], second["id"], second["calls"]) == ("a", "b", 1)


@pytest.mark.parametrize(
    ("second", "cause", "usd"),
    [
        (call(301, 110_000, 0), "expiry", 0.23),
        (call(301, 110_000, 20_000), "expiry", 0.184),
        (call(299, 110_000, 0), "unexplained", 0.23),
        (call(10, 90_000, 10_000, compacted=1), "compaction", (80_000 * 2.5 - 90_000 * 0.2) / 1e6),
        (call(10, 110_000, 0, model="claude-opus-4-6"), "model_switch", 0.575),
        (call(10, 90_000, 40_000), "prefix_change", 0.115),
    ],
)
def test_a_miss_costs_the_write_less_the_read_and_has_one_cause(second, cause, usd):
    result = audit(call(0, 100_000, 0), second)
    assert lost(result) == pytest.approx({cause: usd})
    assert [(miss.call, miss.cause, miss.lost_usd) for miss in result.misses] == [(2, cause, pytest.approx(usd))]


def test_a_read_rounded_to_blocks_and_a_prompt_below_the_minimum_are_no_misses():
    rounded = [call(0, 10_100, 0, model=GPT), call(5, 11_000, 9984, model=GPT)]
    assert audit(*rounded, call(0, 900, 0, id="b"), call(5, 1000, 0, id="b")).misses == []


def test_a_side_call_to_another_model_does_not_hide_a_later_miss():
    result = audit(call(0, 100_000, 0), call(5, 300, 0, model="claude-haiku-4-5"), call(400, 101_000, 0))
    assert lost(result) == pytest.approx({"expiry": 0.23})


def test_a_one_hour_cache_in_a_claude_code_log_has_its_model_its_write_price_and_no_false_expiry():
    rows = call(0, 10_000, 0, hour=True), call(1200, 12_000, 10_000, hour=True), call(2400, 13_000, 0, hour=True)
    result = cachebench.audit(claude_code(*rows))
    assert result.conversations[0].models == [CLAUDE]
    assert result.usd == pytest.approx((25_000 * 4 + 10_000 * 0.2) / 1e6)
    assert list(lost(result)) == ["unexplained"]


def test_each_call_has_the_price_of_its_date_and_of_its_own_size():
    def luna(day, tokens):
        return call(0, tokens, tokens, model="gpt-5.6-luna", id=f"{day}{tokens}", timestamp=f"2026-07-{day}T12:00:00Z")

    result = audit(luna(29, 100_000), luna(30, 100_000), luna(30, 272_000), luna(30, 300_000))
    assert [one.usd for one in result.conversations] == pytest.approx([0.01, 0.002, 0.00544, 0.012])


def test_an_unknown_models_tokens_are_counted_and_its_dollars_unknown():
    unknown = call(0, 5000, 0, model="acme-1", id="b", output=9)
    alone, mixed = audit(unknown), audit(unknown, call(0, 100_000, 0))
    assert (alone.usd, alone.predicted_usd, alone.lost_usd["expiry"], alone.what_if) == (None, None, None, [])
    assert (alone.conversations[0].input_tokens, alone.unknown_models) == (5000, ["acme-1"])
    assert "$" not in str(alone)
    assert "--model-price acme-1=" in str(alone)
    assert [one.usd for one in mixed.conversations] == [None, pytest.approx(0.25)]
    assert "at least $0.250," in str(mixed)


def test_price_flags_price_an_unknown_model_and_a_family_predicts_it():
    rows = call(0, 6400, 0, model="acme-1"), call(5, 8000, 6400, model="acme-1", output=100)
    flags = {"price_input": 1, "price_cached": 0.1, "price_output": 4}
    priced = audit(*rows, **flags)
    assert (priced.usd, priced.predicted_usd) == (pytest.approx(0.00904), None)
    assert "--sim-cache" in priced.notes[0]
    assert audit(*rows, **flags, sim_cache="vllm").predicted_usd == pytest.approx(0.00904)
    assert "--price-cached" in audit(*rows, price_input=1).notes[-1]


def test_without_cache_counts_the_bill_is_predicted_for_the_cache_that_was_named():
    rows = call(0, 2000, 0), call(0, 100_000, 2000), call(1200, 100_000, 0)
    short, long = (audit(*rows, without=CACHE_COLUMNS, sim_cache_lifetime=seconds) for seconds in (None, 3600))
    assert (short.usd, short.conversations[0].usd, short.conversations[0].cached_tokens) == (None, None, None)
    assert (short.basis, short.predicted_usd) == ("predicted", pytest.approx(0.5004))
    assert long.predicted_usd == pytest.approx(0.4004 + 0.02)
    assert "Predicted" in str(short)
    assert "--sim-cache-lifetime 3600" in short.notes[0]


def test_the_prediction_uses_no_cache_count():
    rows = call(0, 40_000, 0), call(30, 50_000, 0), call(900, 60_000, 50_000), call(910, 45_000, 9000)
    assert audit(*rows).predicted_usd == pytest.approx(audit(*rows, without=CACHE_COLUMNS).predicted_usd)


def test_predicted_dollars_are_never_added_to_recorded_ones():
    blind = table(call(0, 2000, 0, id="b"), name="blind.csv", without=CACHE_COLUMNS)
    result = cachebench.audit(table(call(0, 100_000, 0)), blind)
    assert result.usd == pytest.approx(sum(result.spent_usd.values())) == pytest.approx(0.25)
    assert "1 conversation, predicted at $0.0050" in result.notes[0]


def test_a_month_comes_from_a_week_of_dates_or_from_a_stated_volume():
    def days_apart(days, **settings):
        return audit(call(0, 100_000, 0), call(days * 86_400, 100_000, 0, id="b"), **settings)

    assert days_apart(6).monthly_usd is None
    assert days_apart(10).monthly_usd == pytest.approx(1.5)
    stated = days_apart(10, conversations_per_month=1000)
    assert stated.monthly_usd == pytest.approx(250)
    assert [one.monthly_saving_usd for one in stated.what_if] == pytest.approx(
        [500 * one.saving_usd for one in stated.what_if]
    )


def test_calls_without_times_show_no_pause_and_say_so():
    result = audit(call(None, 9000, 0), call(None, 9000, 0), without=["timestamp"])
    assert list(lost(result)) == ["unexplained"]
    assert (result.days, "Without times" in str(result)) == (None, True)


steps = st.tuples(
    st.sampled_from([1, 280, 400, 5000]),
    st.integers(1, 400_000),
    st.floats(0, 1),
    st.sampled_from([CLAUDE, "claude-sonnet-4-5", GPT, "gemini-3-pro-preview"]),
    st.booleans(),
    st.booleans(),
)


@given(st.lists(steps, min_size=1, max_size=8))
def test_the_figures_add_up_whatever_the_calls(steps):
    rows, at = [], 0
    for idle, tokens, share, model, hour, compacted in steps:
        at += idle
        rows.append(call(at, tokens, int(tokens * share), model=model, hour=hour, compacted=int(compacted)))
    result = audit(*rows)
    assert result.conversations[0].usd == pytest.approx(result.usd)
    assert sum(miss.lost_usd for miss in result.misses) == pytest.approx(sum(result.lost_usd.values()))
    assert 0 <= sum(result.lost_usd.values()) <= result.spent_usd["writes"] + result.spent_usd["fresh"] + 1e-9
    assert min(result.spent_usd.values()) >= 0
    assert all(one.usd > 0 for one in result.what_if)
    assert [one.usd for one in result.what_if] == sorted(one.usd for one in result.what_if)
    assert str(result)


@pytest.mark.parametrize("names", [("a.jsonl", "b.jsonl"), ("b.jsonl", "a.jsonl")])
def test_the_pause_before_a_resumed_session_is_found_whichever_file_is_read_first(names):
    first, resumed = map(Path, names)
    lines = Path(claude_code(call(0, 10_000, 0), call(7200, 11_000, 0))).read_text().splitlines(keepends=True)
    first.write_text("".join(lines[:2]))
    resumed.write_text("".join(lines))
    result = cachebench.audit("a.jsonl", "b.jsonl")
    assert sum(one.calls for one in result.conversations) == 2
    assert lost(result) == {"expiry": pytest.approx(10_000 * (2.5 - 0.2) / 1e6)}
