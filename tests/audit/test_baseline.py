import json
import shlex
from datetime import UTC, date, datetime
from pathlib import Path

import pytest

import cachebench
from scripts.sample_logs import write_logs
from tests.audit.logs import START, call, table

DAY = 86_400


def conversations(name, *sizes):
    return table(*(call(0, size, 0, id=f"c{n}") for n, size in enumerate(sizes)), name=name)


def test_the_samples_fix_saves_what_its_audit_promised_and_the_closing_command_shows_it(cli):
    log = write_logs(Path("logs"))
    before = cachebench.audit("logs")
    [finding] = before.findings
    assert str(finding).startswith("Line 2 of the instructions holds a time that changes on every turn.")
    log.write_text(log.read_text() + write_logs(Path("fixed"), fixed=True).read_text())

    result = cli(*shlex.split(before.next_steps[0].command)[1:], "--format", "json")
    baseline = json.loads(result.out)["baseline"]
    assert baseline["change_pct"] == pytest.approx(-finding.share_pct, rel=0.02)
    assert baseline["interval_pct"][0] < baseline["change_pct"] < baseline["interval_pct"][1] < 0
    assert ([one["where"] for one in baseline["gone_findings"]], baseline["new_findings"]) == (["line 2"], [])
    assert "New: Line 2" in str(cachebench.audit("fixed/../logs", until="2026-09-04", baseline="fixed"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_stored_audit_is_as_good_a_baseline_as_its_logs(cli, encoding):
    old = table(call(0, 9000, 0), call(900, 9000, 0), name="old.csv")
    Path("before.txt").write_text(cli("audit", old, "--format", "json").out, encoding=encoding)
    new = conversations("new.csv", 9000)
    from_json, from_logs = (cachebench.audit(new, baseline=baseline).baseline for baseline in ("before.txt", old))
    assert from_json == from_logs
    assert (from_json.change_pct, from_json.call_change_pct) == pytest.approx((-50, 0))
    assert ([one.kind for one in from_json.gone_findings], from_json.interval_pct) == (["expiry"], None)


def test_an_audit_of_the_first_release_makes_no_finding_new_and_a_torn_one_is_refused(cli):
    log = table(call(0, 9000, 0), call(900, 9000, 0))
    stored = cachebench.audit(log).to_dict()
    del stored["findings"]
    Path("old.json").write_text(text := json.dumps(stored))
    assert cachebench.audit(log, baseline="old.json").baseline.new_findings == []
    Path("old.json").write_text(text[:-20])
    assert cli("audit", log, "--baseline", "old.json").refused("not a whole audit")


def test_the_interval_covers_no_change_when_the_difference_is_within_the_noise():
    old = conversations("old.csv", 2000, 9000, 4000, 20_000, 5000)
    baseline = cachebench.audit(conversations("new.csv", 3000, 22_000, 4000, 9000, 6000), baseline=old).baseline
    assert baseline.change_pct == pytest.approx(10)
    assert baseline.interval_pct[0] < 0 < baseline.interval_pct[1]


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        (["--baseline", "old.csv", "--max-increase-pct", "20"], 0),
        (["--baseline", "old.csv", "--max-increase-pct", "19"], 1),
        (["--max-lost-pct", "47"], 0),
        (["--max-lost-pct", "45"], 1),
    ],
)
def test_a_limit_fails_a_build(cli, flags, code):
    conversations("old.csv", 10_000)
    result = cli("audit", table(call(0, 6000, 0), call(900, 6000, 0)), *flags)
    assert (result.code, flags[-2] in result.err, "Failed" in result.out) == (code, bool(code), bool(code))


@pytest.mark.parametrize(
    ("period", "calls"),
    [
        ({"since": "2026-09-02"}, 2),
        ({"until": "2026-09-02"}, 2),
        ({"since": date(2026, 9, 2), "until": date(2026, 9, 2)}, 1),
        ({"until": "2026-09-02T09:00"}, 1),
        ({"since": "2026-09-02T10:30+02:00"}, 2),
    ],
)
def test_a_period_keeps_its_calls_and_the_pause_before_them(period, calls):
    audit = cachebench.audit(table(*(call(DAY * n, 10_000, 0) for n in range(3))), **period)
    assert (audit.conversations[0].calls, audit.usd) == (calls, pytest.approx(0.025 * calls))
    assert len(audit.misses) == calls - ("since" not in period)


@pytest.mark.parametrize("order", [1, -1], ids=["undated last", "undated first"])
def test_calls_without_a_time_are_counted_as_left_out_of_a_period(order):
    logs = table(call(0, 2000, 0), name="a.csv"), table(call(None, 2000, 0, id="b"), name="b.csv")
    assert "since they have no time (1)" in cachebench.audit(*logs[::order], since="2026-01-01").notes[-1]


def test_an_age_counts_back_from_now():
    now = (datetime.now(UTC) - START).total_seconds()
    log = table(call(now - 3 * DAY, 2000, 0), call(now - 3600, 2000, 0))
    assert [cachebench.audit(log, since=age).conversations[0].calls for age in ("24h", "1w")] == [1, 2]


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--since", "last tuesday"], "--since takes a date"),
        (["--since", "2026-09-03", "--until", "2026-09-01"], "is not before"),
        (["--since", "2027-01-01"], "no call since 2027-01-01"),
        (["--max-increase-pct", "5"], "--baseline"),
        (["--baseline", "missing.json"], "missing.json"),
    ],
)
def test_a_bad_period_or_baseline_is_refused_by_name(cli, flags, named):
    assert cli("audit", table(call(0, 2000, 0)), *flags).refused(named)


def test_a_period_with_no_priced_call_is_refused_by_its_date(cli):
    log = table(call(0, 2000, 0), call(2 * DAY, 2000, 0, model="unheard-of"))
    assert cli("audit", log, "--since", "2026-09-02", "--baseline", log).refused("no priced call since 2026-09-02")


def test_a_comparison_says_which_conversations_its_means_are_over():
    new = table(call(0, 9000, 0), call(0, 9000, 0, id="b", model="unheard-of"))
    said = " ".join(str(cachebench.audit(new, baseline=conversations("old.csv", 2000, 4000))).split())
    assert "means over 1 conversation, and 2 before." in said
    assert "no known cost is left out" in said


def test_one_file_is_the_baseline_for_a_new_file(cli):
    before, after = write_logs(Path("logs")), write_logs(Path("fixed"), fixed=True)
    command = cachebench.audit(before).next_steps[0].command.replace("NEW_LOG", str(after))
    assert json.loads(cli(*shlex.split(command)[1:], "--format", "json").out)["baseline"]["change_pct"] < -50
