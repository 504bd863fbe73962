from pathlib import Path

from tests.browser import browser_page
from tests.made_records import cell, row, write
from tests.support import COMPOSED

HOSTILE = '</script></svg><img src=x onerror="alert(1)">\x00{{ 7 * 7 }}'


def test_the_report_opens_with_no_error_and_no_request_sorts_and_fits_a_phone(cli, live):
    live(strategies=f"sliding_window,{COMPOSED}", repeats=2, sweeping_question=True)
    named = {"cell": cell(model=HOSTILE, settings={HOSTILE: HOSTILE}), "facts": {HOSTILE: HOSTILE}}
    write("results/hostile.jsonl", *row("none", 1, 1, **named), *row(HOSTILE, 0.5, 0.6, **named))
    assert cli("report", "results", "--html", "out/report.html").code == 0
    with browser_page(width=375) as page:
        noticed = []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: noticed.append(str(what)))
        page.on("request", lambda request: noticed.append(request.url))
        page.goto(address := Path("out/report.html").resolve().as_uri())
        table = page.locator("section", has_text="SIMULATED").locator("table").first
        table.get_by_role("button", name="seed$").click()
        costs = table.locator("tbody td:nth-child(3)").all_inner_texts()
        table.get_by_role("button", name="seed$").click()
        assert table.locator("tbody td:nth-child(3)").all_inner_texts() == costs[::-1] == sorted(costs, reverse=True)
        assert (noticed, page.locator("img").count(), page.locator("svg").count()) == ([address], 0, 9)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        text = page.locator("body").inner_text()
    assert all(words in text for words in (f"Use {COMPOSED}", "cachebench live sim", "{{ 7 * 7 }}", "<img src=x"))


def test_plots_are_written_as_png_and_pdf(live):
    live(plots="plots")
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
