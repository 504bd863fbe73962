from pathlib import Path
from uuid import uuid4

import httpx
import pytest
from prefect.client.schemas.actions import GlobalConcurrencyLimitCreate

from tests.flows.runs import Observed
from tests.run.test_resume import CRASHING
from tests.support import COMPOSED, KEY, SHORT, SMALL, TINY, error, finish, records, small_cell, spawn


def test_the_flow_maps_strategies_and_seeds_to_named_tasks_and_ends_in_a_summary(cli, serve, prefect):
    serve(throttle_every=20, retry_after=0)
    result = cli("live", "openai:m", *small_cell(strategies="truncation", repeats=2, **TINY))
    seen = Observed(prefect, tasks=5)
    assert (result.code, seen.run.state.name, seen.run.parameters["repeats"]) == (0, "Completed", 2)
    assert set(seen.tasks) == {
        "summary",
        *(f"{name} seed {seed} at fill 0.4" for name in ("none", "truncation") for seed in (1, 2)),
    }
    assert sum("scored" in line for line in seen.logs) == 4
    assert any("throttled" in line for line in seen.logs)
    assert (seen.artifacts["progress"].data, "truncation" in seen.artifacts["table"].data) == (100, True)
    assert seen.artifacts["progress"].description.endswith(" simulated")
    assert all(words in seen.artifacts["verdict"].data for words in ("Verdict (simulated)", "were throttled"))
    assert seen.artifacts["verdict"].data.startswith("**Attempt 1, 4 of 4 trials done.**")
    assert KEY not in f"{seen.run.parameters}{seen.logs}"
    assert {record.run for record in records()} == {str(seen.run.id)}  # The flow planned for itself.


def test_a_task_retries_a_passing_failure_but_not_a_lasting_one_and_the_flow_fails_with_a_summary(cli, serve, prefect):
    serve(
        outage_after=3, outage_requests=5, intercept=lambda seen: seen.number == 35 and error(400, f"Not with {KEY}.")
    )
    result = cli("live", "openai:m", *small_cell(repeats=3, concurrency=1, **TINY))
    seen = Observed(prefect, tasks=4)
    states = [(task.state.name, task.run_count) for _, task in sorted(seen.tasks.items())]
    assert states == [("Completed", 2), ("Failed", 1), ("Completed", 1), ("Completed", 1)]
    assert (result.code, seen.run.state.name, result.rows["none"]["seeds"]) == (1, "Failed", 2)
    assert "none seed 2 failed" in seen.artifacts["verdict"].data
    assert KEY not in f"{seen.logs}{seen.run.state.message}{result}"


@pytest.mark.ops
def test_a_crashing_strategy_fails_its_task_once_and_says_so(cli, prefect):
    Path("crashing.py").write_text(CRASHING)
    result = cli("live", *small_cell(strategies="crashing.py:build", **TINY))
    task = Observed(prefect, tasks=3).tasks["crashing.py:build seed 1 at fill 0.4"]
    assert (result.code, task.state.name, task.run_count) == (1, "Failed", 1)
    assert all(words in task.state.message for words in ("StrategyCrashed", "no such group"))


@pytest.fixture
def failing_api(monkeypatch):
    """Answer with a 500 those of Prefect's requests that a test picks, and return the list of them."""

    def fail(picks):
        failed = []

        def refusal(request):
            if request.url.path.startswith("/api/") and picks(request.url.path):
                failed.append(request.url.path)
                return httpx.Response(500, json={"exception_message": "Internal Server Error"})
            return None

        async def send_async(transport, request, send=httpx.AsyncHTTPTransport.handle_async_request):
            return refusal(request) or await send(transport, request)

        def send_sync(transport, request, send=httpx.HTTPTransport.handle_request):
            return refusal(request) or send(transport, request)

        monkeypatch.setattr(httpx.AsyncHTTPTransport, "handle_async_request", send_async)
        monkeypatch.setattr(httpx.HTTPTransport, "handle_request", send_sync)
        return failed

    return fail


