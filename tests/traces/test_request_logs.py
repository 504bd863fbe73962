"""Requests, from a log or from telemetry, are linked into the conversations that made them."""

import json
from pathlib import Path

import pytest

from tests.traces.layouts import lines
from tests.traces.logs import calls_of, genai_messages, genai_spans, indented, question, request_log, result, span
from tests.traces.reading import inputs, read, read_paths, texts

ANSWER = "At noon, in the usual place by the old harbour."
CALLS = calls_of(("Where?", "In Oslo. " * 9, "Oslo."), ("When?", ANSWER), ("Why?", "For lunch."))
SAID = ["Where?", "Looking.", "In Oslo. " * 9, "Oslo.", "When?", ANSWER, "Why?", "For lunch."]
BILLED = [1000, 2000, 3000, 4000]


def changes(trace):
    return [call.prefix_changed for call in trace.calls]


def chats(spans):
    return [one["attributes"] for one in spans if one["parent_id"]]


@pytest.mark.parametrize("text", [True, False])
def test_a_system_prompt_that_changes_is_one_conversation_whose_prefix_breaks(text):
    log = request_log(CALLS)
    for entry, prompt in zip(log, "ABBA", strict=True):
        entry["request"]["system"] = [{"type": "text", "text": prompt}]
    (trace,), _ = read("log.json", lines(log), text=text)
    assert (inputs(trace), changes(trace)) == (BILLED, [False, True, False, True])
    assert (trace.instructions, [call.instructions for call in trace.calls]) == ("A", [None, "B", "B", None])


def test_tools_that_change_break_the_prefix():
    log = request_log(CALLS)
    log[2]["request"]["tools"] = [{"name": "search", "input_schema": {}}]
    (trace,), _ = read("log.json", lines(log))
    assert changes(trace) == [False, False, True, True]


def test_interleaved_conversations_with_the_same_opening_stay_apart():
    other = [call._replace(input=call.input + 1, said=f"{call.said}!") for call in CALLS]
    traces, _ = read(
        "log.json", lines(one for pair in zip(request_log(CALLS), request_log(other), strict=True) for one in pair)
    )
    assert [inputs(trace) for trace in traces] == [BILLED, [count + 1 for count in BILLED]]


def test_a_file_for_each_request_is_one_conversation_and_a_copy_counts_once():
    Path("logs").mkdir()
    for name, entry in zip("edcba", [*request_log(CALLS), request_log(CALLS)[1]], strict=True):
        Path(f"logs/{name}.json").write_text(json.dumps(entry))
    (trace,), _ = read_paths("logs")
    assert (inputs(trace), texts(trace)) == (BILLED, SAID)


@pytest.mark.parametrize("kept", [3, 1])
def test_a_history_that_was_summarised_is_replayed_from_its_originals(kept):
    log = [entry | {"session_id": "s" if kept == 1 else None} for entry in request_log(CALLS)]
    log[3]["request"]["messages"][:-kept] = [{"role": "user", "content": "Summary."}]
    log[3]["response"]["usage"] = {"prompt_tokens": 500}
    (trace,), _ = read("log.json", lines(log))
    assert (texts(trace), [call.compacted for call in trace.calls]) == (SAID, [False, False, False, True])


def test_a_reply_that_was_asked_for_again_is_billed_but_not_replayed():
    log = request_log(CALLS)
    log.insert(2, request_log([*CALLS[:2], CALLS[2]._replace(said="Never.", output=1)])[2])
    (trace,), _ = read("log.json", lines(log))
    assert (texts(trace), [call.reply for call in trace.calls]) == (SAID, [1, 3, None, 5, 7])


def test_a_side_call_under_the_same_id_is_not_part_of_the_conversation():
    log = [entry | {"session_id": "s"} for entry in request_log(CALLS)]
    title = request_log(calls_of(("Name this chat.", "Lunch")))[0] | {"session_id": "s", "timestamp": CALLS[1].time + 1}
    title["request"]["system"], title["response"]["id"] = "You write titles.", "title"
    traces, _ = read("log.json", lines([*log, title]))
    assert [(trace.id, inputs(trace)) for trace in traces] == [("s", BILLED), ("s/2", [1000])]


def test_saved_copies_of_a_growing_conversation_count_once():
    log = [
        entry["request"] | {"timestamp": call.iso, "usage": entry["response"]["usage"]}
        for call, entry in zip(CALLS, request_log(CALLS), strict=True)
    ]
    (trace,), told = read("log.json", lines(log))
    assert (inputs(trace), [call.time for call in trace.calls]) == (BILLED, [call.time for call in CALLS])
    assert "not as conversations (3)" in told


