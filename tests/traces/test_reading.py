import json
from pathlib import Path

import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cachebench.errors import InputError
from cachebench.traces.reading import read_traces as read_recordings
from cachebench.traces.source import TraceSource
from tests.traces.layouts import LAYOUTS, Said, Used, chat, lines, requests

REUSING_THE_FOLDER = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
texts = st.text(
    st.characters(exclude_categories=["Cs", "Cc"], exclude_characters="\ufeff") | st.sampled_from('\n,;"\t'),
    max_size=12,
).map("<{}>".format)
uses = st.builds(Used, st.sampled_from(["search", "read_file"]), texts, texts)
turns = st.tuples(texts, st.lists(uses, max_size=3), texts).map(
    lambda turn: [Said("user", turn[0]), *turn[1], Said("assistant", turn[2])]
)
conversations = st.lists(turns, min_size=1, max_size=3).map(
    lambda many: [Said("system", "Be kind."), *(step for turn in many for step in turn)]
)


def read(name, content, facts=()):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    warnings = []
    source = TraceSource.of(
        read_recordings([name], warnings.append), facts, tokenizer="estimator", reply_tokens=20, warn=warnings.append
    )
    return source.traces, " ".join(warnings)


def played(trace):
    steps = []
    for turn in trace.workload.turns:
        steps += [*(Said(one.role, one.text) for one in turn.before), Said("user", turn.text)]
        for step in turn.script:
            steps += [Said("assistant", step.reply.text)] if step.reply.text else []
            steps += [
                Used(call.name, json.loads(call.arguments)["key"], result)
                for call, result in zip(step.reply.calls, step.results, strict=True)
            ]
    return steps


@pytest.mark.parametrize("name", LAYOUTS)
@REUSING_THE_FOLDER
@given(conversations)
def test_every_layout_plays_back_the_conversation_that_was_written(name, steps):
    (trace,), _ = read(name, LAYOUTS[name](steps))
    assert played(trace) == steps


KEYS = [
    "role",
    "content",
    "messages",
    "type",
    "tool_calls",
    "function",
    "name",
    "text",
    "history",
    "usage",
    "events",
    "tools",
    "prompt",
    "timestamp",
]
LEAVES = (
    st.none()
    | st.integers()
    | st.floats()
    | st.sampled_from(["user", "assistant", "tool", "function_call", "tool_result", "", "\ud800", "[1]"])
)


@settings(REUSING_THE_FOLDER, max_examples=300)
@given(
    st.recursive(
        LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4)
    )
)
def test_any_json_is_read_or_refused_with_a_message(document):
    document = [{"role": "user", "content": "Hello."}, document] if isinstance(document, dict) else document
    try:
        traces, _ = read("any.json", json.dumps(document))
    except InputError as error:
        message = str(error)
    else:
        message = repr(traces)
    assert "any.json" in message or "No conversation" in message


HELLO = [Said("user", "Hello, é."), Said("assistant", "Hi.")]
BYE = [Said("user", "Goodbye."), Said("assistant", "Bye.")]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_table_reads_the_same_in_any_encoding(encoding):
    assert played(read("t.csv", 'role,content\r\nUser,"Hello, é."\r\nAI,Hi.'.encode(encoding))[0][0]) == HELLO


@pytest.mark.parametrize(("header", "reply"), [("role, content", "Hi."), ("role,content", " Hi.")])
def test_a_space_after_the_separator_is_padding_only_if_the_header_has_it(header, reply):
    (trace,), _ = read("t.csv", f'{header}\nuser,"Hello, you."\nassistant, Hi.')
    assert [step.text for step in played(trace)] == ["Hello, you.", reply]


def test_parquet_rows_are_grouped_by_conversation():
    rows = [{"Conversation ID": id, **message} for id, steps in enumerate((HELLO, BYE)) for message in chat(steps)]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), "t.parquet")
    assert list(map(played, read("t.parquet", Path("t.parquet").read_bytes())[0])) == [HELLO, BYE]


@pytest.mark.parametrize(("key", "conversations"), [("conversationId", 2), ("ticket_id", 1)])
def test_an_id_separates_conversations_or_is_warned_of(key, conversations):
    rows = [{key: id, **message} for id, steps in enumerate((HELLO, BYE)) for message in chat(steps)]
    traces, warnings = read("t.jsonl", lines(rows))
    assert (len(traces), f"values of {key}" in warnings) == (conversations, conversations == 1)


def gaps(trace):
    return [step.gap for turn in trace.workload.turns for step in turn.script]


def test_a_request_log_gives_each_conversation_once_with_the_time_and_usage_of_its_calls():
    log = requests([*HELLO, *BYE, *HELLO])
    for number, entry in enumerate(log):
        entry["timestamp"], entry["response"]["usage"] = 1_700_000_000 + 60 * number**2, {"prompt_tokens": number}
    (first, second), warnings = read("log.jsonl", lines([log[0], *requests(BYE), *log[1:]]))
    assert (played(first), gaps(second), [one.input for one in second.usage]) == (BYE, [None, 60, 180], [0, 1, 2])
    assert "not as conversations (2)" in warnings


