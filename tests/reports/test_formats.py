import csv
import io
import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from cachebench.analysis.report import build_report
from cachebench.records.journal import Spend
from cachebench.reports.data import as_data
from cachebench.reports.flags import FLAGS
from cachebench.reports.outline import render_text
from tests.made_records import call, cell, judge, record, row, write

HOSTILE = "=cmd|<img src=x onerror=alert(1)>[a](b) *c* `d` \x1b[2J\n# e"


@pytest.fixture
def crowded(cli):
    """Long names, many flags and every optional column."""
    blind = (call(input=10, output=9, cached=None, changed_at=1), call(outcome="throttled"))
    scored = {"passages_total": 4, "passages_kept": 1, "refetches": [{"call": 1, "tokens": 5}]}
    counters = {"forced_calls": 2, "fallbacks_used": 1, "request_lost": 1, "ignored_forced_calls": 1}
    write(
        "r.jsonl",
        *row("none", 1, 1, fits=False),
        *row("tool_and_user_summary_anchored", 1, 1, calls=blind, scored=scored, counters=counters, acc=0.5),
        *row("lossy", 0.1, 0.1, acc=0.5),
        *row("second", 3, 3),
        *row("best", 2, 2),
    )
    return lambda *flags: cli("report", "r.jsonl", *flags).out


def test_the_table_fits_100_columns_and_needs_no_legend(crowded):
    plain = crowded()
    assert max(map(len, plain.splitlines())) <= 100
    assert plain.startswith("LIVE")
    assert set(re.findall(r"\b[A-Z]{2,}\b", plain)) & FLAGS.keys() == set()
    assert not re.search(r"seed|acc1|\bcontrol\b|\bfill\b", plain.partition("\nNext")[0])
    assert re.search(r"\nbest +\$2.00 +\+100.0% +100% +100% +- +yes\n", plain)
    assert re.search(r"\nnone +\$1.00 +- +100% +100% +- +no\n", plain)


def test_the_wide_table_has_every_column_and_explains_only_its_own_flags(crowded):
    table, _, rest = crowded("--wide").partition("\nseeds ")
    shown = set(re.findall(r"\b[A-Z]{2,}\b", table)) & FLAGS.keys()
    assert {"DQ", "NOCACHE", "THROTTLED"} <= shown == set(re.findall(r"^[A-Z]{2,}(?=  )", rest, re.MULTILINE))
    assert all(word in table for word in ("seed$", "probe$", "nofetch", "FORCED:"))


def test_a_small_loss_is_not_rounded_to_nothing():
    assert re.search(r"\nx .* 99% +99% +yes", judge(row("none", 1), row("x", 0.5, acc=0.998)).text)


@pytest.mark.parametrize("format", ["table", "markdown"])
def test_the_table_leads_with_the_winner_states_the_bar_and_gives_reasons(crowded, format):
    words = " ".join(crowded("--format", format).split())
    bar, _, table = words.partition("The cheapest one wins.")
    assert "must fit the window and answer 90% correctly" in bar
    order = ["winner", "second", "forgets too much", "current request", "ruled out: does not fit"]
    assert [table.index(word) for word in order] == sorted(table.index(word) for word in order)


def test_json_has_the_promised_keys():
    result = judge(row("none", 1))
    assert {"evidence", "model", "context_window", "fill"} <= result.cell.keys()
    assert {"strategy", "supported", "text"} <= result.cell["verdict"].keys()
    promised = """strategy seeds failed_seeds seed_usd probe_usd run_usd summarizer_usd seed_hit_pct facts_kept
        facts_total acc1_pct acc2_pct dq_pct throttled reconnected flags eligible reasons passages_kept_pct"""
    assert set(promised.split()) <= result.rows["none"].keys()


def test_csv_has_the_figures_and_reasons_of_json(crowded):
    expected = json.loads(crowded("--format", "json"))["cells"][0]["rows"]
    lines = list(csv.DictReader(io.StringIO(crowded("--format", "csv"))))
    assert [(float(one["seed_usd"]), one["eligible"], one["reasons"]) for one in lines] == [
        (one["seed_usd"], str(one["eligible"]), "; ".join(one["reasons"])) for one in expected
    ]
    assert [one["recommended"] for one in lines] == ["True", *["False"] * 4]


def test_cells_with_one_title_are_told_apart_by_what_differs():
    cells = cell(id="a", settings={"keep_last_groups": 2}), cell(id="b", settings={"keep_last_groups": 6})
    text = judge(*(row("none", 1, cell=one) for one in cells)).text
    assert re.findall(r"filled to 50%, (\S+), 1 conversation", text) == ["keep-last-groups=2", "keep-last-groups=6"]


def test_money_billed_without_a_record_is_counted_once():
    kept = record()
    killed = replace(Spend.of(kept), attempt="killed", usd=0.25)
    report = build_report(lambda: [kept], billed=[Spend.of(kept), killed, killed])
    assert (as_data(report)["spent_usd"], as_data(report)["other_spent_usd"]) == (1.25, 0.25)
    assert "Spent $1.25, of which $0.250" in render_text(report)


@pytest.mark.parametrize("format", ["table", "json", "markdown"])
def test_a_secret_in_a_record_of_the_first_format_is_masked(cli, format):
    key = "sk-proj-" + "a1B2c3D4" * 5
    edit = (call(input=10), call(input=10, changed_at=1, changed=f"message 1: {key}"))
    old = {"format": 1, "cell": cell(endpoint=f"http://127.0.0.1/v1?key={key}")}
    write("r.jsonl", record("x", calls=edit, **old), record("x", 2, status="failed", error=f"bad key {key}", **old))
    printed = [
        cli(*command, "r.jsonl", "--format", format).out for command in (["report"], ["explain", "--strategy=x"])
    ]
    assert ("bad key" in printed[0], "message 1" in printed[1], key in "".join(printed)) == (True, True, False)


@pytest.fixture
def hostile(cli):
    named = {"cell": cell(model=HOSTILE)}
    failed = record("none", 3, status="failed", error=HOSTILE, **named)
    write("r.jsonl", *row("none", 1, 1, **named), *row(HOSTILE, 0.5, 0.5, **named), failed)
    return lambda format: cli("report", "r.jsonl", "--format", format).out


def test_outside_text_stays_text_in_the_terminal(hostile):
    assert "\x1b" not in hostile("table")
    assert "\n# e" not in hostile("table")


def test_outside_text_stays_text_in_markdown(hostile):
    html = MarkdownIt("commonmark").enable("table").render(hostile("markdown"))
    assert not re.search(r"<(img|a |em>c|h1|code>d)", html)
    assert html.count("<td") == 2 * len(re.findall("<th[ >]", html))
    assert "=cmd|&lt;img src=x onerror=alert(1)&gt;[a](b) *c* `d`" in html


def test_outside_text_is_no_formula_in_csv(hostile):
    lines = list(csv.DictReader(io.StringIO(hostile("csv"))))
    assert [line["model"][:5] for line in lines] == ["'=cmd"] * 2


def test_a_whole_record_with_text_after_it_is_not_called_torn(cli):
    Path("r.jsonl").write_text(f"{record().to_line()}\n{record('x').to_line()},\n")
    assert "line 2: skipped, since ',' follows the record" in cli("report", "r.jsonl").err
