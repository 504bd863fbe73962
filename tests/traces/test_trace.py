import json
from pathlib import Path

import pytest

from cachebench.prompts.tokens import get_tokenizer
from cachebench.workloads.filler import Writer
from tests.support import records
from tests.traces.layouts import Said, Used, chat

JSON = ("--no-prefect", "--format", "json", "--results", "results")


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


def test_all_twenty_replay_call_by_call_with_no_key(cli):
    result = cli("trace", save("t.json", support_call(12)), *JSON)
    control = records(strategy="none")[0]
    assert (result.code, len(result.rows), "Using a context window of" in result.err) == (0, 20, True)
    assert (len(control.calls), control.calls[-1].messages, control.calls[-1].output) == (
        25,
        50,
        len("That was ORD-0000.") // 4,
    )
    assert (result.rows["none"]["facts_kept"], result.rows["sliding_window"]["facts_kept"]) == (12, 11)
    assert {"strategy": "sliding_window", "conversation": 1, "fact": "ORD-0000", "needed_at": "call 25"} in result.data[
        "missing_facts"
    ]
    assert [name for name, row in result.rows.items() if "IDLE" in row["flags"]] == ["user_summary_anchored"]
    assert "REC" in result.rows["tool_summary_anchored"]["flags"]


def test_conversations_are_compared_by_ratio(cli):
    for name, turns in (("a", 6), ("b", 9), ("c", 30)):
        save(f"many/{name}.json", support_call(turns, seed=name))
    row = cli("trace", "many", "--strategies", "sliding_window", "--context-window", 50_000, *JSON).rows[
        "sliding_window"
    ]
    ratios = [
        cli("trace", f"many/{name}.json", "--strategies", "sliding_window", "--context-window", 50_000, *JSON).rows[
            "sliding_window"
        ]["vs_reference_pct"]
        / 100
        + 1
        for name in "abc"
    ]
    assert (row["seeds"], row["vs_reference_pct"] / 100 + 1) == (
        3,
        pytest.approx((ratios[0] * ratios[1] * ratios[2]) ** (1 / 3), rel=0.01),
    )


def test_short_conversations_do_not_hide_what_a_long_one_loses_or_costs(cli):
    for number in range(8):
        save(f"many/{number}.json", support_call(1, seed=str(number)))
    long = support_call(8)
    long[-1]["content"] = " ".join(f"ORD-{number:04d}" for number in range(8))
    save("many/long.json", long)
    flags = ("many", "--strategies", "sliding_window", "--context-window", 50_000, *JSON)
    row = cli("trace", *flags).rows["sliding_window"]
    assert row["acc1_pct"] == pytest.approx(100 * row["facts_kept"] / row["facts_total"])
    assert row["acc1_pct"] < 70
    tuned = cli("tune", *flags, "--max-loss-pct", 100).data["candidates"]
    choosing = [f"many/{name}.json" for name in (0, 2, 4, 6, "long")]
    table = cli("trace", *choosing, *flags[1:]).rows
    assert {one["strategy"]: one["seed_usd"] for one in tuned} == pytest.approx(
        {name: row["seed_usd"] for name, row in table.items()}, rel=0.01
    )


def test_recorded_models_that_set_no_prices_are_named(cli):
    for model in ("gpt-4o-mini", "in-house"):
        save(f"many/{model}.json", {"model": model, "messages": support_call(1, seed=model)})
    assert "the recordings name gpt-4o-mini, in-house" in cli("trace", "many", "--strategies", "none", *JSON).err


def test_recorded_times_expire_the_cache_and_recorded_usage_stands_beside_ours(cli):
    messages = support_call(6, size=1200)
    for number, reply in enumerate(message for message in messages if message["role"] == "assistant"):
        reply.update(model="gpt-4o-mini", timestamp=1_700_000_000_000 + 1000 * (number + 3600 * (number >= 8)))
        reply["usage"] = {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": number}}
    result = cli("trace", save("t.json", messages), "--strategies", "none", *JSON)
    usage = result.data["recorded_usage"]
    assert (result.cell["model"], [one["recorded_cached"] for one in usage]) == ("gpt-4o-mini", list(range(13)))
    assert [one["call"] for one in usage if not one["predicted_cached"]] == [1, 2, 9]
    assert [
        one["cause"] for one in cli("explain", "results", "--strategy", "none", "--format", "json").data["breaks"]
    ] == ["expiry"]


def test_a_recording_that_ends_on_a_tool_result_makes_no_further_call(cli):
    messages = chat([Said("user", "Go."), *(Used("step", "x", "Done. " * 200) for _ in range(60))])
    assert cli("trace", save("t.json", messages), "--strategies", "summarization", *JSON).code == 0
    assert [sum(call.role == "agent" for call in record.calls) for record in records()] == [60, 60]


def test_only_a_named_summarizer_is_sent_anything(cli, serve):
    server = serve(disguised=True)
    flags = ("--strategies", "summarization,tool_summary_anchored", *JSON)
    cli("trace", save("t.json", support_call(8)), *flags)
    assert (server.seen, cli("trace", "t.json", "--provider", "openai:m").code) == ([], 2)
    result = cli("trace", "t.json", "--summarizer-provider", "openai:gpt-4o-mini", *flags)
    assert {seen.is_summary for seen in server.seen} == {True, False}
    assert result.rows["tool_summary_anchored"]["facts_kept"] == 8
    assert "really paid for" in " ".join(result.cell["notes"])


def test_the_users_own_facts_are_scored_and_a_misspelt_one_is_refused(cli):
    name = save("t.json", chat([Said("user", "No nuts, please."), Said("assistant", "Fine.")]) + support_call(6)[1:])
    Path("facts.txt").write_text("no NUTS\r\n\r\n", encoding="utf-16")
    rows = cli("trace", name, "--facts-file", "facts.txt", "--strategies", "sliding_window", *JSON).rows
    assert (rows["none"]["facts_kept"], rows["sliding_window"]["facts_lost"]) == (7, 2)
    assert cli("trace", name, "--fact", "no knots").refused("no knots")


def test_a_conversation_of_a_thousand_messages_runs(cli):
    result = cli("trace", save("t.json", support_call(250, size=20)), "--strategies", "none", *JSON)
    assert (result.rows["none"]["messages_peak"], result.rows["none"]["facts_kept"]) == (1002, 250)
