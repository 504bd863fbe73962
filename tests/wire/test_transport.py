"""The transport in the real SDKs, against the strict sim-server."""

import asyncio
import gzip
import itertools
import json
import re
import sqlite3
import time
from contextlib import closing, nullcontext

import anthropic
import httpx
import httpx2
import openai
import pytest

from cachebench.pricing.lists import listed_rates
from cachebench_agent import Transport
from cachebench_agent.transport.cut_store import DiskStore
from cachebench_agent.wire.messages import Messages
from tests.support import error
from tests.wire.support import FIRST_SEAL, LOOPS, MODELS, QUESTION, MessagesLoop, lines_of, report
from tests.wire.upstream import proxy_to, upstream

BUDGET = 8_000


def priced(serve, model, **options):
    return serve(model=model, rates=listed_rates(model, None), **options)


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("api", LOOPS)
def test_a_compacted_agent_fits_recalls_and_audits_to_the_books(serve, cli, tmp_path, caplog, api, stream):
    server, log = priced(serve, MODELS[api], context_limit=BUDGET), tmp_path / "calls.jsonl"
    transport = Transport(record=log, digest=BUDGET)
    agent = LOOPS[api](server.url, transport=transport, stream=stream).inspect(9)

    assert FIRST_SEAL in agent.say(QUESTION)
    assert (server.totals["refused"], caplog.messages) == (0, [])
    lines = lines_of(log)
    assert (len(lines), len({line["thread"] for line in lines})) == (19, 1)
    assert "compaction" in lines[-1]
    assert cli("audit", log, "--format", "json").data["usd"] == pytest.approx(server.totals["usd"])


@pytest.mark.parametrize("library", [httpx, httpx2], ids=["httpx", "httpx2"])
def test_one_transport_serves_either_library_sync_and_async(serve, tmp_path, library):
    server, transport = serve(), Transport(record="calls.jsonl")
    asked = {"model": "gpt-5.6-luna", "input": "Hello.", "stream": True}

    async def call():
        async with library.AsyncClient(transport=transport) as client:
            await client.get(f"{server.url}/v1/models")
            return await client.post(f"{server.url}/v1/responses", json=asked)

    with library.Client(transport=transport) as client:
        assert client.get(f"{server.url}/v1/models").json()["object"] == "list"
        replies = [client.post(f"{server.url}/v1/responses", json=asked), asyncio.run(call())]
    assert ["response.completed" in reply.text for reply in replies] == [True, True]
    assert sum(line["usage"]["input"] for line in lines_of(tmp_path / "calls.jsonl")) == server.totals["input_tokens"]


def test_the_async_sdks_take_it_too(serve, tmp_path):
    server, said = serve(), [{"role": "user", "content": "Hello."}]

    async def call():
        transport = Transport(record="calls.jsonl", digest=BUDGET)
        async with openai.AsyncOpenAI(http_client=openai.DefaultAsyncHttpxClient(transport=transport)) as client:
            await client.chat.completions.create(model="gpt-5.4-mini", messages=said)
        http = anthropic.DefaultAsyncHttpxClient(transport=transport)
        async with anthropic.AsyncAnthropic(http_client=http) as client:
            await client.messages.create(model="claude-sonnet-5", messages=said, max_tokens=99)

    asyncio.run(call())
    lines = lines_of(tmp_path / "calls.jsonl")
    assert [(line["model"], line.get("cache_requested")) for line in lines] == [
        ("gpt-5.4-mini", None),
        ("claude-sonnet-5", False),
    ]
    assert server.totals["completed"] == 2


def test_a_cut_leaves_claudes_instructions_cached(serve, tmp_path):
    server = serve(model=MODELS["messages"])
    MessagesLoop(server.url, transport=Transport(record="calls.jsonl", digest=BUDGET)).inspect(4)
    first, *later = lines_of(tmp_path / "calls.jsonl")
    assert "compaction" in later[-1]
    assert min(line["usage"]["cached"] for line in later) > 0.95 * first["usage"]["input"]


