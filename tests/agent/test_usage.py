"""Usage means the same, whoever reported it."""

import pytest

from cachebench_agent.conversation import InnerCall, Usage
from cachebench_agent.wire.usage import read_usage, response_usage, stream_usage

CHAT = {"prompt_tokens": 100, "completion_tokens": 7}
SPELLINGS = {
    "anthropic": {"input_tokens": 10, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30},
    "bedrock": {"inputTokens": 10, "cacheReadInputTokens": 60, "cacheWriteInputTokens": 30},
    "litellm": CHAT | {"cache_read_input_tokens": 60, "cache_creation_input_tokens": 30},
    "older litellm": {"prompt_tokens": 70, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30},
    "responses": {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 60}},
    "deepseek": CHAT | {"prompt_cache_hit_tokens": 60, "prompt_cache_miss_tokens": 40},
    "beside a standard zero": CHAT | {"prompt_cache_hit_tokens": 60, "prompt_tokens_details": {"cached_tokens": 0}},
    "mistral": CHAT | {"num_cached_tokens": 60},
    "thinking only in the total": CHAT | {"cached_tokens": 60, "completion_tokens": 2, "total_tokens": 107},
    "gemini": {"promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 2}
    | {"thoughtsTokenCount": 5, "promptTokensDetails": [{"modality": "TEXT", "tokenCount": 100}]},
    "agent framework": {"input_token_count": 40, "cache_read_input_token_count": 60},
    "older pydantic ai": {"request_tokens": 100, "details": {"input_tokens": 40, "cache_read_input_tokens": 60}},
    "codex": {"input_tokens": 100, "cached_input_tokens": 60, "cache_write_input_tokens": 30},
    "langchain": {"input_tokens": 100, "input_token_details": {"cache_read": 60}},
    "as text": {"prompt_tokens": "100", "cached_tokens": 60.0},
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_same_counts(name):
    usage = read_usage({"output_tokens": 0 if "completion_tokens" in SPELLINGS[name] else 7} | SPELLINGS[name])
    assert (usage.input, usage.cached, usage.output, usage.other_counts) == (100, 60, 7, ())


@pytest.mark.parametrize("junk", [None, "none", [], {}, {"input_tokens": -1}, {"input_tokens": True}, {1: {2: [3]}}])
def test_what_is_no_usage_gives_no_counts(junk):
    assert read_usage(junk) == response_usage({"usage": junk}) == response_usage(junk) == Usage()


def test_a_caller_can_say_that_the_input_leaves_the_cache_out():
    usage = {"input_token_count": 90, "cache_read_input_token_count": 10}
    assert (read_usage(usage).input, read_usage(usage, cache_apart=True).input) == (90, 100)


def test_writes_are_split_by_lifetime():
    anthropic = {"cache_creation": {"ephemeral_1h_input_tokens": 20, "ephemeral_5m_input_tokens": 10}}
    bedrock = {"cacheWriteInputTokens": 30, "cacheDetails": [{"ttl": "1h", "inputTokens": 20}]}
    for usage in (anthropic, bedrock):
        assert read_usage({"input_tokens": 1} | usage) == Usage(31, None, 30, 20)
    details = {"cache_write_tokens": 30, "cache_write_tokens_details": {"ttl_12h_tokens": 20, "ttl_30m_tokens": 10}}
    assert read_usage({"input_tokens": 31, "input_tokens_details": details}) == Usage(31, None, 30, written_12h=20)


def test_whatever_may_change_the_price_is_kept():
    usage = read_usage(
        CHAT
        | {"speed": "fast", "service_tier": "standard", "inference_geo": "US", "citation_tokens": 4}
        | {"server_tool_use": {"web_search_requests": 2, "web_fetch_requests": 1}}
        | {"prompt_tokens_details": {"audio_tokens": 9}, "completion_tokens_details": {"reasoning_tokens": 3}}
    )
    assert usage.modifiers == (("inference_geo", "us"), ("speed", "fast"))
    assert usage.other_counts == (("citation_tokens", 4), ("input_audio_tokens", 9), ("web_searches", 2))


def step(kind, tokens, output, **more):
    return {"type": kind, "input_tokens": tokens, "output_tokens": output} | more


def test_the_calls_inside_a_request_are_told_apart():
    steps = [step("message", 100, 5), step("advisor_message", 110, 50, model="big"), step("message", 160, 7)]
    usage = read_usage({"input_tokens": 260, "output_tokens": 12, "iterations": steps})
    assert (usage.input, usage.output) == (160, 7)
    assert usage.inner_calls == (
        InnerCall("message", None, Usage(100, output=5)),
        InnerCall("advisor_message", "big", Usage(110, output=50)),
    )


def test_an_attempt_declined_before_any_output_is_noted_and_not_billed():
    steps = [step("message", 90, 0, model="a"), step("message", 95, 3, model="b"), step("fallback_message", 100, 7)]
    usage = read_usage({"input_tokens": 100, "output_tokens": 7, "iterations": steps})
    assert [call.model for call in usage.inner_calls] == ["b"]
    assert usage.other_counts == (("declined_input_tokens", 90),)


def test_a_stream_gives_its_last_running_totals_and_the_tier_that_served_it():
    start = {"message": {"usage": {"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 1}}}
    assert stream_usage([start, "ping", {"usage": {"input_tokens": 0, "output_tokens": 7}}]) == Usage(100, 60, output=7)
    created = {"response": {"service_tier": "auto", "usage": None}}
    completed = {"response": {"service_tier": "flex", "usage": {"input_tokens": 100, "output_tokens": 7}}}
    assert stream_usage([created, completed]) == Usage(100, output=7, modifiers=(("service_tier", "flex"),))
