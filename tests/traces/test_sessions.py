"""What coding agents do to their logs: split, repeat, rewind, resume, fork, delegate and compact."""

import json
from pathlib import Path

import pytest

from tests.traces.layouts import lines
from tests.traces.logs import (
    MODEL,
    atif,
    calls_of,
    claude_lines,
    codex_line,
    codex_lines,
    gemini_lines,
    opencode,
    pi_lines,
)
from tests.traces.reading import inputs, read, read_paths, texts

CALLS = calls_of(("Where?", "In Oslo.", "Oslo."), ("When?", "At noon."), ("Why?", "For lunch."))
SAID = ["Where?", "Looking.", "In Oslo.", "Oslo.", "When?", "At noon.", "Why?", "For lunch."]
WITHOUT_SECOND_TURN = SAID[:4] + SAID[6:]
BILLED = [1000, 2000, 3000, 4000]


def folder(**files):
    Path("logs").mkdir()
    for name, records in files.items():
        Path(f"logs/{name}.jsonl").write_text(lines(records))
    return "logs"


def replies(trace):
    return [call.reply for call in trace.calls]


def compactions(trace):
    return [call.compacted for call in trace.calls]


def test_claude_has_its_model_and_its_one_hour_writes_inside_the_message():
    log = claude_lines(CALLS[2:3])
    for line in log[1:]:
        lifetimes = {"ephemeral_1h_input_tokens": 400, "ephemeral_5m_input_tokens": 100}
        line["message"]["usage"] |= {"cache_creation_input_tokens": 500, "cache_creation": lifetimes}
    failure = {"id": "e", "model": "<synthetic>", "content": "API Error", "usage": {"input_tokens": 0}}
    log.insert(1, {"type": "assistant", "uuid": "e", "sessionId": "s", "message": failure})
    (trace,), _ = read("log.json", lines(log))
    assert [(call.model, call.input, call.written, call.written_1h) for call in trace.calls] == [
        (MODEL, 3500, 500, 400)
    ]
    assert texts(trace) == ["When?", "At noon."]


def test_a_claude_reply_is_one_call_although_a_result_falls_between_its_lines():
    log = claude_lines(CALLS[:2])
    second = json.loads(json.dumps(log[3:5]).replace("call_0", "call_9").replace("In Oslo.", "In Rome."))
    second[0] |= {"uuid": "x", "parentUuid": log[4]["uuid"]}
    second[1] |= {"uuid": "y", "parentUuid": "x"}
    log[5]["parentUuid"] = "y"
    (trace,), _ = read("log.json", lines([*log[:5], *second, *log[5:]]))
    assert (inputs(trace), texts(trace)) == (BILLED[:2], ["Where?", "Looking.", "In Oslo.", "In Rome.", "Oslo."])
    assert [call.id for call in trace.messages[1].calls] == ["call_0", "call_9"]


def test_a_claude_result_may_be_written_before_its_call():
    log = claude_lines(CALLS)
    (trace,), _ = read("log.json", lines([log[0], log[4], *log[1:4], *log[5:]]))
    assert (texts(trace), replies(trace)) == (SAID, [1, 3, 5, 7])


def claude_rewound():
    start = claude_lines(CALLS[:3])
    return start + claude_lines(CALLS[3:], parent=start[6]["uuid"])


def codex_rewound():
    log = codex_lines(CALLS)
    log.insert(len(codex_lines(CALLS[:3])), codex_line("event_msg", type="thread_rolled_back", num_turns=1))
    return log


def pi_rewound():
    log = pi_lines(CALLS)
    log[-3]["parentId"] = log[-7]["id"]
    return log


def gemini_rewound():
    return [*gemini_lines(CALLS[:3]), {"$rewindTo": "u2"}, *gemini_lines(CALLS[3:])[1:]]


@pytest.mark.parametrize("log", [claude_rewound, codex_rewound, pi_rewound, gemini_rewound])
def test_an_abandoned_branch_is_billed_but_not_replayed(log):
    (trace,), told = read("log.json", lines(log()))
    assert (inputs(trace), texts(trace), replies(trace)) == (BILLED, WITHOUT_SECOND_TURN, [1, 3, None, 5])
    assert "abandoned branches billed, but not replayed (1)" in told


