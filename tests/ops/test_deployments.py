import re
import shutil
from datetime import timedelta

import pytest
from prefect.client.schemas.actions import GlobalConcurrencyLimitCreate, WorkPoolCreate
from prefect.client.schemas.filters import DeploymentFilter
from prefect.client.schemas.schedules import IntervalSchedule
from prefect.states import Cancelling, Scheduled

from cachebench import read_results
from deployments.stack import PREFECT
from tests.browser import browser_page
from tests.ops.conftest import SETTINGS
from tests.support import error, eventually, records

pytestmark = [pytest.mark.ops, pytest.mark.usefixtures("worker")]


def test_the_nightly_run_ships_paused_and_capped_and_each_firing_measures_afresh(stack):
    nightly = stack.client.read_deployment_by_name("benchmark/nightly")
    assert ([one.active for one in nightly.schedules], nightly.parameters["max_spend"]) == ([False], 2)
    (schedule,) = stack.client.create_deployment_schedules(
        nightly.id, [(IntervalSchedule(interval=timedelta(days=1)), True)]
    )

    def next_two():
        runs = stack.client.read_flow_runs(deployment_filter=DeploymentFilter(id={"any_": [nightly.id]}), limit=2)
        return len(runs) == 2 and runs

    runs = eventually(next_two)
    for run in runs:
        stack.client.set_flow_run_state(run.id, Scheduled(), force=True)  # Bring it forward to now.
    runs = [stack.ended(run.id) for run in runs]
    stack.client.delete_deployment_schedule(nightly.id, schedule.id)
    assert {(run.state.name, run.auto_scheduled) for run in runs} == {("Completed", True)}
    attempts = [{one.attempt for one in records(stack.folder / "results" / str(run.id))} for run in runs]
    assert [len(own) for own in attempts] == [6, 6]
    assert not set.intersection(*attempts)


def test_a_failed_check_fails_the_nightly_run(stack):
    check = {"strategy": "truncation", "min_facts_pct": 90}
    run = stack.ended(
        stack.start("benchmark/nightly", strategies="truncation", repeats=1, check=check, settings=SETTINGS)
    )
    assert (run.state.name, "(check.min_facts_pct)" in run.state.message) == ("Failed", True)
    assert (run.parameters["max_spend"], run.parameters["fills"]) == (2, [1.5])


def test_the_capability_scenarios_run_from_their_deployment(stack):
    run = stack.ended(stack.start("capabilities/on-demand", output="caps.jsonl"))
    (output,) = stack.folder.glob("home-*/cachebench-runs/caps.jsonl")
    assert (run.state.name, len(output.read_text().splitlines())) == ("Completed", 17)
    eventually(lambda: len(stack.task_runs(run.id)) == 17)


def test_bad_parameters_start_no_task(stack):
    refused = stack.prefect("deployment", "run", "benchmark/on-demand", "--param", "repeats=0")
    assert (refused.returncode, "repeats" in refused.stdout + refused.stderr) == (1, True)
    run = stack.ended(stack.start(strategies="truncaton"))
    assert (run.state.name, "did you mean truncation" in run.state.message) == ("Failed", True)
    assert stack.task_runs(run.id) == []


def test_a_retry_that_cannot_see_the_first_attempts_records_refuses_to_pay_again(stack, provider):
    provider.intercept = lambda seen: seen.number == 1 and error(400, "No.")
    run = stack.ended(stack.start_small())
    shutil.rmtree(stack.folder / "results" / str(run.id))
    provider.seen.clear()
    stack.prefect("flow-run", "retry", str(run.id))
    assert ("would pay for them again" in stack.ended(run.id, attempt=2).state.message, provider.seen) == (True, [])


def field(page, name):
    return page.get_by_text(f"{name} (Optional)", exact=True).locator("xpath=../../..")


def test_the_form_opens_short_and_lists_the_strategies(stack):
    deployment = stack.client.read_deployment_by_name("benchmark/on-demand")
    with browser_page() as page:
        page.goto(f"{stack.origin}/v2/deployments/deployment/{deployment.id}/run")
        assert "token_budget_summarize" in field(page, "strategies").inner_text()
        assert page.evaluate("document.documentElement.scrollHeight") < 2500
        field(page, "settings").get_by_role("tab", name="Settings").click()
        assert page.evaluate("document.documentElement.scrollHeight") < 5000
        field(page, "Workload").get_by_role("tab", name="Open").click()
        assert field(page, "probe_repeats").get_by_role("spinbutton").input_value() == "3"


