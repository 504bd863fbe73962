import json

import pytest

from cachebench.prompts.prompt import Prompt
from cachebench.prompts.tokens import get_tokenizer
from cachebench.simulator.behaviour import ModelBehaviour
from cachebench.simulator.model import Model
from cachebench_agent.conversation import Message, ToolCall, ToolSpec

CODES = [f"AB-{number:04d}" for number in range(48)]
RECORDER = ToolSpec("keep_notes", "Aim for about 500 tokens.", {"required": ["notes"]})
TOOLS = (ToolSpec("get_stock", "Stock.", {}), RECORDER)
FETCHED = (
    Message("user", "Call get_stock now."),
    Message("assistant", "", (ToolCall("1", "get_stock", "{}"),)),
    Message("tool", " ".join(f"item={code}" for code in CODES) + " All are in stock." * 400, answers_call="1"),
)


def reply(*messages, tools=TOOLS, choice="auto", **habits):
    model = Model(ModelBehaviour(reply_tokens=400, **habits), get_tokenizer("estimator"))
    return model.reply(Prompt(tools, messages), choice)


def codes_in(text):
    return sum(code in text for code in CODES)


@pytest.mark.parametrize(
    ("choice", "called"),
    [("auto", ["get_stock"]), ("none", []), ("keep_notes", ["keep_notes"]), ("required", ["get_stock"])],
)
def test_it_obeys_tool_choice(choice, called):
    assert [call.name for call in reply(FETCHED[0], choice=choice).calls] == called


def test_it_answers_from_the_source_that_is_asked_for_and_from_nothing_else():
    question = Message("user", "What did get_stock return?")
    assert codes_in(reply(*FETCHED, question).text) == 48
    assert codes_in(reply(question).text) == 0
    assert codes_in(reply(Message("assistant", " ".join(CODES)), question).text) == 0


@pytest.mark.parametrize(("share", "fewest", "most"), [(0, 0, 0), (0.5, 15, 33), (1, 48, 48)])
def test_replies_and_records_keep_their_share_of_the_values(share, fewest, most):
    record = json.loads(reply(*FETCHED, choice="keep_notes", record_share=share).calls[0].arguments)["notes"]
    assert fewest <= codes_in(reply(*FETCHED, echo_share=share).text) <= most
    assert fewest <= codes_in(record) <= most
    assert len(record) / 4 == pytest.approx(0.9 * 500, rel=0.03)


@pytest.mark.parametrize(("instruction", "kept"), [("Summarise this in five sentences.", 10), ("Summarise this.", 48)])
def test_a_summary_of_five_sentences_cannot_keep_every_code(instruction, kept):
    transcript = Message("user", f"1. [tool] get_stock: {FETCHED[2].text}")
    assert codes_in(reply(Message("system", instruction), transcript, tools=()).text) == kept


def test_conversations_differ_in_reply_length_and_each_keeps_its_own():
    lengths = []
    for number in range(20):
        opening = Message("user", f"Hello from desk {number}.")
        first = reply(opening).text
        second = reply(opening, Message("assistant", first), Message("user", "And more.")).text
        assert len(second) == pytest.approx(len(first), rel=0.03)
        lengths.append(len(first) / 4)
    assert (min(lengths), max(lengths)) == pytest.approx((300, 500), rel=0.03)
