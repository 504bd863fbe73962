"""The nightly watch, as a worker runs it on a bucket."""

import subprocess
import sys

import pytest

from tests.browser import browser_page
from tests.flows.runs import BROKEN_DAY, CLEAN_DAY, two_days_of_logs
from tests.support import error, eventually, records

pytestmark = [pytest.mark.ops, pytest.mark.usefixtures("worker")]

LOGS = "s3://results/logs"


@pytest.fixture(scope="module", autouse=True)
def _logs_in_the_bucket(stack, tmp_path_factory):
    folder = two_days_of_logs(tmp_path_factory.mktemp("logs"))
    upload = f"import s3fs; s3fs.S3FileSystem().put({str(folder)!r}, {LOGS!r}, recursive=True)"
    subprocess.run([sys.executable, "-c", upload], env=stack.env, check=True)


def test_the_audit_fails_on_the_day_that_a_mistake_appears_and_names_it_in_the_ui(stack):
    for name in ("audit/nightly", "trace/nightly"):
        assert [one.active for one in stack.client.read_deployment_by_name(name).schedules] == [False]
    clean, broken = (
        stack.ended(stack.start("audit/nightly", logs=LOGS, results="s3://results/watch", until=day))
        for day in (CLEAN_DAY, BROKEN_DAY)
    )
    assert (clean.state.name, broken.state.name) == ("Completed", "Failed")
    assert all(words in broken.state.message for words in ("max_lost_pct", "max_increase_pct", "New: ", "instructions"))
    with browser_page() as page:
        page.goto(f"{stack.origin}/v2/artifacts/artifact/{stack.artifacts(broken.id, 'audit')[0].id}")
        shown = ("The run failed. Compared with s3://results/watch/audits/", "was: The current time is")
        eventually(lambda: all(words in page.locator("main").inner_text() for words in shown))


def test_a_replay_with_a_failed_trial_is_retried_from_the_ui_and_runs_only_that_trial(stack, provider):
    provider.intercept = lambda seen: error(503, "Down.")
    settings = {"summarizer_provider": "openai:m", "trial_attempts": 1, "retry_delay": 0.001}
    one_conversation = {"logs": LOGS, "until": f"{CLEAN_DAY}T10:00", "budget": 4000}
    run_id = stack.start("trace/nightly", strategies="truncation,summarization", settings=settings, **one_conversation)
    first, folder = stack.ended(run_id), stack.folder / "results" / str(run_id)
    assert (first.state.name, "1 of 3 trials failed" in first.state.message) == ("Failed", True), first.state.message
    before = {record.attempt for record in records(folder)}

    provider.intercept = lambda seen: None
    with browser_page() as page:
        stack.choose_in_menu(page, run_id, "Retry")
        page.get_by_role("button", name="Retry").click()
        assert stack.ended(run_id, attempt=2).state.name == "Completed"
    assert [record.strategy for record in records(folder) if record.attempt not in before] == ["summarization"]
    assert eventually(lambda: stack.artifacts(run_id, "verdict")[1:])[0].data.startswith("**Attempt 2, 3 of 3")