def test_a_run_stopped_by_its_cap_is_continued_as_its_message_says_and_buys_only_what_is_missing(stack, provider):
    before = provider.totals["usd"]
    first = stack.ended(stack.start_small(max_spend=0.022, results="runs/mine"))
    cap, run_id = re.search(r"max_spend to ([\d.]+) and continue_run to ([\w-]+)", first.state.message).groups()
    (folder,) = stack.folder.glob(f"home-*/cachebench-runs/runs/mine/{run_id}")
    assert (first.state.name, 0 < len(records(folder)) < 4) == ("Failed", True)
    with browser_page() as page:
        stack.choose_in_menu(page, run_id, "Copy to new run")
        field(page, "max_spend").get_by_role("spinbutton").fill(cap)
        field(page, "continue_run").get_by_role("tab", name="str").click()
        field(page, "continue_run").get_by_role("textbox").fill(run_id)
        # A server on SQLite answers 503 while its database is locked. Prefect's clients ask again, and its UI does not.
        for _ in range(5):
            with page.expect_response("**/create_flow_run") as created:
                page.get_by_role("button", name="Submit").click()
            if created.value.status != 503:
                break
        assert created.value.ok, (created.value.text(), created.value.request.post_data)
        second = stack.ended(created.value.json()["id"])
    assert (second.state.name, [record.status for record in records(folder)]) == ("Completed", ["completed"] * 4)
    assert read_results(folder).spent_usd == pytest.approx(provider.totals["usd"] - before)


@pytest.mark.parametrize("parameters", [{"continue_run": "brave-otter"}, {"results": "memory://results"}])
def test_what_would_lose_or_repeat_paid_work_is_refused_before_the_first_call(stack, provider, parameters):
    run = stack.ended(stack.start_small(**parameters))
    assert (run.state.name, provider.seen) == ("Failed", [])
    assert next(iter(parameters.values())) in run.state.message


def test_a_pool_that_throws_each_runs_disk_away_is_refused_a_folder_of_its_own(stack, provider):
    stack.client.create_work_pool(WorkPoolCreate(name="containers", type="docker"))
    shipped = stack.client.read_deployment_by_name("benchmark/on-demand")
    stack.client.create_deployment(
        shipped.flow_id,
        "contained",
        entrypoint=shipped.entrypoint,
        pull_steps=shipped.pull_steps,
        work_pool_name="containers",
    )
    run_id = stack.start("benchmark/contained", provider="openai:m")
    with stack.process([*PREFECT, "flow-run", "execute", str(run_id)]):  # As the container would.
        assert ("A docker work pool" in stack.ended(run_id).state.message, provider.seen) == (True, [])


def test_a_global_limit_gives_each_trial_a_slot(stack, provider):
    stack.client.create_global_concurrency_limit(GlobalConcurrencyLimitCreate(name="quota", limit=1))
    run = stack.ended(stack.start_small(repeats=1, concurrency=2, settings={"concurrency_limit": "quota"}))
    keys = [seen.body["prompt_cache_key"] for seen in provider.seen]
    assert (run.state.name, len(set(keys))) == ("Completed", 2)
    assert keys == sorted(keys, key=keys.index)


@pytest.mark.parametrize("runner", ["threads", "processes", "dask"])
def test_cancelling_starts_no_new_call_and_keeps_what_was_paid_for(stack, provider, runner):
    provider.conditions = provider.conditions.model_copy(update={"latency": 0.1})
    before = provider.totals["usd"]
    run_id = stack.start_small(repeats=50, concurrency=2, runner=runner)
    eventually(lambda: len(provider.seen) > 70, timeout=240)
    stack.client.set_flow_run_state(run_id, Cancelling())
    assert stack.ended(run_id).state.name == "Cancelled"
    folder = stack.folder / "results" / str(run_id)
    stored = eventually(
        lambda: sum(len(one.calls) for one in records(folder)) >= len(provider.seen) and records(folder), 30
    )
    assert 1 <= sum(one.status == "completed" for one in stored) < 30
    assert provider.totals["usd"] > before
