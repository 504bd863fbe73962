import json
from pathlib import Path

import pytest

import cachebench
from cachebench.prompts.tokens import get_tokenizer
from cachebench.workloads.filler import Writer
from tests.support import records
from tests.traces.layouts import Said, Used, chat

JSON = ("--no-prefect", "--format", "json", "--results", "results")
ROOMY = {"context_window": 500_000}

pytestmark = pytest.mark.filterwarnings("ignore:.*no usage and no")


def trace(*paths, **settings):
    return cachebench.trace(*paths, **{"strategies": "none", "results": "results"} | settings)


def rows_of(results):
    (cell,) = results.to_dict()["cells"]
    return {row["strategy"]: row for row in cell["rows"]}


def support_call(turns, *, seed="a", size=300):
    """The agent uses each order number at once, and the first one again at the very end."""
    writer, steps = Writer(seed, get_tokenizer("estimator")), [Said("system", "Help the customer.")]
    for number in range(turns):
        steps += [
            Said("user", writer.paragraph(20)),
            Used("find_order", "latest", f"{writer.paragraph(size)} Order ORD-{number:04d}."),
            Said("assistant", f"That is ORD-{number:04d}."),
        ]
    return chat([*steps, Said("user", "And the first?"), Said("assistant", "That was ORD-0000.")])


def save(name, messages):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(json.dumps(messages))
    return name


def billed(messages, *, model, hidden=0, scale=1.0, pause_before=None, pause=0, one_hour=False):
    """Add Claude's usage to each reply: a call reads the last prompt, and writes the rest."""
    count, seen, before = get_tokenizer("estimator").count_tokens, 0, 0
    replies = 0
    for message in messages:
        if message["role"] == "assistant":
            replies += 1
            prompt = round(hidden + scale * seen)
            before *= one_hour or replies != pause_before
            written = {"ephemeral_1h_input_tokens": (prompt - before) * one_hour}
            message["usage"] = {"input_tokens": 0, "cache_read_input_tokens": before, "output_tokens": 70}
            message["usage"] |= {"cache_creation_input_tokens": prompt - before, "cache_creation": written}
            late = pause_before is not None and replies >= pause_before
            message |= {"model": model, "timestamp": 1_700_000_000 + replies + pause * late}
            before = prompt
        seen += count(message.get("content") or "") + 3 + 7 * len(message.get("tool_calls", ()))
    return messages


def test_every_strategy_replays_call_by_call_with_no_key(cli):
    result = cli("trace", save("t.json", support_call(8)), *JSON)
    control = records(strategy="none")[0]
    assert (result.code, len(result.rows), "Trying a budget of" in result.err) == (0, 22, True)
    assert (len(control.calls), control.calls[-1].messages) == (17, 34)
    assert control.calls[-1].output == len("That was ORD-0000.") // 4
    assert (result.rows["none"]["facts_lost"], result.rows["sliding_window"]["facts_lost"]) == (0, 1)
    assert result.data["conversations"][0]["facts"] == result.rows["none"]["facts_total"]
    missing = {"strategy": "sliding_window", "conversation": 1, "fact": "ORD-0000", "needed_at": "call 17"}
    assert any(missing.items() <= row.items() for row in result.data["missing_facts"])
    assert [name for name, row in result.rows.items() if "IDLE" in row["flags"]] == ["user_summary_anchored"]
    assert "REC" in result.rows["tool_summary_anchored"]["flags"]
    assert (result.cell["workload"]["squeezed"], result.cell["workload"]["fitted_recorded_window"]) == (False, None)


def test_short_conversations_do_not_hide_what_a_long_one_loses_or_costs():
    for number in range(2):
        save(f"many/{number}.json", support_call(1, seed=str(number)))
    long = support_call(12)
    long[-1]["content"] = " ".join(f"ORD-{number:04d}" for number in range(12))
    save("many/long.json", long)
    row = rows_of(trace("many", strategies="sliding_window", **ROOMY))["sliding_window"]
    assert row["acc1_pct"] == pytest.approx(100 * row["facts_kept"] / row["facts_total"])
    assert row["acc1_pct"] < 50
    alone = [
        rows_of(trace(path, strategies="sliding_window", **ROOMY))["sliding_window"]["seed_usd"]
        for path in Path("many").iterdir()
    ]
    assert (row["seeds"], row["seed_usd"]) == (3, pytest.approx(sum(alone) / 3, rel=0.01))


