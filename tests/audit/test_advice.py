"""Advice for the client at hand, and where the bill went."""

import csv
import io
import json
from pathlib import Path

import pytest

import cachebench
from tests.audit.logs import CLAUDE, GPT, call, claude_code, own_agent, table


def codex(*rows, name="rollout.jsonl"):
    lines = [
        {"type": "session_meta", "timestamp": rows[0]["timestamp"], "payload": {"id": "c1", "cwd": "/home/dev/depot"}},
        {"type": "turn_context", "timestamp": rows[0]["timestamp"], "payload": {"model": GPT}},
    ]
    total = dict.fromkeys(("input_tokens", "cached_input_tokens", "output_tokens"), 0)
    for row in rows:
        last = dict(zip(total, (row["input_tokens"], row["cached_tokens"], 50), strict=True))
        total = {key: total[key] + last[key] for key in total}
        counts = {"type": "token_count", "info": {"last_token_usage": last, "total_token_usage": total}}
        lines.append({"type": "event_msg", "timestamp": row["timestamp"], "payload": counts})
    Path(name).write_text("".join(json.dumps(line) + "\n" for line in lines))
    return name


def growing(count, **columns):
    return [call(10 * n, 10_000 + 3000 * n, n and 7000 + 3000 * n, output=50, **columns) for n in range(count)]


def test_mixed_logs_get_each_clients_own_settings_within_what_it_allows():
    audit = cachebench.audit(claude_code(*growing(90)), codex(*growing(90, model=GPT)))
    sizes = {
        client: [one for one in audit.what_if if one.kind == "compact" and one.client == client]
        for client in ("Claude Code", "Codex")
    }
    assert sizes["Claude Code"][0].setting == "Set CLAUDE_CODE_AUTO_COMPACT_WINDOW=100000."
    assert sizes["Codex"][0].setting == "Set model_auto_compact_token_limit = 64000 in config.toml."
    assert set(audit.do_first) == {sizes["Claude Code"][0], sizes["Codex"][0]}


def test_what_one_client_saves_is_not_hidden_by_what_another_would_add():
    paused = claude_code(*(call(400 * n, 100_000, 0) for n in range(4)))
    audit = cachebench.audit(paused, codex(*(call(9000 * n, 200_000, 0, model=GPT) for n in range(30))))
    warm = {one.client: one.saving_usd for one in audit.what_if if one.kind == "keep_warm"}
    assert sum(warm.values()) < 0 < warm["Claude Code"]
    # Claude Code has no setting to keep a cache warm, so the advice is the setting that it has.
    assert [one.setting for one in audit.do_first] == ["Set ENABLE_PROMPT_CACHING_1H=1."]
    fixes = {one.where: one.fix for one in audit.findings}
    assert "ENABLE_PROMPT_CACHING_1H" in fixes["pauses in Claude Code"]
    assert "ENABLE_PROMPT_CACHING_1H" not in fixes["pauses in Codex"]


def test_a_result_costs_its_write_and_a_read_on_each_later_call():
    sizes = (10_000, 40_000, 40_010, 40_020)
    rows = [call(n, size, n and sizes[n - 1]) for n, size in enumerate(sizes)]
    audit = cachebench.audit(claude_code(*rows, tool="Read"))
    [dearest, *_] = audit.prompt_costs.dearest_results
    assert (dearest.tool, dearest.about, dearest.call) == ("Read", "src/0.py", 2)
    assert dearest.usd == pytest.approx(30_000 * (2.5 + 2 * 0.2) / 1e6, rel=0.01)
    assert [(one.name, one.usd) for one in audit.by["tool"]] == [("Read", pytest.approx(dearest.usd, rel=0.01))]
    assert audit.prompt_costs.explained_pct == pytest.approx(audit.by["tool"][0].share_pct)
    [limit] = [one for one in audit.what_if if one.kind == "limit_output"]
    assert limit.setting == "Set CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS=5000."
    assert limit.saving_usd == pytest.approx(dearest.usd * (1 - 20_000 / 90_000), rel=0.02)


