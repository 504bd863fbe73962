import itertools
import socket
import time
from pathlib import Path

import pytest

from cachebench.providers.routes import ROUTES
from tests.providers.single_call import ask
from tests.support import COMPOSED, KEY, PRICES, SHORT, TINY, error, events, records, run_cell, scores_of


def test_with_requests_spoilt_in_each_way_the_counts_match_and_the_scores_do_not_change(serve):
    serve()
    clean = run_cell("openai:m", strategies=COMPOSED, results="clean", **SHORT)
    server = serve(throttle_every=5, fail_every=7, drop_every=11, retry_after=0.001)
    run = run_cell("openai:m", strategies=COMPOSED, concurrency=1, **SHORT)
    books = server.totals
    assert sum(row["throttled"] for row in run.rows.values()) == books["throttled"] > 5
    assert sum(row["reconnected"] for row in run.rows.values()) == books["failed"] + books["dropped"]
    assert min(books["failed"], books["dropped"]) > 2
    assert {name: scores_of(row) for name, row in run.rows.items()} == {
        name: scores_of(row) for name, row in clean.rows.items()
    }
    assert run.results.spent_usd == pytest.approx(books["usd"])


def once(number, answer):
    return lambda seen: answer if seen.number == number else None


@pytest.mark.parametrize("header", [{"retry_after": "0.3"}, {"retry_after_ms": "300", "retry_after": "9999"}])
def test_the_wait_that_the_server_asks_for_is_kept_and_recorded(serve, header):
    serve(intercept=once(2, error(429, "Slow down.", **header)))
    assert run_cell("openai:m", **TINY).rows["none"]["waited_seconds"] >= 0.3


def test_a_throttle_holds_back_the_other_trials_too(serve):
    arrivals, trials = [], []

    def throttle_the_last_trial_to_start(seen):
        arrivals.append(time.monotonic())
        if (key := seen.body["prompt_cache_key"]) in trials:
            return None
        trials.append(key)
        return trials.index(key) == 2 and error(429, "Slow down.", retry_after="1")

    serve(intercept=throttle_the_last_trial_to_start, latency=0.05)
    run_cell("openai:m", repeats=3, concurrency=3, **TINY)
    assert all(sum(call.waited for call in record.calls) > 0 for record in records())
    assert max(after - before for before, after in itertools.pairwise(arrivals)) > 0.5


FAILED = {"id": "r", "object": "response", "created_at": 1, "model": "m", "status": "failed", "output": []}
LIMITED = {"code": "rate_limit_exceeded", "message": "Slow down."}
CHUNK = {"id": "c", "created": 1, "model": "m", "choices": [{"index": 0, "delta": {"content": "Half a"}}]}
ENDED_IN_ERROR = {**CHUNK, "choices": [{"index": 0, "message": {"role": "assistant"}, "finish_reason": "error"}]}


