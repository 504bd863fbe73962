from datetime import UTC, datetime

import pytest

import cachebench
from cachebench.records.schema import Probe
from tests.made_records import call, cell, judge, record, row

CONTROL = row("none", 1, 1, 1, 1)


def cheap(**fields):
    return row("x", 0.5, 0.5, 0.5, 0.5, **fields)


def ended(seeds, **fields):
    return [record("x", seed, **fields) for seed in seeds]


def passages(kept):
    return {"passages_total": 10, "passages_kept": kept}


@pytest.mark.parametrize(
    ("records", "reason", "flag"),
    [
        (cheap(acc=0.5), "answered 50% correctly, below the bar of 90%", None),
        (cheap(acc=0.8999), "answered 89.99% correctly, below the bar of 90%", None),
        (cheap(fits=False), "was over the window on 100% of conversations (4 of 4)", "DQ"),
        (cheap()[:3] + ended([4], status="overflowed"), "over the window on 25%", "OVERFLOW"),
        (cheap()[:3] + ended([4], status="crashed", error="boom"), "crashed on 1 of 4 conversations", "CRASH"),
        (cheap() + ended([4], status="crashed", error="boom"), "crashed on 1 of 4 conversations", "CRASH"),
        (ended([1, 2, 3, 4], status="crashed", error="boom"), "crashed on 4 of 4 conversations", "CRASH"),
        (cheap()[:1] + ended([2, 3, 4], status="stopped"), "only 1 of 4 conversations", "PARTIAL"),
        (cheap()[:1] + ended([2, 3, 4], status="failed", error="503"), "only 1 of 4 conversations", "ERR"),
        (cheap(counters={"instructions_lost": 2}), "instructions", "LOSTINSTR:2"),
        (cheap(counters={"request_lost": 1}), "current request", "LOSTREQUEST:1"),
        (cheap(counters={"unread_result_lost": 1}), "not yet read", "LOSTRESULT:1"),
        (cheap(counters={"unpaired_tool_calls": 1}), "parted a tool call", "ORPHAN:1"),
        (cheap(counters={"summaries_refused": 3}), "summaries failed", "S3"),
        (cheap(nofetch=2), "fewer lookups", "FETCH"),
        (cheap(scored=passages(5), min_passages_pct=80), "kept 50% of the passages, below the bar of 80%", None),
    ],
    ids=lambda value: value[-24:] if isinstance(value, str) else "",
)
def test_the_report_and_check_refuse_a_row_for_the_same_reason(records, reason, flag):
    result = judge(CONTROL, records)
    judged = result.rows["x"]
    assert (result.outcome[0], list(result.rows), judged["eligible"]) == ("none", ["none", "x"], False)
    assert reason in judged["reasons"][0]
    assert flag is None or flag in judged["flags"]
    checked = cachebench.check("r.jsonl", strategy="x")
    assert not checked.passed
    assert reason.removeprefix("only ").removesuffix(" conversations") in str(checked)


@pytest.mark.parametrize(
    ("error", "last_outcome", "crashed"),
    [
        ("IndexError: list index out of range (mine.py, line 4)", "ok", True),
        ("Unlucky (mine.py, line 4)", "ok", True),
        ("ValueError: no groups are left", "ok", True),
        ("building it raised TypeError: missing argument", "ok", True),
        ("openai:m kept failing (503)", "failed", False),
        ("openai:m kept failing (timed out) (mine.py, line 4)", "failed", False),
        ("openai:m reported no usage, so its cost cannot be known", "ok", False),
    ],
)
def test_in_the_first_format_a_crash_is_told_from_a_providers_failure(error, last_outcome, crashed):
    failed = ended([4], status="failed", format=1, error=error, calls=(call(outcome=last_outcome),))
    result = judge(CONTROL, cheap(format=1)[:3], failed)
    judged = result.rows["x"]
    assert (judged["seeds"], judged["failed_seeds"], judged["crashed_seeds"]) == (3, 1, int(crashed))
    assert result.outcome[0] == ("none" if crashed else "x")


def test_a_cheaper_row_that_only_lacks_seeds_leaves_the_winner_unsupported():
    result = judge(CONTROL, cheap()[:1])
    assert (result.outcome, "x may be cheaper" in result.verdict) == (("none", False), True)
    assert judge(CONTROL, row("x", 3)).outcome == ("none", True)


def test_a_row_that_never_acted_cannot_win_but_does_no_harm():
    unchanged = (call(input=10, output=400_000),)
    result = judge(CONTROL, cheap(calls=unchanged))
    assert (result.outcome[0], result.rows["x"]["flags"], "no strategy changed a prompt" in result.verdict) == (
        "none",
        ["IDLE"],
        True,
    )
    checked = cachebench.check("r.jsonl", strategy="x")
    assert (checked.passed, [one.name for one in checked.findings if one.doubtful]) == (True, ["never_acted"])