def test_what_opencode_reverted_is_billed_but_not_replayed():
    session = opencode(CALLS)
    session["info"]["revert"], session["messages"][-2]["info"]["id"] = {"messageID": "last"}, "last"
    (trace,), _ = read("log.json", json.dumps(session))
    assert (inputs(trace), texts(trace)) == (BILLED, SAID[:6])


def claude_compacted():
    line = {"sessionId": "s", "type": "system", "subtype": "compact_boundary"}
    boundary = line | {"uuid": "b", "parentUuid": None, "logicalParentUuid": "not in this file"}
    summary = {"type": "user", "uuid": "c", "parentUuid": "b", "isCompactSummary": True, "sessionId": "s"}
    summary["message"] = {"role": "user", "content": "Summary."}
    return [*claude_lines(CALLS[:3]), boundary, summary, *claude_lines(CALLS[3:], parent="c")]


def codex_compacted():
    log = codex_lines(CALLS)
    summary = codex_line("compacted", replacement_history=[{"type": "message", "role": "user", "content": "Summary."}])
    log.insert(len(codex_lines(CALLS[:3])), summary)
    return log


def pi_compacted():
    log = pi_lines(CALLS)
    log.insert(-3, {"type": "compaction", "summary": "Summary."})
    return log


def atif_compacted():
    trajectory = atif(CALLS)
    trajectory["steps"].insert(
        -2, {"source": "system", "message": "Summary.", "extra": {"context_management": {"type": "compaction"}}}
    )
    return [trajectory]


@pytest.mark.parametrize("log", [claude_compacted, codex_compacted, pi_compacted, atif_compacted])
def test_a_recorded_summary_is_not_played_on_top_of_its_originals(log):
    (trace,), told = read("log.json", lines(log()))
    assert (texts(trace), compactions(trace), "compactions undone" in told) == (SAID, [False, False, False, True], True)
    (bare,), told = read("log.json", lines(log()), text=False)
    assert (compactions(bare), "compactions undone" in told) == ([False, False, False, True], False)


def test_the_call_that_wrote_an_opencode_summary_is_billed_but_not_replayed():
    session = opencode(CALLS)
    session["messages"][3]["parts"], session["messages"][4]["info"]["summary"] = [{"type": "compaction"}], True
    (trace,), _ = read("log.json", json.dumps(session))
    assert (inputs(trace), texts(trace), compactions(trace)) == (
        BILLED,
        WITHOUT_SECOND_TURN,
        [False, False, False, True],
    )


def codex_fork():
    copied = [line | {"timestamp": "2027-01-01T00:00:00Z"} for line in codex_lines(CALLS[:3])]
    return [codex_line("session_meta", id="fork", forked_from_id="s"), *copied, *codex_lines(CALLS)[len(copied) :]]


@pytest.mark.parametrize("text", [True, False])
@pytest.mark.parametrize(
    "files",
    [
        {"a": claude_lines(CALLS[:3]), "b": claude_lines(CALLS, session="resumed")},
        {"a_fork": codex_fork(), "b": codex_lines(CALLS[:3])},
        {"a_fork": pi_lines(CALLS, id="fork", parentSession="b"), "b": pi_lines(CALLS[:3])},
    ],
    ids=["claude", "codex", "pi"],
)
def test_a_call_that_two_files_have_counts_once_where_it_was_made(files, text):
    (first, second), _ = read_paths(folder(**files), text=text)
    assert (first.id, inputs(first), inputs(second)) == ("s", BILLED[:3], BILLED[3:])
    assert [call.time for call in first.calls + second.calls] == [call.time for call in CALLS]
    assert (texts(second), replies(second)) == ((SAID, [7]) if text else ([], [None]))


def test_unrelated_codex_sessions_with_the_same_usage_both_count():
    traces, _ = read_paths(folder(a=codex_lines(CALLS, "a"), b=codex_lines(CALLS, "b")))
    assert [(inputs(trace), trace.context_window) for trace in traces] == [(BILLED, 9000)] * 2