@pytest.mark.parametrize(
    ("provider", "stream", "body", "kind"),
    [
        ("openai-responses", False, {**FAILED, "error": LIMITED}, "throttled"),
        ("openai-responses", False, {**FAILED, "error": None}, "failed"),
        (
            "foundry",
            True,
            events({"type": "response.failed", "response": {**FAILED, "error": None}}, {"type": "error", **LIMITED}),
            "throttled",
        ),
        ("openrouter", False, {"error": {"code": 429, "message": "Busy."}}, "throttled"),
        ("openrouter", False, ENDED_IN_ERROR, "failed"),
        ("openrouter", True, events(CHUNK, {"error": {"code": 502, "message": "Upstream."}}), "failed"),
        ("openai", True, events(CHUNK), "failed"),
        ("openai", False, {**CHUNK, "choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 0}}, "failed"),
        ("openai", False, "OK", "unreachable"),
        ("openai", False, '{"id": "c", "choices": [{"mess', "failed"),
        (
            "anthropic",
            True,
            events({"type": "error", "error": {"type": "overloaded_error", "message": "Busy."}}),
            "throttled",
        ),
        (
            "ollama",
            True,
            '{"model": "m", "message": {"role": "assistant", "content": "a"}}\n{"error": "died"}\n',
            "failed",
        ),
    ],
)
def test_a_failure_inside_a_200_is_seen(serve, provider, stream, body, kind):
    serve(disguised=True, intercept=lambda seen: (200, body))
    assert ask(f"{provider}:m", stream=stream).outcome.kind == kind


PAGE = "<!DOCTYPE html><html><head><title>Sign in &amp; continue</title></head><body>Context window</body></html>"


@pytest.mark.parametrize("body", [PAGE, {"error": {"code": 502, "message": "Upstream."}}])
def test_a_passing_failure_inside_a_200_is_counted_and_resent(serve, body):
    server = serve(intercept=once(2, (200, body)))
    row = run_cell("openai:m", **TINY).rows["none"]
    assert (row["reconnected"], row["acc1_pct"]) == (1, 100)
    assert server.seen[1].body == server.seen[2].body


@pytest.mark.parametrize(("provider", "stream"), [("openai", False), ("anthropic", True), ("ollama", False)])
def test_a_web_page_in_place_of_the_api_stops_the_run_with_a_sentence(serve, provider, stream):
    server = serve(intercept=lambda seen: (200, PAGE))
    problem = run_cell(f"{provider}:m", stream=stream, repeats=3, concurrency=1, **TINY).results.problem
    assert 'an HTML page ("Sign in & continue")' in problem
    assert (ROUTES[provider].url_variable in problem, len(server.seen)) == (True, 5)


def test_a_request_too_large_for_the_accounts_limit_is_not_resent(live, serve):
    server = serve(intercept=once(2, error(429, "Request too large for m on tokens per min.", "rate_limit_exceeded")))
    result = live("openai:m")
    assert (result.code, len(server.seen), "over the account's limit" in result.err) == (1, 2, True)


def test_a_request_that_hangs_is_timed_out_and_resent(serve):
    serve(intercept=lambda seen: time.sleep(3) if seen.number == 2 else None)
    row = run_cell("openai:m", request_timeout=1.5, **TINY).rows["none"]
    assert (row["reconnected"], row["acc1_pct"]) == (1, 100)


@pytest.mark.parametrize(
    ("provider", "answer", "cause"),
    [
        ("openai", error(429, "Out of quota.", "insufficient_quota"), "used up"),
        ("azure", error(429, "Later.", retry_after="86400"), "86,400 s"),
        ("openrouter", error(402, "Pay."), "out of credit"),
        ("openrouter", error(404, "No endpoints found for m."), "not found"),
        ("anthropic", error(429, "Limit.", "enforced_spend_limit_reached"), "spend limit"),
        ("mistral", error(404, "No such model."), "not found"),
        ("ollama", (401, {"error": "unauthorized"}), "key or credential was refused"),
    ],
)
def test_what_no_retry_can_mend_stops_the_run(serve, provider, answer, cause):
    server = serve(intercept=lambda seen: answer)
    problem = run_cell(f"{provider}:m", repeats=2, concurrency=1, **TINY).results.problem
    assert (len(server.seen), problem.count(cause)) == (1, 1)


def test_a_stopped_run_says_why_once_keeps_the_key_to_itself_and_can_resume(live, serve):
    server = serve(intercept=lambda seen: seen.number > 5 and error(401, f"Incorrect API key provided: {KEY}."))
    stopped = live("openai:m", repeats=2, concurrency=1, **TINY)
    assert (stopped.code, len(server.seen), stopped.err.count("key or credential was refused")) == (1, 6, 1)
    assert stopped.data["spent_usd"] > 0
    stored = "".join(path.read_text() for path in Path("results").rglob("*") if path.is_file())
    assert KEY not in stopped.out + stopped.err + stored
    server.intercept = lambda seen: None
    resumed = live("openai:m", repeats=2, concurrency=1, **TINY)
    assert (resumed.code, resumed.rows["none"]["seeds"]) == (0, 2)


def test_a_bad_key_stops_the_run_even_where_the_library_swallows_it(live, serve):
    server = serve(intercept=lambda seen: seen.is_summary and error(401, "No."))
    result = live("openai:m", strategies="summarization", repeats=2, concurrency=1, **TINY)
    assert (result.code, server.seen[-1].is_summary, sum(seen.is_summary for seen in server.seen)) == (1, True, 1)
    assert [record.status for record in records(strategy="summarization")] == ["stopped"]


def test_a_summarizer_that_runs_out_of_resends_fails_the_seed_rather_than_the_strategy(live, serve):
    serve(intercept=lambda seen: seen.is_summary and error(503, "Down."))
    result = live("openai:m", strategies="summarization", trial_attempts=2, **TINY)
    row = result.rows["summarization"]
    assert (result.code, row["failed_seeds"], row["seed_usd"], row["reconnected"]) == (1, 1, None, 10)


def test_an_endpoint_that_is_not_there_stops_the_run_before_it_starts(live, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{port}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    result = live("openai:m", **PRICES)
    assert (result.code, result.err.count("\n"), "Nothing answers" in result.err) == (1, 1, True)


def test_an_endpoint_that_dies_stops_the_run(live, serve):
    def die(seen):
        server.shutdown()
        server.socket.close()

    server = serve(intercept=die, drop_every=1)
    result = live("openai:m", repeats=5, concurrency=1)
    assert (result.code, len(records())) == (1, 1)
    assert "cannot be reached" in result.err


def test_an_endpoint_that_only_fails_is_not_tried_for_every_strategy(live, serve):
    server = serve(outage_after=0)
    result = live("openai:m", strategies="all", concurrency=1, trial_attempts=1)
    assert (result.code, server.totals["requests"]) == (1, 15)
    assert "stopped answering" in result.err


def test_a_passing_failure_is_retried_from_a_cold_cache_and_its_spend_is_kept(live, serve):
    server = serve(outage_after=10, outage_requests=5)
    result = live("openai:m", **TINY)
    failed, completed = sorted(records(), key=lambda record: record.started)
    assert (result.code, failed.status, completed.status, completed.calls[4].input) == (
        0,
        "failed",
        "completed",
        failed.calls[4].input,
    )
    assert [call.cached for call in completed.calls[:10]] == [call.cached for call in failed.calls[:10]]
    assert result.data["spent_usd"] == pytest.approx(server.totals["usd"])
    assert result.data["spent_usd"] > result.rows["none"]["run_usd"]


def test_a_refused_request_fails_its_seed_without_a_retry_and_the_rest_are_ranked(live, serve):
    server = serve(intercept=once(25, error(400, "Filtered.")))
    arguments = {"repeats": 3, "concurrency": 1, **TINY}
    result = live("openai:m", **arguments)
    row = result.rows["none"]
    assert (result.code, row["seeds"], row["failed_seeds"], row["acc1_pct"], row["flags"]) == (1, 2, 1, 100, ["ERR"])
    assert result.cell["verdict"]["strategy"] == "none"
    before = len(server.seen)
    resumed = live("openai:m", **arguments)
    assert (resumed.code, resumed.rows["none"]["flags"], len(server.seen) - before) == (0, [], row["calls"])
