import asyncio
import json
from pathlib import Path

import pytest

import cachebench
from cachebench.command_lines import as_flags
from tests.support import ROOT, SHORT, SMALL

SETTINGS = {name: value for name, value in (SMALL | SHORT).items() if name != "format"}
CHAT = ROOT / "examples/support-chat.json"
FIRST_RELEASE = {
    *("CachebenchError", "InputError", "Results", "Row", "StrategyContext", "Table"),
    *("benchmark", "read_results"),
}


def test_the_public_names_are_these_and_all_exist():
    added = {"Audit", "CheckResult", "ExplainResult", "TuneResult", "audit", "check", "explain", "trace", "tune"}
    assert set(cachebench.__all__) == FIRST_RELEASE | added
    assert all(getattr(cachebench, name).__name__ == name for name in cachebench.__all__)


def test_every_public_name_is_documented():
    page = (ROOT / "docs/reference/python.md").read_text()
    assert [name for name in cachebench.__all__ if f"`{name}`" not in page and f"`{name}(" not in page] == []


def test_a_benchmark_gives_the_table_that_its_records_give():
    results = cachebench.benchmark(**SETTINGS | {"strategies": ["truncation"], "results": Path("here"), "fill": 0.9})
    (table,) = results.tables
    assert (table.evidence, table.recommended) == ("simulated", "none")
    assert [(row.strategy, row.eligible, bool(row.reasons)) for row in table.rows] == [
        ("none", True, False),
        ("truncation", False, True),
    ]
    assert cachebench.read_results("here").tables[0].rows == table.rows
    assert ("VERDICT" in str(results), results.to_dict()["spent_usd"]) == (True, results.spent_usd)
    assert "truncation" in results.to_html()


def test_tune_gives_what_the_command_prints(cli):
    flags = {"strategies": "digest", "context_window": 3000, "results": "results"}
    found = cachebench.tune(CHAT, sweep={"max_output_tokens": [200, 400]}, **flags)
    printed = cli("tune", CHAT, "--sweep=max-output-tokens=200,400", *as_flags(flags), "--no-prefect", "--format=json")
    (choice,) = found.choices
    assert choice.strategy is not None
    assert [choice.text] == [one["text"] for one in printed.data["choices"]]
    assert found.to_dict()["candidates"] == printed.data["candidates"]
    assert choice.python.splitlines()[-1] in str(found)
    assert "def with_compaction" in found.to_html()


def test_every_job_runs_where_an_event_loop_is_running():
    usage = {"prompt_tokens": 2000, "completion_tokens": 10}
    reply = {"choices": [{"message": {"role": "assistant", "content": "Hi."}}], "usage": usage}
    request = {"model": "gpt-5.6-luna", "messages": [{"role": "user", "content": "Hello."}]}
    Path("log.jsonl").write_text(json.dumps({"request": request, "response": reply}) + "\n")

    async def notebook():
        assert cachebench.audit("log.jsonl").conversations[0].input_tokens == 2000
        traced = cachebench.trace(CHAT, strategies="truncation", fact="ACC-20931", results="traced")
        assert {row.strategy for row in traced.tables[0].rows} == {"none", "truncation"}
        assert cachebench.tune(CHAT, strategies="truncation").choices
        cachebench.benchmark(**SETTINGS | {"strategies": "truncation"})
        assert not cachebench.check("results", strategy="truncation", min_facts_pct=99)
        assert cachebench.explain("results", strategy="truncation").lost_facts

    asyncio.run(notebook())


@pytest.mark.parametrize(
    ("call", "mention"),
    [
        (lambda: cachebench.benchmark(repeats=0), "--repeats"),
        (lambda: cachebench.benchmark(repeets=2), "repeats"),
        (lambda: cachebench.trace(), "at least one"),
        (lambda: cachebench.audit(["a", "b"]), "an argument of its own"),
        (lambda: cachebench.tune(sweep={"speed": [1]}), "no setting 'speed'"),
    ],
)
def test_bad_input_raises_input_error(call, mention):
    with pytest.raises(cachebench.InputError, match=mention):
        call()
