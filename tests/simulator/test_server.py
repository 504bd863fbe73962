import signal

import httpx
import pytest

from cachebench.pricing.lists import listed_rates
from tests.support import finish, spawn

HELLO = {"model": "m", "messages": [{"role": "user", "content": "Hello."}]}


@pytest.mark.ops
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


TOOL = {"type": "function", "function": {"name": "look", "parameters": {}}}
CALL = {"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
ASKED = {"role": "user", "content": "Call look."}
RESULT = {"role": "tool", "tool_call_id": "1", "content": "Found."}


def post(server, path, headers=None, **body):
    # Plain HTTP needs no trust store, and loading one takes longer than the request.
    return httpx.post(server.url + path, json=body, headers=headers, verify=False)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("model", "effort", "status"),
    [("gpt-5.6-luna", None, 400), ("gpt-6-luna", "low", 400), ("gpt-5.6-luna", "none", 200), ("gpt-5.4", "low", 200)],
)
def test_tools_with_reasoning_are_refused_on_chat_completions(serve, model, effort, status, stream):
    body = {"model": model, "messages": [ASKED], "tools": [TOOL], "reasoning_effort": effort, "stream": stream}
    reply = post(serve(), "/v1/chat/completions", **body)
    assert reply.status_code == status
    assert status == 200 or reply.json()["error"]["param"] == "reasoning_effort"


@pytest.mark.parametrize(
    ("path", "model", "mention", "in_a_later_turn"),
    [
        ("/v1", "gemini-3-pro-preview", "thought_signature", 200),
        ("/v1", "deepseek-flash", "reasoning_content", 400),
        ("/api/v1", "deepseek/deepseek-v4-pro", "reasoning_content", 200),
    ],
)
def test_a_tool_call_must_come_back_with_its_reasoning(serve, path, model, mention, in_a_later_turn):
    server = serve()

    def send(*messages):
        body = {"model": model, "tools": [TOOL], "reasoning": {"effort": "high"}}
        return post(server, f"{path}/chat/completions", messages=[ASKED, *messages], **body)

    given = send().json()["choices"][0]["message"]
    result = RESULT | {"tool_call_id": given["tool_calls"][0]["id"]}
    bare = {"role": "assistant", "tool_calls": [CALL]}
    assert mention in send(bare, RESULT).text
    replies = send(bare, RESULT), send(given, result), send(bare, RESULT, ASKED)
    assert [reply.status_code for reply in replies] == [400, 200, in_a_later_turn]


def test_gemini_takes_its_documented_stand_in_signature_and_no_other(serve):
    server = serve()

    def status(signature):
        call = CALL | {"extra_content": {"google": {"thought_signature": signature}}}
        messages = [ASKED, {"role": "assistant", "tool_calls": [call]}, RESULT]
        return post(server, "/v1beta/openai/chat/completions", model="gemini-3-flash", messages=messages).status_code

    assert (status("skip_thought_signature_validator"), status("made-up")) == (200, 400)


