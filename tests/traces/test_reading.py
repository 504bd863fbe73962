"""Plain messages in any layout, and the files and folders that traces come in."""

import json
from itertools import pairwise
from pathlib import Path

import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cachebench.errors import InputError
from tests.traces.layouts import LAYOUTS, Said, Used, chat, lines, requests
from tests.traces.logs import calls_of, claude_lines
from tests.traces.reading import inputs, read, read_paths

REUSING_THE_FOLDER = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=12)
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


def played(trace):
    steps = [Said("system", trace.instructions)] if trace.instructions else []
    for place, message in enumerate(trace.messages):
        steps += [Said(message.role, message.text)] if message.role != "tool" and message.text else []
        steps += [
            Used(call.name, json.loads(call.arguments)["key"], trace.messages[place + 1].text) for call in message.calls
        ]
    return steps


@pytest.mark.parametrize("name", LAYOUTS)
@REUSING_THE_FOLDER
@given(conversations)
def test_every_layout_plays_back_the_conversation_that_was_written(name, steps):
    (trace,), _ = read(name, LAYOUTS[name](steps))
    assert played(trace) == steps
    assert [call.reply for call in trace.calls] == [
        n for n, one in enumerate(trace.messages) if one.role == "assistant"
    ]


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


@settings(REUSING_THE_FOLDER, max_examples=150)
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
    assert "any.json" in message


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
    times = [call.time for call in trace.calls]
    return [None, *(one and other - one for one, other in pairwise(times))]


def test_a_request_log_gives_each_conversation_once_with_the_time_and_usage_of_its_calls():
    log = requests([*HELLO, *BYE, *HELLO])
    for number, entry in enumerate(log):
        entry["timestamp"], entry["response"]["usage"] = 1_700_000_000 + 60 * number**2, {"prompt_tokens": number}
    (first, second), _ = read("log.jsonl", lines([log[0], *requests(BYE), *log[1:]]))
    assert (gaps(first), inputs(first), played(second)) == ([None, 60, 180], [0, 1, 2], BYE)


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


def test_prompts_alone_have_no_calls_but_keep_their_times():
    (trace,), _ = read("p.csv", "Prompt\nFirst, a question\n\nThen another\n")
    assert (played(trace), trace.calls) == ([Said("user", "First, a question"), Said("user", "Then another")], [])
    (trace,), _ = read("p.csv", "prompt,time\nOne,1700000000\nTwo,1700000060")
    assert trace.prompt_times == {0: 1_700_000_000, 1: 1_700_000_060}


def test_an_early_swe_agent_file_has_its_observations_as_user_turns():
    steps = [
        {"action": "ls", "response": "Let me look.", "observation": "a.py"},
        {"action": "submit", "observation": "done"},
    ]
    assert [step.text for step in played(read("old.traj", json.dumps({"trajectory": steps}))[0][0])] == [
        "Let me look.",
        "a.py",
        "submit",
        "done",
    ]


def test_nothing_is_dropped_silently():
    image = {"role": "user", "content": [{"type": "text", "text": "See."}, {"type": "image_url", "image_url": {}}]}
    messages = [image, {"type": "summary"}, {"type": "reasoning"}, *chat(HELLO[1:])]
    _, warnings = read("t.jsonl", lines([{"messages": messages}, {"error": "timed out"}]))
    for remark in ("image_url", "no messages", "reasoning", "with no conversation"):
        assert remark in warnings


@pytest.mark.parametrize("depth", [200, 1200, 100_000])
def test_arguments_that_nest_too_deeply_are_played_as_text(depth):
    messages = chat([HELLO[0], Used("search", "a", "b")])
    deep = messages[1]["tool_calls"][0]["function"]["arguments"] = '{"a":' + "[" * depth + "]" * depth + "}"
    (trace,), _ = read("t.json", json.dumps(messages))
    assert json.loads(trace.messages[1].calls[0].arguments) == {"input": deep}


SESSION = lines(claude_lines(calls_of(("Héllo.", "Found.", "Hi."))))


