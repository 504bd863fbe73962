"""--code, which writes the Python that ships the winner."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from cachebench_agent import Transport
from tests.made_records import cell, judge, row
from tests.support import SHORT, TINY
from tests.wire.support import ChatLoop

WINNING = {"strategies": "truncation", "min_correctness": 0.1, **SHORT}


def test_the_terminal_says_how_to_ship_the_winner_and_the_file_is_the_measured_agent(live):
    assert "add --code my_agent.py" in live(**WINNING, format="table").words
    shown = live(**WINNING, format="table", code="app/compacting.py").out
    assert "\n  from compacting import with_compaction\n" in shown
    python = live(**WINNING, code="app/compacting.py").cell["verdict"]["python"]
    assert Path("app/compacting.py").read_text().endswith(python)
    assert "truncation, as measured" in runpy.run_path("app/compacting.py")["build_agent"].__doc__


@pytest.mark.parametrize("name", ["mine.py", "my-agent.py", "agent.txt"])
def test_a_file_of_the_users_or_a_name_that_cannot_be_imported_is_refused_before_the_run(live, name):
    Path("mine.py").write_text("precious = True\n")
    assert live(**WINNING, code=name).refused("--code", name)
    assert (Path("mine.py").read_text(), Path("results").exists()) == ("precious = True\n", False)


def test_without_a_winner_nothing_is_written_and_it_says_so(live):
    result = live(strategies="truncation", code="my_agent.py", **TINY)
    assert ("no strategy won" in result.err, Path("my_agent.py").exists()) == (True, False)


def replayed(client, *, model="gpt-5.4", settings=None, **costs):
    settings = {"context_window": 400_000, "budget": 50_000} | (settings or {})
    traces = cell(model=model, fill=None, settings=settings, workload={"kind": "trace", "clients": [client]})
    return judge(*(row(name, usd, 1.1 * usd, 1.2 * usd, cell=traces) for name, usd in ({"none": 1} | costs).items()))


@pytest.mark.parametrize(
    ("client", "model", "said", "unsaid"),
    [
        ("langchain", "gpt-5.4", "openai.DefaultHttpxClient(transport=Transport(digest=50000))", "anthropic"),
        ("pydantic-ai", "claude-sonnet-5", "anthropic.DefaultHttpxClient(transport=Transport(digest=50000))", "openai"),
        ("codex", "gpt-5.4", "cachebench proxy --upstream https://api.openai.com --digest 50000", "Transport"),
        (
            "claude-code",
            "claude-sonnet-5",
            "ANTHROPIC_BASE_URL=http://127.0.0.1:8787 and ENABLE_TOOL_SEARCH",
            "Transport",
        ),
        ("agent-framework-dotnet", "qwen3", "--upstream YOUR_PROVIDERS_URL", "Transport"),
        ("agent-framework", "gpt-5.4", "Use digest.", "proxy"),
    ],
)
def test_the_verdict_ships_digest_the_way_that_the_recorded_client_can_take_it(client, model, said, unsaid):
    result = replayed(client, model=model, digest=0.5, truncation=0.7)
    assert (said in result.verdict, unsaid in result.verdict) == (True, False)
    assert ("truncation cannot ship outside it" in result.verdict) is (client != "agent-framework")


@pytest.mark.parametrize(
    ("others", "instead"),
    [
        ({"digest": 0.7}, "In any other agent, choose digest"),
        ({"digest": 2}, "In any other agent, do not compact"),
        ({"digest": 0.7, "settings": {"digest_fetch": True}}, "In any other agent, do not compact"),
        ({}, "add it to --strategies"),
    ],
)
def test_a_winner_that_needs_the_framework_says_what_another_agent_should_do(others, instead):
    verdict = replayed("langchain", truncation=0.5, **others).verdict
    assert verdict.startswith("Use truncation, but only in Agent Framework")
    assert (instead in verdict, "Transport(" in verdict) == (True, instead.endswith("digest"))


def test_an_sdk_loop_that_ships_as_printed_is_billed_what_was_forecast(cli, serve):
    prices = ("--price-input", 0.2, "--price-cached", 0.02, "--price-output", 1.2)
    ChatLoop(serve().url, transport=Transport(record="calls.jsonl")).inspect(12)
    flags = ("--strategies", "digest", "--context-window", 8000, "--min-correctness", 0, "--code", "mine.py", *prices)
    forecast = cli("trace", "calls.jsonl", *flags, "--no-prefect", "--format", "json").rows["digest"]["seed_usd"]
    server = serve(context_limit=8000)
    ChatLoop(server.url, transport=runpy.run_path("mine.py")["transport"]()).inspect(12)
    assert (server.totals["refused"], server.totals["usd"]) == (0, pytest.approx(forecast, rel=0.05))
    without_framework = "import sys; sys.modules['agent_framework'] = None; import mine; mine.transport()"
    subprocess.run([sys.executable, "-c", without_framework], check=True)
