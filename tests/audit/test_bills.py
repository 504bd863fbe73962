"""The total is right whatever changes a call's price, and wherever a log keeps the call."""

import json
from pathlib import Path

import pytest

import cachebench
from cachebench.errors import InputError
from tests.traces.layouts import lines
from tests.traces.logs import codex_line, span
from tests.traces.reading import read, texts

WHEN, SECONDS = "2026-11-10T09:00:00Z", 1_794_301_200
# USD per million tokens, for input, reads, writes and output.
OPUS = "claude-opus-4-8"  # 5, 0.5, 6.25, 25
SONNET = "claude-sonnet-4-6"  # 3, 0.3, 3.75, 15
GPT = "gpt-5.5"  # 5, 0.5, no fee, 30


def audit(*records, **settings):
    Path("log.jsonl").write_text(lines(records))
    return cachebench.audit("log.jsonl", **settings)


def micro_usd(result):
    return round(result.usd * 1e6)


def said(result):
    return " ".join(result.notes)


def claude(fresh, cached=0, written=0, output=0, **more):
    counts = {"input_tokens": fresh, "cache_read_input_tokens": cached, "cache_creation_input_tokens": written}
    return counts | {"output_tokens": output} | more


def chat(sent, output=0, **details):
    return {"prompt_tokens": sent, "completion_tokens": output, "prompt_tokens_details": {"cached_tokens": 0} | details}


def exchange(model, usage, **more):
    reply = {"role": "assistant", "content": "Done.", "model": model, "usage": usage, "timestamp": WHEN} | more
    return {"messages": [{"role": "user", "content": f"Ask {model}."}, reply]}


def claude_line(number, usage, model=SONNET, *, request=None, **more):
    message = {"id": f"msg_{number:020}", "model": model, "usage": usage, "content": [{"type": "text", "text": "Ok."}]}
    line = {"type": "assistant", "sessionId": "s", "uuid": f"{number}{request}", "timestamp": WHEN}
    return line | {"requestId": request or f"req_{number}", "message": message} | more


@pytest.mark.parametrize(
    ("model", "usage", "more", "cost"),
    [
        (OPUS, claude(1000, output=100), {}, 7500),
        (OPUS, claude(1000, output=100, speed="fast"), {}, 15_000),
        (OPUS, claude(1000, output=100, service_tier="batch"), {}, 3750),
        (OPUS, claude(1000, output=100, inference_geo="us"), {}, 8250),
        (OPUS, claude(1000, output=100, inference_geo="us", speed="fast"), {}, 16_500),
        (OPUS, claude(1000, output=100, server_tool_use={"web_search_requests": 2}), {}, 27_500),
        (f"{OPUS}-fast", claude(1000, output=100), {}, 15_000),
        (GPT, chat(1000, 100), {"service_tier": "default"}, 8000),
        (GPT, chat(1000, 100), {"service_tier": "flex"}, 4000),
        (GPT, chat(1000, 100), {"service_tier": "priority"}, 20_000),
        # Input is 0.2, so a write is 0.25 for half an hour and 0.5 for twelve hours.
        ("gpt-5.6-luna", chat(4000, cache_write_tokens=4000, details={"ttl_12h_tokens": 3000}), {}, 1750),
        # Text is 0.3, and audio 1.
        ("gemini-2.5-flash", chat(1000, audio_tokens=400), {}, 580),
        (GPT, chat(1000) | {"prompt_cache_hit_tokens": 800}, {}, 1400),
        (GPT, {"prompt_tokens": 1000, "num_cached_tokens": 800}, {}, 1400),
    ],
)
def test_a_call_costs_what_its_settings_and_counts_make_it(model, usage, more, cost):
    result = audit(exchange(model, usage, **more))
    assert (micro_usd(result), "No price" in said(result)) == (cost, False)
    assert sum(result.spent_usd.values()) == pytest.approx(result.usd)


@pytest.mark.parametrize(
    ("usage", "more", "named"),
    [
        (claude(1000, service_tier="priority"), {}, "the service tier priority (1 call)"),
        (claude(1000, speed="fast"), {}, "the speed fast (1 call)"),
        (claude(1000, hologram_tokens=5), {}, "hologram tokens (1 call)"),
        (claude(1000), {"provider_name": "acme-gateway"}, f"{SONNET} as sold by acme-gateway (1 call)"),
    ],
)
def test_what_has_no_price_is_named(usage, more, named):
    result = audit(exchange(SONNET, usage, **more))
    assert (micro_usd(result), named in said(result)) == (3000, True)


@pytest.mark.parametrize(
    ("model", "seller", "cost"),
    [
        ("z-ai/glm-5", "openrouter", 1000),
        ("z-ai/glm-5:nitro", "openrouter.ai", 1000),
        ("qwen/qwen3-coder", None, 300),
        ("anthropic/claude-opus-4.6-fast", None, 30_000),
        ("deepseek/deepseek-r1:free", None, 0),
        (SONNET, "127.0.0.1:8000", 3000),
        ("deepseek-r1:8b", None, None),
        ("deepseek-r1", "ollama", None),
    ],
)
def test_a_model_has_its_sellers_price(model, seller, cost):
    result = audit(exchange(model, chat(1000, cache_write_tokens=0), provider_name=seller))
    assert (result.usd and micro_usd(result), "as sold by" in said(result)) == (cost, False)


