"""Record a real agent on sim-server, and hold the forecast against the server's own books."""

import asyncio
import itertools
import json
from pathlib import Path

import pytest
from agent_framework import Agent, ContextProvider, FunctionTool, InMemoryHistoryProvider, Message
from agent_framework.anthropic import AnthropicClient

import cachebench
from cachebench.pricing.lists import listed_rates
from cachebench.simulator.engine import Simulator
from cachebench_agent import Recorder
from tests.agent.scripted import prose
from tests.support import records
from tests.traces.test_trace import billed, rows_of, save, support_call, trace

MODEL, BUDGET = "claude-sonnet-4-6", 7000

pytestmark = pytest.mark.filterwarnings("ignore:.*no usage and no")


class Retrieval(ContextProvider):
    async def before_run(self, *, agent, session, context, state):
        state["turn"] = turn = state.get("turn", 0) + 1
        context.extend_messages(self.source_id, [Message("user", [f"Article {turn}: {prose(1000, turn)}"])])


class Timestamp(ContextProvider):
    async def before_run(self, *, agent, session, context, state):
        state["turn"] = turn = state.get("turn", 0) + 1
        context.extend_instructions(self.source_id, f"The time is 2026-03-02T10:{turn:02d}:00.")


AGENTS = {"clean": [], "retrieval": [Retrieval("articles")], "timestamp": [Timestamp("clock")]}
RECORDINGS = {}


@pytest.fixture
def record(serve):
    """Run an agent against a server with a cold cache, log it, and return what the server billed."""

    def run(kind, log, ship=lambda agent: agent):
        server, numbers = serve(model=MODEL, rates=listed_rates(MODEL, None), sim_reply_spread=0), itertools.count()
        agent = Agent(
            AnthropicClient(model=MODEL),
            prose(5000),
            tools=[FunctionTool(name="lookup", description="Look it up.", func=lambda: prose(3500, next(numbers)))],
            context_providers=[InMemoryHistoryProvider(), *AGENTS[kind]],
            middleware=[Recorder(log)],
            default_options={"cache_control": {"type": "ephemeral"}},
        )

        async def talk(agent):
            session = agent.create_session()
            for crate in range(9):
                await agent.run(f"Please call lookup now, for crate {crate}.", session=session)

        asyncio.run(talk(ship(agent)))
        return server.totals["usd"]

    return run


@pytest.fixture
def recording(record):
    """Like `record`, for the agent as it is. Each kind runs only once, since every run writes the same calls."""

    def saved(kind, log):
        if kind not in RECORDINGS:
            RECORDINGS[kind] = record(kind, log), Path(log).read_bytes()
        usd, content = RECORDINGS[kind]
        Path(log).write_bytes(content)
        return usd

    return saved


@pytest.mark.parametrize("kind", AGENTS)
def test_the_shipped_agent_is_billed_what_was_forecast_and_an_audit_shows_the_change(record, recording, kind):
    before = recording(kind, "before.jsonl")
    # In a window that it outgrows, the agent must compact, so there is code to ship even where that costs more.
    results = trace("before.jsonl", strategies="digest", context_window=BUDGET, min_correctness=0)
    rows, shipped = rows_of(results), {}
    exec(results.tables[0].python, shipped)
    after = record(kind, "after.jsonl", shipped["with_compaction"])
    assert rows["none"]["seed_usd"] == pytest.approx(before, rel=0.01)
    assert rows["digest"]["seed_usd"] == pytest.approx(after, rel=0.05)
    change = cachebench.audit("after.jsonl", baseline="before.jsonl").to_dict()["baseline"]["change_pct"]
    assert change == pytest.approx(100 * (after / before - 1), abs=0.1)


@pytest.fixture
def prompts_sent(monkeypatch):
    """Replay a log, and return its rows and the text of every prompt, the control's first."""
    complete = Simulator.complete
    monkeypatch.setattr("cachebench.trial.trial.new_salt", lambda: "1" * 15)

    def replay(log, **settings):
        sent = []
        monkeypatch.setattr(Simulator, "complete", lambda self, ask: sent.append(ask.prompt) or complete(self, ask))
        rows = rows_of(trace(log, concurrency=1, fresh=True, **settings))
        return rows, [prompt.segments for prompt in sent]

    return replay