@pytest.mark.parametrize(("hidden", "scale"), [(0, 1.0), (30_000, 1.0), (20_000, 1.7)])
def test_the_replay_sends_what_was_billed_call_by_call(hidden, scale):
    messages = billed(support_call(6, size=1200), model="claude-sonnet-4-5", hidden=hidden, scale=scale)
    data = trace(save("t.json", messages), **ROOMY).to_dict()
    (conversation,) = data["conversations"]
    assert (conversation["hidden_tokens"], conversation["token_scale"]) == (
        pytest.approx(hidden, abs=60),
        pytest.approx(scale, abs=0.02),
    )
    for call in data["recorded_usage"]:
        assert call["predicted_input"] == pytest.approx(call["recorded_input"], rel=0.01, abs=40)
    assert data["cells"][0]["rows"][0]["seed_usd"] == pytest.approx(cachebench.audit("t.json").usd, rel=0.02)
    assert {call.output for call in records()[0].calls} == {70}


def test_strategies_see_the_billed_sizes_and_leave_room_for_the_hidden_prefix():
    name = save("t.json", billed(support_call(8, size=1000), model="claude-sonnet-4-5", hidden=20_000, scale=1.8))
    results = trace(name, strategies="truncation", context_window=30_000)
    rows = rows_of(results)
    assert (rows["none"]["dq_pct"], rows["truncation"]["dq_pct"]) == (100, 0)
    assert 24_000 < rows["truncation"]["tokens_peak"] < 30_000
    with pytest.warns(UserWarning, match="alone fill the window"):
        assert rows_of(trace(name, strategies="truncation", context_window=15_000))["truncation"]["dq_pct"] == 100


def test_each_conversation_is_priced_as_its_own_model():
    for model in ("claude-haiku-4-5", "claude-opus-4-5"):
        save(f"many/{model}.json", billed(support_call(3, seed=model), model=model, hidden=9000))
    assert 2 * rows_of(trace("many", **ROOMY))["none"]["seed_usd"] == pytest.approx(
        cachebench.audit("many").usd, rel=0.02
    )
    assert sorted(record.prices.agent.base.input for record in records()) == [1, 5]


def test_a_model_without_known_prices_is_named():
    with pytest.warns(UserWarning, match="name in-house, whose cache rules or prices are unknown"):
        trace(save("t.json", {"model": "in-house", "messages": support_call(1)}))


@pytest.mark.parametrize(
    ("one_hour", "settings", "expires"), [(False, {}, True), (True, {}, False), (False, {"turn_gap": 0}, False)]
)
def test_a_recorded_pause_expires_the_recorded_cache_unless_the_times_are_overridden(one_hour, settings, expires):
    messages = billed(
        support_call(4, size=1200), model="claude-sonnet-4-5", pause_before=7, pause=1200, one_hour=one_hour
    )
    trace(save("t.json", messages), **ROOMY, **settings)
    breaks = cachebench.explain("results", strategy="none").to_dict()["breaks"]
    assert [(one["call"], one["cause"]) for one in breaks] == [(7, "expiry")] * expires
    assert any(call.written_1h for call in records()[0].calls) == one_hour


