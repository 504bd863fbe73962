"""Why an answer ended, and what follows from it."""

import json

import pytest
from agent_framework import FunctionTool

from tests.providers.single_call import ask
from tests.support import TINY, error, records, run_cell

ENDING_FIELDS = ("finish_reason", "stop_reason", "done_reason")


def ending_with(reason):
    """Return a rewrite that changes the reason, wherever this wire format has it."""

    def rewrite(part):
        if isinstance(part, dict):
            part.update({name: reason for name in ENDING_FIELDS if part.get(name)})
            if "incomplete_details" in part and part["status"] != "in_progress":
                part.update(status="incomplete", incomplete_details={"reason": reason})
        for inner in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
            rewrite(inner)

    return rewrite


@pytest.mark.parametrize(
    ("provider", "reason", "ending"),
    [
        ("openai", "eos", "finished"),
        ("openai", "length", "cut"),
        ("azure", "content_filter", "filtered"),
        ("openai", "content_filter: RECITATION", "filtered"),
        ("openai", "insufficient_system_resource", "other"),
        ("openai-responses", "max_output_tokens", "cut"),
        ("foundry", "content_filter", "filtered"),
        ("openai-responses", "max_messages", "other"),
        ("anthropic", "refusal", "refused"),
        ("anthropic", "pause_turn", "other"),
        ("anthropic", "model_context_window_exceeded", "overflow"),
        ("mistral", "model_length", "overflow"),
        ("ollama", "length", "cut"),
    ],
)
def test_an_ending_is_read_alike_streamed_or_not_and_is_billed(serve, provider, reason, ending):
    server = serve(disguised=True, rewrite=ending_with(reason), rewrite_event=ending_with(reason))
    attempts = [ask(f"{provider}:m", stream=stream) for stream in (False, True)]
    assert [getattr(attempt.outcome, "ending", None) or attempt.outcome.kind for attempt in attempts] == [ending] * 2
    assert sum(attempt.usage.output for attempt in attempts) == server.totals["output_tokens"]


def refuse_on_chat(document):
    document["choices"][0]["message"].update(content=None, refusal="I cannot help with that.")


def refuse_on_responses(document):
    document["output"][0]["content"] = [{"type": "refusal", "refusal": "I cannot help with that."}]


@pytest.mark.parametrize(
    ("provider", "refuse"), [("openai", refuse_on_chat), ("openai-responses", refuse_on_responses)]
)
def test_a_refusal_that_ends_like_any_answer_is_still_a_refusal(serve, provider, refuse):
    serve(disguised=True, rewrite=refuse)
    assert ask(f"{provider}:m").outcome.ending == "refused"


def test_the_stop_string_that_vllm_names_is_no_reason(serve):
    serve(disguised=True, rewrite=lambda document: document["choices"][0].update(stop_reason="</answer>"))
    assert ask("openai:m").outcome.ending == "finished"


@pytest.mark.parametrize(("reason", "unfinished"), [("content_filter", "filtered"), ("stop", "other")])
def test_a_probe_without_an_answer_is_flagged_and_not_scored_as_forgetting(serve, reason, unfinished):
    def withhold(document):
        if server.seen[-1].is_probe and sum(seen.is_probe for seen in server.seen) == 2:
            document["choices"][0].update(message={"role": "assistant", "content": None}, finish_reason=reason)

    server = serve(rewrite=withhold)
    row = run_cell("openai:m", **TINY).rows["none"]
    assert [probe.unfinished for probe in records()[0].probes if probe.unfinished] == [unfinished]
    assert row["acc1_pct"] == 100
    assert any(flag.startswith("UNFINISHED") for flag in row["flags"])


def test_a_reply_that_claude_refuses_is_flagged_and_does_not_spoil_the_later_requests(serve):
    server = serve(
        rewrite=lambda document: len(server.seen) == 2 and document.update(content=[], stop_reason="refusal")
    )
    run = run_cell("anthropic:m", **TINY)
    assert (server.totals["refused"], run.rows["none"]["acc1_pct"]) == (0, 100)
    assert [call.unfinished for call in run.calls if call.unfinished] == ["refused"]
    assert any(flag.startswith("UNFINISHED") for flag in run.rows["none"]["flags"])


def test_a_summary_cut_at_its_cap_is_flagged_with_the_setting_to_raise(serve):
    server = serve()
    run = run_cell("openai:m", **TINY, strategies="summarization", summary_max_tokens=12)
    assert {seen.body["max_completion_tokens"] for seen in server.seen if seen.is_summary} == {12}
    assert {call.cut for call in run.calls if call.role == "summarizer"} == {True}
    assert any(flag.startswith("SUMMARYCUT") for flag in run.rows["summarization"]["flags"])
    assert "--summary-max-tokens" in str(run.results)