@pytest.mark.parametrize(
    ("counter", "flag"), [("changed_on_arrival", "ONARRIVAL:2"), ("results_clipped", "SHORTENED:2")]
)
def test_a_change_made_before_content_is_first_sent_is_a_change(counter, flag):
    result = judge(CONTROL, cheap(calls=(call(input=10, output=400_000),), counters={counter: 2}))
    assert (result.outcome, result.rows["x"]["flags"]) == (("x", True), [flag])


def test_passages_stand_beside_facts_and_have_a_bar_only_if_one_is_set():
    rows = CONTROL, cheap(scored=passages(6) | {"facts_bare": 50, "facts_kept": 48})
    result = judge(*rows)
    assert [result.rows["x"][key] for key in ("passages_kept_pct", "facts_bare", "facts_kept")] == [60, 50, 48]
    assert (result.rows["none"]["passages_kept_pct"], result.outcome[0]) == (None, "x")
    assert "--min-passages-pct" in result.verdict
    assert [judge(*rows, min_passages_pct=bar).outcome[0] for bar in (60, 61)] == ["x", "none"]
    assert [cachebench.check("r.jsonl", strategy="x", min_passages_pct=bar).passed for bar in (60, 61)] == [True, False]
    assert not cachebench.check("r.jsonl", strategy="none", min_passages_pct=1).passed


FILTERED = Probe(
    question="q", repeat=0, combined=False, answer="", absent=(), cut=False, drifted=False, unfinished="filtered"
)
EDIT = call(input=10, output=400_000, changed_at=1)


@pytest.mark.parametrize(
    ("fields", "flag", "advice"),
    [
        ({"probes": (FILTERED,)}, "UNFINISHED", "filtered"),
        ({"calls": (EDIT, call(role="summarizer", input=5, cut=True))}, "SUMMARYCUT", "--summary-max-tokens"),
        ({"calls": (EDIT, call(input=10, cut=True))}, "REPLYCUT", "--max-output-tokens"),
        ({"calls": (EDIT, call(input=10, cached=None, estimated=True))}, "ESTIMATED", "our own count"),
        ({"dropped_options": ("reasoning",)}, "NO:reasoning", "dropped or turned off"),
        ({"counters": {"summary_unrecognised": 1}}, "UNRECOGNISED:1", "request for a summary"),
    ],
)
def test_what_blurs_a_figure_is_flagged_and_explained_but_excludes_nothing(cli, fields, flag, advice):
    result = judge(CONTROL, cheap(**fields))
    assert (flag in result.rows["x"]["flags"], result.rows["x"]["eligible"]) == (True, True)
    assert advice in cli("report", "r.jsonl", "--wide").words
    puts_the_winner_in_doubt = flag in ("REPLYCUT", "ESTIMATED", "UNRECOGNISED:1")
    assert (advice in result.verdict) is puts_the_winner_in_doubt
    assert result.outcome[1] is (flag != "ESTIMATED")


def test_a_cut_summary_is_named_as_a_possible_cause_of_forgetting():
    cut = cheap(acc=0.2, calls=(EDIT, call(role="summarizer", input=5, cut=True)))
    assert "x had summaries cut at their cap: raise --summary-max-tokens" in judge(CONTROL, cut).verdict


def test_a_new_strategys_counter_is_shown_without_being_declared():
    judged = judge(CONTROL, cheap(counters={"pages_folded": 7})).rows["x"]
    assert (judged["flags"], judged["counters"]) == (["pages_folded:7"], {"pages_folded": 7})


def test_revisions_of_a_strategy_never_pool():
    revised = row("x", 0.8, 0.8, strategy_source="rev2", started=datetime(2026, 6, 1, tzinfo=UTC))
    costs = {name: one["seed_usd"] for name, one in judge(CONTROL, cheap(), revised).rows.items()}
    assert costs == pytest.approx({"x@rev1": 0.5, "x": 0.8, "none": 1})
    assert judge(CONTROL, cheap(), revised).outcome[0] == "x"
    assert cachebench.explain("r.jsonl", strategy="x@rev1").run_usd == 0.5


def test_a_saving_under_the_workloads_minimum_is_not_worth_a_change():
    advised = {"cell": cell(workload={"kind": "replay", "min_saving": 0.05})}
    result = judge(row("none", 1, 1, **advised), row("x", 0.98, 0.98, **advised))
    assert (result.outcome[0], result.rows["x"]["reasons"][0][:8]) == ("none", "saved 2%")
