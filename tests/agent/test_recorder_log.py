"""Reading back what Recorder wrote."""

import asyncio
import shutil

import pytest
from agent_framework import (
    ContextProvider,
    FunctionTool,
    InMemoryHistoryProvider,
    Message,
    ToolResultCompactionStrategy,
    chat_middleware,
)

import cachebench
from cachebench.pricing.lists import listed_rates
from cachebench.traces.reading import read_traces
from cachebench_agent import Digest, Recorder
from tests.agent.scripted import INSTRUCTIONS, ScriptedClient, Step, Turn, agent_of, converse, prose
from tests.agent.test_on_server import ROUTES, talk

TURNS = [Turn(f"Find {n}.", [Step([prose(2_000, n)], {"crate": n})], f"Found {n}.") for n in range(8)]
TEXTS = [text for turn in TURNS for text in (turn.request, "", turn.steps[0].results[0], turn.reply)]


def read(*paths):
    warnings = []
    return list(read_traces(paths, warnings.append)), warnings


@pytest.mark.parametrize("restarts", [False, True])
def test_a_compacted_conversation_reads_back_whole(tmp_path, restarts):
    client, digest, path = ScriptedClient(), Digest(2_500), tmp_path / "calls.jsonl"
    converse(client, lambda: agent_of(client, "harness", middleware=[Recorder(path), digest]), TURNS, restarts=restarts)

    (trace,), warnings = read(path)
    assert (trace.format, trace.instructions, warnings) == ("cachebench-recorder", INSTRUCTIONS, [])
    assert [message.text for message in trace.messages] == TEXTS
    assert [call.input for call in trace.calls] == client.bills
    assert [call.reply for call in trace.calls] == list(range(1, 32, 2))
    assert sum(call.compacted for call in trace.calls) == digest.counters["cuts_forced"] > 0
    assert trace.messages[2].answers_call == trace.messages[1].calls[0].id


@pytest.mark.parametrize("kind", ["plain", "harness"])
def test_the_frameworks_own_strategy_is_marked_and_its_summaries_stay_out(tmp_path, kind):
    client, path = ScriptedClient(), tmp_path / "calls.jsonl"
    options = {"middleware": [Recorder(path)], "compaction_strategy": ToolResultCompactionStrategy()}
    converse(client, lambda: agent_of(client, kind, **options), TURNS[:4])

    (trace,), _ = read(path)
    assert [message.text for message in trace.messages] == TEXTS[:16]
    assert any(call.compacted for call in trace.calls)


def test_a_context_providers_message_is_in_its_own_turns_prompts_and_in_no_other(tmp_path):
    class Articles(ContextProvider):
        async def before_run(self, *, context, **_):
            context.extend_messages(self.source_id, [Message("user", [f"Article {len(client.prompts)}."])])

    client, path = ScriptedClient(), tmp_path / "calls.jsonl"
    options = {"middleware": [Recorder(path)], "context_providers": [InMemoryHistoryProvider(), Articles("articles")]}
    converse(client, lambda: agent_of(client, **options), TURNS[:3])

    (trace,), _ = read(path)
    rebuilt = [[one.text for one in trace.prompt_of(call) if one.role != "tool"] for call in trace.calls]
    assert rebuilt == [[one.text for one in prompt if one.role != "tool"] for prompt in client.prompts]
    assert not any(call.compacted for call in trace.calls)


def test_a_history_that_the_service_stores_reads_back_as_one_conversation(serve, tmp_path):
    server, path = serve(model="gpt-5.6-luna"), tmp_path / "calls.jsonl"
    talk("gpt-5.6-luna", [Recorder(path)], [300, 300], store=True)

    (trace,), _ = read(path)
    assert "previous_response_id" in server.seen[-1].body
    assert [message.role for message in trace.messages] == ["user", "assistant", "tool", "assistant"] * 2
    assert not any(call.prefix_changed for call in trace.calls)


def test_runs_without_a_session_are_joined_by_their_history(tmp_path):
    client, path, history = ScriptedClient(), tmp_path / "calls.jsonl", []
    agent = agent_of(client, middleware=[Recorder(path)])
    for turn in TURNS:
        client.replies += [*turn.steps, turn.reply]
        history.append(Message("user", [turn.request]))
        history += asyncio.run(agent.run(history)).messages
    converse(client, lambda: agent, TURNS[:1])

    traces, _ = read(path)
    assert [[message.text for message in trace.messages] for trace in traces] == [TEXTS, TEXTS[:4]]


def test_a_torn_line_and_a_copied_file_lose_and_double_nothing(tmp_path):
    client, path = ScriptedClient(), tmp_path / "calls.jsonl"
    session = converse(client, lambda: agent_of(client, middleware=[Recorder(path)]), TURNS[:4])
    with path.open("a") as file:
        file.write('{"cachebench_recorder": 1, "conv')
    converse(client, lambda: agent_of(client, middleware=[Recorder(path)]), TURNS[4:], session=session)
    shutil.copy(path, tmp_path / "copy.jsonl")

    traces, warnings = read(tmp_path)
    assert [call.input for trace in traces for call in trace.calls] == client.bills
    assert warnings


def test_a_newer_format_is_refused(tmp_path):
    (path := tmp_path / "calls.jsonl").write_text('{"cachebench_recorder": 3}\n')

    with pytest.raises(cachebench.InputError, match="newer Recorder"):
        read(path)


@pytest.mark.parametrize(
    ("model", "stream", "options"),
    [
        *((model, False, {}) for model in ROUTES),
        ("claude-sonnet-5-5", True, {"cache_control": {"type": "ephemeral", "ttl": "1h"}}),
    ],
)
def test_the_audit_equals_the_servers_books_and_the_replay_predicts_them(serve, tmp_path, model, stream, options):
    rates = listed_rates(model, None)
    server, path = serve(model=model, tokenizer="tiktoken", rates=rates), tmp_path / "calls.jsonl"
    talk(model, [Recorder(path)], [6_000, 300, 9_000, 2_000], stream=stream, **options)

    books, audit = server.totals, cachebench.audit(path).to_dict()
    (conversation,) = audit["conversations"]
    counts = ("input_tokens", "cached_tokens", "written_tokens", "written_1h_tokens", "output_tokens")
    assert {name: conversation[name] or 0 for name in counts} == {name: books[name] for name in counts}
    assert (conversation["calls"], audit["usd"]) == (books["completed"], pytest.approx(books["usd"]))
    (table,) = cachebench.trace(path, strategies="none", context_window=100_000).tables
    assert table.rows[0].seed_usd == pytest.approx(books["usd"], rel=0.02)


def test_a_replay_offers_each_call_its_own_tools_and_so_predicts_the_misses_that_they_cause(serve, tmp_path):
    @chat_middleware
    async def offer_another_tool_on_every_second_turn(context, call_next):
        if sum(message.role == "user" for message in context.messages) % 2 == 0:
            other = FunctionTool(name="weigh", description=prose(4_000), func=lambda: "1 kg")
            context.options = context.options | {"tools": [other, *context.options["tools"]]}
        await call_next()

    model, path = "gpt-5.4-mini", tmp_path / "calls.jsonl"
    server = serve(model=model, tokenizer="tiktoken", rates=listed_rates(model, None))
    talk(model, [offer_another_tool_on_every_second_turn, Recorder(path)], [6_000, 300, 9_000, 2_000])

    assert len({len(seen.body["tools"]) for seen in server.seen}) == 2
    (table,) = cachebench.trace(path, strategies="none", context_window=100_000, max_output_tokens=500).tables
    assert table.rows[0].seed_usd == pytest.approx(server.totals["usd"], rel=0.03)