def test_a_one_hour_cache_is_written_at_twice_the_input_rate():
    messages = billed(support_call(3, size=1200), model="claude-sonnet-4-5", hidden=9000, one_hour=True)
    row = rows_of(trace(save("t.json", messages), **ROOMY))["none"]
    usages = [message["usage"] for message in messages if "usage" in message]
    read, written, output = (
        sum(usage[key] for usage in usages)
        for key in ("cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
    )
    assert row["seed_usd"] == pytest.approx((0.3 * read + 2 * 3 * written + 15 * output) / 1e6, rel=0.01)


def test_the_reply_reserve_holds_every_conversations_longest_reply():
    for number in range(3):
        messages = support_call(2, seed=str(number))
        messages[-1]["content"] += " word" * 800 * (number == 0)
        save(f"many/{number}.json", messages)
    trace("many", **ROOMY)
    longest = max(call.output for record in records() for call in record.calls)
    assert records()[0].cell.settings["max_output_tokens"] >= longest > 1000


def test_output_that_the_log_undercounts_is_billed_as_logged_with_a_warning():
    messages = billed(support_call(2), model="claude-sonnet-4-5")
    messages[-1]["content"] += " word" * 2000
    with pytest.warns(UserWarning, match="the log undercounts"):
        trace(save("t.json", messages), **ROOMY)
    assert records()[0].calls[-1].output == 70


@pytest.mark.parametrize(("lifetime", "price"), [("5m", 3.75), ("1h", 6.0)])
def test_digest_is_told_the_write_price_of_the_cache_in_use(lifetime, price):
    name = save("t.json", billed(support_call(8, size=1000), model="claude-sonnet-4-5"))
    (table,) = trace(name, strategies="digest", cache_lifetime=lifetime, context_window=6000, min_correctness=0).tables
    assert f"write_price={price}" in table.python
    assert "than no compaction (which does not fit)" in table.verdict


def test_rows_on_different_conversations_are_not_compared_by_their_means():
    for turns in (2, 6):
        save(f"many/{turns}.json", support_call(turns))
    trace("many", strategies="sliding_window", **ROOMY)
    next(Path("results").rglob("*-none-seed2-*")).unlink()
    assert "Rows cover different conversations" in str(cachebench.read_results("results"))


def test_turn_gap_says_that_it_replaces_the_recorded_times(cli):
    name = save("t.json", billed(support_call(3, size=1200), model="claude-sonnet-4-5"))
    result = cli("trace", name, "--strategies", "none", "--turn-gap", 600, *JSON)
    assert ("replaces the recorded times" in result.err, "EXPIRED" in result.rows["none"]["flags"]) == (True, True)


def test_usage_that_cannot_be_of_the_text_is_ignored_with_a_warning():
    with pytest.warns(UserWarning, match="usage was ignored"):
        data = trace(save("t.json", billed(support_call(3), model="claude-sonnet-4-5", hidden=1, scale=0.05))).to_dict()
    assert data["conversations"][0]["hidden_tokens"] == 0


def test_missing_instructions_and_tools_are_named_and_can_be_supplied(recwarn):
    name = save("t.json", support_call(2)[1:])
    with pytest.warns(UserWarning, match="no instructions or tool schemas.*--instructions-file and --tools-file"):
        bare = rows_of(trace(name, **ROOMY))["none"]["tokens_peak"]
    Path("instructions.txt").write_text("word " * 800)
    save("tools.json", [{"type": "function", "function": {"name": "find_order", "description": "word " * 400}}])
    whole = rows_of(trace(name, instructions_file="instructions.txt", tools_file=Path("tools.json"), **ROOMY))
    assert whole["none"]["tokens_peak"] - bare == pytest.approx(1500, abs=10)
    assert not [one for one in recwarn if "no usage" in str(one.message)]
    with pytest.raises(cachebench.InputError, match="not valid JSON"):
        trace(name, tools_file="instructions.txt")


def test_a_system_prompt_that_changes_breaks_the_prefix_on_every_call():
    messages = support_call(6, size=1500)[1:]
    ends = [index + 1 for index, message in enumerate(messages) if message["role"] == "assistant"][:6]
    requests = [
        {"messages": [{"role": "system", "content": f"It is 10:0{minute}. Help the customer."}, *messages[:end]]}
        for minute, end in enumerate(ends)
    ]
    with pytest.warns(UserWarning, match="not as conversations"):
        trace(save("t.json", requests), **ROOMY)
    (record,) = records()
    assert [call.cached for call in record.calls] == [0] * 6


def test_a_recording_that_ends_on_a_tool_result_makes_no_further_call():
    trace(
        save("t.json", chat([Said("user", "Go."), *[Used("step", "x", "Done. " * 200)] * 20])),
        strategies="summarization",
    )
    assert [sum(call.role == "agent" for call in record.calls) for record in records()] == [20, 20]


def test_only_a_named_summarizer_is_sent_anything(serve):
    server, name = serve(disguised=True), save("t.json", support_call(5))
    strategies = "summarization,tool_summary_anchored"
    trace(name, strategies=strategies)
    with pytest.raises(cachebench.InputError, match="billed by the simulator"):
        trace(name, provider="openai:m")
    assert server.seen == []
    results = trace(name, strategies=strategies, summarizer_provider="openai:gpt-4o-mini")
    assert {seen.is_summary for seen in server.seen} == {True, False}
    assert rows_of(results)["tool_summary_anchored"]["facts_lost"] == 0
    assert "really paid for" in " ".join(results.to_dict()["cells"][0]["notes"])


def test_the_users_own_facts_are_scored_and_a_misspelt_one_is_refused():
    name = save("t.json", chat([Said("user", "No nuts, please."), Said("assistant", "Fine.")]) + support_call(6)[1:])
    Path("facts.txt").write_text("no NUTS\r\n\r\n", encoding="utf-16")
    rows = rows_of(trace(name, facts_file="facts.txt", strategies="sliding_window"))
    assert (rows["none"]["facts_lost"], rows["sliding_window"]["facts_lost"]) == (0, 2)
    with pytest.raises(cachebench.InputError, match="no knots"):
        trace(name, fact="no knots")


@pytest.mark.ops
def test_a_conversation_of_a_thousand_messages_runs():
    assert rows_of(trace(save("t.json", support_call(250, size=5))))["none"]["messages_peak"] == 1002
