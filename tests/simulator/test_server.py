import signal

import httpx
import pytest

from tests.support import finish, spawn

HELLO = {"model": "m", "messages": [{"role": "user", "content": "Hello."}]}


def test_the_command_serves_injects_faults_keeps_books_and_stops_cleanly():
    process = spawn("sim-server", "--port", 0, "--throttle-every", 2, "--fail-every", 3, "--retry-after", 1.5)
    try:
        url = process.stdout.readline().strip()
        replies = [httpx.post(f"{url}/chat/completions", json=HELLO) for _ in range(3)]
        books = httpx.get(f"{url}/books").json()
    finally:
        process.send_signal(signal.SIGTERM)
    assert finish(process).code == 0
    assert [reply.status_code for reply in replies] == [200, 429, 500]
    assert replies[1].headers["retry-after-ms"] == "1500"
    usage = replies[0].json()["usage"]
    assert books["usd"] == pytest.approx((usage["prompt_tokens"] * 0.2 + usage["completion_tokens"] * 1.2) / 1e6)
    assert [books[count] for count in ("requests", "completed", "throttled", "failed")] == [3, 1, 1, 1]


@pytest.mark.parametrize("body", [b"", b"[1]", b"{}", b'{"messages": []}', b'{"messages": [{"content": 1}]}'])
def test_a_malformed_request_gets_a_400(serve, body):
    assert httpx.post(f"{serve().url}/v1/chat/completions", content=body).status_code == 400


def test_a_tool_result_without_its_call_is_refused_as_providers_do(serve):
    orphan = {"messages": [{"role": "tool", "tool_call_id": "1", "content": "x"}]}
    assert "together" in httpx.post(f"{serve().url}/v1/chat/completions", json=orphan).json()["error"]["message"]


def test_an_outage_begins_and_ends_and_conditions_can_change_while_serving(serve):
    url = serve(outage_after=1, outage_requests=2).url

    def statuses(count):
        return [httpx.post(f"{url}/v1/chat/completions", json=HELLO).status_code for _ in range(count)]

    assert statuses(4) == [200, 503, 503, 200]
    httpx.post(f"{url}/conditions", json={"fail-every": 1}).raise_for_status()
    assert statuses(1) == [500]


def test_a_port_in_use_is_bad_input(cli, serve):
    assert cli("sim-server", "--port", serve().server_port).refused("--port")
