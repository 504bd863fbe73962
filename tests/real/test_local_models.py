"""SmolLM2-135M-Instruct on llama.cpp and on Ollama. docs/evidence/local-model.md describes the method."""

import json
import os
import subprocess

import pytest

from cachebench.records.costs import reusable_input
from tests.ops.conftest import free_port
from tests.real.conftest import MODEL, serving
from tests.support import ROOT, finish, records, spawn

pytestmark = pytest.mark.real

CELL = ("--config", ROOT / "examples/local-model.toml", "--results", "results")


def test_our_reusable_prefix_follows_what_llama_cpp_reads_from_its_cache(cli, llama_url):
    variables = {"OPENAI_BASE_URL": llama_url, "OPENAI_API_KEY": "none"}
    run = finish(spawn("live", "openai:smol", *CELL, env=variables), timeout=1800)
    assert run.code == 0, run.err
    rows = cli("report", "results", "--format", "json").rows
    calls = [
        (one.strategy, one.seed, call) for one in sorted(records(), key=lambda one: one.started) for call in one.calls
    ]
    compared = [
        {
            "strategy": strategy,
            "seed": seed,
            "turn": call.turn,
            "input": call.input,
            "reusable": reusable_input(call),
            "cached": call.cached,
        }
        for strategy, seed, call in calls
    ]
    (ROOT / "benchmarks/results/local-model.json").write_text(
        json.dumps({"table": run.out, "calls": compared}, indent=1) + "\n"
    )
    assert run.out.startswith("LIVE")
    assert rows["none"]["seed_hit_pct"] > 1.5 * rows["sliding_window"]["seed_hit_pct"]
    assert (rows["none"]["facts_kept"], rows["sliding_window"]["facts_kept"]) == (8, 2)
    # The server also keeps its last reply, and its template and tokenizer are not ours.
    assert max(abs(call["reusable"] - call["cached"]) for call in compared) <= 64


def test_ollama_is_sent_whole_prompts_and_its_hit_rate_is_unreported(cli, tmp_path):
    host = f"127.0.0.1:{free_port()}"
    # Ollama would cut every prompt to this length, if we did not ask for more.
    variables = {"OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1", "OLLAMA_CONTEXT_LENGTH": "256", "HOME": str(tmp_path)}
    (tmp_path / "Modelfile").write_text(f"FROM {MODEL}\n")
    with serving(["ollama", "serve"], f"http://{host}/api/version", tmp_path, **variables):
        subprocess.run(["ollama", "create", "smol"], env=os.environ | variables, check=True, capture_output=True)
        run = finish(spawn("live", "ollama:smol", *CELL, "--repeats", 1, env={"OLLAMA_HOST": host}), timeout=1800)
    assert run.code == 0, run.err
    rows = cli("report", "results", "--format", "json").rows
    assert [(row["seed_hit_pct"], "NOCACHE" in row["flags"], "CLIPPED" in row["flags"]) for row in rows.values()] == [
        (None, True, False)
    ] * 2
    sizes = [
        call.input
        for call in records(strategy="none")[0].calls
        if call.outcome == "ok" and call.phase == "conversation"
    ]
    assert sizes == sorted(set(sizes))
    assert sizes[-1] > 2 * 256
