"""Requests and replies, to and from the conversation's types."""

import copy
import gzip
import json
import random

import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cachebench_agent import Transport, compact
from cachebench_agent.conversation import Message, ToolCall
from cachebench_agent.wire.apis import APIS, api_of_body
from cachebench_agent.wire.bodies import BodyParser, encoded
from cachebench_agent.wire.replies import ReplyReader
from tests.support import events
from tests.wire.random_bodies import BODIES, damage

CHANCES = st.integers().map(random.Random)
each_api = pytest.mark.parametrize("api", APIS.values(), ids=APIS)


def plain(messages):
    return [message._replace(original=None) for message in messages]


@each_api
@given(chance=CHANCES)
def test_a_request_is_written_back_as_it_came_and_edits_are_read_back_as_made(api, chance):
    body = BODIES[api.name](chance)
    before, read = copy.deepcopy(body), api.read(body).messages
    assert api_of_body(body) is api
    assert json.dumps(api.write(body, read, read)) == json.dumps(before)

    def edited(message):
        if message.role in ("system", "developer") or chance.random() < 0.5:
            return message
        calls = tuple(call._replace(arguments='{"clipped": 1}') for call in message.calls)
        return message._replace(text=message.text and "Clipped.", calls=calls, attachments=())

    digest = [
        Message("user", "Earlier."),
        Message("assistant", "", (ToolCall("digest001", "earlier", "{}"),)),
        Message("tool", "Notes.", answers_call="digest001"),
    ]
    opening = sum(message.role in ("system", "developer") for message in read)
    start = chance.randint(opening, len(read))
    sent = [*read[:opening], *digest, *map(edited, read[start:])]
    written = api.write(body, read, sent)
    assert plain(api.read(written).messages) == plain(one for one in sent if one.text or one.calls or one.attachments)
    assert {**written, api.history_field: None} == {**before, api.history_field: None}
    assert body == before


