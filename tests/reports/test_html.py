import re
from pathlib import Path

import pytest

import cachebench
from cachebench.records.schema import Probe
from cachebench.reports.charts.labels import place_labels
from tests.browser import opened
from tests.made_records import call, cell, record, row, write
from tests.support import COMPOSED, SHORT, run_cell

HOSTILE = '</script></svg><img src=x onerror="alert(1)">\x00{{ 7 * 7 }}'


def write_report(cli, location="results"):
    assert cli("report", location, "--html", "out/report.html").code == 0
    return "out/report.html"


def cells_of(table, column):
    return table.locator(f"tbody td:nth-child({column})").all_inner_texts()


def show_all(story):
    while story.locator("button.more").count():
        story.locator("button.more").first.click()


@pytest.mark.ops
@pytest.mark.parametrize("width", [1280, 390])
def test_the_table_leads_with_the_winner_and_each_row_opens_the_story_that_explain_tells(cli, width):
    run_cell(strategies=f"summarization,sliding_window,{COMPOSED}", repeats=2)
    explained = cachebench.explain("results", strategy="summarization", seed=2)
    with opened(write_report(cli), width) as page:
        table, story = page.locator("table.strategies").first, page.locator(".story")
        assert page.locator(".headline").inner_text().startswith(f"Confirm {COMPOSED}")
        assert page.locator(".headline").bounding_box()["y"] < 400
        statuses = table.locator(".status")
        assert statuses.first.inner_text().startswith("leads")
        assert "below the bar of" in statuses.nth(1).inner_text()
        assert "over the window" in statuses.last.inner_text()
        assert all(box["x"] + box["width"] <= width for box in (one.bounding_box() for one in statuses.all()))
        assert table.bounding_box()["width"] <= width
        assert table.locator("tbody").nth(1).inner_text().startswith("Ruled out")
        page.wait_for_selector(".chart svg")

        table.get_by_role("link", name="summarization", exact=True).click()
        page.wait_for_selector(".story h3:focus")
        story.locator("[name=seed]").select_option("2")
        story.get_by_text(explained.opening[1]).wait_for()
        show_all(story)
        breaks = [str(one.call) for one in explained.breaks]
        assert cells_of(story.locator("[data-table=breaks]"), 1) == breaks != []
        assert [mark.get_attribute("data-call") for mark in story.locator("svg .break").all()] == breaks
        lost = story.locator("[data-table=lost_facts]")
        assert cells_of(lost, 1) == [f"call {fact.left_at_call}" for fact in explained.lost_facts] != []
        assert all(fact.value in shown for fact, shown in zip(explained.lost_facts, cells_of(lost, 3), strict=True))
        assert {"removed", "put in"} == set(cells_of(story.locator("[data-table=cuts]"), 2))
        assert story.locator(".chart svg").bounding_box()["width"] > 0.8 * width
        story.locator(".chart").press("ArrowRight")
        assert story.locator(".readout").inner_text().startswith("Call 1 (turn 1, agent)")
        assert cli(*story.locator(".explain").inner_text().split()[1:]).out == str(explained)

        table.get_by_role("button", name="cost per conversation").click()
        rising = cells_of(table, 2)
        table.get_by_role("button", name="cost per conversation").click()
        assert rising[1:] == sorted(rising[1:])
        assert cells_of(table, 2) == [rising[0], *rising[:0:-1]]


UNEVEN = (*row("none", 1, 1, 1), *row("steady", 0.5, 0.5, 0.5), *row("uneven", 1.013, 2.658, 1))


def test_a_rows_story_opens_on_the_seed_behind_its_figures_and_each_seed_says_how_it_fared(cli):
    write("results/r.jsonl", *UNEVEN)
    html = Path(write_report(cli)).read_text()
    assert re.search(r'href="#story-1-3-(\d)" aria-label="uneven"', html)[1] == "2"
    assert re.findall(r'data-of="3".*?data-label="(.*?),', html) == [
        "1: cost +1.3%",
        "2: cost +165.8%",
        "3: cost +0.0%",
    ]


