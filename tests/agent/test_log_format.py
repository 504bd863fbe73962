"""What the log writer is given, a reader gets back."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

import cachebench
from cachebench.traces.reading import read_traces
from cachebench_agent.conversation import InnerCall, Message, Request, ToolCall, ToolSpec, Usage
from cachebench_agent.recording.log import LoggedCall, LogWriter
from tests.agent.scripted import prose

FORMAT_1 = Path(__file__).parent / "formats/recorder-1.jsonl"
TOOLS = tuple(ToolSpec(name, prose(300), {"type": "object"}) for name in ("look", "edit", "weigh"))
USAGE = Usage(input=100, output=5)


def user(text):
    return Message("user", text)


def said(text):
    return Message("assistant", text)


def call(prompt, reply, instructions="Be brief.", tools=(), usage=USAGE, **more):
    request = Request(tuple(tools), (Message("system", instructions), *prompt), "gpt-5.4-mini")
    return LoggedCall(request=request, reply=[reply], usage=usage, started=1.8e9, seconds=1, **more)


def read(path):
    return list(read_traces([path], pytest.fail))


def careless_host(chance, name):
    """Yield the calls of a host that does everything to its prompts that a host can."""
    history, tools, rules = [], list(TOOLS), prose(600)
    for step in range(14):
        if not history or not history[-1].answers_call:
            history.append(user(chance.choice(["Yes.", f"Question {step} of {name}."])))
        place = chance.randrange(len(history))
        match chance.randrange(9):
            case 0:
                history[place] = history[place]._replace(text=f"Edit {step} of {name}.")
            case 1:
                history = history[place:]
            case 2:
                history = [*history[:place], user(f"Again, {name}.")]
            case 3:
                chance.shuffle(tools)
        prompt = list(history)
        if chance.random() < 0.4:
            prompt.insert(chance.choice([0, -1, len(prompt)]), user(chance.choice(["Note.", f"Article {step}."])))
        reply = Message("assistant", f"Reply {step} to {name}.", (ToolCall(f"{name}{step}", "look", "{}"),)[: step % 2])
        yield call(prompt, reply, f"{rules}\nIt is {step // 3} o'clock.\n{rules}", tools)
        history += [reply, *(Message("tool", prose(80, step), answers_call=one.id) for one in reply.calls)]


@pytest.mark.parametrize("seed", range(30))
def test_every_prompt_is_rebuilt_exactly_among_users_and_processes(tmp_path, seed):
    chance, path, given = random.Random(seed), tmp_path / "calls.jsonl", []
    writers = [LogWriter(path) for _ in range(1 + seed % 2)]
    hosts = {name: careless_host(chance, name) for name in ("ann", "bo", "cy")}
    for name in chance.sample([*hosts] * 14, 42):
        one = next(hosts[name])
        given.append((name, one.request))
        more = {"usage": Usage(input=len(given)), "conversation": name if seed % 3 else None}
        chance.choice(writers).write(LoggedCall(**vars(one) | more))

    traces = read(path)
    assert sum(len(trace.calls) for trace in traces) == len(given)
    for trace in traces:
        assert len({given[one.input - 1][0] for one in trace.calls}) == 1
        for one in trace.calls:
            instructions, *messages = given[one.input - 1][1].messages
            assert trace.prompt_of(one) == messages
            assert (one.instructions or trace.instructions) == instructions.text
            assert (one.tools or trace.tools) == given[one.input - 1][1].tools


@pytest.mark.parametrize("conversation", [None, "one"])
@pytest.mark.parametrize("place", [0, -1])
def test_a_line_holds_only_what_is_new_and_retrieved_text_is_no_compaction(tmp_path, conversation, place):
    writer, history, rules = LogWriter(tmp_path / "calls.jsonl"), [], prose(5_000)
    for turn in range(30):
        history.append(user(f"Question {turn}. {prose(400, turn)}"))
        prompt = list(history)
        prompt.insert(place, user(f"Article {turn}. {prose(300 - turn)}"))
        history.append(said(f"Answer {turn}."))
        tools = TOOLS[turn % 3 :] + TOOLS[: turn % 3]
        writer.write(call(prompt, history[-1], f"Turn {turn}.\n{rules}", tools, conversation=conversation))

    assert max(map(len, writer.path.read_text().splitlines()[1:])) < 1_200
    (trace,) = read(writer.path)
    assert trace.messages[:58] == history[:58]
    assert [part.text[:10] for part in trace.calls[5].prompt if isinstance(part, Message)] == ["Article 5."]
    assert [(one.prefix_changed, one.compacted) for one in trace.calls[1:]] == [(True, False)] * 29


def test_a_compaction_is_marked_whether_a_strategy_or_the_host_made_it(tmp_path):
    writer, history = LogWriter(tmp_path / "calls.jsonl"), []
    for turn in range(6):
        history = [user("A summary.")] if turn == 5 else history
        history.append(user(prose(500, turn)))
        sent = [Message("system", "Be brief."), history[0], said("Notes."), *history[4:]] if turn in (3, 4) else None
        writer.write(call(history, said(f"Answer {turn}."), sent=sent, conversation="one"))
        history.append(said(f"Answer {turn}."))

    (trace,) = read(writer.path)
    assert [one.compacted for one in trace.calls] == [False, False, False, True, False, True]
    assert [one.compaction and one.compaction[:2] for one in trace.calls] == [None] * 3 + [(1, 3)] * 2 + [None]
    assert "Notes." not in writer.path.read_text()


def test_a_side_call_under_the_same_id_is_a_conversation_of_its_own(tmp_path):
    writer, opening = LogWriter(tmp_path / "calls.jsonl"), [user(prose(2_000))]
    writer.write(call(opening, said("Hello."), conversation="one"))
    writer.write(call([user("Name this chat.")], said("Shelves"), "You write titles.", conversation="one"))
    writer.write(call([*opening, said("Hello."), user("Go on.")], said("Done."), conversation="one"))

    assert [len(trace.calls) for trace in read(writer.path)] == [2, 1]
    assert len(writer.path.read_text().splitlines()[2]) < 400


def test_history_that_the_service_holds_is_joined_and_what_sets_the_price_is_kept(tmp_path):
    writer, advice = LogWriter(tmp_path / "calls.jsonl"), InnerCall("advisor_message", "gpt-5.5", Usage(7, output=1))
    usage = Usage(100, 0, 90, 90, 5, modifiers=(("speed", "fast"),), other_counts=(("web_searches", 2),))
    writer.write(call([user("Hi.")], said("Hello."), usage=usage, response_id="r1", cache_requested=False))
    writer.write(call([user("Bye.")], said("Bye."), usage=USAGE._replace(inner_calls=(advice,)), follows="r1"))

    (trace,) = read(writer.path)
    assert [message.text for message in trace.messages] == ["Hi.", "Hello.", "Bye.", "Bye."]
    assert (trace.calls[0].usage, trace.calls[0].cache_requested) == (usage, False)
    assert [(one.model, one.input) for one in trace.calls if one.aside] == [("gpt-5.5", 7)]


def test_redact_sees_the_id_and_two_ids_that_it_makes_alike_stay_apart(tmp_path):
    writer = LogWriter(tmp_path / "calls.jsonl", redact=lambda text: "[email]" if "@" in text else text)
    for name in ("ann@example.com", "bo@example.com"):
        tools = [ToolSpec("mail", name, {"default": name})]
        writer.write(call([user(name)], said(f"Hello {name[:2]}."), name, tools, conversation=name))
    writer.write(call([user(name), said("Hello bo."), user("Go on.")], said("Done."), name, tools, conversation=name))

    assert "example.com" not in writer.path.read_text()
    assert [len(trace.calls) for trace in read(writer.path)] == [1, 2]


def test_after_rotation_each_file_can_be_read_alone_and_a_lost_line_is_reported(tmp_path):
    writer, history = LogWriter(tmp_path / "calls.jsonl"), []
    for turn in range(4):
        history += [user(f"Question {turn}."), said(f"Answer {turn}.")]
        writer.write(call(history[:-1], history[-1], conversation="one"))
        if turn == 0:
            writer.path.rename(tmp_path / "old.jsonl")

    (trace,) = read(writer.path)
    assert (trace.messages, trace.instructions, len(trace.calls), trace.remarks) == (history, "Be brief.", 3, {})
    writer.path.write_text("\n".join(writer.path.read_text().splitlines()[::2]))
    (trace,) = read(writer.path)
    assert (len(trace.calls), "missing" in "".join(trace.remarks)) == (2, True)


def test_standard_output_can_be_a_pipe_and_no_framework_is_loaded():
    program = """
