"""Each family's real habits, against the strict server: every row completes, and our dollars equal its books."""

import json
import re
import shlex

import pytest

from cachebench.errors import InputError
from cachebench.pricing.lists import listed_rates
from tests.support import COMPOSED, ROOT, SHORT, TINY, error, finish, records, run_cell, spawn


@pytest.fixture
def serve_model(serve):
    def start(provider, **options):
        model = re.split("[:/]", provider)[-1]
        return serve(model=model, rates=listed_rates(model, None), reasoning_tokens=10, **options)

    return start


@pytest.mark.parametrize(
    ("provider", "settings", "sent_back"),
    [
        ("anthropic:claude-sonnet-5-5", {"stream": True, "cache_lifetime": "1h"}, "signature"),
        ("openai:gemini-3-pro-preview", {"stream": True}, "thought_signature"),
        *(
            pytest.param(*case, marks=pytest.mark.ops)
            for case in [
                ("openai-responses:gpt-5.6-luna", {}, "encrypted_content"),
                ("foundry:gpt-5.6-luna", {"stream": True}, "encrypted_content"),
                ("anthropic:claude-sonnet-5-5", {}, "signature"),
                ("openai:gemini-3-pro-preview", {}, "thought_signature"),
                ("openai:deepseek-flash", {"stream": True}, "reasoning_content"),
                (
                    "openrouter:anthropic/claude-sonnet-5",
                    {"stream": True, "reasoning_effort": "high", "cache_lifetime": "1h"},
                    "reasoning_details",
                ),
            ]
        ),
    ],
)
def test_a_compacting_row_completes_with_reasoning_sent_back(serve_model, provider, settings, sent_back):
    server = serve_model(provider)
    run = run_cell(provider, strategies=COMPOSED, fill=1.2, **SHORT, **settings)
    assert (run.results.problem, server.totals["refused"], run.rows[COMPOSED]["acc1_pct"]) == (None, 0, 100)
    assert any(call.changed_at is not None for call in run.calls)
    assert run.results.spent_usd == pytest.approx(server.totals["usd"], rel=1e-9)
    assert sum(call.written_1h or 0 for call in run.calls) == server.totals["written_1h_tokens"]
    assert any(sent_back in json.dumps(seen.body.get("messages") or seen.body["input"]) for seen in server.seen)
    assert not any("skip_thought_signature" in seen.text for seen in server.seen)


@pytest.mark.ops
@pytest.mark.parametrize("provider", ["anthropic:claude-sonnet-5-5", "openai:gemini-3-pro-preview"])
def test_every_strategy_completes_on_a_model_that_checks_its_thinking(serve_model, provider):
    server = serve_model(provider)
    run = run_cell(provider, strategies="all", fill=1.2, **SHORT)
    # Gemini refuses a call with no request before it, which some of the framework's strategies leave.
    failed = [record for record in records() if record.status != "completed"]
    assert all("gemini" in provider and "comes immediately after a user turn" in record.error for record in failed)
    assert not {record.strategy for record in failed} & {"none", "digest", "deep_truncation"}
    assert server.totals["refused"] == len(failed)
    assert run.results.spent_usd == pytest.approx(server.totals["usd"], rel=1e-9)


@pytest.mark.ops
def test_the_manuals_live_commands_forecast_and_then_complete_through_the_flow(serve_model):
    lines = re.findall(r"^cachebench (live openai.*)", (ROOT / "docs/reference/spending.md").read_text(), re.MULTILINE)
    dry_run, paid = map(shlex.split, lines)
    server = serve_model(paid[1], disguised=True)
    forecast = finish(spawn(*dry_run, "--format", "json"))
    assert (forecast.code, server.seen) == (0, []), forecast.err
    result = finish(spawn(*paid, "--format", "json"), timeout=600)
    assert (result.code, server.totals["refused"], result.cell["evidence"]) == (0, 0, "live"), result.err
    assert result.data["spent_usd"] == pytest.approx(server.totals["usd"], rel=1e-9)
    assert forecast.data["forecast_usd"] == pytest.approx(server.totals["usd"], rel=0.25)


@pytest.mark.parametrize("provider", ["openai:gpt-5.6-luna", "azure:gpt-5.6-luna"])
def test_reasoning_is_turned_off_where_tools_need_that_and_it_is_said_once(serve_model, provider):
    server = serve_model(provider)
    run = run_cell(provider, **TINY)
    assert (server.totals["refused"], run.rows["none"]["flags"]) == (0, ["NO:reasoning"])
    assert sum("Reasoning is turned off" in warning for warning in run.warnings) == 1


def test_an_effort_that_chat_completions_would_refuse_is_refused_before_any_call(serve):
    server = serve()
    with pytest.raises(InputError, match=r"openai-responses:gpt-5\.6-luna"):
        run_cell("openai:gpt-5.6-luna", reasoning_effort="high")
    assert not server.seen


def behind_an_alias(model):
    """A deployment's name need not say which model it is."""
    return lambda seen: seen.body.update(model=model)


