import json
import re

import pytest

from tests.support import COMPOSED, PRICES, SHORT, TINY, error, records, scores_of


def probes_seen(server):
    return [seen for seen in server.seen if seen.body.get("tool_choice") == "none"]


def test_a_fact_is_answered_exactly_when_the_prompt_on_the_wire_holds_it(live, serve):
    server = serve()
    row = live("openai:m", strategies="truncation", concurrency=1, **SHORT).rows["truncation"]
    (record,) = records(strategy="truncation")
    combined, sent = record.probes[-1], probes_seen(server)[-1].text
    answered = {id for id, value in record.facts.items() if value in combined.answer}
    assert answered == {id for id, value in record.facts.items() if value in sent}
    assert 0 < len(answered) < len(record.facts)
    assert (row["facts_kept"], row["facts_lost"]) == (len(answered), len(record.facts) - len(answered))
    assert {id for call in record.calls for id in call.facts_left} == record.facts.keys() - answered


def test_no_probe_sees_another(live, serve):
    server = serve()
    live(
        "openai:m",
        strategies=f"summarization,tool_summary_anchored,{COMPOSED}",
        probe_repeats=2,
        concurrency=1,
        **SHORT,
    )
    prompts = [seen.body["messages"] for seen in probes_seen(server)]
    assert len(prompts) == 4 * 9
    for first in range(0, len(prompts), 9):
        assert all(prompt[:-1] == prompts[first][:-1] for prompt in prompts[first : first + 9])
    assert all(json.dumps(prompt).count("?") == 1 for prompt in prompts)


def test_a_record_that_is_due_at_the_snapshot_is_still_only_due_at_every_probe(live):
    live(strategies="tool_summary_anchored", max_groups_before_record=1, probe_repeats=2)
    (record,) = records(strategy="tool_summary_anchored")
    probing = [call for call in record.calls if call.phase == "probe"]
    assert [call.role for call in probing] == ["agent"] * 15
    assert len({call.messages for call in probing}) == 1


def test_every_attempt_starts_cold_and_seeds_are_paired(live, serve):
    serve(sim_cache="llama.cpp")
    live("openai:m", strategies="summarization", repeats=2, **TINY)
    stored = records()
    assert max(record.calls[0].cached for record in stored) < 10
    assert (
        max(next(c for c in r.calls if c.role == "summarizer").cached for r in records(strategy="summarization")) < 10
    )
    assert len({(record.seed, record.calls[0].input, str(record.facts)) for record in stored}) == 2


def test_summaries_made_for_a_probe_are_charged_to_the_probes(live):
    row = live(strategies="summarization", keep_last_groups=2, **PRICES).rows["summarization"]
    (record,) = records(strategy="summarization")

    def usd(calls):
        return sum((c.input - c.cached) * 0.2 + c.cached * 0.02 + c.output * 1.2 for c in calls) / 1e6

    assert [call for call in record.calls if (call.phase, call.role) == ("probe", "summarizer")]
    assert row["seed_usd"] == pytest.approx(usd(call for call in record.calls if call.phase == "conversation"))
    assert row["probe_usd"] == pytest.approx(usd(call for call in record.calls if call.phase == "probe"))
    assert row["summarizer_usd"] == pytest.approx(usd(call for call in record.calls if call.role == "summarizer"))


def test_a_perfect_answer_to_the_sweeping_question_scores_in_full(live):
    assert live(sweeping_question=True).rows["none"]["acc1_pct"] == 100
    assert len(records()[0].probes) == 1


def answering(change):
    def rewrite(document):
        message = document["choices"][0]["message"]
        message["content"] = message["content"] and change(message["content"])

    return rewrite


def test_a_fact_in_the_prompt_but_not_the_answer_is_ignored_not_lost(live, serve):
    serve(rewrite=answering(lambda text: re.sub(r"code_1=\S+", "", text)))
    row = live("openai:m").rows["none"]
    assert (row["facts_kept"], row["facts_lost"], row["ignored"]) == (53, 0, 6)
    assert (row["acc1_pct"], row["acc2_pct"]) == pytest.approx((100 * 48 / 54, 100 * 47 / 53))


def test_naming_only_the_withdrawn_option_fails_the_superseded_check(live, serve):
    serve(rewrite=answering(lambda text: text.replace("streaming pipeline", "new design")))
    assert live("openai:m").rows["none"]["acc1_pct"] == pytest.approx(100 * 52 / 54)


def test_an_empty_answer_is_flagged_and_not_scored_as_forgetting(live, serve):
    serve(rewrite=answering(lambda text: "" if text.count("lookup_") > 1 else text))
    row = live("openai:m", **TINY).rows["none"]
    assert (row["acc2_pct"], row["flags"]) == (100, ["UNFINISHED"])


def test_cut_answers_are_flagged(live):
    row = live(answer_max_tokens=20).rows["none"]
    assert "CUT" in row["flags"]
    assert row["facts_kept"] == 53
    assert row["acc1_pct"] < 60


def without_lookup_calls(document):
    choice = document["choices"][0]
    if choice["message"].pop("tool_calls", None):
        choice.update(finish_reason="stop", message={"role": "assistant", "content": "I cannot call tools."})


