import pytest
from prefect.client.schemas.filters import ArtifactFilter, FlowRunFilter, LogFilter
from prefect.client.schemas.sorting import FlowRunSort

from cachebench_cli.prefect_server import flush
from tests.support import COMPOSED, KEY, SMALL, error, eventually, finish, records, small_cell, spawn


class Observed:
    """The newest flow run, as Prefect's API shows it."""

    def __init__(self, client, tasks):
        flush()
        self.run = client.read_flow_runs(sort=FlowRunSort.START_TIME_DESC, limit=1)[0]
        only = {"any_": [self.run.id]}

        def ended():
            found = client.read_task_runs(flow_run_filter=FlowRunFilter(id=only))
            return len(found) == tasks and all(task.state.is_final() for task in found) and found

        self.tasks = {task.name: task for task in eventually(ended)}
        self.logs = [log.message for log in client.read_logs(LogFilter(flow_run_id=only))]
        self.artifacts = {
            one.key: one for one in client.read_artifacts(artifact_filter=ArtifactFilter(flow_run_id=only))
        }


def test_the_flow_maps_strategies_and_seeds_to_named_tasks_and_ends_in_a_summary(cli, serve, prefect):
    serve(throttle_every=30, retry_after=0)
    result = cli("live", "openai:m", *small_cell(strategies="truncation", repeats=2))
    seen = Observed(prefect, tasks=5)
    assert (result.code, seen.run.state.name, seen.run.parameters["repeats"]) == (0, "Completed", 2)
    assert set(seen.tasks) == {
        "summary",
        *(f"{name} seed {seed} at fill 1.5" for name in ("none", "truncation") for seed in (1, 2)),
    }
    assert sum("scored" in line for line in seen.logs) == 4
    assert any("throttled" in line for line in seen.logs)
    assert (seen.artifacts["progress"].data, "truncation" in seen.artifacts["table"].data) == (100, True)
    assert seen.artifacts["progress"].description.endswith(" simulated")
    assert all(words in seen.artifacts["verdict"].data for words in ("Verdict (simulated)", "were throttled"))
    assert KEY not in f"{seen.run.parameters}{seen.logs}"


def test_a_task_retries_a_passing_failure_but_not_a_lasting_one_and_the_flow_fails_with_a_summary(cli, serve, prefect):
    serve(
        outage_after=3, outage_requests=5, intercept=lambda seen: seen.number == 50 and error(400, f"Not with {KEY}.")
    )
    result = cli("live", "openai:m", *small_cell(repeats=3, concurrency=1))
    seen = Observed(prefect, tasks=4)
    states = [(task.state.name, task.run_count) for _, task in sorted(seen.tasks.items())]
    assert states == [("Completed", 2), ("Failed", 1), ("Completed", 1), ("Completed", 1)]
    assert (result.code, seen.run.state.name, result.rows["none"]["seeds"]) == (1, "Failed", 2)
    assert "none seed 2 failed" in seen.artifacts["verdict"].data
    assert KEY not in f"{seen.logs}{seen.run.state.message}{result}"


def test_one_run_can_be_a_grid_and_bad_parameters_start_no_task(prefect):
    from cachebench.errors import InputError
    from cachebench.settings.experiment import Settings
    from cachebench_flows.benchmark import benchmark

    settings = {name: value for name, value in SMALL.items() if name in Settings.model_fields}
    arguments = {"repeats": 1, "context_window": 10_000, "results": "results", "settings": settings}
    report = benchmark(strategies="truncation", fills=[0.9, 1.5], **arguments).report
    assert [(cell.cell.fill, len(cell.lines)) for cell in report.cells] == [(0.9, 2), (1.5, 2)]
    with pytest.raises(InputError, match="raise --fill"):
        benchmark(strategies=["truncation"], fills=[1.2, 0.01], **arguments)
    assert len(records()) == 4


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


def test_a_configured_server_that_is_down_is_named(monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", "http://127.0.0.1:9/api")
    result = finish(spawn("live", *small_cell(), env={"PREFECT_CLIENT_MAX_RETRIES": "0"}))
    assert (result.code, "--no-prefect" in result.err, "Traceback" in result.err) == (1, True, False)