@pytest.mark.ops
@pytest.mark.parametrize("width", [1280, 390])
def test_a_story_has_a_link_a_way_back_and_the_focus_and_commands_can_be_copied(cli, width):
    flagged = row("flagged", 3, 3, 3, counters={f"counter_{number}": 1 for number in range(30)})
    write("results/r.jsonl", *UNEVEN, *flagged)
    with opened(write_report(cli), width) as page:
        page.context.grant_permissions(["clipboard-read", "clipboard-write"])
        page.locator("tr", has_text="uneven").first.locator("td").nth(1).click()
        page.wait_for_selector(".story h3:focus")
        assert page.locator(".summary").inner_text().startswith("uneven, seed 2")
        page.locator("[name=seed]").select_option("3")
        page.get_by_text("uneven, seed 3").wait_for()
        link = page.locator(".story .link").evaluate("link => link.href")
        page.get_by_text("Back to the table").click()
        assert 0 <= page.locator("table.strategies").first.bounding_box()["y"] < 400

        shared = page.context.new_page()
        shared.goto(link)
        shared.wait_for_selector(".story h3:focus")
        assert shared.locator(".summary").inner_text().startswith("uneven, seed 3")
        shared.close()

        page.locator(".verdict button.copy").first.click()
        page.get_by_text("Copied").wait_for()
        assert page.evaluate("navigator.clipboard.readText()") == "cachebench explain results --strategy steady"
        page.get_by_text("Every column and flag").click()
        assert max(one.bounding_box()["height"] for one in page.locator(".wide tbody tr").all()) < 60


@pytest.mark.ops
def test_outside_text_stays_text_in_the_page(cli):
    probe = Probe(question=HOSTILE, repeat=0, combined=False, answer="", absent=("f",), cut=False, drifted=False)
    edit = call(input=10, changed_at=1, changed=HOSTILE, removed=(HOSTILE,), added=(HOSTILE,), facts_left=("f",))
    named = {"cell": cell(model=HOSTILE, settings={HOSTILE: HOSTILE}), "facts": {"f": HOSTILE}}
    told = {"calls": (call(input=10), edit), "probes": (probe,), "fact_contexts": {"f": HOSTILE}}
    write("results/r.jsonl", *row("none", 1, 1, **named), *row(HOSTILE, 1, 1, **named, **told))
    with opened(write_report(cli), 390) as page:
        page.wait_for_selector(".chart svg")
        assert page.locator("img").count() == 0
        for part in ("h2", ".name", "[data-table=breaks]", "[data-table=lost_facts]", "[data-table=cuts]"):
            assert '<img src=x onerror="alert(1)">\\x00{{ 7 * 7 }}' in page.locator(part).first.inner_text()


def test_the_page_has_no_python_or_markdown_syntax_in_its_words(cli):
    traces = cell(workload={"kind": "trace", "sizes": {"peak": 1}}, simulator={"cache": {"minimum": 1024}})
    probe = Probe(question="call 1", repeat=0, combined=False, answer="", absent=("f",), cut=False, drifted=False)
    write("results/r.jsonl", *row("none", 1, cell=traces), *row("x", 1, cell=traces, probes=(probe,), facts={"f": "v"}))
    words = re.sub(r"(?s)<(script|style)\b.*?</\1>|<[^>]+>", " ", Path(write_report(cli)).read_text())
    assert re.search(r"cache minimum\s+1024", words)
    assert "missing when needed" in words
    assert not re.search(r"[`{}]|\bNone\b", words)


def test_where_each_seed_has_its_own_facts_the_map_shows_those_that_were_lost(cli):
    agentic = {"cell": cell(workload={"kind": "agentic"})}
    probe = Probe(question="call 1", repeat=0, combined=False, answer="", absent=("b",), cut=False, drifted=False)
    seeds = [record("x", 1, facts={"a": "first"}, **agentic)]
    seeds += [record("x", 2, facts={"b": "second"}, probes=(probe,), **agentic)]
    write("results/r.jsonl", *row("none", 1, 1, **agentic), *seeds)
    survival = Path(write_report(cli)).read_text().partition("Which facts survived")[2].partition("</svg>")[0]
    assert ("#2 second" in survival, "first" in survival) == (True, False)


def test_labels_in_a_crowded_corner_cover_neither_points_nor_each_other():
    points = [(430 - index % 3, 280 + index % 2) for index in range(20)]
    labels = place_labels(points, 440, 300)
    for index, label in enumerate(labels):
        others = [*points, *((other.x, other.y) for other in labels[:index])]
        assert all(abs(label.x - x) >= 14 or abs(label.y - y) >= 11 for x, y in others)
        assert (0 < label.x < 440, 0 < label.y < 300) == (True, True)


@pytest.mark.ops
def test_plots_are_written_as_png_and_pdf(live):
    live(plots="plots", **SHORT)
    starts = {path.name: path.read_bytes()[:4] for path in Path("plots").iterdir()}
    charts = ("cost-and-facts", "calls", "facts")
    assert starts == {
        f"simulated-{chart}.{kind}": start
        for chart in charts
        for kind, start in (("png", b"\x89PNG"), ("pdf", b"%PDF"))
    }


def test_an_unwritable_report_is_found_before_the_run(live):
    Path("taken").write_text("")
    assert live(html="taken/report.html").refused("--html")
    assert not Path("results").exists()