@pytest.mark.parametrize("kind", ["retrieval", "timestamp"])
def test_a_row_sends_the_same_prompts_with_and_without_the_agent(recording, prompts_sent, kind):
    recording(kind, "log.jsonl")
    # Only an agent can stream, so streaming brings it back.
    direct, with_agent = (
        prompts_sent("log.jsonl", strategies="digest", budget=BUDGET, stream=on) for on in (False, True)
    )
    assert direct == with_agent
    _, prompts = direct
    assert (len(prompts), len(prompts[-1]) < len(prompts[17])) == (36, True)


@pytest.mark.filterwarnings("ignore:.*t.json")
@pytest.mark.parametrize("stream", [False, True])
def test_each_call_is_replayed_with_the_hosts_own_edits(prompts_sent, stream):
    def said(role, text):
        return {"role": role, "content": text}

    history, requests = [said("system", "Help.")], []
    for turn in range(6):
        if turn == 3:
            history[2] = said("assistant", "Answer 0, with the address taken out of it by the host.")
        question, answer = said("user", f"Question {turn}?"), said("assistant", f"Answer {turn}.")
        prompt = [*history, said("user", f"Article {turn}."), question]
        requests.append({"request": {"messages": prompt}, "response": {"choices": [{"message": answer}]}})
        history += [question, answer]
    _, prompts = prompts_sent(save("t.json", requests), strategies="truncation", context_window=9000, stream=stream)
    recorded = [
        [f"<{one['role']}>\n{one['content']}\n" for one in call["request"]["messages"][1:]] for call in requests
    ]
    assert [list(prompt[1:]) for prompt in prompts] == 2 * recorded


def test_a_mistake_comes_before_any_strategy_and_is_no_strategys_cut(recording):
    recording("timestamp", "log.jsonl")
    results = trace("log.jsonl", strategies="truncation", context_window=200_000)
    (finding,) = [one for one in cachebench.audit("log.jsonl").findings if one.mistake]
    assert results.tables[0].verdict.startswith(str(finding))
    assert "IDLE" in rows_of(results)["truncation"]["flags"]
    explained = cachebench.explain("results", strategy="truncation")
    assert ({one.cause for one in explained.breaks}, explained.to_dict()["cuts"]) == ({"recorded"}, [])
    assert finding.what in " ".join(str(explained).split())


def test_a_conversation_that_fits_its_model_need_not_be_compacted():
    name = save("t.json", billed(support_call(4, size=1200), model="claude-haiku-4-5", hidden=5000))
    results = trace(name, strategies="digest,truncation")
    (cell,) = results.to_dict()["cells"]
    assert (cell["context_window"], cell["verdict"]["strategy"], cell["verdict"]["python"]) == (200_000, "none", None)
    assert "Do not compact" in cell["verdict"]["text"]
    assert not any("IDLE" in row["flags"] for row in cell["rows"])


def test_strategies_keep_to_the_budget_and_only_the_window_disqualifies():
    name = save("t.json", billed(support_call(8, size=1000), model="claude-sonnet-4-5", hidden=2000))
    rows = rows_of(trace(name, strategies="truncation,tool_result", budget=6000))
    assert rows["truncation"]["tokens_peak"] <= 6000 < rows["tool_result"]["tokens_peak"]
    assert {row["dq_pct"] for row in rows.values()} == {0}
    assert rows_of(trace(name, budget=6000, context_window=8000))["none"]["dq_pct"] == 100


def test_a_live_run_has_a_budget_too(live):
    rows = live(strategies="truncation", context_window=40_000, fill=0.45, budget=9000).rows
    assert (rows["none"]["dq_pct"], rows["truncation"]["tokens_peak"] < 10_000) == (0, True)


def with_usage(change, **options):
    """Return a log whose replies `change` has edited. It is given their usage, and the messages themselves."""
    messages = billed(support_call(8, size=1200), model="claude-sonnet-4-5", hidden=9000, **options)
    change([message for message in messages if "usage" in message])
    return save("t.json", messages)


