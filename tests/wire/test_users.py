"""The test of users kept apart, through one proxy or transport that they all share, against the strict sim-server."""

import json
import tempfile
from contextlib import ExitStack

import httpx2
import pytest

from cachebench.simulator.model import Model, Reply
from cachebench_agent import Transport
from cachebench_agent.conversation import ToolCall
from tests.agent.users import BUDGET, USERS, SharedDoor, check_users_stay_apart
from tests.wire.support import MODELS
from tests.wire.upstream import proxy_to

SCHEMA = {"type": "object", "properties": {"note": {"type": "string"}}}


class Wire(SharedDoor):
    """A subclass gives one API's request, and how its replies and results join the history."""

    server = None
    replies = None

    def __init__(self):
        super().__init__()
        self.turns, self.running = {user: [] for user in USERS}, ExitStack()
        self.refused = self.server.totals["refused"]
        self.replies.clear()
        self.lose_state(None)

    def teardown(self):
        self.running.close()

    def lose_state(self, user):
        self.options = {"digest": BUDGET, "keep_tokens": 900, "state": tempfile.mkdtemp(dir=".")}
        self.restart()

    def restart(self):
        self.running.close()
        self.client = self.running.enter_context(self.new_client())

    def new_client(self):
        return httpx2.Client(base_url=self.server.url, transport=Transport(**self.options))

    def play(self, user, words, note, result, *, needs_approval):
        first, turns = len(self.server.seen), self.turns[user]
        call = ToolCall(f"call_{len(turns)}", "look", json.dumps({"note": note}))
        turns.append([{"role": "user", "content": words}])
        for reply, then in ((Reply(calls=(call,)), [self.result(call.id, result)]), (Reply("Done."), [])):
            self.replies.append(reply)
            turns[-1] += [*self.ask([item for turn in turns for item in turn]), *then]
        # The server refuses a prompt over the budget too.
        assert self.server.totals["refused"] == self.refused
        return [seen.text for seen in self.server.seen[first:]]

    def redact(self, user, mark):
        """A host that edits a history must drop its thinking, with or without Digest."""
        self.turns[user] = json.loads(json.dumps(self.turns[user]).replace(mark, "removed"))
        for item in (item for turn in self.turns[user] for item in turn if isinstance(item.get("content"), list)):
            item["content"] = [block for block in item["content"] if block["type"] != "thinking"]

    def drop_last_turn(self, user):
        self.turns[user].pop()

    def post(self, path, **body):
        response = self.client.post(path, json={"model": self.model, **body})
        assert response.is_success, response.text
        return response.json()


class MessagesThroughProxy(Wire):
    model = MODELS["messages"]

    def new_client(self):
        return httpx2.Client(base_url=self.running.enter_context(proxy_to(self.server.url, **self.options)))

    def ask(self, history):
        options = {"tools": [{"name": "look", "input_schema": SCHEMA}], "cache_control": {"type": "ephemeral"}}
        reply = self.post("/v1/messages", messages=history, max_tokens=9_000, **options)
        return [{"role": "assistant", "content": reply["content"]}]

    def result(self, call, text):
        return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call, "content": text}]}


class ResponsesThroughTransport(Wire):
    model = MODELS["responses"]

    def ask(self, history):
        options = {"store": False, "include": ["reasoning.encrypted_content"]}
        tools = [{"type": "function", "name": "look", "parameters": SCHEMA}]
        return self.post("/v1/responses", input=history, tools=tools, **options)["output"]

    def result(self, call, text):
        return {"type": "function_call_output", "call_id": call, "output": text}


class ChatThroughTransport(Wire):
    model = MODELS["chat"]

    def ask(self, history):
        tools = [{"type": "function", "function": {"name": "look", "parameters": SCHEMA}}]
        return [self.post("/v1/chat/completions", messages=history, tools=tools)["choices"][0]["message"]]

    def result(self, call, text):
        return {"role": "tool", "tool_call_id": call, "content": text}


@pytest.mark.parametrize(
    "door", [pytest.param(MessagesThroughProxy, marks=pytest.mark.ops), ResponsesThroughTransport, ChatThroughTransport]
)
def test_users_stay_apart_and_each_request_is_valid(serve, monkeypatch, door):
    door.server, door.replies = serve(model=door.model, context_limit=BUDGET), []
    monkeypatch.setattr(Model, "reply", lambda *_: door.replies.pop())
    check_users_stay_apart(door)