@pytest.mark.parametrize("write", [claude_lines, codex_lines])
def test_sessions_joined_into_one_file_stay_apart(write):
    traces, _ = read("log.json", lines(write(CALLS[:2], "a") + write(CALLS[2:], "b")))
    assert [(trace.id, inputs(trace)) for trace in traces] == [("a", BILLED[:2]), ("b", BILLED[2:])]


def test_an_aborted_codex_turn_is_replayed_and_its_missing_usage_is_said():
    log = [line for line in codex_lines(CALLS) if "token_count" not in str(line) or line["timestamp"] != CALLS[2].iso]
    (trace,), told = read("log.json", lines(log))
    assert (texts(trace), inputs(trace), replies(trace)) == (SAID, [1000, 2000, 4000], [1, 3, 7])
    assert "only the running total has (3000)" in told


def as_progress(line):
    data = {"type": "agent_progress", "agentId": "x", "message": line}
    return {"type": "progress", "uuid": f"p{line['uuid']}", "sessionId": "s", "data": data}


@pytest.mark.parametrize("text", [True, False])
@pytest.mark.parametrize("where", ["side chain", "own file", "progress", "progress and own file"])
def test_a_claude_subagent_is_a_conversation_of_its_own(where, text):
    own = claude_lines(CALLS[:2], isSidechain=True, **({} if where == "side chain" else {"agentId": "x"}))
    main = claude_lines(CALLS[2:])
    handed_back = {"agentId": "x", "totalToolUseCount": 1, "usage": {"input_tokens": 2000}}
    nested = [*map(as_progress, own[:5]), {"type": "user", "uuid": "r", "sessionId": "s", "toolUseResult": handed_back}]
    inside = own if where == "side chain" else nested if "progress" in where else []
    files = {"a": main[:3] + inside + main[3:]} | ({"b": own} if "own file" in where else {})
    traces, _ = read_paths(folder(**files), text=text)
    assert [(trace.subagent, inputs(trace)) for trace in traces] == [(False, BILLED[2:]), (True, BILLED[:2])]
    assert texts(traces[0]) == (SAID[4:] if text else [])


@pytest.mark.parametrize("text", [True, False])
def test_a_claude_count_that_is_no_number_is_unknown_and_a_malformed_line_is_skipped_with_a_warning(text):
    log = claude_lines(CALLS)
    for line in log[-2:]:
        line["message"]["usage"]["input_tokens"] = "many"
    (trace,), told = read("log.json", lines([*log, log[-1] | {"uuid": [1]}]), text=text)
    assert inputs(trace) == [*BILLED[:3], None]
    assert "skipped 1 line not in the form of claude-code" in told


def test_qwen_codes_lines_are_not_taken_for_claude_codes():
    asked = {"uuid": "1", "parentUuid": None, "sessionId": "s", "type": "user"}
    asked["message"] = {"role": "user", "parts": [{"text": "Where?"}]}
    answered = asked | {"uuid": "2", "parentUuid": "1", "type": "assistant", "usageMetadata": {"promptTokenCount": 90}}
    answered["message"] = {"role": "model", "parts": [{"text": "Oslo."}]}
    (trace,), _ = read("log.json", lines([asked, answered]))
    assert (texts(trace), inputs(trace)) == (["Where?", "Oslo."], [90])


def test_a_call_that_a_subagents_file_repeats_stays_with_its_caller():
    logs = folder(s=claude_lines(CALLS[:3]))
    Path(logs, "s").mkdir()
    Path(logs, "s", "agent.jsonl").write_text(lines(claude_lines(CALLS, isSidechain=True, agentId="aside")))
    traces, _ = read_paths(logs)
    assert [(trace.subagent, inputs(trace)) for trace in traces] == [(False, BILLED[:3]), (True, BILLED[3:])]


def test_a_claude_reply_that_shares_its_line_with_a_tool_result_is_still_billed():
    written = claude_lines(calls_of(("Where?", "a" * 900, "b" * 900, "c" * 900, "Oslo.")))
    last_of_each = {line["message"].get("id", line["uuid"]): line for line in written}.values()
    content = "".join(json.dumps(line) + "\n" * ("tool_use_id" not in str(line)) for line in last_of_each)
    (trace,), _ = read("log.jsonl", content, text=False)
    assert inputs(trace) == BILLED
