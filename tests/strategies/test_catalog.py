import re
from itertools import pairwise

import pytest

from cachebench.strategies.catalog import CATALOG
from tests.support import COMPOSED, TINY, records


def only_appends(prompts):
    """Whether each prompt begins with the one before, less its last message, which may be a probe."""
    return all(after[: len(before) - 1] == before[:-1] for before, after in pairwise(prompts))


def test_the_command_lists_every_strategy(cli):
    listed = re.findall(r"^(\w+)", cli("strategies").out, re.MULTILINE)
    assert len(CATALOG.keys() - {"digest", "deep_truncation"}) == 20
    assert listed[1:] == [*CATALOG, "recent", "notes", "append_only", "managed"]


@pytest.mark.ops
def test_each_strategy_changes_the_prompt_on_the_wire(live, serve):
    server = serve()
    rows = live("openai:m", strategies="all", concurrency=1).rows
    by_trial = {}
    for seen in server.seen:
        if not seen.is_summary:
            by_trial.setdefault(seen.body["prompt_cache_key"], []).append(seen.body["messages"][1:])
    prompts = dict(zip(CATALOG, by_trial.values(), strict=True))
    assert [name for name in CATALOG if only_appends(prompts[name])] == ["none"]
    assert [name for name in CATALOG if len(str(prompts[name][-1])) > 0.95 * len(str(prompts["none"][-1]))] == ["none"]
    assert {(row["nofetch"], row["ignored"], row["failed_seeds"]) for row in rows.values()} == {(0, 0, 0)}


@pytest.mark.ops
def test_each_of_them_acts_in_the_harness_agent_too(live):
    rows = live(strategies="all", agent="harness").rows
    assert [name for name in rows if rows[name]["tokens_left"] > 0.95 * rows["none"]["tokens_left"]] == ["none"]
    assert [name for name in rows if "IDLE" in rows[name]["flags"]] == []


def test_a_strategy_below_its_trigger_is_flagged_and_cannot_win(live):
    result = live(strategies="truncation", repeats=2, **TINY)
    assert "IDLE" in result.rows["truncation"]["flags"]
    assert result.cell["verdict"]["strategy"] == "none"


@pytest.mark.parametrize("preserve", [False, True])
def test_a_record_never_costs_a_lookup(live, preserve):
    row = live(strategies="tool_summary_anchored", preserve_prompt_cache=preserve).rows["tool_summary_anchored"]
    assert (row["nofetch"], row["facts_kept"], row["acc1_pct"]) == (0, 53, 100)
    assert "REC" in row["flags"]


def test_the_control_and_the_composed_strategy_alone_get_a_verdict(live):
    verdict = live(strategies=COMPOSED, repeats=2).cell["verdict"]
    assert (verdict["strategy"], verdict["supported"]) == (COMPOSED, False)


def test_a_strategy_that_refuses_to_fit_is_an_overflow_not_a_crash(live):
    result = live(strategies=COMPOSED, fill=6, overflow_policy="raise", filler_tokens=4000)
    assert result.code == 0
    assert {"DQ", "OVERFLOW"} <= set(result.rows[COMPOSED]["flags"])
    assert (result.rows[COMPOSED]["seed_usd"], result.rows[COMPOSED]["dq_pct"]) == (None, 100)
    assert [record.status for record in records(strategy=COMPOSED)] == ["overflowed"]