@pytest.mark.parametrize("model", ["gpt-5.6-luna", pytest.param("claude-sonnet-5", marks=pytest.mark.ops)])
def test_the_saving_that_is_reported_is_near_the_real_one(serve, model):
    transport, bills = Transport(digest=12_000), []
    for used in (None, transport):
        server = priced(serve, model)
        LOOPS["messages" if "claude" in model else "responses"](server.url, transport=used, model=model).inspect(20)
        bills.append(server.totals["usd"])
    spent, saved = map(float, re.findall(r"\$([\d.]+\d)", transport.summary()))
    assert spent == pytest.approx(bills[1], abs=1e-4)
    assert saved == pytest.approx(bills[0] - bills[1], abs=0.05 * bills[0])


def test_conversations_are_told_apart_by_header_or_else_by_history(serve, tmp_path):
    server, transport = serve(), Transport(record="calls.jsonl")
    named = {"x-claude-code-session-id": "s1"}
    headers = [{}, {}, named, named | {"x-claude-code-agent-id": "a1"}, {"session-id": "s2", "thread-id": "s2"}]
    agents = [MessagesLoop(server.url, transport=transport, extra_headers=one) for one in headers]
    for turn in range(2):
        for number, agent in enumerate(agents):
            agent.say(f"I am user {number}, in turn {turn}.")
    lines = lines_of(tmp_path / "calls.jsonl")
    threads = [line["thread"] for line in lines]
    assert (len(set(threads)), threads[:5]) == (5, threads[5:])
    assert [line.get("conversation") for line in lines[:5]] == [None, None, "s1", "s1/a1", "s2"]
    assert [line["thread"] for line in lines if line.get("subagent")] == [threads[3]] * 2
    assert all("instructions" not in line and "turn 0" not in json.dumps(line) for line in lines[5:])


def test_history_on_the_server_passes_through_with_one_warning_and_is_still_recorded(serve, tmp_path, caplog):
    server, previous = serve(), {}
    http = openai.DefaultHttpxClient(transport=Transport(record="calls.jsonl", digest=2_000))
    client = openai.OpenAI(http_client=http)
    for number in range(4):
        reply = client.responses.create(model="gpt-5.6-luna", input=report(number), **previous)
        previous = {"previous_response_id": reply.id}
    assert [seen.body["input"] for seen in server.seen] == [report(number) for number in range(4)]
    assert ["history that the server holds" in message for message in caplog.messages] == [True]
    assert [line["call"] for line in lines_of(tmp_path / "calls.jsonl")] == [0, 1, 2, 3]


@pytest.mark.parametrize("through_proxy", [False, True], ids=["transport", "proxy"])
def test_a_fault_after_a_cut_does_not_fail_a_claude_that_binds_its_thinking(serve, monkeypatch, caplog, through_proxy):
    server = serve(model=MODELS["messages"])
    with proxy_to(server.url, digest=BUDGET) if through_proxy else nullcontext(server.url) as url:
        agent = MessagesLoop(url, transport=None if through_proxy else Transport(digest=BUDGET)).inspect(4)
        monkeypatch.setattr(Messages, "new_items", lambda *_: 1 / 0)
        assert FIRST_SEAL in agent.inspect(1).say(QUESTION)
    assert len(server.seen[-1].body["messages"]) == len(agent.history) - 1
    assert sum("ZeroDivisionError" in message for message in caplog.messages) == 1


def test_a_compacted_request_that_is_refused_is_sent_again_whole_and_the_clients_own_error_is_kept(serve, caplog):
    server = serve(intercept=lambda seen: "digest001" in seen.text and error(400, "Unknown tool."))
    agent = LOOPS["chat"](server.url, transport=Transport(digest=5_000)).inspect(5)
    assert len(server.seen[-1].body["messages"]) == len(agent.history)
    assert ["sent uncompacted" in message for message in caplog.messages] == [True]

    server.intercept = lambda seen: error(400, "Bad option." if "digest001" in seen.text else "Too long.")
    with pytest.raises(openai.BadRequestError, match="Bad option"):
        agent.say("Hello.")


