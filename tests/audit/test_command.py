import csv
import io
import json
import os
import re
import shlex
import subprocess
import sys
import tracemalloc
from itertools import pairwise
from pathlib import Path

import pytest

import cachebench
from scripts.sample_logs import write_logs
from tests.audit.logs import call, claude_code, own_agent, table
from tests.browser import opened

KEY = "sk-ant-api03-" + "Zx9" * 12
HOSTILE = '=</svg><img src=x onerror="alert(1)">\x1b[2J{{ 7 * 7 }}'


@pytest.fixture
def sample():
    Path("logs").mkdir()
    for day, project in ((0, "shop"), (9, "depot")):
        rows = [
            call(
                86_400 * day + 20 * n + 900 * (n // 15),
                20_000 + 4000 * n,
                n % 15 and 16_000 + 4000 * n,
                id=project,
                output=50,
            )
            for n in range(45 - day)
        ]
        claude_code(*rows, name=f"logs/{project}.jsonl", project=project, tool="Read")
    return "logs"


def test_the_text_says_what_was_lost_and_ends_in_a_command(cli, sample):
    result, audit = cli("audit", sample), cachebench.audit(sample)
    assert (result.code, result.err, result.out) == (0, "", str(audit))
    lines = result.out.splitlines()
    assert f"${audit.usd:.2f}" in lines[0]
    assert f"${sum(audit.lost_usd.values()):.2f}" in lines[0]
    assert all(words in result.out for words in ("Do first", "Pauses in Claude Code", "A month", "may save"))
    assert len(lines) < 100
    assert max(map(len, lines)) <= 100
    assert shlex.split(result.out[result.out.index("cachebench trace") :].replace("\\\n", "")) == shlex.split(
        audit.next_command
    )


def test_json_and_csv_have_the_same_conversations(cli, sample):
    data = json.loads(cli("audit", sample, "--format", "json").out)
    rows = list(csv.DictReader(io.StringIO(cli("audit", sample, "--format", "csv").out)))
    assert data == cachebench.audit(Path(sample)).to_dict()
    assert [(row["id"], float(row["usd"]), float(row["lost_expiry_usd"])) for row in rows] == [
        (one["id"], one["usd"], one["lost_usd"]["expiry"]) for one in data["conversations"]
    ]


def replayed(cli, command):
    result = cli(*shlex.split(command)[1:], "--no-prefect", "--format=json")
    assert result.code == 0, result.err
    [cell] = json.loads(result.out)["cells"]
    return cell, {row["strategy"]: row["run_usd"] for row in cell["rows"]}


def test_the_closing_command_tests_the_best_size_at_the_given_prices(cli):
    rows = [call(10 * n, 1500 + 300 * n, n and 1200 + 300 * n) for n in range(24)]
    audit = cachebench.audit("./" + own_agent(*rows, name="-it's a log.jsonl"), price_input=2, price_cached=1)
    assert audit.what_if[0].change == "compacting at 4,000 tokens"
    assert audit.next_command.endswith("--budget 4000")
    cell, costs = replayed(cli, audit.next_command.replace("truncation,summarization,digest", "none"))
    assert cell["context_window"] > 8400
    assert cell["prices"]["agent"]["base"]["cached"] == 1
    assert costs["none"] == pytest.approx(audit.usd, rel=0.05)


def test_the_closing_command_tests_the_other_lifetime_and_the_replay_agrees(cli):
    audit = cachebench.audit(claude_code(*(call(900 * n, 2500 + 100 * n, 0) for n in range(8))))
    hour = next(one for one in audit.what_if if one.change == "a one-hour cache")
    assert "--cache-lifetime 1h" in audit.next_command
    # The replay sees that no prefix changed, where the audit allows for some.
    written, read = 3200, sum(range(2500, 3200, 100))
    assert replayed(cli, audit.next_command)[1]["none"] == pytest.approx((4 * written + 0.2 * read) / 1e6, rel=0.05)
    assert (4 * written + 0.2 * read) / 1e6 < hour.usd < audit.usd / 2


def test_usage_without_text_gets_no_command_that_would_fail():
    rows = [call(10 * n, 5000 + 3000 * n, n and 2000 + 3000 * n) for n in range(60)]
    assert cachebench.audit(table(*rows)).next_command is None
    assert cachebench.audit("usage.csv", claude_code(*rows[:2])).next_command.startswith(
        "cachebench trace session.jsonl --strategies"
    )


def test_a_log_without_usage_is_counted_and_sent_on_to_trace(cli):
    Path("chat.json").write_text(
        json.dumps([{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yo"}])
    )
    result = cli("audit", "chat.json", "--html", "page.html")
    assert (result.code, "$" in result.out) == (0, False)
    assert all(words in result.out for words in ("unknown", "no usage for 1 call", "cachebench trace chat.json"))


def hostile_log():
    rows = [call(400 * n, 9000, 0, id=id) for id in (HOSTILE, KEY) for n in range(2)]
    return table(*rows, call(0, 10, 0, model=f"acme {KEY}", id="c"))


@pytest.mark.parametrize("format", ["table", "json", "csv"])
def test_secrets_are_masked_and_a_logs_text_stays_text(cli, format):
    result = cli("audit", hostile_log(), "--format", format, "--html", "page.html")
    for output in (result.out + result.err, Path("page.html").read_text()):
        assert "[key]" in output
        assert "Zx9" not in output
        assert "\x1b" not in output
    assert not any(cell.startswith("=") for row in csv.reader(io.StringIO(result.out)) for cell in row)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["missing.jsonl"], "missing.jsonl"),
        (["usage.csv", "--html", "usage.csv"], "--html"),
        (["usage.csv", "--html", "usage.csv/page.html"], "--html"),
        (["usage.csv", "--price-cached", "1"], "--price-input"),
        (["usage.csv", "--conversations-per-month", "0"], "--conversations-per-month"),
    ],
)
def test_bad_input_is_refused_by_name_and_harms_nothing(cli, arguments, named):
    before = Path(table(call(0, 10, 0))).read_text()
    assert cli("audit", *arguments).refused(named)
    assert Path("usage.csv").read_text() == before


def test_memory_follows_the_longest_conversation_and_not_the_folder():
    def peak(files):
        Path(str(files)).mkdir()
        for number in range(files):
            claude_code(*(call(n, 900, 0, id=f"s{number}") for n in range(40)), name=f"{files}/{number}.jsonl")
        tracemalloc.start()
        cachebench.audit(str(files))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    # Loading the price list while memory is traced would take half a minute.
    cachebench.audit(claude_code(call(0, 900, 0)))
    few, many = peak(10), peak(40)
    # What remains of a call is the key that keeps a resumed session from being billed twice.
    assert (many - few) / (30 * 40) < 250


def test_an_audit_loads_no_agent_and_no_prefect_and_draws_a_bar_on_a_terminal():
    script = """if True:
        import sys, cachebench, cachebench_cli.main
        cachebench.audit("session.jsonl")
        cachebench_cli.main.run(["audit", "session.jsonl", "--html", "page.html"])
        print({"agent_framework", "prefect", "openai", "anthropic"} & set(sys.modules))"""
    claude_code(call(0, 2000, 0))
    screen, terminal = os.openpty()
    environment = os.environ | {"TERM": "xterm"}
    done = subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=terminal, env=environment)
    assert done.stdout.endswith(b"set()\n")
    assert b"Reading logs" in os.read(screen, 65_536)
    os.close(screen), os.close(terminal)


