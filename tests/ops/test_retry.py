import pytest

from tests.browser import browser_page
from tests.support import error, eventually, finish, spawn

pytestmark = pytest.mark.ops


def outage_for(trials):
    """Fail the attempts that are the `trials`th to call."""
    keys = []

    def intercept(seen):
        if (key := seen.body["prompt_cache_key"]) not in keys:
            keys.append(key)
        return keys.index(key) + 1 in trials and len(seen.body["messages"]) > 6 and error(503, "Down.")

    return intercept


def is_left_of(one, other):
    """An element has no box while Prefect's page draws it again."""
    left, right = one.bounding_box(), other.bounding_box()
    return left and right and left["x"] + left["width"] <= right["x"]


def test_retry_in_the_ui_on_another_worker_runs_only_the_failed_seeds(stack, provider):
    provider.intercept = outage_for({2, 3, 5, 6})
    with stack.worker():
        run_id = stack.start_small(results="s3://results/night", concurrency=1, settings={"trial_attempts": 2})
        first = stack.ended(run_id)
    assert (first.state.name, "2 of 4 trials failed" in first.state.message) == ("Failed", True)
    assert "truncation seed 1 and 1 more failed" in stack.artifacts(run_id, "verdict")[0].data

    provider.intercept, before = lambda seen: None, provider.totals["requests"]
    provider.seen.clear()
    with stack.worker(), browser_page() as page:
        stack.choose_in_menu(page, run_id, "Retry")
        page.get_by_role("button", name="Retry").click()
        assert stack.ended(run_id, attempt=2).state.name == "Completed"
        verdicts = stack.artifacts(run_id, "verdict")
        page.goto(f"{stack.origin}/v2/artifacts/artifact/{verdicts[1].id}")
        eventually(lambda: is_left_of(page.get_by_role("table"), page.get_by_text("Start time")), timeout=60)

    report = finish(spawn("report", f"s3://results/night/{run_id}", "--format", "json", env=stack.env))
    assert [(row["seeds"], row["failed_seeds"]) for row in report.rows.values()] == [(2, 0), (2, 0)]
    assert len({seen.body["prompt_cache_key"] for seen in provider.seen}) == 2
    assert provider.totals["requests"] - before == 2 * report.rows["truncation"]["calls"]
    assert [one.data.split(".")[0] for one in verdicts] == [f"**Attempt {n}, {2 * n} of 4 trials done" for n in (1, 2)]
    assert "more failed" not in verdicts[1].data
    assert stack.artifacts(run_id, "chart")[-1].data.startswith("data:image/svg+xml")
