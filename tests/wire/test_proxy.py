"""The proxy as a relay, and as a command."""

import gzip
import http.client
import json
import signal
import socket
import stat
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from cachebench.pricing.lists import listed_rates
from cachebench_agent.digest.compactor import Compactor
from cachebench_agent.proxy import app
from tests.support import KEY, events, eventually
from tests.wire.support import FIRST_SEAL, QUESTION, MessagesLoop, lines_of, proxy_command
from tests.wire.upstream import proxy_to, upstream

ASKED = b'{ "model" : "claude-sonnet-5", "x_new": 1.50,\n"messages": [{"role": "user", "content": "\\u0048i"}]}'
STARTED = events({"type": "message_start", "message": {"usage": {"input_tokens": 30}}}).encode()
STOPPED = events({"type": "message_stop"}).encode()
WORKING = {"record": "calls.jsonl", "digest": 50_000}


def ask(address, target="/v1/messages", body=ASKED, method="POST", **headers):
    """Send exactly these headers, and return the connection and its response."""
    connection = http.client.HTTPConnection(address.removeprefix("http://"), timeout=120)
    connection.putrequest(method, target, skip_host=True, skip_accept_encoding=True)
    for name, value in ({"host": "127.0.0.1", "content_length": len(body)} | headers).items():
        connection.putheader(name.replace("_", "-"), value)
    connection.endheaders(body)
    return connection, connection.getresponse()


@pytest.mark.parametrize("options", [{}, WORKING], ids=["by default", "recording, with nothing to cut"])
@pytest.mark.parametrize("status", [200, 307, 400, 429, 529])
def test_no_byte_changes_in_either_direction(options, status, tmp_path):
    content = gzip.compress(b'{"usage": {"input_tokens": 30},  "content": []}')
    given = [
        ("content-encoding", "gzip"),
        ("anthropic-ratelimit-tokens-remaining", "7"),
        ("retry-after", "3"),
        ("location", "/elsewhere"),
        ("set-cookie", "a=1"),
        ("set-cookie", "b=2"),
    ]
    sent = {"x_api_key": KEY, "anthropic_beta": "a,b", "accept_encoding": "gzip", "x_new": "1"}
    with upstream(lambda call: call.reply(content, status, *given)) as provider:
        with proxy_to(f"{provider.url}/base/", **options) as address:
            for _ in range(2):
                _, reply = ask(address, "/v1/messages?beta=true&k=a%2Fb", connection="x-hop", x_hop="1", **sent)
                assert (reply.status, reply.read()) == (status, content)
                assert [(name.lower(), value) for name, value in reply.getheaders()][:-1] == given
        headers = {name.replace("_", "-"): value for name, value in sent.items()}
        headers |= {"host": provider.url.removeprefix("http://"), "content-length": str(len(ASKED))}
        expected = ("POST /base/v1/messages?beta=true&k=a%2Fb HTTP/1.1", headers, ASKED)
        assert [(line, dict(headers), body) for line, headers, body in provider.seen] == [expected] * 2
    log = tmp_path / "calls.jsonl"
    recorded = [line["usage"]["input"] for line in lines_of(log)] if log.exists() else []
    assert recorded == [30, 30] * (bool(options) and status == 200)


def test_each_event_is_relayed_before_the_next_is_sent_and_is_logged_before_the_last(tmp_path):
    pieces, got = [STARTED, b": ping\n\n", events({"type": "error"}).encode(), STOPPED], threading.Semaphore(0)

    def answer(call):
        call.begin()
        for piece in pieces:
            call.send(piece)
            got.acquire(timeout=30)
        call.send(b"")

    with upstream(answer) as provider, proxy_to(provider.url, **WORKING) as address:
        _, reply = ask(address)
        for piece in pieces:
            assert reply.read(len(piece)) == piece
            assert (tmp_path / "calls.jsonl").exists() == (piece == STOPPED)
            got.release()


@pytest.mark.parametrize("has_begun", [False, True], ids=["while it waits", "in a stream"])
def test_a_client_that_leaves_cancels_the_upstream_call(has_begun, tmp_path):
    waiting, hung_up = threading.Event(), threading.Event()

    def answer(call):
        if has_begun:
            call.begin()
            call.send(STARTED)
        waiting.set()
        if call.connection.recv(1) == b"":
            hung_up.set()

    with upstream(answer) as provider, proxy_to(provider.url, **WORKING) as address:
        connection = http.client.HTTPConnection(address.removeprefix("http://"))
        connection.request("POST", "/v1/messages", ASKED)
        assert waiting.wait(30)
        if has_begun:
            connection.getresponse().read(len(STARTED))
        connection.close()
        assert hung_up.wait(30)
        if has_begun:
            eventually((tmp_path / "calls.jsonl").exists, 30)
    assert not has_begun or lines_of(tmp_path / "calls.jsonl")[0]["usage"]["input"] == 30


def test_an_upstream_that_breaks_off_or_is_down_is_not_passed_off_as_an_answer():
    def answer(call):
        call.begin()
        call.send(STARTED)
        call.close_connection = True

    with upstream(answer) as provider, proxy_to(provider.url) as address:
        with pytest.raises(http.client.IncompleteRead):
            ask(address)[1].read()
        provider.answer = lambda call: setattr(call, "close_connection", True)
        _, reply = ask(address)
        assert (reply.status, json.load(reply)["error"]["type"]) == (502, "api_error")


