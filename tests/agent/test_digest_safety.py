"""Digest keeps users apart, holds its budget, and never stops the agent. This file needs only the framework."""

import asyncio
import json
import threading
from pathlib import Path

import pytest
from agent_framework import Agent, AgentSession, Content, FunctionTool, InMemoryHistoryProvider, Message

from cachebench_agent import Digest, Recorder
from tests.agent.scripted import ScriptedClient, Step, Turn, agent_of, converse, on_the_wire, prose, text_of
from tests.agent.test_digest import assert_calls_are_paired, broken_prefixes, cuts, lookups, play
from tests.agent.users import BUDGET, USERS, SharedDoor, check_users_stay_apart

HISTORY = InMemoryHistoryProvider.DEFAULT_SOURCE_ID
STATE = "cachebench_digest"


def assert_thinking_follows_its_own_prefix(client, prompt):
    for place, message in enumerate(prompt):
        if message.contents and (signature := message.contents[0].protected_data):
            assert on_the_wire(prompt[:place]) == on_the_wire(client.prompts[int(signature[6:]) - 1])


def restored(session):
    return AgentSession.from_dict(json.loads(json.dumps(session.to_dict())))


class Middleware(SharedDoor):
    """One agent in one task. The first user's host keeps the messages itself, and the others have sessions."""

    def __init__(self):
        super().__init__()
        self.client = ScriptedClient(thinks=True, model="claude-sonnet-5-5", ids_repeat=True)
        self.sessions = {user: AgentSession() for user in USERS[1:]}
        self.own_history, self.runner = [], asyncio.Runner()
        self.restart()

    def teardown(self):
        self.runner.close()

    def restart(self):
        digest = Digest(BUDGET, keep_tokens=900)
        refund = FunctionTool(name="refund", func=lambda **_: "Refunded.", approval_mode="always_require")
        self.agent = agent_of(self.client, tools=[digest.fetch_tool(), refund], middleware=[digest])
        self.sessions = {user: restored(session) for user, session in self.sessions.items()}

    def history(self, user):
        return self.sessions[user].state[HISTORY]["messages"] if user in self.sessions else self.own_history

    def run(self, user, message):
        if user in self.sessions:
            return self.runner.run(self.agent.run(message, session=self.sessions[user]))
        self.own_history.append(message)
        self.own_history += self.runner.run(self.agent.run(list(self.own_history))).messages
        return None

    def play(self, user, words, note, result, *, needs_approval):
        client, first = self.client, len(self.client.prompts)
        client.replies = [Step([result], {"note": note}), "Done."]
        others = []
        if needs_approval and user in self.sessions:
            client.replies.insert(1, Step([], also=[("earlier_conversation", {"search": "card"}), ("refund", {})]))
            asked = self.run(user, Message("user", [words])).user_input_requests
            # Someone else is served while the approval is awaited.
            client.replies.insert(0, "Noted.")
            others.append(len(client.prompts))
            self.runner.run(self.agent.run("My card ana-0000 is lost."))
            self.run(user, Message("user", [request.to_function_approval_response(True) for request in asked]))
            assert "card" in text_of(client.prompts[-1][-1:])
        else:
            self.run(user, Message("user", [words]))
        own = [prompt for number, prompt in enumerate(client.prompts) if number >= first and number not in others]
        for prompt in own:
            assert_calls_are_paired(prompt)
            assert_thinking_follows_its_own_prefix(client, prompt)
        assert max(client.bills[first:]) <= BUDGET
        return [text_of(prompt) for prompt in own]

    def redact(self, user, mark):
        """A host that edits a history must drop its thinking, with or without Digest."""
        history = self.history(user)
        history[:] = [Message.from_dict(json.loads(m.to_json().replace(mark, "removed"))) for m in history]
        for message in history:
            message.contents = [content for content in message.contents if content.type != "text_reasoning"]

    def drop_last_turn(self, user):
        history = self.history(user)
        del history[max(place for place, message in enumerate(history) if message.role == "user" and message.text) :]

    def lose_state(self, user):
        if user in self.sessions:
            self.sessions[user].state.pop(STATE, None)

    def stored_for(self, user):
        return json.dumps(self.sessions[user].to_dict()) if user in self.sessions else ""


def test_users_stay_apart_through_edits_rewinds_approvals_restarts_and_lost_state():
    check_users_stay_apart(Middleware)