@pytest.mark.parametrize(
    ("provider", "model", "dropped"),
    [
        ("azure", "gpt-5.6-luna", ("reasoning",)),
        ("openai", "gemini-3-pro-preview", ("prompt_cache_key",)),
        ("openai", "deepseek-flash", ()),
    ],
)
def test_a_model_behind_an_alias_is_learnt_from_its_refusals(serve, provider, model, dropped):
    server = serve(intercept=behind_an_alias(model))
    row = run_cell(f"{provider}:mine", **TINY, scripted_tools=True).rows["none"]
    assert (row["acc1_pct"], records()[0].dropped_options) == (100, dropped)
    assert 1 <= server.totals["refused"] <= 2


def test_where_claude_cannot_be_asked_to_drop_stale_thinking_we_drop_only_that(serve):
    def old_gateway(seen):
        return "block_binding" in seen.text and error(400, "thinking.block_binding: Extra inputs are not permitted")

    server = serve(intercept=old_gateway, model="claude-sonnet-5-5")
    run = run_cell("anthropic:claude-sonnet-5-5", strategies="truncation", **SHORT)
    assert (run.results.problem, server.totals["refused"]) == (None, 1)
    assert records(strategy="truncation")[0].dropped_options == ("block_binding", "thinking_blocks")
    assert records(strategy="none")[0].dropped_options == ("block_binding",)
    assert all('"signature"' in seen.text for seen in server.seen if seen.is_probe)


@pytest.mark.parametrize(
    ("provider", "settings"),
    [
        ("openai:gemini-3-pro-preview", {}),
        ("openai-responses:gpt-5.6-luna", {}),
        ("anthropic:claude-haiku-4-5", {"reasoning_effort": "high"}),
    ],
)
def test_tool_calls_that_the_harness_wrote_are_accepted(serve_model, provider, settings):
    server = serve_model(provider)
    row = run_cell(provider, **TINY, scripted_tools=True, **settings).rows["none"]
    assert (server.totals["refused"], row["acc1_pct"]) == (0, 100)


def test_a_signature_is_not_counted_as_prompt_text_and_survives_a_restart(serve):
    def sign_at_length(document):
        for call in document["choices"][0]["message"].get("tool_calls", ()):
            call["vendor_signature"] = "x" * 40_000

    def prompts(results):
        run_cell("openai:m", strategies="truncation", results=results, session_mode="restart", **SHORT)
        return [call.prompt_tokens for call in records(results, strategy="truncation")[0].calls]

    serve()
    unsigned = prompts("unsigned")
    server = serve(rewrite=sign_at_length)
    assert prompts("signed") == unsigned
    calls = [
        call for seen in server.seen for message in seen.body["messages"] for call in message.get("tool_calls", ())
    ]
    assert {call.get("vendor_signature") for call in calls} == {"x" * 40_000}


def test_a_field_that_a_server_returns_but_will_not_take_back_is_dropped_and_flagged(serve):
    serve(
        rewrite=lambda document: document["choices"][0]["message"].update(scratchpad="Hm."),
        intercept=lambda seen: "scratchpad" in seen.text and error(400, "property 'scratchpad' is unsupported"),
    )
    assert run_cell("openai:m", **TINY).rows["none"]["flags"] == ["NO:message.scratchpad"]


@pytest.mark.parametrize(
    ("provider", "path", "sent"),
    [
        ("openai:gpt-5.4", ["reasoning_effort"], "low"),
        ("azure-responses:m", ["reasoning", "effort"], "low"),
        ("openrouter:m", ["reasoning", "effort"], "low"),
        ("anthropic:claude-sonnet-5", ["output_config", "effort"], "low"),
        ("mistral:m", ["reasoning_effort"], "low"),
        ("ollama:m", ["think"], True),
    ],
)
def test_the_reasoning_effort_is_sent_in_each_routes_words(serve, provider, path, sent):
    server = serve(intercept=lambda seen: error(401, "One request is enough."))
    run_cell(provider, **TINY, reasoning_effort="Low")
    value = server.seen[0].body
    for name in path:
        value = value[name]
    assert value == sent


PIN_REFUSED = json.dumps({"error": {"message": "Tool choice must be auto."}})


@pytest.mark.parametrize(
    "answer",
    [
        (400, {"error": {"message": "Provider returned error", "code": 400, "metadata": {"raw": PIN_REFUSED}}}),
        (404, {"error": {"message": "No endpoints found that support the provided 'tool_choice' value.", "code": 404}}),
    ],
)
def test_a_pin_that_a_gateways_upstream_refuses_is_dropped_and_no_fact_is_lost(serve, answer):
    serve(intercept=lambda seen: isinstance(seen.body.get("tool_choice"), dict) and answer)
    run = run_cell("openrouter:m", strategies="tool_summary_anchored", **SHORT)
    row = run.rows["tool_summary_anchored"]
    assert (run.results.problem, row["facts_kept"]) == (None, row["facts_total"])
    assert {"NO:tool_choice", "RECALLMODE"} <= {flag.removesuffix(":unsupported") for flag in row["flags"]}


def test_a_server_that_knows_only_the_caps_first_name_is_still_capped(serve):
    unknown = error(400, "Unrecognized request argument supplied: max_completion_tokens")
    server = serve(intercept=lambda seen: "max_completion_tokens" in seen.body and unknown)
    assert run_cell("openai:m", **TINY).rows["none"]["flags"] == ["NO:max_completion_tokens"]
    assert {seen.body["max_tokens"] for seen in server.seen[1:]} == {512, 4000}
