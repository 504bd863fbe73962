import pytest

from tests.browser import browser_page
from tests.support import error, finish, spawn

pytestmark = pytest.mark.ops


def outage_for(trials):
    """Fail the attempts that are the `trials`th to call."""
    keys = []

    def intercept(seen):
        if (key := seen.body["prompt_cache_key"]) not in keys:
            keys.append(key)
        return keys.index(key) + 1 in trials and len(seen.body["messages"]) > 6 and error(503, "Down.")

    return intercept


def test_retry_in_the_ui_on_another_worker_runs_only_the_failed_seeds(stack, provider):
    provider.intercept = outage_for({2, 3, 5, 6})
    with stack.worker():
        run_id = stack.start_small(results="s3://results/night", concurrency=1, settings={"trial_attempts": 2})
        first = stack.ended(run_id)
    assert (first.state.name, "2 of 4 trials failed" in first.state.message) == ("Failed", True)
    assert "truncation seed 1 and 1 more failed" in stack.artifacts(run_id)["verdict"]

    provider.intercept, before = lambda seen: None, provider.totals["requests"]
    provider.seen.clear()
    with stack.worker(), browser_page() as page:
        page.goto(f"{stack.origin}/v2/runs/flow-run/{run_id}")
        page.locator("main button[aria-haspopup=menu]").first.click()
        page.get_by_role("menuitem", name="Retry").click()
        page.get_by_role("button", name="Retry").click()
        assert stack.ended(run_id, attempt=2).state.name == "Completed"

    report = finish(spawn("report", f"s3://results/night/{run_id}", "--format", "json", env=stack.env))
    assert [(row["seeds"], row["failed_seeds"]) for row in report.rows.values()] == [(2, 0), (2, 0)]
    assert len({seen.body["prompt_cache_key"] for seen in provider.seen}) == 2
    assert provider.totals["requests"] - before == 2 * report.rows["truncation"]["calls"]
    assert "ERR" not in stack.artifacts(run_id)["verdict"]
    assert stack.artifacts(run_id)["chart"].startswith("data:image/svg+xml")