def reading(reply, tokens):
    usage = reply["usage"]
    usage["cache_creation_input_tokens"] += usage["cache_read_input_tokens"] - tokens
    usage["cache_read_input_tokens"] = tokens


def unexplained_misses(replies):
    reading(replies[9], 0)
    reading(replies[13], 5000)


def shared_opening(replies):
    reading(replies[0], 8000)


def late_hit(replies):
    for reply in replies[8:]:
        reply["timestamp"] += 2000


def another_model(replies):
    for reply in replies[:5]:
        reply["model"] = "claude-opus-4-5"


def cache_off(replies):
    for usage in (reply["usage"] for reply in replies):
        usage["input_tokens"] = usage["cache_read_input_tokens"] + usage["cache_creation_input_tokens"]
        usage["cache_read_input_tokens"] = usage["cache_creation_input_tokens"] = 0


@pytest.mark.parametrize("change", [unexplained_misses, shared_opening, late_hit, another_model, cache_off])
def test_no_compaction_costs_what_the_audit_says_was_billed(change):
    name = with_usage(change)
    (cell,) = trace(name).to_dict()["cells"]
    bill = cachebench.audit(name).usd
    assert cell["rows"][0]["seed_usd"] == pytest.approx(bill, rel=0.01)
    assert (cell["bill_check"]["billed_usd"], cell["bill_check"]["passed"]) == (pytest.approx(bill, rel=1e-3), True)


def test_a_miss_that_the_text_does_not_explain_happens_at_the_same_call_in_every_row():
    trace(with_usage(unexplained_misses), strategies="truncation,digest", budget=15_000)
    assert [(record.calls[9].cached, record.calls[13].cached) for record in records()] == [(0, 5000)] * 3


@pytest.mark.filterwarnings("ignore:.*t.json")
def test_a_call_that_cannot_be_replayed_is_still_paid_for_by_every_row():
    messages = billed(support_call(3, size=1200), model="claude-sonnet-4-5", hidden=9000)
    ends = [place for place, message in enumerate(messages) if "usage" in message]
    calls = [
        {
            "request": {"model": "claude-sonnet-4-5", "messages": messages[:end]},
            "response": {"choices": [{"message": messages[end]}], "usage": messages[end].pop("usage")},
        }
        for end in ends
    ]
    # One request is sent twice, and only its second reply is kept.
    name = save("t.json", [*calls[:3], *calls[2:]])
    rows = rows_of(trace(name, strategies="truncation", context_window=200_000))
    assert [len(record.unreplayed) for record in records()] == [1, 1]
    assert [row["seed_usd"] for row in rows.values()] == [pytest.approx(cachebench.audit(name).usd, rel=0.01)] * 2


def test_a_longer_cache_is_a_question_and_is_not_held_to_the_bill():
    name = with_usage(lambda replies: None, pause_before=9, pause=1200)
    (short,), (long,) = (trace(name, cache_lifetime=one).to_dict()["cells"] for one in ("5m", "1h"))
    assert (short["bill_check"]["passed"], long["bill_check"]) == (True, None)
    assert long["rows"][0]["seed_hit_pct"] > short["rows"][0]["seed_hit_pct"] + 3


def test_a_forecast_that_misses_the_bill_says_so_in_dollars():
    def larger_than_the_text(replies):
        for reply in replies[3::4]:
            reply["usage"]["input_tokens"] += 7000

    results = trace(with_usage(larger_than_the_text))
    (cell,) = results.to_dict()["cells"]
    assert (cell["bill_check"]["passed"], cell["verdict"]["supported"]) == (False, False)
    assert f"${cachebench.audit('t.json').usd:.3f}" in str(results)


def test_a_cells_id_depends_on_what_was_recorded_and_on_nothing_else():
    chat = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hello to you."}]

    def digest(name, messages, **settings):
        Path(name).write_text(json.dumps(messages))
        return trace(name, **settings).to_dict()["cells"][0]["workload"]["digest"]

    assert digest("a.json", chat) == digest("b.json", chat, price_input=1, price_output=2) == "718858dd0edd92ea"
    assert digest("a.json", chat * 2) != "718858dd0edd92ea" != digest("a.json", chat, fact="Hello")