def test_a_recording_shows_what_the_instructions_and_each_definition_cost_and_which_tools_are_never_called():
    tools = [{"name": name, "description": "Look it up. " * 250, "parameters": {}} for name in ("find", "spare")]
    reply = [{"role": "assistant", "calls": [{"id": "1", "name": "find", "arguments": "{}"}]}]
    asked = call(0, 3000, 0, line={"messages": [{"role": "user", "text": "Go."}], "reply": reply})
    answered = call(5, 3005, 3000, line={"messages": [{"role": "tool", "text": "Done.", "answers_call": "1"}]})
    audit = cachebench.audit(own_agent(asked, answered, instructions="Be helpful. " * 500, tools=tools))
    shares = {one.name: one.share_pct for one in audit.prompt_costs.opening}
    assert shares == pytest.approx({"the instructions": 50, "find": 25, "spare": 25}, abs=0.5)
    assert audit.prompt_costs.tools_never_called == ["spare"]


def test_models_days_and_projects_each_add_up_to_the_bill_in_every_format(cli):
    logs = (
        claude_code(call(0, 100_000, 0), call(86_400, 100_000, 0)),
        table(call(None, 40_000, 0, model=GPT), without=["timestamp"]),
    )
    by = cachebench.audit(*logs).to_dict()["by"]
    expected = {
        "model": {CLAUDE: 0.5, GPT: 0.1},
        "day": {"2026-09-01": 0.25, "2026-09-02": 0.25, "unknown": 0.1},
        "project": {"shop": 0.5, "unknown": 0.1},
    }
    for key, parts in expected.items():
        rows = csv.DictReader(io.StringIO(cli("audit", *logs, "--format", "csv", "--by", key).out))
        assert {one["name"]: one["usd"] for one in by[key]} == pytest.approx(parts)
        assert {row["name"]: float(row["usd"]) for row in rows} == pytest.approx(parts)
        assert all(name in cli("audit", *logs, "--by", key).out for name in parts)


def test_conversations_are_named_by_date_project_and_first_words_and_the_dearest_is_shown_without_any_loss():
    Path("projects").mkdir()
    claude_code(*growing(30), name="projects/0b1f6c1e.jsonl", project="depot", tool="Read")
    for n in range(4):
        claude_code(call(0, 9000, 0, id=f"s{n}"), call(900, 9000, 0, id=f"s{n}"), name=f"projects/{n}.jsonl")
    listed = str(cachebench.audit("projects")).partition("By conversation")[2].splitlines()
    assert listed[2].startswith('2026-09-01 09:00 [depot] "Fix the depot\'s parcel check."')


def test_results_that_were_already_cached_are_charged_only_for_being_read():
    rows = [call(n, size, size) for n, size in enumerate(range(1000, 40_000, 6000))]
    audit = cachebench.audit(claude_code(*rows, tool="Read"))
    assert audit.by["tool"][0].usd == pytest.approx(audit.usd - len(rows) * 1000 * 0.2 / 1e6, rel=0.01)


def test_results_that_replace_the_history_are_not_charged_twice():
    rows = [call(n, size, 0) for n, size in enumerate((1000, 30_000, 29_000))]
    log = Path(claude_code(*rows, tool="Read"))
    log.write_text(log.read_text().replace("Check parcel 2. ", "The depot has it. " * 4000))
    assert 90 < cachebench.audit(log).prompt_costs.explained_pct <= 100


def test_advice_to_compact_says_that_it_can_forget_and_how_to_test_it():
    [advice] = cachebench.audit(own_agent(*growing(40))).do_first
    warning, _, setting = str(advice).partition("with the trace command first. ")
    assert "forget" in warning
    assert setting == advice.setting


def test_each_cache_lifetime_says_which_conversations_it_is_for():
    paused = claude_code(*(call(400 * n, 100_000, 0) for n in range(4)))
    busy = claude_code(*growing(5, hour=True, id="b"), name="busy.jsonl")
    audit = cachebench.audit(paused, busy)
    said = {one.kind: str(one) for one in audit.what_if}
    assert said["one_hour"].endswith("CACHING_1H=1. That is for the 1 conversation now on a five-minute cache.")
    assert said["five_minutes"].endswith("CACHING_5M=1. That is for the 1 conversation now on a one-hour cache.")
    assert "now on a five-minute cache" in audit.findings[0].fix
