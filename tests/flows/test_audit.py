import json
from pathlib import Path

import pytest

from cachebench_flows.audit import audit
from tests.flows.runs import BROKEN_DAY, CLEAN_DAY, deployed, two_days_of_logs


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    return str(two_days_of_logs(tmp_path_factory.mktemp("logs")))


def test_each_audit_is_kept_and_compared_with_the_last_and_a_new_mistake_fails_the_run_by_name(prefect, logs):
    first = deployed(prefect, audit, logs=logs, until=CLEAN_DAY, max_increase_pct=50)
    assert (first.state, "no earlier audit" in first.artifacts["audit"].data) == ("Completed", True)

    second = deployed(prefect, audit, logs=logs, until=BROKEN_DAY, max_increase_pct=50)
    assert (second.state, "over max_increase_pct 50. New: " in second.message) == ("Failed", True), second.message
    assert "instructions" in second.message
    assert second.artifacts["audit"].data.startswith("The run failed.")
    assert "The current time is" in second.artifacts["audit"].data
    assert json.loads(second.artifacts["findings"].data)[0]["new"] == "yes"
    kept = [json.loads(path.read_text()) for path in sorted(Path("results").glob("audits/*/*.json"))]
    assert [len(one["conversations"]) for one in kept] == [4, 4]
    assert kept[1]["baseline"]["change_pct"] == pytest.approx(100 * (kept[1]["usd"] / kept[0]["usd"] - 1))


def test_a_day_without_calls_is_no_failure_and_says_so(prefect, logs):
    seen = deployed(prefect, audit, logs=logs, until="2020-01-01", max_lost_pct=0)
    assert (seen.state, "no call" in seen.artifacts["audit"].data) == ("Completed", True)
    assert list(Path("results").glob("audits/*/*")) == []


@pytest.mark.parametrize(
    ("parameters", "message"), [({"until": "yesterday"}, "until takes a date"), ({"logs": "missing"}, "missing")]
)
def test_bad_parameters_are_named(prefect, logs, parameters, message):
    seen = deployed(prefect, audit, **{"logs": logs} | parameters)
    assert (seen.state, message in seen.message, "--" in seen.message) == ("Failed", True, False)