@pytest.mark.parametrize(
    ("path", "content", "headers", "warning"),
    [
        ("/v1/responses", gzip.compress(b"{}", mtime=0), {"content-encoding": "gzip"}, "Compressed requests"),
        ("/v1/responses", b"not JSON", {}, "could not be read"),
        ("/v1/messages", b'{"messages": []}', {"authorization": "AWS4-HMAC-SHA256 x"}, "signed for AWS"),
        ("/v1/chat/completions", b'{"messages": [], "stream": true}', {}, "include_usage"),
        ("/v1beta/models/gemini:streamGenerateContent", b"{}", {}, "Other calls pass through"),
    ],
)
def test_what_cannot_be_handled_passes_through_with_one_warning(caplog, path, content, headers, warning):
    with (
        upstream(lambda call: call.reply(b"data: [DONE]\n\n")) as provider,
        httpx2.Client(transport=Transport(record="calls.jsonl", digest=BUDGET)) as client,
    ):
        for _ in range(2):
            assert client.post(provider.url + path, content=content, headers=headers).text == "data: [DONE]\n\n"
    assert [body for _, _, body in provider.seen] == [content] * 2
    assert [warning in message for message in caplog.messages] == [True]


def test_only_replies_that_can_be_read_are_asked_for():
    with upstream(lambda call: call.reply(b"{}")) as provider:
        for transport in (Transport(), Transport(record="calls.jsonl")):
            with httpx2.Client(transport=transport, headers={"accept-encoding": "br, gzip;q=0.5, zstd"}) as client:
                client.post(f"{provider.url}/v1/responses", json={"input": "Hello."})
    assert [dict(seen[1])["accept-encoding"] for seen in provider.seen] == ["br, gzip;q=0.5, zstd", "gzip;q=0.5"]


def test_a_second_process_sends_the_same_bytes_from_the_same_folder(serve, tmp_path):
    alone, shared = serve(), serve()
    LOOPS["chat"](alone.url, transport=Transport(digest=5_000)).inspect(6)
    agents = [LOOPS["chat"](shared.url, transport=Transport(digest=5_000, state=tmp_path)) for _ in range(2)]
    agents[1].history = agents[0].history
    for number in range(6):
        agents[number % 2].inspected = number
        agents[number % 2].inspect(1)
    assert "digest001" in alone.seen[-1].text
    assert [seen.text for seen in shared.seen] == [seen.text for seen in alone.seen]


def test_the_folder_stays_bounded_and_keeps_what_is_in_use(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", itertools.count(1e9, 2).__next__)
    store = DiskStore(tmp_path, most_bytes=300_000)
    for number in range(200):
        store.put(str(number), {"notes": "x" * 10_000})
        assert store.get("0")
    assert (store.get("1"), bool(store.get("199"))) == (None, True)
    with closing(sqlite3.connect(store.path)) as database:
        database.execute("PRAGMA wal_checkpoint")
    assert store.path.stat().st_size < 330_000


def test_a_damaged_folder_is_refused_at_the_start_and_survived_later(tmp_path, caplog):
    store = DiskStore(tmp_path / "good")
    with closing(sqlite3.connect(store.path)) as database:
        database.execute("DROP TABLE records")
    store.put("a", {"cut": 1})
    assert (store.get("a"), store.get("b"), len(caplog.messages)) == ({"cut": 1}, None, 1)

    (tmp_path / "cuts.sqlite").write_text("Not a database. " * 100)
    with pytest.raises(OSError, match=r"cuts\.sqlite: file is not a database"):
        Transport(digest=BUDGET, state=tmp_path)