def test_lookups_that_never_ran_are_not_counted_as_lost(live, serve):
    serve(rewrite=without_lookup_calls)
    row = live("openai:m").rows["none"]
    assert (row["facts_kept"], row["nofetch"], row["facts_lost"]) == (5, 48, 0)


def test_scripted_tools_fetch_for_a_model_that_cannot(live, serve):
    server = serve(rewrite=without_lookup_calls)
    row = live("openai:m", scripted_tools=True).rows["none"]
    assert (row["facts_kept"], row["nofetch"], row["calls"]) == (53, 0, len(server.seen))
    assert {seen.body["tool_choice"] for seen in server.seen} == {"auto"}


def test_without_forcing_the_model_is_only_asked(live, serve):
    server = serve()
    assert live("openai:m", force_tool_calls=False).rows["none"]["facts_kept"] == 53
    assert {seen.body["tool_choice"] for seen in server.seen} == {"auto", "none"}


def test_a_model_cannot_fetch_a_lost_result_again(live, serve):
    def refetch(seen):
        last = seen.body["messages"][-1]
        if last["role"] == "user" and "did lookup_early" in last["content"]:
            call = {"id": "again", "type": "function", "function": {"name": "lookup_early", "arguments": "{}"}}
            choice = {"index": 0, "message": {"role": "assistant", "tool_calls": [call]}, "finish_reason": "tool_calls"}
            usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
            return 200, {"id": "x", "created": 1, "model": "m", "choices": [choice], "usage": usage}
        return None

    server = serve(intercept=refetch)
    live("openai:m", scripted_tools=True, **TINY)
    answers = [m["content"] for seen in server.seen for m in seen.body["messages"] if m.get("tool_call_id") == "again"]
    assert answers == ["This report is not available now."]


@pytest.mark.parametrize(("narration", "kept"), [("prompted", 53), ("suppressed", 37)])
def test_narration_decides_whether_replies_carry_the_values(live, narration, kept):
    assert live(strategies="selective_tool_call", narration=narration).rows["selective_tool_call"]["facts_kept"] == kept


def test_guidance_and_temperature_can_be_left_out(live, serve):
    server = serve()
    live("openai:m", **TINY)
    live("openai:m", retrieval_guidance=False, no_temperature=True, **TINY)
    first, last = server.seen[0], server.seen[-1]
    assert ("quote it exactly" in first.text, first.body["temperature"]) == (True, 0)
    assert ("quote it exactly" in last.text, "temperature" in last.body) == (False, False)


def test_a_prompt_over_the_window_disqualifies_even_if_only_a_probe_is(live):
    peak = live(fill=0, filler_turns=3, tool_result_tokens=500).rows["none"]["tokens_peak"]
    for window, dq in ((peak, 0), (peak - 1, 100)):
        row = live(fill=0, filler_turns=3, tool_result_tokens=500, context_window=int(window)).rows["none"]
        assert row["dq_pct"] == dq


def test_a_context_length_refusal_disqualifies_and_the_others_are_still_ranked(live, serve):
    server = serve(context_limit=12_000)
    result = live("openai:m", strategies=COMPOSED)
    assert (result.code, result.rows["none"]["dq_pct"], result.rows["none"]["failed_seeds"]) == (0, 100, 0)
    assert result.cell["verdict"]["strategy"] == COMPOSED
    assert server.totals["refused"] == 1
    assert result.data["spent_usd"] == pytest.approx(server.totals["usd"])


@pytest.mark.parametrize("strategy", ["summarization", "user_summary_anchored"])
def test_a_summarizer_that_always_refuses_bars_its_row(live, serve, strategy):
    serve(intercept=lambda seen: seen.is_summary and error(400, "No."))
    result = live("openai:m", strategies=strategy, fill=0.9, user_trigger_fraction=0.5, **SHORT)
    flags = result.rows[strategy]["flags"]
    assert (result.code, result.cell["verdict"]["strategy"]) == (0, "none")
    assert "EXCL" in flags
    assert [flag for flag in flags if re.fullmatch(r"S\d+", flag)]


def test_the_summarizer_may_be_another_model_at_its_own_prices(live, serve):
    server = serve()
    prices = {"summarizer_price_input": 10, "summarizer_price_cached": 1, "summarizer_price_output": 0}
    row = live("openai:m", strategies="summarization", summarizer_provider="openai:other", **prices, **TINY).rows[
        "summarization"
    ]
    summaries = [call for call in records(strategy="summarization")[0].calls if call.role == "summarizer"]
    assert {(seen.body["model"], seen.is_summary) for seen in server.seen} == {("m", False), ("other", True)}
    assert row["summarizer_usd"] == pytest.approx(sum((c.input - c.cached) * 10 + c.cached for c in summaries) / 1e6)


@pytest.mark.parametrize("stream", [False, True])
def test_the_simulator_gives_the_same_rows_in_process_and_over_http(live, serve, stream):
    serve()
    chosen = {"strategies": f"sliding_window,summarization,{COMPOSED}", "stream": stream, **SHORT}
    local, served = live(**chosen), live("openai:m", **chosen)
    assert served.cell["evidence"] == "simulated"
    assert {name: scores_of(row) for name, row in local.rows.items()} == {
        name: scores_of(row) for name, row in served.rows.items()
    }
