import pytest

import cachebench
from cachebench.pricing.rates import Prices, Rates, Tier
from tests.made_records import call, cell, record, row, write


@pytest.mark.parametrize(
    ("flags", "code", "mention"),
    [
        ("--min-facts-pct 80 --max-seed-usd 2", 0, "ok"),
        ("--min-facts-pct 81", 1, "keeps 80.0% of the facts"),
        ("--max-seed-usd 1.9", 1, "costs $2.0000"),
        ("--min-hit-pct 1", 1, "reads 0.0% from cache"),
    ],
)
def test_a_limit_that_is_missed_fails_with_its_reason(cli, flags, code, mention):
    result = cli(
        "check",
        write("r.jsonl", *row("my_way", 1, 3, acc=0.8)),
        "--strategy",
        "My-Way",
        "--min-correctness",
        0.8,
        *flags.split(),
    )
    assert (result.code, mention in result.out) == (code, True)


@pytest.mark.parametrize(
    ("odd", "mention"),
    [
        (record("s", 2, fits=False), "over the window on 50%"),
        (record("s", 2, status="failed"), "1 that failed"),
        (record("s", 2, calls=(call(input=5, cached=None),)), "do not have that figure"),
    ],
)
def test_an_overflow_a_failed_seed_or_an_unknown_figure_fails(cli, odd, mention):
    result = cli("check", write("r.jsonl", record("s"), odd), "--strategy", "s", "--min-hit-pct", 0)
    assert (result.code, mention in result.out) == (1, True)


def test_a_run_that_was_not_finished_fails_however_good_its_seeds_are():
    write("r.jsonl", *row("none", 1, 1, 1), *row("s", 0.5, 0.5), record("s", 3, status="stopped"))
    result = cachebench.check("r.jsonl", strategy="s")
    assert (bool(result), [(one.name, one.value, one.limit) for one in result.findings if not one.passed]) == (
        False,
        [("complete", 2, 3)],
    )


def test_the_bar_of_the_run_holds_unless_the_check_says_how_much_may_be_forgotten():
    write("r.jsonl", *row("none", 1, 1), *row("s", 0.5, 0.5, acc=0.6))
    settings = [{}, {"min_facts_pct": 50}, {"baseline": "r.jsonl"}, {"min_facts_pct": 50, "min_correctness": 0.7}]
    assert [cachebench.check("r.jsonl", strategy="s", **one).passed for one in settings] == [False, True, True, False]


def test_each_cell_is_checked_and_named_by_what_sets_it_apart():
    write("r.jsonl", *row("s", 1), *row("s", 1, fits=False, cell=cell(id="full", fill=0.9)))
    (failed,) = (one for one in cachebench.check("r.jsonl", strategy="s").findings if not one.passed)
    assert (failed.cell, failed.name, "filled to 90%" in failed.text) == ("full", "over_window", True)


def test_losing_passages_is_a_regression():
    for name, kept in (("then", 9), ("now", 5)):
        write(f"{name}.jsonl", *row("s", 1, 2, scored={"passages_total": 10, "passages_kept": kept}))
    findings = cachebench.check("now.jsonl", strategy="s", baseline="then.jsonl").findings
    assert [(one.name, one.value) for one in findings if not one.passed] == [("baseline_passages", -40)]


DEARER = Prices(agent=Rates(source="today", base=Tier(input=5, cached=1, output=5)))


@pytest.mark.parametrize(
    ("today", "code"),
    [
        (row("s", 1.2, 2.41, 3.6), 1),
        (row("s", 1, 2, 3, acc=0.9), 1),
        (row("s", 1.3, 1.8, 3.2), 0),
        (row("s", 0.5, 1, 1.5), 0),
        (row("s", 1, 2, 3, prices=DEARER), 0),
    ],
    ids=["dearer", "forgetful", "noise", "cheaper", "new-prices"],
)
def test_only_a_significant_regression_against_another_library_version_fails(cli, today, code):
    write("then.jsonl", *row("s", 1, 2, 3, cell=cell(id="old", versions={"maf-compaction": "0.8.0"})))
    assert cli("check", write("now.jsonl", *today), "--strategy", "s", "--baseline", "then.jsonl").code == code


def test_a_fall_that_the_seeds_cannot_confirm_passes_with_a_warning(cli):
    write("then.jsonl", *row("s", 1, 2))
    write("now.jsonl", record("s", 1, usd=1, acc=0.8), record("s", 2, usd=2, acc=0.6))
    result = cli("check", "now.jsonl", "--strategy", "s", "--baseline", "then.jsonl", "--min-facts-pct", 0.9)
    assert (result.code, result.out.splitlines()[-1][:4], "for 90%, give 90" in result.err) == (0, "WARN", True)
    assert "-30.0 points on the baseline (95% interval -100.0 to +97.1)" in result.out


def test_what_cannot_be_compared_is_bad_input(cli):
    write("now.jsonl", *row("s", 1, 2))
    assert cli("check", "now.jsonl", "--strategy", "t").refused("one of s")
    for baseline, mention in ((row("s", 1, 2, cell=cell(fill=0.9)), "workload"), (row("s", 1), "two seeds")):
        assert cli("check", "now.jsonl", "--strategy", "s", "--baseline", write("then.jsonl", *baseline)).refused(
            mention
        )
