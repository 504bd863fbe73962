import asyncio
from itertools import pairwise

import pytest
from agent_framework import Content, Message, included_messages, included_token_count

from cachebench_agent import DeepTruncation


def step(number):
    return [
        Message("assistant", [Content.from_function_call(f"c{number}", "read", arguments={"page": number})]),
        Message("tool", [Content.from_function_result(f"c{number}", result=f"page {number} " * 100)]),
    ]


def prompts(strategy, arrivals):
    history = [Message("system", ["Be brief."])]
    for messages in arrivals:
        history += messages
        asyncio.run(strategy(history))
        yield included_messages(history)


def test_cuts_are_rare_and_deep_and_keep_the_users_words_and_whole_steps():
    arrivals = [[Message("user", [f"Rule {n}."])] if n % 10 == 0 else step(n) for n in range(60)]
    sent = list(prompts(DeepTruncation(6000), arrivals))
    cuts = [after for before, after in pairwise(sent) if after[: len(before)] != before]
    assert 2 <= len(cuts) <= 6
    assert (max(map(included_token_count, sent)) <= 6000, max(map(included_token_count, cuts)) <= 3000) == (True, True)
    assert [message.text for message in sent[-1] if message.text] == [
        "Be brief.",
        *(f"Rule {n}." for n in range(0, 60, 10)),
    ]
    ids = [content.call_id for message in sent[-1] for content in message.contents if content.call_id]
    assert (ids[::2], ids[-1]) == (ids[1::2], "c59")


def test_the_users_oldest_messages_go_once_no_step_is_left_but_never_the_request():
    turns = [[Message("user", [f"{n} " + "word " * 400]), *step(n)] for n in range(4)]
    *_, last = prompts(DeepTruncation(500), turns)
    assert [(message.role, message.text[:1]) for message in last] == [
        ("system", "B"), ("user", "3"), ("assistant", ""), ("tool", "")
    ]  # fmt: skip


@pytest.mark.parametrize("settings", [{"max_input_tokens": 0}, {"max_input_tokens": 9, "keep_share": 50}])
def test_impossible_settings_are_refused_by_name(settings):
    with pytest.raises(ValueError, match=list(settings)[-1]):
        DeepTruncation(**settings)