def test_opencode_names_the_seller():
    tokens = {"input": 1000, "output": 0, "cache": {"read": 0}}
    info = {"role": "assistant", "modelID": "glm-5", "tokens": tokens, "time": {"created": SECONDS * 1000}}
    results = [audit({"info": info | {"providerID": seller}, "parts": []}) for seller in ("zhipuai", "zai")]
    assert [micro_usd(result) for result in results] == [552, 1000]


def test_one_model_is_priced_without_repricing_the_rest():
    log = exchange(SONNET, claude(1000)), exchange("Acme-1", chat(1000, 100, cached_tokens=500))
    assert "--model-price Acme-1=INPUT,CACHED,OUTPUT" in said(audit(*log))
    assert micro_usd(audit(*log, model_price="acme-1=2,0.2,8")) == 3000 + 1000 + 100 + 800
    assert "No call in these logs is to acme-2" in said(audit(*log, model_price="acme-1=2,0.2,8; acme-2=2,0.2,8"))
    for wrong in ("acme-1=2", "2,0.2,8", "acme-1=2,0.2,-8", "acme-1=2,nan,8", "a=1,1,1,b=1,1,1"):
        with pytest.raises(InputError, match="--model-price takes MODEL="):
            audit(*log, model_price=wrong)


def test_the_command_takes_the_prices_of_several_models(cli):
    Path("log.jsonl").write_text(lines([exchange("a", chat(10**6)), exchange("b", chat(10**6))]))
    assert "cost $5.00" in cli("audit", "log.jsonl", "--model-price", "a=2,0.2,8;b=3,0.3,9").out


def test_an_unknown_tier_cannot_colour_the_terminal(cli):
    Path("log.jsonl").write_text(lines([exchange(GPT, chat(1000), service_tier="\x1b[32mgold")]))
    printed = cli("audit", "log.jsonl").out
    assert ("32mgold" in printed, "\x1b" in printed) == (True, False)


def test_an_advisor_is_billed_at_its_own_price_and_is_no_miss():
    steps = [
        claude(0, 20_000, 1000, 10, type="message"),
        claude(30_000, output=1000, type="advisor_message", model=OPUS),
        claude(0, 21_000, 2000, 20, type="message"),
    ]
    result = audit(
        claude_line(1, claude(0, 0, 20_000)),
        claude_line(2, claude(0, 41_000, 3000, 30, iterations=steps)),
        claude_line(3, claude(0, 23_000, 1000)),
    )
    assert micro_usd(result) == 64_000 * 0.3 + 24_000 * 3.75 + 30 * 15 + 30_000 * 5 + 1000 * 25
    assert (result.misses, result.findings) == ([], [])


def test_a_compaction_that_the_provider_ran_is_billed():
    steps = [claude(0, 90_000, 0, 2000, type="compaction"), claude(0, 0, 3000, 10, type="message")]
    result = audit(claude_line(1, claude(0, 0, 90_000)), claude_line(2, claude(0, 0, 3000, 10, iterations=steps)))
    assert micro_usd(result) == 93_000 * 3.75 + 90_000 * 0.3 + 2010 * 15
    assert result.conversations[0].compactions == 1


def test_a_reply_that_a_side_chain_repeats_under_a_new_request_id_counts_once():
    side = {"isSidechain": True, "agentId": "a"}
    copy, own = claude_line(1, claude(1000), request="again", **side), claude_line(2, claude(2000), **side)
    assert micro_usd(audit(claude_line(1, claude(1000)), copy, own)) == 9000


def test_two_replies_that_share_a_message_id_both_count():
    assert micro_usd(audit(claude_line(1, claude(1000)), claude_line(1, claude(2000), request="next"))) == 9000


def codex_turn(sent, total, kinds):
    usage = {"input_tokens": sent, "cached_input_tokens": 0, "cache_write_input_tokens": 0, "output_tokens": 0}
    info = {"last_token_usage": usage, "total_token_usage": {"input_tokens": total}}
    logged = {
        "reply": codex_line("response_item", WHEN, type="message", role="assistant", content="Done."),
        "record": codex_line("token_usage_record", WHEN, response_id=f"resp_{total}", usage=usage),
        "count": codex_line("event_msg", WHEN, type="token_count", info=info),
    }
    return [logged[kind] for kind in kinds.split()]


CODEX_START = [codex_line("session_meta", id="s", cwd="C:\\work\\shop"), codex_line("turn_context", model=GPT)]


@pytest.mark.parametrize("kinds", ["reply record count", "reply count record", "reply record", "reply count"])
def test_codex_bills_each_turn_once_and_its_compaction_too(kinds):
    compaction = [*codex_turn(1500, 0, "record"), codex_line("compacted")]
    result = audit(*CODEX_START, *codex_turn(1000, 1000, kinds), *compaction, *codex_turn(1000, 2000, kinds))
    assert (micro_usd(result), result.conversations[0].calls) == (3500 * 5, 3)


