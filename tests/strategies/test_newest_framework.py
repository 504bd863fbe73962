"""What must hold on every framework. `make test-newest` runs this on the newest, where maf-compaction cannot run."""

import json
from importlib.metadata import version
from pathlib import Path

import pytest

import cachebench
from cachebench.strategies import requirements
from cachebench.strategies.catalog import CATALOG
from tests.support import ROOT, SMALL, records, small_cell

NEED_MAF = [name for name, spec in CATALOG.items() if spec.requires]
SHORT = {name: value for name, value in SMALL.items() if name != "format"} | {"sweeping_question": True}


@pytest.fixture
def newer_framework(monkeypatch):
    """On the default install, claim a framework that maf-compaction does not support."""
    if not requirements.why_unusable("maf-compaction"):
        monkeypatch.setattr(requirements, "version", lambda name: "1.99.0" if "framework" in name else version(name))
    requirements.why_unusable.cache_clear()
    yield
    requirements.why_unusable.cache_clear()


@pytest.mark.usefixtures("newer_framework")
class TestWithoutMafCompaction:
    def test_its_rows_are_left_out_with_a_sentence(self, live):
        Path("uses_it.py").write_text("import maf_compaction\n")
        result = live(strategies="truncation,anchored,uses_it.py:build", sweeping_question=True)
        assert (result.code, set(result.rows)) == (0, {"none", "truncation"})
        assert "Left out anchored, uses_it.py:build: maf-compaction 0.9" in " ".join(result.err.split())

    def test_what_would_leave_nothing_or_be_silently_wrong_is_refused(self, live, monkeypatch):
        assert live(strategies="anchored").refused("maf-compaction", "No strategy remains")
        assert live(media_profile="describe").refused("--media-profile", "maf-compaction")
        monkeypatch.syspath_prepend(".")
        Path("hidden_use.py").write_text("from maf_compaction import AnchoredCompactionStrategy as Anchored\n")
        Path("indirect.py").write_text(
            "from hidden_use import Anchored\n"
            "build = lambda context: Anchored(max_input_tokens=9000, tokenizer=context.tokenizer)\n"
        )
        assert live(strategies="indirect.py:build").refused("indirect.py:build", "maf-compaction")

    @pytest.mark.ops
    def test_every_command_works(self, cli):
        small = ["--no-prefect", *small_cell(sweeping_question=True, strategies="all", fill=0.9)]
        trace = ROOT / "examples/support-chat.json"
        ran = {
            "live": cli("live", *small),
            "report": cli("report", "results", "--html", "report.html"),
            "explain": cli("explain", "results", "--strategy", "truncation"),
            "check": cli("check", "results", "--strategy", "none"),
            "tune": cli("tune", *small, "--check-repeats", 0),
            "trace": cli("trace", trace, "--no-prefect", "--results", "traced"),
            "audit": cli("audit", trace),
            "strategies": cli("strategies"),
            "capabilities": cli("capabilities", "--no-prefect"),
            "replay": cli("replay", "--providers", "sim", "--no-prefect"),
            **{preset: cli(preset, "--no-prefect") for preset in ("advise", "recall", "summary")},
        }
        assert {name: result.err for name, result in ran.items() if result.code} == {}
        assert set(ran["live"].rows) == set(CATALOG) - set(NEED_MAF)
        assert all(
            "maf-compaction 0.9" in ran[name].err for name in ("live", "tune", "trace", "strategies", "capabilities")
        )


@pytest.mark.parametrize("agent", ["plain", "harness"])
def test_an_inserted_message_is_sent_once_and_never_between_a_call_and_its_result(serve, agent):
    server = serve()
    cachebench.benchmark(
        "openai:m", **SHORT | {"strategies": "tool_result", "keep_last_tool_groups": 1, "agent": agent}
    )
    for seen in server.seen:
        messages = seen.body["messages"]
        summaries = [json.dumps(message) for message in messages if "[Tool results:" in str(message.get("content"))]
        assert len(summaries) == len(set(summaries))
        assert all("tool_calls" in messages[n - 1] for n, message in enumerate(messages) if message["role"] == "tool")
    assert sum("[Tool results:" in seen.text for seen in server.seen) > 5


@pytest.mark.ops
def test_the_baselines_notes_are_sent_once_on_every_later_call(serve):
    server = serve()
    cachebench.benchmark("openai:m", **SHORT | {"strategies": "managed", "workload": "memory", "concurrency": 1})
    keys = list(dict.fromkeys(seen.body["prompt_cache_key"] for seen in server.seen))
    notes = [
        seen.text.count("Notes on earlier turns:") for seen in server.seen if seen.body["prompt_cache_key"] == keys[1]
    ]
    assert (notes == sorted(notes), set(notes)) == (True, {0, 1})
    assert records(strategy="managed")[0].status == "completed"