def test_claude_refuses_thinking_after_an_edit_unless_asked_to_drop_it(serve):
    server = serve()
    adaptive = {"type": "adaptive"}
    dropping = adaptive | {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    beta = {"anthropic-beta": "thinking-binding-controls-2026-08-01"}

    def send(opening, *rest, model="claude-sonnet-5-5", **more):
        messages = [{"role": "user", "content": opening}, *rest]
        return post(server, "/v1/messages", model=model, max_tokens=200, messages=messages, **more)

    rest = [{"role": "assistant", "content": send("Hello.").json()["content"]}, {"role": "user", "content": "Go on."}]
    assert send("Hello.", *rest).status_code == 200
    assert "different conversation" in send("Edited.", *rest).json()["error"]["message"]
    assert send("Edited.", *rest, stream=True).status_code == 400
    assert send("Hello.", *rest, system="New instructions.").status_code == 400
    assert send("Edited.", *rest, thinking=dropping).status_code == 400
    (dropped,) = send("Edited.", *rest, thinking=dropping, headers=beta).json()["input_transformations"]
    assert dropped["path"] == "messages.1.content.0"
    assert send("Edited.", *rest, model="claude-sonnet-5", thinking=adaptive).status_code == 200
    rest[0]["content"][0]["thinking"] = "Something else."
    assert send("Hello.", *rest, model="claude-sonnet-5", thinking=adaptive).status_code == 400


def test_stateless_reasoning_must_come_back_with_its_encrypted_content(serve):
    server = serve()

    def send(*items, **more):
        return post(server, "/v1/responses", model="gpt-5.6-luna", store=False, input=[ASKED, *items], **more)

    bare, (whole, said) = send().json()["output"], send(include=["reasoning.encrypted_content"]).json()["output"]
    replies = send(whole, said), send(*bare), send(whole | {"encrypted_content": "x"}, said), send(max_output_tokens=15)
    assert [reply.status_code for reply in replies] == [200, 404, 400, 400]


def test_the_user_may_not_speak_between_a_tool_call_and_its_result(serve):
    messages = [ASKED, {"role": "assistant", "tool_calls": [CALL]}, ASKED, RESULT]
    assert post(serve(), "/v1/chat/completions", messages=messages).status_code == 400


@pytest.mark.parametrize(
    ("path", "model", "words"),
    [
        ("/v1/messages", "claude-haiku-4-5", "prompt is too long"),
        ("/v1/chat/completions", "gpt-4o", "context_length_exceeded"),
        ("/api/v1/chat/completions", "anthropic/claude-haiku-4-5", "Provider returned error"),
    ],
)
def test_a_prompt_over_the_models_own_window_is_refused_in_its_vendors_words(serve, path, model, words):
    reply = post(serve(), path, model=model, max_tokens=99, messages=[{"role": "user", "content": "word " * 170_000}])
    assert (reply.status_code, words in reply.text) == (400, True)


def test_the_books_charge_a_one_hour_write_at_twice_the_input_rate(serve):
    server = serve(model="claude-sonnet-5", rates=listed_rates("claude-sonnet-5", "anthropic"))
    block = {"type": "text", "text": "word " * 2000, "cache_control": {"type": "ephemeral", "ttl": "1h"}}
    body = {"model": "claude-sonnet-5", "max_tokens": 99, "messages": [{"role": "user", "content": [block]}]}
    usage = post(server, "/v1/messages", **body).json()["usage"]
    written = usage["cache_creation"]["ephemeral_1h_input_tokens"]
    assert written == server.totals["written_1h_tokens"] == pytest.approx(2 * 2500, abs=10)
    assert server.totals["usd"] == pytest.approx((4 * written + 10 * usage["output_tokens"]) / 1e6)


@pytest.mark.parametrize("marked", [False, True])
def test_claudes_instructions_outlast_an_edit_only_with_a_breakpoint_of_their_own(serve, marked):
    server = serve(model="claude-sonnet-5")
    marker = {"cache_control": {"type": "ephemeral"}}
    system = [{"type": "text", "text": "word " * 2000, **(marker if marked else {})}]
    for opening in ("Hello.", "Edited."):
        messages = [{"role": "user", "content": opening}]
        post(server, "/v1/messages", model="claude-sonnet-5", max_tokens=99, system=system, messages=messages, **marker)
    assert server.totals["cached_tokens"] == pytest.approx(5000 * marked, abs=10)


def test_an_outage_begins_and_ends_and_conditions_can_change_while_serving(serve):
    url = serve(outage_after=1, outage_requests=2).url

    def statuses(count):
        return [httpx.post(f"{url}/v1/chat/completions", json=HELLO).status_code for _ in range(count)]

    assert statuses(4) == [200, 503, 503, 200]
    httpx.post(f"{url}/conditions", json={"fail-every": 1}).raise_for_status()
    assert statuses(1) == [500]


def test_a_port_in_use_is_bad_input(cli, serve):
    assert cli("sim-server", "--port", serve().server_port).refused("--port")