@pytest.mark.parametrize("text", [True, False])
@pytest.mark.parametrize(
    ("content", "line"),
    [(SESSION + SESSION[:90], 8), (SESSION[40:], 1), (SESSION.replace("\n", '\n{"type": "assi\n', 1), 2)],
    ids=["last", "first", "between"],
)
def test_a_torn_line_is_warned_of_and_the_rest_is_read(content, line, text):
    (trace,), warnings = read("s.jsonl", content, text=text)
    assert (inputs(trace), f"s.jsonl, line {line}: skipped a line that is torn" in warnings) == ([1000, 2000], True)


@pytest.mark.parametrize(
    "content",
    [
        SESSION.replace("\n", "\r\n").encode("utf-16"),
        SESSION.replace("\n", "\r"),
        SESSION.replace("\n", "\n\n\ufeff"),
        SESSION.replace("\n", "", 2),
        SESSION.replace('"isSidechain": false', '"score": NaN') + "\0" * 9,
        SESSION.replace("\\u00e9", "é").encode("cp1252"),
        f"[{SESSION.strip().replace(chr(10), ',' + chr(10))}]",
    ],
    ids=["powershell", "cr", "joined", "two-on-a-line", "nan-and-nuls", "windows-1252", "as-a-list"],
)
def test_json_lines_read_the_same_however_they_were_saved(content):
    (clean,), _ = read("s.jsonl", SESSION)
    (trace,), warnings = read("s.jsonl", content)
    assert (trace, "torn" in warnings) == (clean, False)


def test_a_stray_file_in_a_folder_is_warned_of_and_progress_reaches_the_end():
    Path("logs").mkdir()
    for name, content in {"a.json": '{"theme": "dark"}', "b.jsonl": SESSION, "c.csv": "", "notes.md": "x"}.items():
        Path("logs", name).write_text(content)
    steps = []
    (trace,), warnings = read_paths("logs", "logs/../logs/b.jsonl", progress=lambda *step: steps.append(step))
    total = 17 + len(SESSION)
    assert (inputs(trace), steps) == ([1000, 2000], [(total, total)])
    for mention in ("a.json, which holds an object with the keys theme", "c.csv is empty", "notes.md"):
        assert mention in warnings


@pytest.mark.parametrize(
    ("name", "content", "mention"),
    [
        ("a.json", '{"colour": 1, "size": 2}', "the keys colour, size"),
        ("a.json", '[\n{"role": "user", "content": "x"},\n{"role": "us', "line 3"),
        ("a.csv", "role,content\nuser,x\nnarrator,y", "line 3: the role 'narrator'"),
        ("a.json", '[{"messages": [{"role": "narrator", "content": "x"}]}]', "the role 'narrator'"),
        ("a.csv", "role,content\nuser,one, two", "line 2"),
        ("a.csv", "date,amount\n1,2", "date,amount"),
        ("a.json", "", "empty"),
        ("a.json", "// exported\n[\n1]", "line 1: this is not valid JSON"),
        ("a.json", "[" * 100_000, "nests"),
        ("a.eval", "PK\3\4", "archive"),
    ],
    ids=lambda value: value[:12],
)
def test_what_cannot_be_read_is_named(name, content, mention):
    with pytest.raises(InputError, match=f"{name}.*{mention}"):
        read(name, content)


@pytest.mark.parametrize(("place", "warned"), [("usage", False), ("metering", True)])
def test_token_counts_that_were_not_read_are_warned_of(place, warned):
    messages = chat(HELLO)
    messages[1][place] = {"inputTokenCount": 50}
    (trace,), warnings = read("t.json", json.dumps(messages))
    assert (inputs(trace), "has token counts, but not where" in warnings) == ([None if warned else 50], warned)


def test_a_table_of_messages_may_have_the_columns_of_a_usage_table():
    header = "role,content,input_tokens,cached_tokens,written_tokens,written_1h_tokens"
    (trace,), _ = read("t.csv", f"{header}\nuser,Hello.\nassistant,Hi.,5000,3000,1900,1000")
    assert [(one.input, one.cached, one.written, one.written_1h) for one in trace.calls] == [(5000, 3000, 1900, 1000)]
