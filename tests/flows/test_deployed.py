"""What someone who runs a deployment is told."""

import json
import re
from pathlib import Path

import pytest

from cachebench.settings.experiment import Experiment, Settings
from cachebench_flows.benchmark import benchmark, parameters_for
from tests.flows.runs import CELL, SETTINGS, deployed
from tests.support import error, records


def stored(seen):
    return records(Path("results", str(seen.run.id)))


def test_progress_counts_no_failed_trial_as_done(prefect, serve):
    serve(intercept=lambda seen: error(400, "No."))
    seen = deployed(prefect, benchmark, provider="openai:m", **CELL)
    progress = seen.artifacts["progress"]
    assert (seen.state, progress.data) == ("Failed", 0)
    assert progress.description.startswith("Attempt 1: 0 of 2 done, 2 failed")


@pytest.mark.ops
def test_the_verdict_says_that_the_check_failed_and_cards_begin_with_their_attempt_and_fill(prefect):
    check = {"strategy": "none", "max_seed_usd": 0}
    seen = deployed(prefect, benchmark, **CELL | {"fills": [0.4, 0.6], "repeats": 1}, check=check)
    assert (seen.state, "(check.max_seed_usd)" in seen.message, "--max" in seen.message) == ("Failed", True, False), (
        seen.message
    )
    assert "**The run failed.** The check failed: none" in seen.artifacts["verdict"].data.split("##")[0]
    cards = [(one.key, one.description[:25]) for one in seen.all_artifacts]
    assert len(set(cards)) == len(cards) == 6
    assert ("table", "Attempt 1, fill 0.6, simu") in cards


@pytest.mark.ops
def test_continue_run_goes_on_only_from_a_run_that_measured_the_same_and_never_with_fresh(prefect, serve):
    server, cell = serve(), CELL | {"provider": "openai:m", "concurrency": 1}
    whole = deployed(prefect, benchmark, **cell | {"repeats": 1})
    capped = deployed(prefect, benchmark, **cell, max_spend=1.6 * server.totals["usd"])
    cap, run_id = re.search(r"max_spend to ([\d.]+) and continue_run to ([\w-]+)", capped.message).groups()
    opening = capped.artifacts["verdict"].data.split("##")[0]
    assert ("the spend cap" in opening, f"continue_run to {run_id}" in opening, "--" in opening) == (True, True, False)

    server.seen.clear()
    refused = deployed(prefect, benchmark, **cell | {"settings": SETTINGS | {"fresh": True}}, continue_run=run_id)
    assert "settings.fresh measures them all again" in refused.message
    assert (
        "measured something else"
        in deployed(prefect, benchmark, **cell | {"fills": [0.6]}, continue_run=run_id).message
    )
    assert (
        "has no trial in"
        in deployed(
            prefect, benchmark, **cell, continue_run=str(deployed(prefect, benchmark, strategies="nothing").run.id)
        ).message
    )
    assert (server.seen, len(stored(whole)), len(stored(capped))) == ([], 1, 1)

    rest = deployed(prefect, benchmark, **cell, continue_run=run_id, max_spend=float(cap))
    assert (rest.state, len(stored(capped))) == ("Completed", 2)
    assert "Measured earlier, and read from the results: 1 trial." in rest.artifacts["verdict"].data


@pytest.mark.ops
def test_a_run_that_its_cap_stopped_before_any_trial_can_be_continued(prefect):
    capped = deployed(prefect, benchmark, **CELL, max_spend=1e-9)
    assert deployed(prefect, benchmark, **CELL, continue_run=str(capped.run.id)).state == "Completed"


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"fills": [0.01]}, "raise fills"),
        ({"settings": {"price_cached": 1}}, "settings.price_cached needs settings.price_input"),
        ({"settings": {"prices_settings": {"price_cached": 1}}}, "settings.price_cached needs settings.price_input"),
        ({"settings": {"agnet": "harness"}}, "did you mean agent"),
        ({"settings": {"max_spend": 1}}, "give it as the parameter max_spend"),
    ],
)
def test_messages_name_parameters_and_not_flags(prefect, parameters, message):
    seen = deployed(prefect, benchmark, **parameters)
    assert (seen.state, message in seen.message, "--" in seen.message) == ("Failed", True, False), seen.message


def test_the_form_has_every_setting_under_a_heading_and_the_common_ones_first():
    schema = benchmark.parameters.model_dump_for_openapi()["properties"]
    sections = sorted(schema["settings"]["anyOf"][0]["properties"].values(), key=lambda section: section["position"])
    fields = {section["title"]: section["anyOf"][0]["properties"] for section in sections}
    assert {name for section in fields.values() for name in section} >= Settings.model_fields.keys()
    assert list(fields)[:3] == ["Agent", "Workload", "Prices, in USD per million tokens"]
    assert re.findall(r"--[a-z-]+|\$ref", json.dumps(schema["settings"])) == []


def test_a_commands_parameters_mean_its_experiment():
    from cachebench_flows.benchmark import _FORM

    experiment = Experiment.parse({"agent": "harness", "summary_options_json": '{"seed": 1}', "fill": 2, "fresh": True})
    parameters = json.loads(json.dumps(parameters_for(experiment)))
    settings, (fill,) = _FORM.values(parameters.pop("settings")), parameters.pop("fills")
    assert Experiment.parse(parameters | settings | {"fill": fill}) == experiment
