"""What Recorder writes. This file also runs on the newest framework, without cachebench."""

import json
import stat
import threading

import pytest

from cachebench_agent import Digest, Recorder
from tests.agent.scripted import INSTRUCTIONS, ScriptedClient, Step, Turn, agent_of, converse, prose

TURNS = [Turn("Find it.", [Step(["On shelf 4."], {"crate": 1})], "Found."), Turn("Thanks.", reply="Welcome.")]


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def said(lines):
    return [(one["role"], one.get("text")) for line in lines for one in line["prompt"] + line["reply"] if "role" in one]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("kind", ["plain", "harness"])
def test_each_call_is_one_line_that_holds_only_what_is_new(tmp_path, kind, stream):
    client, path = ScriptedClient(usage={"cache_read_input_token_count": 3}), tmp_path / "new" / "calls.jsonl"
    session = converse(client, lambda: agent_of(client, kind, middleware=[Recorder(path)]), TURNS, stream=stream)

    first, *later = lines = lines_of(path)
    assert [text for _, text in said(lines)] == ["Find it.", None, "On shelf 4.", "Found.", "Thanks.", "Welcome."]
    assert first["reply"][0]["calls"] == [{"id": "call1x0", "name": "look", "arguments": '{"crate": 1}'}]
    assert ("".join(first["instructions"]), [tool["name"] for tool in first["tools"]]) == (
        INSTRUCTIONS,
        ["look", "edit"],
    )
    assert not any({"instructions", "tools", "compaction"} & line.keys() for line in later)
    assert [line["usage"] for line in lines] == [{"input": bill, "cached": 3, "output": 7} for bill in client.bills]
    assert {(line["conversation"], line["model"]) for line in lines} == {(session.session_id, "scripted")}
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize("kind", ["plain", "harness"])
@pytest.mark.parametrize("order", [1, -1])
def test_beside_digest_it_logs_the_originals_and_marks_each_cut(tmp_path, kind, order):
    client, digest, path = ScriptedClient(), Digest(2_500), tmp_path / "calls.jsonl"
    results = [prose(size, n) for n, size in enumerate([2_000, 2_000, 30_000, 2_000, 2_000, 2_000])]
    turns = [Turn(f"Find {n}.", [Step([result])]) for n, result in enumerate(results)]
    converse(client, lambda: agent_of(client, kind, middleware=[Recorder(path), digest][::order]), turns)

    lines = lines_of(path)
    assert [text for role, text in said(lines) if role == "tool"] == results
    cuts = {str(line["compaction"]) for line in lines if "compaction" in line}
    assert len(cuts) == digest.counters["cuts_forced"] > 1


def test_secrets_are_masked_in_every_text(tmp_path, monkeypatch):
    key, own = "sk-proj-A1b2C3d4E5f6G7h8", "an own key, 93 of no known shape"
    monkeypatch.setenv("OPENAI_API_KEY", own)
    client, path = ScriptedClient(), tmp_path / "calls.jsonl"
    recorder = Recorder(path, redact=lambda text: text.replace("Ada", "[name]"))
    turns = [Turn(f"I am Ada, with {key}.", [Step([f"{own} for Ada"], {"url": "https://me:pw1234@host/x"})], key)]
    converse(client, lambda: agent_of(client, middleware=[recorder]), turns)

    assert not any(secret in path.read_text() for secret in (key, own, "pw1234", "Ada"))
    assert said(lines_of(path))[0] == ("user", "I am [name], with [key].")
    assert key in client.prompts[0][0].text


def test_after_a_crash_the_next_line_starts_on_a_line_of_its_own(tmp_path):
    client, path = ScriptedClient(), tmp_path / "calls.jsonl"
    path.write_text('{"cachebench_recorder": 1, "conv')
    converse(client, lambda: agent_of(client, middleware=[Recorder(path)]), TURNS)

    assert len([json.loads(line) for line in path.read_text().splitlines()[1:]]) == 3


@pytest.mark.parametrize("stream", [False, True])
def test_a_file_that_cannot_be_written_costs_one_warning_and_no_message(tmp_path, caplog, stream):
    client, path = ScriptedClient(), tmp_path / "calls.jsonl"
    path.mkdir()
    agent = agent_of(client, middleware=[Recorder(path)])
    session = converse(client, lambda: agent, TURNS, stream=stream)
    path.rmdir()
    converse(client, lambda: agent, [Turn("Again.")], session=session)

    assert caplog.text.count("Recorder could not write") == 1
    (line,) = lines_of(path)
    assert (len(line["prompt"]), line["instructions"]) == (7, [INSTRUCTIONS])


def test_a_failed_call_raises_its_own_error_and_is_not_logged(tmp_path):
    client, path = ScriptedClient(), tmp_path / "calls.jsonl"
    with pytest.raises(ConnectionError):
        converse(
            client,
            lambda: agent_of(client, middleware=[Recorder(path)]),
            [TURNS[0], Turn("?", reply=ConnectionError())],
        )

    assert len(lines_of(path)) == 2


@pytest.mark.parametrize("stream", [False, True])
def test_texts_are_masked_off_the_event_loop_and_a_failing_redact_writes_nothing(tmp_path, caplog, stream):
    client, path, threads = ScriptedClient(), tmp_path / "calls.jsonl", set()

    def redact(text):
        threads.add(threading.current_thread())
        raise ValueError("No pattern.")

    converse(client, lambda: agent_of(client, middleware=[Recorder(path, redact=redact)]), TURNS, stream=stream)
    assert (len(client.prompts), path.exists(), caplog.text.count("could not write")) == (3, False, 1)
    assert threads
    assert threading.main_thread() not in threads


def test_a_program_can_move_on_to_another_file(tmp_path):
    client, recorder = ScriptedClient(), Recorder(tmp_path / "monday.jsonl")
    session = converse(client, lambda: agent_of(client, middleware=[recorder]), TURNS[:1])
    recorder.path = tmp_path / "tuesday.jsonl"
    converse(client, lambda: agent_of(client, middleware=[recorder]), TURNS[1:], session=session)

    assert [len(line["prompt"]) for line in lines_of(recorder.path)] == [5]
