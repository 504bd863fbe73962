import csv
import json
from pathlib import Path

import pytest

from cachebench.reference.transcript import TranscriptSource
from tests.support import PRICES, finish, records, spawn

JSON = ("--no-prefect", "--format", "json")


def test_replay_compares_providers_and_writes_each_turn_and_a_summary(serve):
    server = serve(model="gpt-4o")
    variables = {"AZURE_OPENAI_CHAT_COMPLETION_MODEL": "deployed"}
    arguments = [
        "--providers",
        "azure, ollama:m",
        "--sizes",
        "small,mid",
        "--strategies",
        "none,truncation",
        "--run-id",
        "r",
    ]
    result = finish(spawn(*arguments, *JSON, env=variables))
    rows = {(row["provider"], row["size"], row["strategy"]): row for row in result.data["replay"]}
    control, cut = rows["azure:deployed", "mid", "none"], rows["azure:deployed", "mid", "truncation"]
    assert (result.code, len(rows), control["turns"], control["breaks"], cut["breaks"] > 0) == (0, 8, 20, 0, True)
    assert control["reuse_pct"] > control["hit_pct"] > 85
    assert control["real_pct"] == pytest.approx(100 * control["hit_pct"] / control["reuse_pct"])
    assert control["eff_in"] == round(control["in_tok"] - 0.75 * control["cached"])
    assert [rows["ollama:m", "mid", "none"][key] for key in ("hit_pct", "real_pct", "eff_in")] == [None] * 3
    turns = list(map(json.loads, Path("cachebench-results/r-records.jsonl").read_text().splitlines()))
    assert (len(turns), sum(turn["input_tokens"] for turn in turns)) == (
        len(server.seen),
        server.totals["input_tokens"],
    )
    assert len(list(csv.DictReader(Path("cachebench-results/r-summary.csv").read_text().splitlines()))) == 8
    assert {seen.body.get("max_completion_tokens", 16) for seen in server.seen} == {16}
    assert not [seen for seen in server.seen if "Noted." in seen.text or "Got it." in seen.text]


def test_a_dry_replay_needs_no_provider_and_shows_only_what_is_local(cli):
    (row, _) = cli("replay", "--dry-run", "--strategies", "truncation", "--no-cost", "--format", "json").data["replay"]
    assert (row["reuse_pct"] > 85, row["in_tok"], row["hit_pct"], "eff_in" in row) == (True, None, None, False)


def test_a_dry_replay_forecasts_the_price_and_leaves_paid_results_alone(cli, serve):
    serve(disguised=True)
    flags = ("replay", "--providers", "openai:gpt-5.6-luna", "--strategies", "none", "--run-id", "r", "--no-prefect")
    paid = cli(*flags).out.rpartition("Spent ")[2]
    summary = Path("cachebench-results/r-summary.csv").read_text()
    assert cli(*flags, "--dry-run").out.rpartition("Forecast: ")[2][:6] == paid[:6] != "$0.000"
    assert Path("cachebench-results/r-summary.csv").read_text() == summary


@pytest.mark.parametrize("command", ["advise", "recall", "summary"])
def test_a_presets_dry_run_needs_no_key_and_writes_nothing(cli, tmp_path, command):
    forecast = cli(command, "openai:gpt-5.6-luna", "--strategies", "none", "--dry-run", *JSON).data
    assert (forecast["forecast_usd"] > 0, list(tmp_path.iterdir())) == (True, [])


@pytest.mark.parametrize(
    ("size", "prompts"),
    [("xl", [50, 62.5, 75, 87.5, 100, 133.333, 166.667, 200]), ("xxl", [50, 90, 130, 170, 210, 250, 290, 320, 350])],
)
def test_the_large_transcripts_reach_their_prompt_sizes(cli, size, prompts):
    cli("replay", "--providers", "sim", "--sizes", size, "--strategies", "none", "--no-prefect")
    assert [call.input / 1000 for call in records("cachebench-results")[0].calls] == pytest.approx(prompts, rel=0.01)
    assert TranscriptSource(size, "estimator", 16).window(512) == pytest.approx(600 * prompts[-1])


@pytest.mark.parametrize("command", ["replay", "advise", "recall", "summary"])
def test_a_strategy_that_needs_the_agents_own_replies_is_refused(cli, command):
    assert cli(command, "--strategies", "tool_summary_anchored").refused("cachebench live")


def test_advice_shows_facts_beside_cost_and_only_ignores_them_when_told_to(cli):
    usual, cost_only = cli("advise", *JSON), cli("advise", "--min-correctness", 0, *JSON)
    cheapest = cost_only.cell["rows"][0]
    assert (usual.cell["verdict"]["strategy"], cost_only.cell["verdict"]["strategy"]) == ("none", cheapest["strategy"])
    assert cheapest["facts_kept"] < cheapest["facts_total"] / 2
    assert "forgets much" in cost_only.cell["verdict"]["text"]


def test_recall_makes_one_call_for_each_strategy(cli, serve):
    server = serve(disguised=True)
    rows = {row["strategy"]: row for row in cli("recall", "openai:unpriced", *JSON).data["recall"]}
    assert (len(server.seen), rows["none"]["survived"], rows["none"]["correct_pct"]) == (4, 11, 100)
    assert (rows["truncation"]["req_pct"], rows["truncation"]["lost"] > 0) == (0, True)


def test_summary_sends_every_turn_and_gives_a_verdict(cli, serve):
    server = serve()
    result = cli("summary", "openai:m", "--strategies", "truncation", "--price-input", PRICES["price_input"], *JSON)
    assert (len(server.seen), result.cell["verdict"]["strategy"], result.rows["none"]["facts_total"]) == (
        2 * 16,
        "none",
        11,
    )


def test_a_dry_run_of_every_control_needs_no_endpoint_or_credential(cli):
    flags = """--dry-run --strategies none,tool_and_user_summary_anchored --summarizer-provider foundry:gpt-5.6-luna
        --preserve-prompt-cache --session-mode restart --history-mode replay --stream --max-summary-input-tokens 12000
        --summary-input-policy chunk --summary-timeout-seconds 60"""
    result = cli("live", "foundry:gpt-5.6-luna", *flags.split(), "--summary-options-json", '{"max_tokens": 1024}')
    assert (result.code, "Forecast: $" in result.out, result.err) == (0, True, "")