@pytest.mark.parametrize("link", ["previous response", "conversation"])
def test_spans_of_a_history_that_the_service_holds(link):
    spans = genai_spans(CALLS)
    for number, attributes in enumerate(chats(spans)):
        new = (result(CALLS[number - 1]) if number else []) + question(CALLS[number])
        previous = f"resp_{number - 1}" if number else None
        attributes |= {"gen_ai.input.messages": genai_messages(new), "gen_ai.response.id": f"resp_{number}"}
        attributes["gen_ai.conversation.id"] = "conv_1" if link == "conversation" else previous
    (trace,), _ = read("log.json", lines(spans))
    assert (inputs(trace), texts(trace), any(changes(trace))) == (BILLED, SAID, False)


def test_spans_without_content_still_give_their_usage():
    spans = genai_spans(CALLS)
    for attributes in chats(spans):
        del attributes["gen_ai.input.messages"], attributes["gen_ai.output.messages"]
    (trace,), told = read("log.json", lines(spans))
    assert (inputs(trace), trace.messages) == (BILLED, [])
    assert "joined by their growing prompts" in told
    assert "cannot be replayed (4)" in told


def test_a_call_takes_instructions_and_tools_from_its_agent_and_counts_once_when_traced_twice():
    chat, agent = genai_spans(CALLS[:1])
    agent["attributes"] |= {"gen_ai.system_instructions": '[{"type": "text", "content": "Be brief."}]'}
    agent["attributes"] |= {"gen_ai.tool.definitions": '[{"type": "function", "name": "search"}]'}
    sdk = span(
        "sdk", {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 1000}, parent="chat", trace="call_0"
    )
    failed = span("failed", {"gen_ai.operation.name": "chat"}) | {"status": {"status_code": "ERROR"}}
    log_record = chat | {"body": "A log record.", "attributes": {}}
    (trace,), _ = read("log.json", indented([failed, sdk, chat, log_record, agent]))
    assert (inputs(trace), texts(trace), trace.instructions) == ([1000], SAID[:2], "Be brief.")
    assert [tool.name for tool in trace.tools] == ["search"]


def test_an_agent_called_as_a_tool_is_a_subagent():
    outer, inner = genai_spans(CALLS[:1]), genai_spans(calls_of(("Search.", "Found.")))
    inner[0] |= {"context": {"trace_id": "call_0", "span_id": "inner"}, "parent_id": "tool"}
    tool = span("tool", {"gen_ai.operation.name": "execute_tool"}, parent="agent", trace="call_0")
    traces, _ = read("log.json", lines([*outer, inner[0], tool]))
    assert [(trace.subagent, texts(trace)[0]) for trace in traces] == [(False, "Where?"), (True, "Search.")]


def test_spans_that_leave_the_cache_out_of_the_input_are_corrected_throughout():
    spans = genai_spans(CALLS)
    for attributes in chats(spans):
        attributes["gen_ai.usage.input_tokens"] -= attributes["gen_ai.usage.cache_read.input_tokens"]
    assert inputs(read("log.json", lines(spans))[0][0]) == BILLED


def test_older_spans_have_their_messages_in_events_or_numbered_attributes():
    shared = {"gen_ai.usage.prompt_tokens": 5}
    numbered = {
        "gen_ai.prompt.0.role": "user",
        "gen_ai.prompt.0.content": "Hi.",
        "gen_ai.completion.0.content": "Hello.",
    }
    events = [
        {"name": "gen_ai.user.message", "attributes": {"content": '[{"text": "Bye."}]'}},
        {"name": "gen_ai.choice", "attributes": {"message": '{"content": "Goodbye."}'}},
    ]
    traces, _ = read("log.json", lines([span("a", shared | numbered), span("b", shared) | {"events": events}]))
    assert list(map(texts, traces)) == [["Hi.", "Hello."], ["Bye.", "Goodbye."]]


def test_other_output_between_printed_spans_is_skipped_with_a_warning():
    spans = genai_spans(CALLS)
    (trace,), told = read("log.json", f"Starting.\n{indented(spans[:2])}Agent: Oslo.\n{indented(spans[2:])}")
    assert (inputs(trace), "line 1: skipped a line that is torn, or is not JSON, and 1 more" in told) == (BILLED, True)