@each_api
@given(chance=CHANCES)
@settings(max_examples=settings().max_examples // 4)
def test_a_compacted_request_pairs_its_calls_and_a_damaged_one_never_raises(api, chance):
    body, budget = BODIES[api.name](chance), chance.choice([400, 1_200])
    before = copy.deepcopy(body)
    sent = api.read(compact(body, budget)).messages
    assert body == before
    assert sent[-1].text == "Go on."
    answered = [message.answers_call for message in sent if message.role == "tool"]
    assert [call.id for message in sent for call in message.calls] == answered

    damaged = damage(before, chance)
    unchanged = copy.deepcopy(damaged)
    assert isinstance(compact(damaged, budget, api=api.name), dict)
    assert damaged == unchanged


def test_an_edit_keeps_the_fields_that_we_do_not_know_and_the_cache_marker():
    api, marker = APIS["messages"], {"cache_control": {"type": "ephemeral"}}
    picture = {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}
    content = [{"type": "text", "text": "Long.", "x_new": 1}, picture | marker]
    result = {"type": "tool_result", "tool_use_id": "a", "is_error": True, "content": content, "x_new": 2}
    body = {"messages": [{"role": "user", "content": [result], "x_new": 3}]}
    (read,) = api.read(body).messages
    written = api.write(body, [read], [read._replace(text="Short.", attachments=())])
    shortened = result | {"content": [{"type": "text", "text": "Short.", "x_new": 1} | marker]}
    assert (read.failed, written) == (True, {"messages": [{"role": "user", "content": [shortened], "x_new": 3}]})


def test_a_marker_that_moves_does_not_change_what_is_read():
    blocks = [{"type": "text", "text": "Hello."}, {"type": "search_result", "title": "A"}]
    marked = [block | {"cache_control": {"type": "ephemeral"}} for block in blocks]
    first, second = (
        APIS["messages"].read({"system": system, "messages": [{"role": "user", "content": content}]})
        for system, content in (
            ("Hello.", blocks),
            ([{"type": "text", "text": "x-anthropic-billing-header: cch=1f"}, marked[0]], marked),
        )
    )
    assert plain(first.messages) == plain(second.messages)


def test_an_mcp_servers_credentials_are_not_part_of_its_tool():
    server = {"type": "mcp", "server_label": "a", "authorization": "hunter2", "headers": {"x-key": "hunter2"}}
    request = APIS["responses"].read({"input": "Hello.", "tools": [server]})
    assert [(tool.name, tool.parameters) for tool in request.tools] == [("mcp", {"server_label": "a"})]


def chunk(**delta):
    return {"id": "r1", "model": "m", "choices": [{"index": 0, "delta": delta}], "usage": None}


def block_delta(index, **delta):
    return {"type": "content_block_delta", "index": index, "delta": delta}


CALL = {"type": "function_call", "call_id": "a", "name": "run", "arguments": '{"n": 1}'}
SAID = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Grüß\u2028dich"}]}
STREAMS = {
    "chat": [
        chunk(content="Grüß\u2028"),
        chunk(content="dich"),
        {"choices": [{"index": 1, "delta": {"content": "Another choice."}}]},
        chunk(tool_calls=[{"index": 0, "id": "a", "function": {"name": "run", "arguments": '{"n"'}}]),
        chunk(tool_calls=[{"index": 0, "function": {"arguments": ": 1}"}}]),
        {"choices": [], "usage": {"prompt_tokens": 30, "completion_tokens": 7}},
    ],
    "responses": [
        {"type": "response.created", "response": {"id": "r1", "model": "m"}},
        {"type": "response.output_item.done", "item": SAID},
        {"type": "response.output_item.done", "item": CALL},
        {"type": "response.completed", "response": {"usage": {"input_tokens": 30, "output_tokens": 7}}},
    ],
    "messages": [
        {"type": "message_start", "message": {"id": "r1", "model": "m", "usage": {"input_tokens": 30}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "ping"},
        block_delta(0, text="Grüß\u2028"),
        block_delta(0, text="dich"),
        {"type": "content_block_start", "index": 1, "content_block": {"type": "tool_use", "id": "a", "name": "run"}},
        block_delta(1, partial_json='{"n"'),
        block_delta(1, partial_json=": 1}"),
        {"type": "message_delta", "delta": {}, "usage": {"output_tokens": 7}},
        {"type": "message_stop"},
    ],
}


@each_api
@given(ending=st.sampled_from(["\n", "\r\n", "\r"]), size=st.integers(1, 90), zipped=st.booleans())
def test_a_stream_reads_the_same_however_its_bytes_arrive(api, ending, size, zipped):
    text = "".join(
        f": keep-alive\nevent: e\ndata: {{\ndata:{json.dumps(event, ensure_ascii=False)[1:]}\n\n"
        for event in STREAMS[api.name]
    )
    data = (text + "data: [DONE]\n\n" * (api.name == "chat")).replace("\n", ending).encode()
    data = gzip.compress(data) if zipped else data
    reader = ReplyReader(api, {"content-encoding": "gzip"} if zipped else {}, keeps_messages=True)
    for start in range(0, len(data), size):
        reader.feed(data[start : start + size])
    assert reader.is_complete
    reply, usage = reader.finish()
    assert "".join(message.text for message in reply) == "Grüß\u2028dich"
    assert [call for message in reply for call in message.calls] == [ToolCall("a", "run", '{"n": 1}')]
    assert (usage.input, usage.output, reader.model, reader.id) == (30, 7, "m", "r1")


def test_calls_that_are_streamed_under_one_index_stay_apart():
    reader = ReplyReader(APIS["chat"], {}, keeps_messages=True)
    calls = [{"index": 0, "id": name, "function": {"name": name, "arguments": "{}"}} for name in "ab"]
    reader.feed(events(*(chunk(tool_calls=[call]) for call in calls)).encode())
    assert reader.finish()[0][0].calls == (ToolCall("a", "a", "{}"), ToolCall("b", "b", "{}"))


@each_api
@given(chance=CHANCES)
def test_damaged_requests_and_replies_pass_through_the_transport_unharmed(tmp_path_factory, api, chance):
    received = []
    body = json.dumps(damage(BODIES[api.name](chance), chance) | {"model": "gpt-5"}).encode()
    damaged = (one for one in damage(STREAMS[api.name], chance) if isinstance(one, dict))
    reply = events(*damaged).encode(errors="surrogatepass")
    reply = reply[: chance.choice([len(reply), chance.randint(0, len(reply))])]

    def upstream(request):
        received.append(request.read())
        return httpx2.Response(200, content=reply)

    log = tmp_path_factory.getbasetemp() / "damaged.jsonl"
    transport = Transport(record=log, digest=1_000_000, transport=httpx2.MockTransport(upstream))
    with httpx2.Client(transport=transport) as client:
        assert client.post(f"http://127.0.0.1{api.path}", content=body).content == reply
    assert received == [body]


@each_api
@given(chance=CHANCES)
def test_the_parser_agrees_with_json_whatever_it_remembers(api, chance):
    parser, body = BodyParser(chance.choice([2_000, 10**6])), BODIES[api.name](chance)
    style = {"indent": chance.choice([None, 1]), "ensure_ascii": chance.random() < 0.5}
    whole = json.dumps(body, **style).encode(errors="backslashreplace")
    at = chance.choice([chance.randrange(len(whole)), *(at for at, byte in enumerate(whole) if byte in b"[]{},:")])
    slips = [whole[:at] + slip + whole[at + 1 :] for slip in (b"", b"x", b",", b"]", b"}", b" ")]
    for content in (whole, *slips, whole + b"x", b" { } ", whole):
        try:
            expected = json.loads(content)
        except ValueError:
            with pytest.raises(ValueError):  # noqa: PT011
                parser.parse(content)
        else:
            assert parser.parse(content) == json.loads(encoded(parser.parse(content))) == expected
    read = api.read(parsed := parser.parse(whole)).messages
    assert plain(read) == plain(api.read(body).messages)
    assert json.loads(encoded(api.write(parsed, read, read))) == body


def test_two_equal_messages_in_a_row_stay_two():
    api, said = APIS["messages"], {"role": "user", "content": [{"type": "text", "text": "Again. " * 99}]}
    body = BodyParser().parse(json.dumps({"messages": [said] * 3}).encode())
    read = api.read(body).messages
    assert api.write(body, read, read) == {"messages": [said] * 3}