def test_only_the_one_upstream_is_reached_whatever_the_path_or_headers_name():
    with upstream(lambda call: call.reply(b"other")) as other:
        place, redirect = other.url.removeprefix("http://"), ("location", other.url)
        with upstream(lambda call: call.reply(b"ours", 307, redirect)) as ours, proxy_to(f"{ours.url}/v1") as address:
            targets = [f"//{place}/x", f"/@{place}/x", f"/{other.url}", "/../admin", "/a/%2e%2e/b", f"@{place}/x"]
            statuses = [ask(address, target, host=place, x_forwarded_host=place)[1].status for target in targets]
            assert statuses == [307, 307, 307, 400, 400, 400]
            assert ask(address, f"{other.url}/x")[1].status in (307, 400)
            assert ask(address, place, b"", "CONNECT")[1].status == 400
    assert other.seen == []
    assert all(line.startswith("POST /v1/") for line, _, _ in ours.seen)


def test_a_websocket_and_an_oversized_body_are_refused_without_troubling_the_upstream(monkeypatch):
    with upstream(lambda call: call.reply(b"ours")) as provider, proxy_to(provider.url) as address:
        assert ask(address, "/v1/responses", b"", "GET", connection="upgrade", upgrade="websocket")[1].status == 426
        _, reply = ask(address, content_length=10**10)
        assert (reply.status, "100 MB" in reply.read().decode()) == (413, True)
        monkeypatch.setattr(app, "MOST_BODY_BYTES", 1_000)
        assert httpx2.post(f"{address}/v1/messages", content=iter([b"x" * 600] * 2)).status_code == 413
    assert provider.seen == []


def test_a_call_is_answered_while_another_conversations_cut_is_being_made(monkeypatch):
    compact, cutting, answered = Compactor.compact, threading.Event(), threading.Event()

    def held_up(self, request, *arguments, **options):
        if request.model == "slow":
            cutting.set()
            answered.wait(30)
        return compact(self, request, *arguments, **options)

    monkeypatch.setattr(Compactor, "compact", held_up)
    with (
        upstream(lambda call: call.reply(b"{}")) as provider,
        proxy_to(provider.url, digest=50_000) as address,
        ThreadPoolExecutor() as pool,
    ):
        slow = pool.submit(ask, address, body=ASKED.replace(b"claude-sonnet-5", b"slow"))
        assert cutting.wait(30)
        assert (ask(address)[1].read(), slow.done()) == (b"{}", False)
        answered.set()


@pytest.mark.ops
def test_two_hundred_streams_are_open_at_once_and_all_are_logged(tmp_path):
    all_open = threading.Barrier(200, timeout=100)

    def answer(call):
        call.begin()
        call.send(STARTED)
        all_open.wait()
        call.send(STOPPED)
        call.send(b"")

    with (
        upstream(answer) as provider,
        proxy_command(provider.url, "--record", "calls.jsonl", "--digest", 9_000, "--state", "state") as proxy,
        ThreadPoolExecutor(200) as pool,
    ):
        # The second two hundred reuse connections of the first.
        assert list(pool.map(lambda _: ask(proxy.url)[1].read(), range(400))) == [STARTED + STOPPED] * 400
    assert len(lines_of(tmp_path / "calls.jsonl")) == 400


def test_the_command_goes_on_after_a_kill_writes_no_key_and_says_what_was_spent(serve, cli, tmp_path):
    model = "claude-sonnet-5-5"
    server = serve(model=model, rates=listed_rates(model, None), context_limit=12_000, api_key=KEY)
    flags, home = ("--digest", 12_000, "--record", "calls.jsonl"), {"XDG_STATE_HOME": str(tmp_path / "state")}
    with proxy_command(server.url, *flags, env=home) as first:
        assert first.first_line == f"export OPENAI_BASE_URL={first.url}/v1\n"
        agent = MessagesLoop(first.url, stream=True).inspect(7)
        first.stop(signal.SIGKILL)
    before, spent_before = server.seen[-1].body["messages"], server.totals["usd"]
    assert len(before) < len(agent.history) - 1

    with proxy_command(server.url, *flags, env=home, port=first.port) as second:
        assert FIRST_SEAL in agent.say(QUESTION)
        stopped = second.stop(signal.SIGINT)
    assert server.seen[-1].body["messages"][: len(before)] == before
    assert (stopped.code, server.totals["refused"], "Warning" in stopped.err) == (0, 0, False)
    assert f"Spent: ${server.totals['usd'] - spent_before:.4f}" in stopped.err
    assert "Saved: about $" in stopped.err
    assert cli("audit", "calls.jsonl", "--format", "json").data["usd"] == pytest.approx(server.totals["usd"])
    written = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert tmp_path / "state/cachebench/cuts.sqlite" in written
    assert {stat.S_IMODE(path.stat().st_mode) for path in written} == {0o600}
    assert [path for path in written if KEY.encode() in path.read_bytes()] == []


@pytest.mark.parametrize(
    ("flags", "mention"),
    [
        (["--upstream", "localhost:8400"], "such as https://"),
        (["--upstream", "http://me:hunter2@127.0.0.1"], "no password"),
        (["--digest", "0"], "--digest must be above zero"),
        (["--state", "cuts"], "need --digest"),
        (["--record", "."], "--record must name a file"),
        (["--record", "file/calls.jsonl"], "--record must name a file"),
        (["--digest", "9000", "--state", "file"], "Choose another --state"),
        (["--port", "70000"], "choose another --port"),
    ],
)
def test_bad_flags_are_refused_by_name(cli, tmp_path, flags, mention):
    (tmp_path / "file").touch()
    with upstream(None) as provider:
        result = cli("proxy", *([] if "--upstream" in flags else ["--upstream", provider.url]), *flags)
    assert result.refused(mention)
    assert "hunter2" not in result.err


def test_a_port_in_use_and_a_proxy_that_would_call_itself_are_refused(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        arguments = ("proxy", "--upstream", f"http://localhost:{port}", "--port", port)
        assert cli(*arguments).refused("choose another --port")
    assert cli(*arguments).refused("the proxy's own address")
