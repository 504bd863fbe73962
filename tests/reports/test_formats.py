import csv
import io
import re

import pytest
from markdown_it import MarkdownIt

from cachebench.analysis.flags import FLAGS
from tests.made_records import cell, record, row, write
from tests.support import PRICES

HOSTILE = "=cmd|<img src=x onerror=alert(1)>[a](b) *c* `d` \x1b[2J\n# e"


@pytest.fixture
def twenty(live, serve):
    serve(throttle_every=40, retry_after=0, rewrite=lambda document: document["usage"].pop("prompt_tokens_details"))
    return live("openai:m", strategies="all", format="table", **PRICES)


def test_the_table_fits_100_columns_is_marked_and_explains_only_its_own_flags(cli, twenty):
    table, _, rest = twenty.out.partition("\nDQ ")
    shown = set(re.findall(r"\b[A-Z]{2,}\b", table)) & FLAGS.keys()
    assert max(map(len, twenty.out.splitlines())) <= 100
    assert twenty.out.startswith("SIMULATED")
    assert {"DQ", "NOCACHE", "THROTTLED"} <= shown == set(re.findall(r"^[A-Z]{2,}(?=  )", "DQ " + rest, re.MULTILINE))
    wide = cli("report", "results", "--wide").out
    assert all(word in wide and word not in twenty.out for word in ("probe$", "nofetch", "FORCED:"))


def test_json_has_the_promised_keys(live):
    result = live()
    assert {"evidence", "model", "context_window", "fill"} <= result.cell.keys()
    assert {"strategy", "supported", "text"} <= result.cell["verdict"].keys()
    promised = """strategy seeds failed_seeds seed_usd probe_usd run_usd summarizer_usd seed_hit_pct facts_kept
        facts_total acc1_pct acc2_pct dq_pct throttled reconnected flags"""
    assert set(promised.split()) <= result.rows["none"].keys()


def test_csv_has_the_figures_of_json(cli, live):
    expected = live(strategies="truncation").rows
    for line in csv.DictReader(io.StringIO(cli("report", "results", "--format", "csv").out)):
        assert (line["evidence"], float(line["seed_usd"])) == ("simulated", expected.pop(line["strategy"])["seed_usd"])
    assert not expected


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
