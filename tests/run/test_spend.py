import pytest

from cachebench.records.costs import cost_of
from tests.support import COMPOSED, PRICES, records


def test_the_cap_holds_at_concurrency_eight_and_raising_it_resumes(live, serve):
    server = serve(latency=0.01)
    arguments = {"strategies": "truncation,summarization,sliding_window", "repeats": 3, "concurrency": 8}
    stopped = live("openai:m", max_spend=0.05, **arguments)
    dearest = max(cost_of(call, record.prices).total for record in records() for call in record.calls)
    assert (stopped.code, "--max-spend" in stopped.err) == (1, True)
    assert 0.05 <= server.totals["usd"] <= 0.05 + 8 * dearest
    assert stopped.data["spent_usd"] == pytest.approx(server.totals["usd"])

    requests = server.totals["requests"]
    assert live("openai:m", max_spend=0.05, **arguments).code == 1
    assert server.totals["requests"] == requests

    resumed = live("openai:m", max_spend=5, **arguments)
    assert (resumed.code, {row["seeds"] for row in resumed.rows.values()}) == (0, {3})
    assert resumed.data["spent_usd"] == pytest.approx(server.totals["usd"])


def test_a_dry_run_calls_nothing_and_is_close_to_what_is_then_spent(live, serve, tmp_path):
    server = serve()
    arguments = {"strategies": f"sliding_window,summarization,{COMPOSED}", "repeats": 3, **PRICES}
    forecast = live("openai:gpt-5.6-luna", dry_run=True, **arguments).data
    assert (server.seen, list(tmp_path.iterdir())) == ([], [])
    live("openai:gpt-5.6-luna", **arguments)
    assert forecast["forecast_usd"] == pytest.approx(server.totals["usd"], rel=0.15)
    assert sum(row["calls"] for row in forecast["rows"]) == pytest.approx(server.totals["requests"], rel=0.05)


@pytest.mark.parametrize("format", ["table", "markdown", "csv"])
def test_a_dry_run_needs_no_key(live, format):
    result = live("anthropic:claude-sonnet-5", dry_run=True, strategies="truncation", format=format)
    assert (result.code, "truncation" in result.out) == (0, True)
