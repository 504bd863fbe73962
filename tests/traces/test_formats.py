"""Every format gives back the conversation and the usage that were written, and survives damage."""

import json
import random
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cachebench.errors import InputError
from cachebench.traces import formats
from cachebench_agent.conversation import Message, ToolCall
from tests.traces.logs import LOGS, MODEL, calls_of
from tests.traces.reading import inputs, read, texts

words = st.text(st.characters(exclude_categories=["Cs"]), max_size=8).map("<{}>".format)
conversations = st.lists(st.lists(words, min_size=2, max_size=4), min_size=1, max_size=3)
TWO_TURNS = calls_of(("Where is it?", "In Oslo.", "Oslo."), ("Thanks.", "Bye."))

NOT_LOGGED = {"vercel-ai": ("usage", "time", "model"), "openai-agents": ("time", "model")}
NOT_LOGGED["agent-framework-dotnet"] = ("model",)


def messages_of(calls):
    for call in calls:
        yield from call.if_asked(Message("user", call.asked))
        tool = ToolCall(call.id, "search", json.dumps(call.arguments))
        yield Message("assistant", call.said, tuple(call.if_tool(tool)))
        yield from call.if_tool(Message("tool", call.found, answers_call=call.id))


@pytest.mark.parametrize("log", LOGS)
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=6)
@given(conversations)
def test_a_log_gives_each_message_and_each_call_once(log, turns):
    name, records, written = LOGS[log]
    calls, missing = calls_of(*turns[: 1 if log == "openai-agents" else None]), NOT_LOGGED.get(log, ())
    (trace,), _ = read("log.json", written(records(calls)))
    assert (trace.format, trace.messages) == (name, list(messages_of(calls)))
    assert [trace.messages[call.reply].text for call in trace.calls] == [call.said for call in calls]
    for got, call in zip(trace.calls, calls, strict=True):
        billed = (None, None, None) if "usage" in missing else (call.input, call.cached, call.output)
        assert (got.input, got.cached, got.output) == billed
        assert (got.time, got.model) == (
            None if "time" in missing else call.time,
            None if "model" in missing else MODEL,
        )
    (bare,), _ = read("log.json", written(records(calls)), text=False)
    assert [replace(call, reply=None) for call in bare.calls] == [replace(call, reply=None) for call in trace.calls]
    assert bare.title == trace.title == " ".join(calls[0].asked.split())
    results = [(result.tool, result.characters) for call in bare.calls for result in call.results]
    assert results == [("search", len(call.found)) for call in calls[:-1] if call.found is not None]


ODD_VALUES = [None, True, -1, 1.5, 10**30, float("nan"), "", "\ud800", "[{}]", "user", [], [[]], [{}], {}, {"type": []}]


def places_in(value):
    for key, inside in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        yield from places_in(inside) if isinstance(inside, dict | list) else ()


@pytest.mark.parametrize("log", LOGS)
def test_a_damaged_log_is_read_or_refused_by_name(log):
    _, records, written = LOGS[log]
    chance = random.Random(log)
    for _ in range(40):
        document = json.loads(json.dumps(records(TWO_TURNS)))
        for holder, key in chance.sample(list(places_in(document)), 4):
            holder[key] = chance.choice(ODD_VALUES)
        content = written(document)
        try:
            traces, told = read(
                "log.json", content[: chance.randrange(len(content))] if chance.random() < 0.1 else content
            )
        except InputError as error:
            traces, told = [], str(error)
        assert traces or "log.json" in told
        for trace in traces:
            assert all(call.reply is None or trace.messages[call.reply].role == "assistant" for call in trace.calls)
            assert "\ud800" not in "".join((*texts(trace), trace.id, *trace.models, told))


NEW_FORMAT = """
from cachebench.traces.formats import Format
from cachebench.traces.model import TraceCall
from cachebench_agent.conversation import Usage


def read(log):
    builder = log.builder()
    for record in log.records():
        builder.add({"role": "user", "content": record["q"]})
        builder.add({"role": "assistant", "content": record["a"]}, TraceCall(usage=Usage(record["sent"])))
    yield builder.trace


FORMAT = Format("quiz", lambda record: "q" in record, read)
"""


@pytest.fixture
def install(monkeypatch, tmp_path):
    """Install a package whose entry point names a log format."""

    def package(name, target):
        (tmp_path / f"{name}-1.dist-info").mkdir()
        (tmp_path / f"{name}-1.dist-info/METADATA").write_text(f"Name: {name}\nVersion: 1")
        (tmp_path / f"{name}-1.dist-info/entry_points.txt").write_text(f"[cachebench.formats]\n{name} = {target}")
        (tmp_path / f"{name}.py").write_text(NEW_FORMAT)
        monkeypatch.syspath_prepend(tmp_path)
        formats.all_formats.cache_clear()

    yield package
    formats.all_formats.cache_clear()


def test_a_package_adds_a_format_through_an_entry_point(install):
    content = '{"q": "Why?", "a": "Because.", "sent": 12}'
    with pytest.raises(InputError, match="No conversation"):
        read("log.json", content)
    install("quiz", "quiz:FORMAT")
    (trace,), _ = read("log.json", content)
    assert (trace.format, texts(trace), inputs(trace), trace.title) == ("quiz", ["Why?", "Because."], [12], "Why?")


def test_a_conversation_without_calls_is_left_out():
    sessions = [{"type": "session", "id": "empty", "cwd": "/", "timestamp": 1}, *LOGS["pi"][1](TWO_TURNS)]
    traces, _ = read("log.json", json.dumps(sessions))
    assert [len(trace.calls) for trace in traces] == [3]


@pytest.mark.parametrize(("target", "mention"), [("exam:read", "is not a"), ("exam:MISSING", "cannot be loaded")])
def test_a_broken_entry_point_is_named(install, target, mention):
    install("exam", target)
    with pytest.raises(InputError, match=f"log format exam .*{mention}"):
        read("log.json", "{}")


def test_reading_loads_nothing_heavy():
    _, records, written = LOGS["otlp"]
    Path("log.json").write_text(written(records(TWO_TURNS)))
    code = "import sys, cachebench.traces.reading as r; [*r.read_traces(['log.json'], print)]; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "msgspec" in loaded
    assert not {"agent_framework", "pydantic", "tiktoken", "prefect", "pyarrow", "dateutil"} & set(loaded)


@pytest.mark.parametrize(
    ("document", "mention"),
    [
        ({"original_input": "Hello.", "model_responses": []}, "OpenAI Agents SDK run state"),
        ({"type": "session", "session_id": "s", "state": {}}, "Agent Framework session without messages"),
        ([{"source": "user", "kind": "MessageEvent"}] * 2, "OpenHands SDK"),
        ({"source": "user", "action": "message"}, "one OpenHands event"),
        ([{"span_id": "1", "attributes": {"gen_ai.operation.name": "invoke_agent"}}], "none of its 1 spans is a call"),
        ([{"role": "user", "content": "Hi."}, {"type": "assistant.turn", "said": "Hello."}], "'assistant.turn'"),
        ([{"role": "user", "content": "Hi."}, {"role": "assistant", "body": "Hello."}], "replies have no text"),
        ({"messages": [{"type": "TextMessage", "source": "user", "content": "Hi."}]}, "the keys messages"),
        ({"steps": [{"choices": [{"message": {"role": "assistant", "content": "Hi."}}]}]}, "the keys steps"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_what_would_be_misread_is_refused_by_name(document, mention):
    with pytest.raises(InputError, match=rf"log\.json.*{mention}"):
        read("log.json", json.dumps(document))