@pytest.mark.ops
@pytest.mark.parametrize("width", [1280, 390])
def test_the_page_says_what_to_do_first_and_what_cost_most(cli, sample, width):
    long = [call(301 * n, 9000 + 10 * n, 0, id=HOSTILE, model="claude-opus-4-6") for n in range(900)]
    logs = sample, table(*long), write_logs(Path("agent"))
    cli("audit", *logs, "--html", "out/audit.html")
    audit = cachebench.audit(*logs)
    with opened("out/audit.html", width) as page:
        assert page.locator(".first .entry p").all_inner_texts() == [
            f"{number}. {one}" for number, one in enumerate(audit.do_first, 1)
        ]
        for key in ("model", "day", "project", "tool"):
            assert page.locator(f".{key} .label").first.inner_text() == audit.by[key][0].name
        assert "<img src=x" in page.locator(".conversation .label").first.inner_text()
        assert page.locator(".next pre").last.inner_text() == audit.next_command
        assert (page.locator(".timeline").count(), page.locator("img").count()) == (3, 0)
        for timeline in page.locator(".timeline").all():
            marks = [mark.bounding_box() for mark in timeline.locator(".plot .mark").all()]
            assert len(marks) == timeline.locator(".miss").count() > 0
            assert all(left["x"] + left["width"] <= right["x"] for left, right in pairwise(marks))


def test_each_caption_of_a_long_conversations_chart_is_of_a_miss_that_is_drawn():
    # The two dearest misses are next to each other, so that one bar stands for both.
    rows = [call(n, 9000 + n, 0 if n in (600, 601, 900) else 8999 + n) for n in range(1200)]
    captions = re.findall(r"Call (\d+) lost", cachebench.audit(table(*rows)).to_html())
    assert captions == ["602", "901"]