def test_codex_changes_its_tier_within_a_session():
    fast, usual = (
        codex_line("event_msg", type="thread_settings_applied", thread_settings=settings)
        for settings in ({"service_tier": "priority"}, {})
    )
    first, second = codex_turn(1000, 1000, "reply count"), codex_turn(2000, 3000, "reply count")
    assert micro_usd(audit(*CODEX_START, fast, *first, usual, *second)) == 1000 * 12.5 + 2000 * 5


def test_what_another_codex_agent_wrote_is_replayed_and_what_codex_added_is_no_title():
    added = ["<environment_context>\n<cwd>shop</cwd>\n</environment_context>", "# AGENTS.md instructions for shop"]
    parts = [{"type": "input_text", "text": "Count  the\nstock."}, {"type": "encrypted_content"}]
    log = [
        *CODEX_START,
        *(codex_line("response_item", type="message", role="user", content=text) for text in added),
        codex_line("response_item", type="agent_message", author="/root", content=parts),
        codex_line("response_item", type="telegram"),
        *codex_turn(1000, 1000, "reply count"),
    ]
    (trace,), told = read("log.jsonl", lines(log))
    assert (texts(trace)[2:], trace.title, trace.project) == (
        ["Count  the\nstock.", "Done."],
        "Count the stock.",
        "shop",
    )
    assert "encrypted_content left out" in told
    assert "telegram left out" in told


def test_a_result_has_about_the_same_size_whether_or_not_its_line_is_decoded():
    asked = claude_line(1, claude(1000))
    asked["message"]["content"] = [{"type": "tool_use", "id": "t1", "name": "Read", "input": {"file_path": "a.py"}}]
    result = {"role": "user", "content": [{"tool_use_id": "t1", "type": "tool_result", "content": "x" * 5000}]}
    answered = {"type": "user", "sessionId": "s", "message": result, "uuid": "r", "toolUseResult": "x" * 5000}
    log = [claude_line(0, claude(500)), claude_line(0, claude(500)), asked, answered, claude_line(2, claude(3000))]
    for separators in ((",", ":"), (", ", ": ")):
        (trace,), _ = read(
            "log.jsonl", "".join(json.dumps(one, separators=separators) + "\n" for one in log), text=False
        )
        assert trace.calls[-1].results == (("Read", pytest.approx(5000, abs=1), "a.py"),)


def conventional(sent, cached, written, **more):
    counts = {"input_tokens": sent, "cache_read.input_tokens": cached, "cache_write.input_tokens": written}
    named = {"gen_ai.operation.name": "chat", "gen_ai.request.model": SONNET}
    return named | {f"gen_ai.usage.{name}": count for name, count in counts.items()} | more


def spans(*attributes):
    return [span(str(number), one, SECONDS + number) for number, one in enumerate(attributes)]


@pytest.mark.parametrize(
    ("attributes", "cost"),
    [
        (
            {"span.type": "llm_request", "model": SONNET, "input_tokens": 5000}
            | {"cache_read_tokens": 1000, "cache_creation_tokens": 2000},
            22_800,
        ),
        (
            {"ai.operationId": "ai.streamText.doStream", "ai.model.id": SONNET, "ai.usage.inputTokens": 8000}
            | {"ai.usage.cachedInputTokens": 1000, "ai.usage.inputTokenDetails.cacheWriteTokens": 2000},
            22_800,
        ),
        (conventional(2000, 0, 2000) | {"anthropic.usage.cache_creation.ephemeral_1h_input_tokens": 2000}, 12_000),
        (conventional(2000, 0, 0) | {"anthropic.response.service_tier": "batch"}, 3000),
        (conventional(2000, 0, 0) | {"anthropic.usage.compaction.input_tokens": 1000}, 9000),
    ],
    ids=["claude code", "vercel", "one hour", "batch", "compaction"],
)
def test_vendors_own_span_attributes_are_read(attributes, cost):
    assert micro_usd(audit(*spans(attributes))) == cost


def test_an_export_may_hold_input_counts_with_the_cache_and_without():
    old, new = ({"gen_ai.conversation.id": name} for name in ("old", "new"))
    without_cache = conventional(10, 0, 4000, **old), conventional(5000, 4000, 0, **old)
    with_cache = conventional(4010, 0, 4000, **new), conventional(9000, 4000, 0, **new)
    result = audit(*spans(*without_cache, *with_cache))
    assert [conversation.input_tokens for conversation in result.conversations] == [13_010, 13_010]


def test_a_run_state_says_that_it_lacks_the_usage_of_earlier_runs():
    earlier = [
        {"role": "user", "content": "Look."},
        {"type": "function_call", "call_id": "1", "name": "look", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "1", "output": "A cat."},
        {"role": "assistant", "content": "A cat."},
        {"role": "user", "content": "Thanks."},
    ]
    response = {"usage": {"input_tokens": 90}, "output": [{"role": "assistant", "content": "Bye."}]}
    result = audit({"original_input": earlier, "model_responses": [response]})
    assert result.conversations[0].calls == 3
    assert "no usage for 2 calls" in said(result)
    assert "cachebench proxy --record" in said(result)