import sys
from cachebench_agent.conversation import *
from cachebench_agent.recording.log import LoggedCall, LogWriter
request = Request((), (Message("user", "Hi."),))
LogWriter("/dev/stdout").write(LoggedCall(request=request, reply=[], usage=Usage(input=3), started=0, seconds=0))
assert "agent_framework" not in sys.modules
"""
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout
    assert json.loads(printed)["usage"] == {"input": 3}


def test_a_named_pipe_is_written_and_does_not_block_while_nobody_reads(tmp_path, caplog):
    os.mkfifo(path := tmp_path / "pipe")
    writer = LogWriter(path)
    writer.write(call([user("Hi.")], said("Lost.")))
    assert "could not write" in caplog.text
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        writer.write(call([user("Hi.")], said("Heard.")))
        assert json.loads(reader.read())["reply"][0]["text"] == "Heard."


def test_the_first_format_audits_as_it_did_and_tells_retrieval_from_compaction():
    """The release that wrote the sample gave these figures, and marked the retrieving agent's prompts as shortened."""
    audit = cachebench.audit(FORMAT_1).to_dict()
    assert audit["usd"] == pytest.approx(0.007455)
    assert sorted(one["input_tokens"] for one in audit["conversations"]) == [1_442, 7_826]
    retrieval, digest = read(FORMAT_1)
    assert [part.text[:10] for part in retrieval.calls[2].prompt if isinstance(part, Message)] == ["Article 2."]
    assert [sum(one.compacted for one in trace.calls) for trace in (retrieval, digest)] == [0, 1]


def test_a_log_of_the_first_format_with_bedrocks_count_gets_its_whole_prompts(tmp_path):
    usages = [{"input": 3, "cached": 0, "written": 1_200}, {"input": 2_000, "cached": 1_200, "written": 0}]
    line = {"cachebench_recorder": 1, "conversation": "one", "model": "global.anthropic.claude-sonnet-4-6"}
    (path := tmp_path / "calls.jsonl").write_text("\n".join(json.dumps(line | {"usage": usage}) for usage in usages))

    assert [one.input for one in read(path)[0].calls] == [1_203, 3_200]


def test_a_log_whose_numbers_were_rewritten_with_a_point_reads_the_same(tmp_path):
    writer = LogWriter(tmp_path / "calls.jsonl")
    writer.write(call([user("Hi.")], said("Hello."), conversation="one"))
    writer.write(call([user("Hi."), said("Hello."), user("Bye.")], said("Bye."), conversation="one"))
    before, lines = read(writer.path), writer.path.read_text().splitlines()
    writer.path.write_text("\n".join(json.dumps(json.loads(line, parse_int=float)) for line in lines))

    assert read(writer.path) == before
