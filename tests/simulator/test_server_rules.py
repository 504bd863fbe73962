"""Each rule of a provider's refuses a request that breaks it, and accepts the nearest one that does not."""

import pytest

from tests.simulator.test_server import ASKED, CALL, RESULT, TOOL, post

MARKER = {"cache_control": {"type": "ephemeral"}}
HOURLY = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}


def verdict(reply):
    return "accepted" if reply.status_code == 200 else reply.text


def test_a_reasoning_item_and_the_call_that_followed_it_stay_together(serve):
    server = serve()

    def send(*items):
        body = {"model": "gpt-5.6-luna", "store": False, "include": ["reasoning.encrypted_content"]}
        return post(server, "/v1/responses", tools=[TOOL], input=[ASKED, *items], **body)

    reasoning, call = send().json()["output"]
    result = {"type": "function_call_output", "call_id": call["call_id"], "output": "Found."}
    assert verdict(send(reasoning, call, result)) == verdict(send(call | {"id": None}, result)) == "accepted"
    assert "required 'reasoning' item" in verdict(send(call, result))
    assert "required following item" in verdict(send(reasoning, ASKED))


def test_manual_thinking_comes_once_and_must_open_the_tool_loop(serve):
    server = serve()

    def send(*messages, thinking="enabled", **more):
        body = {"model": "claude-haiku-4-5", "max_tokens": 2000, "thinking": {"type": thinking, "budget_tokens": 1024}}
        return post(server, "/v1/messages", tools=[TOOL["function"]], messages=[ASKED, *messages], **body, **more)

    thought, call = send().json()["content"]
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call["id"], "content": "Found."}]}
    whole, bare = ({"role": "assistant", "content": content} for content in ([thought, call], [call]))
    assert [block["type"] for block in send(whole, result).json()["content"]] == ["text"]
    interleaved = send(whole, result, headers={"anthropic-beta": "interleaved-thinking-2025-05-14"})
    assert interleaved.json()["content"][0]["type"] == "thinking"
    assert verdict(send(whole, result, bare, result)) == "accepted"
    assert "must start with a thinking block" in verdict(send(bare, result))
    assert verdict(send(bare, result, thinking="adaptive")) == "accepted"
    assert verdict(send(bare, result, {"role": "assistant", "content": "Done."}, ASKED)) == "accepted"


@pytest.mark.parametrize(
    ("markers", "said"),
    [
        ([HOURLY, MARKER, MARKER, MARKER], "accepted"),
        ([MARKER] * 5, "A maximum of 4"),
        ([MARKER, HOURLY], "must not come after"),
        ([{"text": " "}], "non-whitespace"),
    ],
)
def test_claudes_cache_markers_count_inside_a_tool_result_too(serve, markers, said):
    *outer, inner = ({"type": "text", "text": "Hello."} | marker for marker in (*markers[:-1], {}, markers[-1]))
    call = {"type": "tool_use", "id": "1", "name": "look", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "1", "content": [inner]}
    contents = [
        ("user", outer),
        ("assistant", [call]),
        ("user", [result, inner] if "text" in markers[-1] else [result]),
    ]
    messages = [{"role": role, "content": content} for role, content in contents]
    assert said in verdict(post(serve(), "/v1/messages", model="claude-sonnet-5", max_tokens=99, messages=messages))


def test_mistral_checks_call_ids_and_the_order_of_roles(serve):
    server = serve()

    def send(*messages):
        return post(
            server, "/v1/chat/completions", model="mistral-large-2512", tools=[TOOL], messages=[ASKED, *messages]
        )

    given = send().json()["choices"][0]["message"]
    result = RESULT | {"tool_call_id": given["tool_calls"][0]["id"]}
    assert verdict(send(given, result)) == "accepted"
    assert "length of 9" in verdict(send({"role": "assistant", "tool_calls": [CALL]}, RESULT))
    assert "Unexpected role 'user' after role 'tool'" in verdict(send(given, result, ASKED))
    assert "Expected last role" in verdict(send({"role": "assistant", "content": "Done."}))
    assert "either content or tool_calls" in verdict(send({"role": "assistant", "content": ""}, ASKED))


def test_gemini_checks_the_signatures_and_the_place_of_its_calls(serve):
    server, asked = serve(), {"role": "user", "parts": [{"text": "Call look."}]}

    def send(*contents):
        tools = [{"functionDeclarations": [{"name": "look"}]}]
        return post(server, "/v1beta/models/gemini-3-flash:generateContent", tools=tools, contents=[asked, *contents])

    given = send().json()["candidates"][0]["content"]
    call = given["parts"][0]["functionCall"]
    bare = {"role": "model", "parts": [{"functionCall": call}]}
    result = {"role": "user", "parts": [{"functionResponse": call | {"response": {"result": "Found."}}}]}
    assert verdict(send(given, result)) == verdict(send(bare, result, asked)) == "accepted"
    assert "missing a thought_signature" in verdict(send(bare, result))
    assert "number of function response parts" in verdict(send(given, asked))
    assert "immediately after a user turn" in verdict(
        send({"role": "model", "parts": [{"text": "Hm."}]}, given, result)
    )


TOOL_CONFIG = {"tools": [{"toolSpec": {"name": "look", "inputSchema": {"json": {}}}}]}
SAID, CALLED = {"text": "Hello."}, {"toolUse": {"toolUseId": "1", "name": "look", "input": {}}}
FORGED = {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "made-up"}}}


def converse(server, *turns, **body):
    messages = [{"role": role, "content": content} for role, *content in turns]
    return post(server, "/model/us.anthropic.claude-sonnet-4-6-v1%3A0/converse", messages=messages, **body)


def loop(*content):
    return [("user", SAID), ("assistant", CALLED), ("user", {"toolResult": {"toolUseId": "1", "content": content}})]


@pytest.mark.parametrize(
    ("turns", "tools", "said"),
    [
        (loop(SAID, {"json": {"shelf": 4}}), TOOL_CONFIG, "accepted"),
        (loop(SAID), None, "toolConfig field must be defined"),
        (loop({"text": ""}), TOOL_CONFIG, "is blank"),
        (loop({"json": 4}), TOOL_CONFIG, "Provide a json object"),
        ([("user", SAID), ("user", SAID)], None, "must alternate"),
        ([("assistant", SAID), ("user", SAID)], None, "must start with a user message"),
        ([("user", SAID), ("assistant", FORGED, SAID), ("user", SAID)], None, "Invalid `signature`"),
        ([("user", *[SAID, {"cachePoint": {"type": "default"}}] * 5)], None, "A maximum of 4"),
    ],
)
def test_converse_checks_a_request_and_so_does_the_claude_behind_it(serve, turns, tools, said):
    assert said in verdict(converse(serve(), *turns, toolConfig=tools))


def test_converse_caches_only_up_to_a_cache_point_and_leaves_the_cache_out_of_its_input_count(serve):
    server, text = serve(model="claude-sonnet-4-6"), {"text": "word " * 2000}
    contents = [[text], *[[text, {"cachePoint": {"type": "default"}}]] * 2]
    plain, first, second = (converse(server, ("user", *content)).json()["usage"] for content in contents)
    whole = plain["inputTokens"]
    assert (plain["cacheWriteInputTokens"], first["inputTokens"] + first["cacheWriteInputTokens"]) == (0, whole)
    assert second["inputTokens"] + second["cacheReadInputTokens"] == whole > 100 * second["inputTokens"]