@pytest.mark.ops
@pytest.mark.parametrize("failing", ["/artifacts", "/renew", "/decrement", "all once trials have begun"])
def test_a_failing_api_costs_no_trial_and_no_summary(cli, serve, prefect, failing_api, monkeypatch, failing):
    monkeypatch.setattr("prefect.concurrency._leases._RENEWAL_MAX_ATTEMPTS", 1)
    server, limit = serve(latency=0.01), f"quota-{uuid4().hex}"
    prefect.create_global_concurrency_limit(GlobalConcurrencyLimitCreate(name=limit, limit=2))
    failed = failing_api(lambda path: failing in path or (failing.startswith("all") and server.seen))
    result = cli("live", "openai:m", *small_cell(concurrency_limit=limit, **TINY))
    assert (bool(failed), result.code, [record.status for record in records()]) == (True, 0, ["completed"])
    assert result.data["spent_usd"] == pytest.approx(server.totals["usd"])


@pytest.mark.ops
def test_an_api_that_fails_before_the_first_trial_is_named(cli, prefect, failing_api):
    failing_api(lambda path: "/flow_runs" in path)
    result = cli("live", *small_cell(**TINY))
    assert (result.code, "Prefect could not start the run" in result.err, records()) == (1, True, [])


@pytest.mark.ops
def test_a_global_limit_that_does_not_exist_stops_the_run(cli, prefect):
    result = cli("live", *small_cell(concurrency_limit="missing", repeats=9, **TINY))
    assert (result.code, "no global concurrency limit 'missing'" in result.err, records()) == (1, True, [])


@pytest.mark.ops
def test_one_run_can_be_a_grid_and_bad_parameters_start_no_task(prefect):
    from cachebench.errors import InputError
    from cachebench.settings.experiment import Settings
    from cachebench_flows.benchmark import benchmark

    settings = {name: value for name, value in (SMALL | SHORT).items() if name in Settings.model_fields}
    arguments = {"repeats": 1, "context_window": 10_000, "results": "results", "settings": settings}
    report = benchmark(strategies="truncation", fills=[0.9, 1.5], **arguments).report
    assert [(cell.cell.fill, len(cell.rows)) for cell in report.cells] == [(0.9, 2), (1.5, 2)]
    with pytest.raises(InputError, match="raise --fill"):
        benchmark(strategies=["truncation"], fills=[1.2, 0.01], **arguments)
    assert len(records()) == 4


@pytest.mark.ops
def test_the_published_cell_over_http_matches_the_servers_books(cli, serve, prefect):
    server = serve(tokenizer="tiktoken", sim_reply_tokens=384)
    published = """--agent harness --context-window 120000 --fill 1.5 --probe-repeats 1 --tokenizer tiktoken
        --assumed-reply-tokens 384 --answer-max-tokens 12000 --record-max-tokens 2048 --price-input 0.20
        --price-cached 0.02 --price-output 1.20 --repeats 1 --results results --format json"""
    result = cli("live", "openai:gpt-5.6-luna", *published.split(), "--strategies", f"sliding_window,{COMPOSED}")
    calls = [call for record in records() for call in record.calls]
    for kind in ("input", "cached", "output"):
        assert sum(getattr(call, kind) for call in calls) == server.totals[f"{kind}_tokens"]
    assert result.data["spent_usd"] == pytest.approx(server.totals["usd"], rel=1e-12)
    assert (result.rows["none"]["dq_pct"], result.rows["none"]["seed_hit_pct"]) == (100, pytest.approx(96.2, abs=0.5))
    assert (result.rows["sliding_window"]["facts_kept"], result.cell["verdict"]["strategy"]) == (8, COMPOSED)


@pytest.mark.ops
def test_a_configured_server_that_is_down_is_named(monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", "http://127.0.0.1:9/api")
    result = finish(spawn("live", *small_cell(), env={"PREFECT_CLIENT_MAX_RETRIES": "0"}))
    assert (result.code, "--no-prefect" in result.err, "Traceback" in result.err) == (1, True, False)