@pytest.mark.parametrize("stream", [False, True])
def test_a_tool_call_that_claude_cut_is_an_answer_and_not_a_failure_to_resend(serve, stream):
    serve(disguised=True, rewrite=ending_with("max_tokens"), rewrite_event=ending_with("max_tokens"))
    tool = FunctionTool(name="look", description="Look.", func=lambda: "")
    attempt = ask("anthropic:m", stream=stream, tools=[tool], tool_choice="required")
    assert (attempt.outcome.ending, attempt.outcome.response.finish_reason) == ("cut", "length")
    assert attempt.usage.input > 0


OVERFLOWS = [
    "This model's maximum context length is 8192 tokens. However, your messages resulted in 9000 tokens.",
    "Your input exceeds the context window of this model.",
    "Input tokens exceed the configured limit of 272000 tokens.",
    "Invalid 'messages[3].content': string too long.",
    "prompt is too long: 210000 tokens > 200000 maximum",
    "input length and `max_tokens` exceed context limit: 199000 + 4000 > 200000",
    "Input is too long for requested model.",
    "Too many input tokens. Max input tokens: 8192",
    "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
    "This model's maximum prompt length is 131072 but the request contains 140000 tokens.",
    "Prompt contains 40000 tokens, too large for model with 32768 maximum context length",
    "The decoder prompt (length 9000) is longer than the maximum model length of 8192.",
    "max_tokens must be at least 1, got -186.",
    "the request exceeds the available context size, try increasing it",
    "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4097.",
    "too many tokens: total number of tokens in the prompt cannot exceed 4081",
    "Invalid request: Your request exceeded model token limit: 262144",
    "Range of input length should be [1, 30720]",
    "prompt token count of 130000 exceeds the limit of 128000",
    "Please reduce the length of the messages or completion.",
    "Prompt exceeds max length",
]
NO_OVERFLOWS = [
    "max_tokens is too large: 100000. This model supports at most 16384 completion tokens.",
    "Invalid 'prompt_cache_key': string too long.",
    "Invalid 'messages[3].tool_calls[0].id': string too long.",
    "The prompt was filtered by the content management policy.",
]


def test_an_overflow_is_known_in_each_vendors_words_and_through_a_gateway(serve):
    server = serve(disguised=True)

    def kind(answer):
        server.intercept = lambda seen: answer
        return ask("openai:m").outcome.kind

    def wrapped(message):
        raw = json.dumps({"error": {"message": message}})
        return 400, {"error": {"message": "Provider returned error", "code": 400, "metadata": {"raw": raw}}}

    assert [message for message in OVERFLOWS if kind(error(400, message)) != "overflow"] == []
    assert [message for message in NO_OVERFLOWS if kind(error(400, message)) != "rejected"] == []
    assert kind(wrapped(OVERFLOWS[6])) == kind((413, "<html>Too large</html>")) == "overflow"
    assert kind(error(429, "Too many tokens, please wait before trying again.")) == "throttled"
    assert kind(error(413, "Request too large for model m on tokens per minute (TPM).")) == "rejected"


@pytest.mark.parametrize(("characters", "status"), [(30_000, "overflowed"), (9_000, "failed")])
def test_a_rejection_in_unknown_words_is_an_overflow_only_if_the_prompt_is_over_the_window(serve, characters, status):
    serve(intercept=lambda seen: len(seen.text) > characters and error(400, "Anfrage zu lang."))
    run_cell("openai:m", context_window=6000, tool_turns=3)
    assert [record.status for record in records()] == [status]


def test_a_control_that_overflows_is_disqualified_and_there_is_still_a_verdict(serve):
    serve(context_limit=12_000)
    run = run_cell("openai:gemini-2.5-flash", strategies="truncation", token_scale=1)
    assert (run.results.problem, run.rows["none"]["dq_pct"], run.rows["truncation"]["dq_pct"]) == (None, 100, 0)
    assert "exceeds the maximum number of tokens" in records(strategy="none")[0].error
    assert "ERR" not in run.rows["none"]["flags"]


def each_text(change):
    def rewrite(part):
        for name, inner in part.items() if isinstance(part, dict) else enumerate(part):
            if isinstance(inner, dict | list):
                rewrite(inner)
            elif name in ("content", "text", "delta") and inner:
                part[name] = change(inner)

    return rewrite


@pytest.mark.parametrize("provider", ["openai", "openai-responses", "anthropic", "mistral", "ollama"])
def test_half_a_character_in_a_reply_is_replaced(serve, provider):
    rewrite = each_text(lambda text: f"{text} \ud83d")
    server = serve(disguised=True, rewrite=rewrite, rewrite_event=rewrite)
    assert [ask(f"{provider}:m", stream=stream).outcome.response.text[-2:] for stream in (False, True)] == [
        " \ufffd"
    ] * 2
    assert len(server.seen) == 2


def test_a_model_that_retypes_values_and_breaks_characters_still_scores(serve):
    serve(rewrite=each_text(lambda text: text.replace("-", "\u2011") + " \ud83d"))
    assert run_cell("openai:m", **TINY).rows["none"]["acc1_pct"] == 100