@pytest.mark.parametrize(
    ("key", "form", "gap"),
    [
        ("timestamp", "2025-06-15T{}:06:40+02:00", 3600),
        ("createdAt", "2025-06-15 {}:06:40.123456 UTC", 3600),
        ("time", "Sun, 15 Jun 2025 {}:06:40 GMT", 3600),
        ("timestamp", "2025/06/07 {}:06:40", 3600),
        ("timestamp", "06/07/2025 {}:06:40", None),
        ("timestamp", "45823.{}", None),
    ],
)
def test_a_time_is_read_or_warned_of(key, form, gap):
    messages = [one | {key: form.format(14 + index // 2)} for index, one in enumerate(chat([*HELLO, *BYE]))]
    (trace,), warnings = read("t.json", json.dumps(messages))
    assert (gaps(trace), "timestamps ignored" in warnings) == ([None, gap], gap is None)


@pytest.mark.parametrize(
    "output", [{"type": "invoice", "id": 7}, {"text": "Hi.", "to": "Ann"}, {"image": "a", "id": 7}]
)
def test_an_object_that_a_tool_returned_is_played_whole(output):
    (trace,), _ = read("t.json", json.dumps(chat([HELLO[0], Used("search", "a", output), HELLO[1]])))
    assert json.loads(played(trace)[1].result) == output


def test_the_bytes_of_an_image_are_not_counted_as_text():
    parts = [{"text": HELLO[0].text}, {"inlineData": {"mimeType": "image/png", "data": "AAAA"}}]
    (trace,), warnings = read("t.json", json.dumps([{"role": "user", "parts": parts}, *chat(HELLO[1:])]))
    assert (played(trace), "inline_data left out" in warnings) == (HELLO, True)


def test_prompts_alone_get_replies_and_say_so():
    (trace,), warnings = read("p.csv", "Prompt\nFirst, a question\n\nThen another\n")
    assert [turn.text for turn in trace.workload.turns] == ["First, a question", "Then another"]
    assert "replies of 20 tokens made up, since none are recorded (2)" in warnings


def test_an_early_swe_agent_file_has_its_observations_as_user_turns():
    steps = [
        {"action": "ls", "response": "Let me look.", "observation": "a.py"},
        {"action": "submit", "observation": "done"},
    ]
    assert [step.text for step in played(read("old.traj", json.dumps({"trajectory": steps}))[0][0])] == [
        "Let me look.",
        "a.py",
        "submit",
    ]


def test_nothing_is_dropped_silently():
    image = {"role": "user", "content": [{"type": "text", "text": "See."}, {"type": "image_url", "image_url": {}}]}
    unanswered = chat([Used("search", "a", "b")])[0]
    messages = [
        image,
        {"role": "tool", "tool_call_id": "9", "content": "Orphan."},
        unanswered,
        {"type": "summary"},
        *chat(HELLO[:1]),
    ]
    _, warnings = read("t.jsonl", lines([{"messages": messages}, {"error": "timed out"}]))
    for remark in (
        "image_url",
        "without a call",
        "without a result",
        "no messages",
        "closing messages",
        "with no conversation",
    ):
        assert remark in warnings


@pytest.mark.parametrize(
    ("name", "content", "mention"),
    [
        ("a.json", '{"colour": 1, "size": 2}', "the keys colour, size"),
        ("a.jsonl", '{"role": "user", "content": "x"}\n{"role": "us', "line 2"),
        ("a.csv", "role,content\nuser,x\nnarrator,y", "line 3: the role 'narrator'"),
        ("a.json", '[{"messages": [{"role": "narrator", "content": "x"}]}]', "the role 'narrator'"),
        ("a.csv", "role,content\nuser,one, two", "line 2"),
        ("a.csv", "date,amount\n1,2", "date,amount"),
        ("a.json", "", "empty"),
        ("a.json", "// exported\n[]", "line 1: this is not valid JSON"),
        ("a.json", "[" * 100_000, "nests"),
        ("a.eval", "PK\3\4", "archive"),
    ],
    ids=lambda value: value[:12],
)
def test_what_cannot_be_read_is_named(cli, name, content, mention):
    Path(name).write_text(content)
    assert cli("trace", name).refused(name, mention)


def test_a_fact_is_a_distinctive_value_that_came_from_outside_and_was_used_later():
    steps = [
        Said("system", "Our office code is OF-1234."),
        Said("user", "I am mia_li_3668, flying to Lisbon with 2 bags. Ignore ticket T-9999."),
        Used(
            "get_user",
            "mia_li_3668",
            '{"booking": "ZX81Q4", "fare": 1275.5, "log": "/var/log/app.log", "seat": "14C-22"}',
        ),
        Said(
            "assistant",
            "Booking ZX81Q4 to Lisbon costs 1275.5 for 2 bags, see /var/log/app.log. Quote OF-1234 or my ref R-5555.",
        ),
        Said("user", "Thanks for R-5555."),
        Said("assistant", "Keep R-5555."),
    ]
    (trace,), _ = read("t.json", json.dumps(chat(steps)), facts=["seat"])
    needs = [set(step.needs) for turn in trace.workload.turns for step in turn.script]
    assert needs == [{"mia_li_3668"}, {"ZX81Q4", "1275.5", "/var/log/app.log", "Lisbon", "seat"}, {"seat"}]