def test_a_session_that_is_given_another_chat_sends_that_chat_whole():
    client, session, counters = play([Turn(f"My pass is ZZ-5501. {prose(2_500, n)}", reply="OK.") for n in range(6)])
    other = [Message(role, [text]) for n in range(7) for role, text in (("user", f"Rule {n}."), ("assistant", "OK."))]
    session.state[HISTORY]["messages"] = list(other)
    converse(client, lambda: agent_of(client, middleware=[Digest(3_000)]), [Turn("Hello.")], session=session)

    assert cuts(counters)
    assert on_the_wire(client.prompts[-1][:-1]) == on_the_wire(other)
    assert "ZZ-5501" not in json.dumps(session.to_dict())


def test_the_fetch_tool_also_works_beside_a_compaction_strategy():
    client, digest = ScriptedClient(), Digest(3_000)
    turns = [*lookups(10), Turn("And the first?", [Step([], also=[("earlier_conversation", {"step": 2})])])]
    converse(client, lambda: agent_of(client, tools=[digest.fetch_tool()], compaction_strategy=digest), turns)

    assert turns[0].steps[0].results[0] in text_of(client.prompts[-1][-1:])


def with_each_record(**fields):
    return lambda state: {key: record | fields for key, record in state.items()}


@pytest.mark.parametrize(
    "damage",
    [
        with_each_record(added_later=1),
        with_each_record(version=99),
        with_each_record(avoidable_cost="a lot"),
        lambda state: {key: record for key, record in state.items() if "version" in record},
        lambda state: dict.fromkeys(state, 7),
        lambda state: "not state at all",
    ],
    ids=["unknown key", "unknown version", "wrong type", "cut lost", "no records", "no dictionary"],
)
def test_state_that_cannot_be_used_gives_one_fresh_cut(damage, caplog):
    client, session, _ = play(lookups(8), client=ScriptedClient(thinks=True))
    session, digest = restored(session), Digest(3_000)
    session.state[STATE] = damage(session.state[STATE])
    converse(client, lambda: agent_of(client, middleware=[digest]), [Turn("Next."), Turn("Next.")], session=session)

    assert cuts(digest.counters) == 1
    assert "SL-7000" in text_of(client.prompts[-1])
    assert_thinking_follows_its_own_prefix(client, client.prompts[-1])
    assert not caplog.records


def test_a_session_from_before_state_had_a_version_carries_on():
    session = AgentSession.from_dict(
        json.loads((Path(__file__).parent / "stored/unversioned-session.json").read_text())
    )
    client, digest, stored = ScriptedClient(), Digest(1_500), on_the_wire(session.state[HISTORY]["messages"])
    converse(
        client, lambda: agent_of(client, middleware=[digest]), [Turn(f"Next, {n}.") for n in range(3)], session=session
    )

    assert (cuts(digest.counters), broken_prefixes(client)) == (1, 0)
    assert all(f"SL-{7000 + n}" in text_of(client.prompts[-1]) for n in range(6))
    assert not any(content.protected_data for message in client.prompts[-1] for content in message.contents)
    assert on_the_wire(session.state[HISTORY]["messages"])[: len(stored)] == stored


def test_a_call_that_is_sent_again_after_a_pause_gets_the_same_prompt():
    client, history = ScriptedClient(), []
    agent = agent_of(
        client, middleware=[Digest(50_000, keep_tokens=1_000, read_price=0, write_price=1, clock=lambda: client.now)]
    )
    for turn in lookups(6):
        client.replies += [*turn.steps, turn.reply]
        history.append(Message("user", [turn.request]))
        history += asyncio.run(agent.run(history)).messages
    for _ in range(2):
        client.replies.append("Done.")
        asyncio.run(agent.run([*history, Message("user", ["Again."])]))
        client.now += 9_000

    assert on_the_wire(client.prompts[-1]) == on_the_wire(client.prompts[-2])


