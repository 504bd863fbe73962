import pytest

from tests.made_records import call, record, write
from tests.support import COMPOSED, PRICES, records


def explain(cli, strategy, *flags):
    return cli("explain", "results", "--strategy", strategy, "--format", "json", *flags).data


def test_a_sliding_window_breaks_at_the_head_on_nearly_every_call_and_the_control_never(cli, live):
    live(strategies="sliding_window")
    sliding = explain(cli, "sliding_window")
    conversation = [one for one in sliding["calls"] if one["phase"] == "conversation"]
    assert len(sliding["breaks"]) >= len(conversation) - 4
    assert {(one["cause"], one["changed_at"][:9]) for one in sliding["breaks"]} == {("edit", "message 1")}
    assert (explain(cli, "none")["breaks"], explain(cli, "none")["lost_facts"]) == ([], [])
    assert " 0 cache breaks" in cli("explain", "results", "--strategy", "none").out


def test_a_pin_that_voids_claudes_cache_is_blamed_on_the_strategy_and_not_the_provider(cli, live):
    row = live("sim:claude-sonnet-5", strategies=COMPOSED).rows[COMPOSED]
    assert {one["cause"] for one in explain(cli, COMPOSED)["breaks"]} == {"tool_choice", "edit"}
    assert "CACHEMISS" not in row["flags"]


@pytest.mark.parametrize("strategy", ["summarization", COMPOSED])
def test_the_parts_add_up_to_the_trials_cost(cli, live, strategy):
    cost = live(strategies=strategy, **PRICES, price_cache_write=0.25).rows[strategy]["run_usd"]
    explained = explain(cli, strategy)
    assert sum(part["usd"] for part in explained["parts"]) == pytest.approx(cost)
    assert sum(one["usd"] for one in explained["calls"]) == pytest.approx(cost)
    assert min(part["usd"] for part in explained["parts"]) >= 0


def test_each_lost_fact_is_traced_to_the_call_whose_prompt_first_lacked_it(cli, live, serve):
    server = serve()
    live("openai:m")
    server.seen.clear()
    lost = live("openai:m", strategies="truncation").rows["truncation"]["facts_lost"]
    facts = explain(cli, "truncation")["lost_facts"]
    assert len(facts) == lost > 0
    for fact in facts:
        assert [fact["value"] in server.seen[fact["left_at_call"] - back].text for back in (2, 1)] == [True, False]


def test_a_break_has_its_cause_its_cost_and_the_turn_that_repaid_it(cli):
    def sent(turn, tokens, cached, start=0, **fields):
        return call(turn=turn, input=tokens, prompt_tokens=tokens, cached=cached, output=0, start=start, **fields)

    edit = sent(2, 2000, 0, changed_at=1, changed="message 1", carried_tokens=2000, removed_tokens=8000)
    calls = [
        sent(1, 10_000, 0),
        edit,
        *(sent(turn, 2000, 2000) for turn in (3, 4)),
        sent(5, 2000, 0),
        sent(6, 2000, 0, start=999),
    ]
    write("results/r.jsonl", record("s", calls=tuple(calls)))
    found = [
        (one["cause"], one["billed_again"], one["extra_usd"], one["paid_back"]) for one in explain(cli, "s")["breaks"]
    ]
    extra = pytest.approx(0.0018)
    assert found == [("edit", 2000, extra, "turn 4"), ("provider", 2000, extra, None), ("expiry", 2000, extra, None)]


def test_a_trial_must_be_named_without_doubt(cli, live):
    for fill in (0.8, 0.9):
        live(fill=fill)
    assert cli("explain", "results", "--strategy", "other").refused("one of none")
    assert cli("explain", "results", "--strategy", "none").refused("--cell")
    which = ("--strategy", "none", "--cell", records()[0].cell.id[:6])
    assert cli("explain", "results", *which, "--seed", 7).refused("one of 1")
    assert cli("explain", "results", *which).code == 0
