from pathlib import Path

import pytest

import cachebench
from tests.made_records import call, cell, record, row, write
from tests.support import COMPOSED, PRICES, SHORT, run_cell


def explain(strategy):
    return cachebench.explain("results", strategy=strategy).to_dict()


def test_a_sliding_window_breaks_at_the_head_on_nearly_every_call_and_the_control_never(cli):
    run_cell(strategies="sliding_window", **SHORT)
    sliding = explain("sliding_window")
    conversation = [one for one in sliding["calls"] if one["phase"] == "conversation"]
    assert len(sliding["breaks"]) >= len(conversation) - 4
    assert {(one["cause"], one["changed_at"][:9]) for one in sliding["breaks"]} == {("edit", "message 1")}
    assert (explain("none")["breaks"], explain("none")["lost_facts"]) == ([], [])
    assert " 0 cache breaks" in cli("explain", "results", "--strategy", "none").out


def test_a_pin_that_voids_claudes_cache_is_blamed_on_the_strategy_and_not_the_provider():
    row = run_cell("sim:claude-sonnet-5", strategies=COMPOSED).rows[COMPOSED]
    assert {one["cause"] for one in explain(COMPOSED)["breaks"]} == {"tool_choice", "edit"}
    assert "CACHEMISS" not in row["flags"]


@pytest.mark.parametrize("strategy", ["summarization", COMPOSED])
def test_the_parts_add_up_to_the_trials_cost(strategy):
    cost = run_cell(strategies=strategy, **PRICES, price_cache_write=0.25, **SHORT).rows[strategy]["run_usd"]
    explained = explain(strategy)
    assert sum(part["usd"] for part in explained["parts"]) == pytest.approx(cost)
    assert sum(one["usd"] for one in explained["calls"]) == pytest.approx(cost)
    assert min(part["usd"] for part in explained["parts"]) >= 0


def test_each_lost_fact_is_traced_to_the_call_whose_prompt_first_lacked_it(serve):
    server = serve()
    run_cell("openai:m", **SHORT)
    server.seen.clear()
    lost = run_cell("openai:m", strategies="truncation", **SHORT).rows["truncation"]["facts_lost"]
    facts = explain("truncation")["lost_facts"]
    assert len(facts) == lost > 0
    for fact in facts:
        assert [fact["value"] in server.seen[fact["left_at_call"] - back].text for back in (2, 1)] == [True, False]


def test_a_break_has_its_cause_its_cost_and_the_turn_that_repaid_it():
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
    found = [(one["cause"], one["billed_again"], one["extra_usd"], one["paid_back"]) for one in explain("s")["breaks"]]
    extra = pytest.approx(0.0018)
    assert found == [("edit", 2000, extra, "turn 4"), ("provider", 2000, extra, None), ("expiry", 2000, extra, None)]


def test_input_that_is_too_short_to_cache_after_a_cut_is_put_down_to_the_cut():
    def sent(tokens, cached=0, **fields):
        return call(input=tokens, prompt_tokens=tokens, cached=cached, output=0, **fields)

    cut = sent(600, changed_at=1, carried_tokens=500, removed_tokens=1500)
    write("results/r.jsonl", record("s", calls=(sent(900), sent(2000), cut, *map(sent, (700, 800, 900, 1000)))))
    explained = explain("s")
    (only,) = explained["breaks"]
    assert (only["call"], only["billed_again"], only["paid_back"]) == (3, 500 + 600 + 700 + 800 + 900, "never")
    parts = {part["part"]: part["usd"] * 1e6 for part in explained["parts"]}
    assert parts["input billed again after the strategy's edits"] == pytest.approx(3500)
    assert parts["input sent for the first time"] == pytest.approx(900 + 2000 + 5 * 100)


def test_a_cache_that_always_misses_a_share_is_not_said_to_break():
    rules = {"cache": {"minimum": 10, "block": 1, "lifetime": 300, "miss_share": 0.15}}
    calls = [call(input=900, cached=cached, start=start) for cached, start in ((0, 0), (765, 1), (300, 2), (90, 400))]
    write("results/r.jsonl", record("s", calls=tuple(calls), cell=cell(simulator=rules)))
    assert [(one["call"], one["cause"]) for one in explain("s")["breaks"]] == [(3, "provider"), (4, "expiry")]


def test_a_trial_must_be_named_without_doubt(cli):
    cells = cell(id="aaa111", settings={"keep_last_groups": 2}), cell(id="bbb222", settings={"keep_last_groups": 6})
    write("results/r.jsonl", *(one for each in cells for one in row("none", 1, 2, 3, cell=each)))
    which = ("explain", "results", "--strategy", "none", "--format", "json")
    assert cli("explain", "results", "--strategy", "other").refused("one of none")
    assert cli(*which).refused("--cell one of keep-last-groups=2; keep-last-groups=6")
    assert cli(*which, "--cell", "fill=0.7").refused("no cell", "keep-last-groups=2")
    assert cli(*which, "--cell", "aaa", "--seed", 7).refused("one of 1, 2, 3")
    chosen = [cli(*which, "--cell", name, "--seed", 2).data for name in ("aaa", "Keep_Last-Groups=6.0")]
    assert [(one["cell"], one["run_usd"]) for one in chosen] == [("aaa111", 2), ("bbb222", 2)]


FORGETS_THE_REQUEST = """
def build(context):
    async def run(messages):
        if sum(message.role == "user" for message in messages) == 3 and messages[-1].role == "user":
            messages[-1].additional_properties["_excluded"] = True
        return True
    return run
"""


def test_a_lost_request_is_marked_at_its_call():
    Path("mine.py").write_text(FORGETS_THE_REQUEST)
    run_cell(strategies="mine.py:build", **SHORT)
    explained = explain("mine.py:build")
    marked = [one for one in explained["calls"] if "lacked the user's request" in one["note"]]
    assert {one["turn"] for one in marked} == {3}
    assert [one["call"] for one in explained["other_losses"]] == [one["call"] for one in marked]


def test_a_lost_passage_is_quoted_at_the_call_that_needed_it():
    calls = (call(input=10), call(role="summarizer", input=10), call(input=10, changed_at=1))
    scored = {"passages_total": 2, "passages_kept": 1, "lost_passages": [{"call": 2, "text": "def total(order):"}]}
    write("results/r.jsonl", record("x", calls=calls, scored=scored))
    assert explain("x")["other_losses"] == [{"call": 3, "lacked": "a passage", "text": "def total(order):"}]