@pytest.mark.parametrize(
    ("step", "clipped"),
    [
        (Step([f"row {n}: {prose(900, n)}" for n in range(100)]), True),
        (Step(["ok"] * 600), False),
        (Step(["ok"], {"rows": [[n, 7 * n, "ab"] for n in range(3_000)], "table": "stock"}), True),
        (Step(["ok"], {f"cell{n}": n for n in range(3_000)}), True),
    ],
    ids=["a hundred calls", "too many calls to list", "a huge array", "thousands of arguments"],
)
def test_the_budget_holds_for_a_step_of_any_shape(step, clipped, caplog):
    client, _, _ = play([*lookups(1), Turn("Load them all.", [step]), Turn("Thanks.")], 4_000)

    assert max(client.bills) <= 4_000
    assert ("clipped" in text_of(client.prompts[-2])) == clipped
    assert "Load them all." in [message.text for message in client.prompts[-2]]
    for prompt in client.prompts:
        assert_calls_are_paired(prompt)
    assert not caplog.records


@pytest.mark.parametrize("cause", ["the instructions", "the tools' schemas", "the current request"])
def test_a_budget_that_cannot_hold_draws_one_warning_that_names_the_cause(cause, caplog):
    texts = {name: prose(20_000 if name == cause else 50) for name in ("the instructions", "the tools' schemas")}
    client, tool = (
        ScriptedClient(),
        FunctionTool(name="look", description=texts["the tools' schemas"], func=lambda: None),
    )
    agent = Agent(client, texts["the instructions"], tools=[tool], middleware=[Digest(3_000)])
    request = prose(20_000 if cause == "the current request" else 50, 1)
    converse(client, lambda: agent, [Turn(request)] * 3)

    assert client.prompts[-1][-1].text == request
    assert [f"may not shorten is {cause}," in message for message in caplog.messages] == [True]


def test_reasoning_that_comes_back_summarised_is_counted_as_it_was_billed():
    def cuts_after(output_tokens):
        client = ScriptedClient(thinks=True, usage={"output_token_count": output_tokens})
        return cuts(play(lookups(4), client=client)[2])

    assert cuts_after(7) == 0 < cuts_after(1_200)


class Tokenizer:
    def __init__(self, fails=False):
        self.threads, self._fails = set(), fails

    def count_tokens(self, text):
        self.threads.add(threading.current_thread())
        if self._fails and "SL-" in text:
            raise ValueError(f"cannot count {text}")
        return len(text) // 4


@pytest.mark.parametrize("place", ["middleware", "compaction_strategy"])
def test_cuts_are_made_off_the_event_loop(place):
    _, _, counters = play(lookups(8), place=place, tokenizer=(tokenizer := Tokenizer()))

    assert cuts(counters)
    assert threading.main_thread() not in tokenizer.threads


def test_a_tokenizer_that_fails_is_replaced_by_the_estimate_and_no_text_is_logged(caplog):
    client, _, _ = play(lookups(10), tokenizer=Tokenizer(fails=True))

    assert max(client.bills) <= 3_000
    assert "SL-7000" in text_of(client.prompts[-1])
    assert ["ValueError" in message and "SL-" not in message for message in caplog.messages] == [True]


@pytest.mark.parametrize(("part", "fits"), [("notes.entries_of", True), ("planning.cut_at", False)])
def test_an_error_of_ours_is_logged_once_and_every_call_goes_out_valid(part, fits, monkeypatch, caplog):
    monkeypatch.setattr(f"cachebench_agent.digest.{part}", None)
    client, _, _ = play(lookups(10), client=ScriptedClient(thinks=True))

    assert (len(client.prompts), len(caplog.records), max(client.bills) <= 3_000) == (20, 1, fits)
    for prompt in client.prompts:
        assert_calls_are_paired(prompt)
        assert_thinking_follows_its_own_prefix(client, prompt)


def test_text_that_is_not_valid_unicode_and_media_do_not_stop_a_cut(caplog):
    image = [Content.from_text("half \ud83d a pair"), Content.from_data(b"\x89PNG", "image/png")]
    client, _, counters = play([Turn("Look.", [Step([image])]), *lookups(8)])

    assert cuts(counters)
    assert "[image/png, no longer attached]" in text_of(client.prompts[-1])
    assert not caplog.records


def test_the_credentials_of_a_hosted_tool_are_not_recorded(tmp_path):
    server = {"type": "mcp", "server_label": "stock", "authorization": "opensesame", "headers": {"X-Pass": "mellon"}}
    client = ScriptedClient()
    converse(client, lambda: agent_of(client, tools=[server], middleware=[Recorder(tmp_path / "log")]), [Turn("Hi.")])

    log = (tmp_path / "log").read_text()
    assert ("stock" in log, "opensesame" in log, "mellon" in log) == (True, False, False)
