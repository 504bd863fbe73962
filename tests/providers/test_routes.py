import importlib.util
from itertools import pairwise

import pytest
from agent_framework import Message

from cachebench.providers.routes import ROUTES
from cachebench.settings.experiment import CellSettings
from tests.providers.single_call import ask
from tests.support import COMPOSED, KEY, PRICES, SHORT, TINY, error, records, run_cell

REMOTE = [name for name in ROUTES if name != "sim"]
PATHS = {
    "azure": "/openai/deployments/m/chat/completions?api-version=",
    "azure-responses": "/openai/v1/responses",
    "foundry": "/api/projects/p/openai/v1/responses",
    "openai": "/v1/chat/completions",
    "openai-responses": "/v1/responses",
    "openrouter": "/api/v1/chat/completions",
    "mistral": "/v1/chat/completions",
    "ollama": "/api/chat",
    "anthropic": "/v1/messages",
}


@pytest.mark.parametrize("stream", [False, pytest.param(True, marks=pytest.mark.ops)])
@pytest.mark.parametrize("provider", REMOTE)
def test_each_provider_completes_a_trial_through_its_own_client_and_matches_the_books(serve, provider, stream):
    server = serve(api_key=KEY, throttle_every=15, retry_after=0)
    run = run_cell(f"{provider}:m", stream=stream, **TINY, **PRICES)
    calls, books = run.calls, server.totals
    assert (run.results.problem, run.rows["none"]["acc1_pct"]) == (None, 100)
    assert server.seen[0].path.startswith(PATHS[provider])
    assert (len(calls), sum(call.outcome == "throttled" for call in calls)) == (books["requests"], books["throttled"])
    assert sum(call.input or 0 for call in calls) == books["input_tokens"]
    assert sum(call.output or 0 for call in calls) == books["output_tokens"]
    if provider == "ollama":
        assert run.rows["none"]["seed_hit_pct"] is None
    else:
        assert run.results.spent_usd == pytest.approx(books["usd"], rel=1e-12)
    prompts = [seen.body.get("messages") or seen.body["input"] for seen in server.seen[:9]]
    assert all(after[: len(before)] == before for before, after in pairwise(prompts))
    stores = provider in ("azure-responses", "foundry", "openai-responses")
    assert {seen.body.get("store") for seen in server.seen} == {False if stores else None}
    assert not [seen for seen in server.seen if "previous_response_id" in seen.body]
    keys = {seen.body.get("session_id" if provider == "openrouter" else "prompt_cache_key") for seen in server.seen}
    assert (len(keys), None in keys) == (1, provider in ("ollama", "anthropic"))


@pytest.mark.ops
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("provider", REMOTE)
def test_each_provider_serves_records_and_summaries(serve, provider, stream):
    server = serve()
    run = run_cell(f"{provider}:m", strategies=COMPOSED, stream=stream, **PRICES)
    assert [run.rows[name]["acc1_pct"] for name in ("none", COMPOSED)] == [100, 100]
    assert run.rows[COMPOSED]["tokens_peak"] < 12_000 < run.rows["none"]["tokens_peak"]
    assert sum(call.input or 0 for call in run.calls) == server.totals["input_tokens"]
    assert {call.role for call in run.calls} >= {"agent", "recall"}


def test_each_attempt_has_its_own_routing_key(serve):
    server = serve(intercept=lambda seen: error(400, "One request is enough."))
    run_cell("openai:m", repeats=2, **TINY)
    assert len({seen.body["prompt_cache_key"] for seen in server.seen}) == 2


@pytest.mark.parametrize("provider", ["anthropic:claude-sonnet-5", "openrouter:anthropic/claude-sonnet-5"])
def test_claude_gets_caching_turned_on_and_a_tool_choice_that_never_changes(serve, provider):
    server = serve(model="claude-sonnet-5")
    result = run_cell(provider, **SHORT, **PRICES)
    assert len({str(seen.body["tool_choice"]) for seen in server.seen}) == 1
    assert all(seen.body["cache_control"] == {"type": "ephemeral"} for seen in server.seen)
    assert result.rows["none"]["seed_hit_pct"] > 70
    assert result.rows["none"]["probe_hit_pct"] > 98
    assert "Lookups are scripted" in " ".join(result.warnings)


