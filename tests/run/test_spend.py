"""The cap, claims and the journal. Each test holds our dollars against the server's books."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from cachebench import benchmark, read_results
from cachebench.records.costs import cost_of
from cachebench.records.journal import Claims, Journal, Spend
from cachebench.records.store import Store
from cachebench.run import budget, claims
from cachebench.run.plan import plan_cell, warnings_about
from cachebench.settings.experiment import Experiment
from tests.support import COMPOSED, PRICES, SHORT, SMALL, TINY, records, run_cell

FOUR_TRIALS = {"strategies": "truncation", "repeats": 2, **TINY, **PRICES}
SETTINGS = {name: value for name, value in SMALL.items() if name != "format"}


def cap_named(problem):
    return float(re.search(r"The rest needs --max-spend ([\d.]+\d)", problem)[1])


@pytest.mark.parametrize(
    "provider",
    [
        pytest.param({"disguised": True, "sim_reply_tokens": 200, "token_scale": 1.5}, id="wordier than forecast"),
        pytest.param({}, id="as forecast", marks=pytest.mark.ops),
        pytest.param({"disguised": True, "sim_cache_minimum": 10**6}, id="without a cache", marks=pytest.mark.ops),
    ],
)
def test_a_cap_raised_in_steps_puts_the_money_into_trials_that_finish(serve, provider):
    server = serve(**provider)
    run_cell("openai:m", results="uncapped", **FOUR_TRIALS | {"repeats": 1})
    before = server.totals["usd"]
    cost = 2 * before
    for step in (1, 2, 3, 4):
        results = run_cell("openai:m", max_spend=1.3 * cost * step / 4, **FOUR_TRIALS).results
        assert results.spent_usd == pytest.approx(server.totals["usd"] - before)
        assert results.spent_usd <= 1.3 * cost * step / 4
    assert (results.problem, [record.status for record in records()]) == (None, ["completed"] * 4)


def test_a_stopped_run_names_a_cap_that_is_enough_and_not_much_more(live, serve):
    server = serve()
    stopped = live("openai:m", max_spend=0.004, **FOUR_TRIALS)
    assert (stopped.code, 0 < len(records()) < 4) == (1, True)
    requests = server.totals["requests"]
    assert (live("openai:m", max_spend=0.004, **FOUR_TRIALS).code, server.totals["requests"]) == (1, requests)
    assert live("openai:m", max_spend=cap_named(stopped.err), **FOUR_TRIALS).code == 0
    assert cap_named(stopped.err) < 1.25 * server.totals["usd"]


@pytest.mark.parametrize("times", [2, 40])
def test_a_provider_far_dearer_than_forecast_is_cut_off_at_the_cap_or_before(serve, times):
    def overcharge(document):
        document["usage"]["completion_tokens"] += times * 100

    serve(disguised=True, rewrite=overcharge, latency=0.05)
    results = run_cell("openai:m", max_spend=0.004, concurrency=8, **FOUR_TRIALS).results
    (cut,) = records()
    dearest = max(cost_of(call, cut.prices).total for call in cut.calls)
    assert (cut.status, results.spent_usd <= 0.004 + dearest) == ("stopped", True)
    assert cap_named(results.problem) > 4 * results.spent_usd


def test_a_cap_that_is_far_away_costs_no_forecast_and_no_concurrency(serve, monkeypatch):
    monkeypatch.delattr(budget, "forecast_trial")
    server = serve(latency=0.01)
    assert run_cell("openai:m", max_spend=5, **FOUR_TRIALS).results.problem is None
    keys = [seen.body["prompt_cache_key"] for seen in server.seen]
    assert len(set(keys[: len(keys) // 2])) == 4


def test_a_simulated_run_forecasts_only_a_few_trials_however_many_it_leaves(monkeypatch):
    forecasts, forecast_trial = [], budget.forecast_trial
    monkeypatch.setattr(budget, "forecast_trial", lambda *trial: forecasts.append(trial) or forecast_trial(*trial))
    problem = run_cell(strategies="all", repeats=50, max_spend=1e-6, **TINY | {"fill": 0.4}).results.problem
    assert cap_named(problem) > 1
    assert len(forecasts) <= 25


@pytest.mark.parametrize("results", ["results", "r.jsonl", pytest.param("memory://shared", marks=pytest.mark.ops)])
def test_two_runs_at_once_buy_each_trial_once(serve, results):
    server = serve(latency=0.01)
    settings = SETTINGS | FOUR_TRIALS | {"results": results, "max_spend": 5, "concurrency": 2}
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: benchmark("openai:m", **settings), range(2)))
    assert [(run.problem, run.spent_usd) for run in runs] == [(None, pytest.approx(server.totals["usd"]))] * 2
    assert (len(records(results)), len({record.run for record in records(results)})) == (4, 2)


def test_two_runs_of_different_cells_share_one_cap(serve):
    server = serve(latency=0.01)
    settings = SETTINGS | FOUR_TRIALS | {"max_spend": 0.01}
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda fill: benchmark("openai:m", **settings | {"fill": fill}), (0.35, 0.4)))
    assert 0.005 < server.totals["usd"] <= 0.01
    assert {record.status for record in records()} == {"completed"}
    assert any("on other trials in the same results" in (run.problem or "") for run in runs)


def test_simulated_dollars_do_not_use_up_a_real_cap(serve):
    server = serve(disguised=True)
    run_cell(**TINY, price_input=1000)
    results = run_cell("openai:m", max_spend=0.01, **TINY, **PRICES).results
    assert (results.problem, results.spent_usd) == (None, pytest.approx(server.totals["usd"]))


def test_the_claim_of_a_run_on_another_machine_is_respected_until_it_lapses_and_its_spend_counts():
    (trial,) = plan_cell(Experiment.parse(SETTINGS | TINY), "here").trials
    journal, lapses = Journal(Store("results")), time.time() + 1
    journal.write_claims(
        Claims("away", "away", ("simulated",), lapses - claims.LAPSE_SECONDS, (trial,), 0, None, False)
    )
    journal.write_spend(Spend("killed", "away", trial.cell, "simulated", *trial[1:], calls=3, usd=0.5))
    results = run_cell(**TINY).results
    (record,) = records()
    assert record.started.timestamp() >= lapses
    assert [results.spent_usd, read_results("results").spent_usd] == [pytest.approx(0.5 + Spend.of(record).usd)] * 2


def test_an_attempt_that_is_both_journalled_and_recorded_counts_once():
    spent = run_cell(**TINY).results.spent_usd
    Journal(Store("results")).write_spend(Spend.of(records()[0]))
    assert [run_cell(**TINY).results.spent_usd, read_results("results").spent_usd] == [pytest.approx(spent)] * 2


def test_a_dry_run_calls_nothing_prices_what_is_missing_and_is_close_to_what_is_then_spent(live, serve, tmp_path):
    server = serve()
    arguments = {"strategies": f"summarization,{COMPOSED}", **SHORT, **PRICES}
    whole = live("openai:m", dry_run=True, repeats=2, **arguments).data
    assert (server.seen, list(tmp_path.iterdir())) == ([], [])
    live("openai:m", **arguments)
    assert whole["forecast_usd"] / 2 == pytest.approx(server.totals["usd"], rel=0.15)
    assert sum(row["calls"] for row in whole["rows"]) / 2 == pytest.approx(server.totals["requests"], rel=0.05)
    assert live("openai:m", dry_run=True, **arguments).data["forecast_usd"] == 0
    rest = live("openai:m", dry_run=True, repeats=2, **arguments).data
    assert rest["forecast_usd"] == pytest.approx(whole["forecast_usd"] / 2, rel=0.1)
    assert (rest["stored_trials"], rest["stored_usd"]) == (3, pytest.approx(server.totals["usd"]))


@pytest.mark.parametrize(
    ("provider", "waits", "warned"), [("openai:m", False, 1), ("openai:m", True, 0), ("sim", False, 0)]
)
def test_a_live_agentic_run_says_when_its_pauses_are_not_waited_for(provider, waits, warned):
    experiment = Experiment.parse({"provider": provider, "workload": "agentic", "wait_for_pauses": waits, **PRICES})
    warnings = warnings_about(plan_cell(experiment, "run", offline=True))
    assert sum("pauses are not waited for" in warning for warning in warnings) == warned


@pytest.mark.parametrize("format", ["table", "markdown", "csv"])
def test_a_dry_run_needs_no_key(live, format):
    result = live("anthropic:claude-sonnet-5", dry_run=True, format=format, **TINY | {"fill": 0.7})
    assert (result.code, "none" in result.out) == (0, True)