def test_claudes_instructions_have_a_breakpoint_with_the_same_lifetime_even_before_a_system_message(serve):
    server = serve(disguised=True)
    history = [Message("system", ["Notes."]), Message("user", ["Hello."])]
    ask("anthropic:m", history, CellSettings(cache_lifetime="1h"), instructions="Be brief.")
    assert server.seen[0].body["system"] == [
        {"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral", "ttl": "1h"}},
        {"type": "text", "text": "Notes."},
    ]


def test_openrouter_is_pinned_to_its_upstreams_or_warned_about(live, serve, monkeypatch):
    server = serve(intercept=lambda seen: error(401, "One request is enough."))
    assert "OPENROUTER_PROVIDER_ORDER" in live("openrouter:m", **TINY).err
    monkeypatch.setenv("OPENROUTER_PROVIDER_ORDER", "alpha, beta")
    assert "OPENROUTER_PROVIDER_ORDER" not in live("openrouter:m", fresh=True, **TINY).err
    assert server.seen[-1].body["provider"] == {"order": ["alpha", "beta"], "allow_fallbacks": False}


def test_ollama_is_given_a_context_that_holds_the_control_and_keeps_its_tools(live, serve):
    server = serve()
    row = live("ollama:smol:135m", **SHORT).rows["none"]
    assert {seen.body["model"] for seen in server.seen} == {"smol:135m"}
    assert min(seen.body["options"]["num_ctx"] for seen in server.seen) > row["tokens_peak"] + 4000
    assert all(seen.body["tools"] for seen in server.seen)


def test_the_model_may_come_from_the_environment(live, serve, monkeypatch):
    server = serve(intercept=lambda seen: error(401, "One request is enough."))
    assert live("foundry").refused("FOUNDRY_MODEL")
    monkeypatch.setenv("FOUNDRY_MODEL", "deployed")
    live("Foundry", **TINY)
    assert server.seen[0].body["model"] == "deployed"


@pytest.mark.parametrize(
    ("provider", "missing"),
    [
        ("openai", "OPENAI_API_KEY"),
        ("azure", "AZURE_OPENAI_ENDPOINT"),
        ("foundry", "FOUNDRY_PROJECT_ENDPOINT"),
        ("openrouter", "OPENROUTER_API_KEY"),
        ("mistral", "MISTRAL_API_KEY"),
        ("anthropic", "ANTHROPIC_API_KEY"),
    ],
)
def test_a_missing_variable_is_named(live, provider, missing):
    assert live(f"{provider}:m", **PRICES).refused(missing)


def test_a_missing_extra_is_named(live, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert live("anthropic:m").refused(".[anthropic]")


def test_live_and_simulated_records_never_pool(cli, live, serve):
    serve()
    live("openai:m", **PRICES, **TINY)
    server = serve(disguised=True)
    live("openai:m", **PRICES, **TINY)
    assert server.seen
    assert [cell["evidence"] for cell in cli("report", "results", "--format", "json").data["cells"]] == [
        "live",
        "simulated",
    ]


@pytest.mark.parametrize("option", ["temperature", "prompt_cache_key", "tool_choice"])
def test_a_rejected_option_is_dropped_once_and_flagged(serve, option):
    server = serve(intercept=lambda seen: option in seen.body and error(400, f"Unsupported parameter: '{option}'."))
    row = run_cell("openai:m", **TINY).rows["none"]
    assert (row["acc1_pct"], row["flags"]) == (100, [f"NO:{option}"])
    assert sum(option in seen.body for seen in server.seen) == 1


def test_encrypted_reasoning_does_not_move_the_trigger(serve):
    def think(document):
        size = len(results) * 20_000 + 1
        document["output"].insert(
            0, {"type": "reasoning", "id": f"rs_{document['id']}", "summary": [], "encrypted_content": "x" * size}
        )

    def first_edit(results):
        (record,) = records(results, strategy="truncation")
        return next((call.turn, call.prompt_tokens) for call in record.calls if call.changed_at is not None)

    server, results = serve(rewrite=think), []
    results.append(run_cell("openai-responses:m", strategies="truncation", **SHORT, results="plain"))
    run_cell("openai-responses:m", strategies="truncation", **SHORT, results="thinking")
    assert "x" * 20_000 in server.seen[-1].text
    assert first_edit("thinking")[0] == first_edit("plain")[0]
    assert first_edit("thinking")[1] < 12_000
