import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachebench.prompts.tokens import get_tokenizer
from cachebench.settings.experiment import CellSettings
from cachebench.workloads.filler import Writer
from cachebench.workloads.sources import source_for


def workload(seed=1, **settings):
    return source_for(CellSettings(**settings)).workload(seed)


def texts(load):
    return [*(turn.text for turn in load.turns), *(lookup.result for lookup in load.lookups)]


@pytest.mark.parametrize(("settings", "facts"), [({}, 53), ({"markers_per_tool": 2}, 17), ({"tool_turns": 3}, 29)])
def test_each_fact_is_told_exactly_once_and_no_question_gives_one_away(settings, facts):
    load = workload(**settings)
    told = "\n".join(texts(load)).lower()
    asked = " ".join([load.instructions, *(question.text for question in load.questions)]).lower()
    assert Counter(told.count(fact.value.lower()) for fact in load.facts) == {1: facts}
    assert not [fact for fact in load.facts if fact.value.lower() in asked]


def test_a_seed_is_always_the_same_and_shares_no_code_with_another():
    source_for.cache_clear()
    assert workload(1) == workload(1, keep_last_groups=2)
    shared = {fact.value for fact in workload(1).facts} & {fact.value for fact in workload(2).facts}
    assert shared == {"streaming pipeline"}


def test_extras_then_asides_follow_filler_turns_and_the_correction_comes_after_the_first_section():
    load = workload(fill=0, filler_turns=7, filler_tokens=50, tool_turns=5, filler_tool_turns=1)
    order = [turn.lookup.tool[7:] if turn.lookup else "fix" if "FB-" in turn.text else "." for turn in load.turns]
    assert " ".join(order) == ". . early . extra0 aside0 . extra1 . fix . . mid . . late"


@pytest.mark.parametrize("tokenizer", ["estimator", "tiktoken"])
def test_filler_is_sized_with_the_runs_tokenizer(tokenizer):
    load = workload(fill=0, tokenizer=tokenizer, tool_result_tokens=3000)
    for lookup in load.lookups:
        assert get_tokenizer(tokenizer).count_tokens(lookup.result) == pytest.approx(3000, rel=0.02)


def test_filler_counts_alike_under_both_tokenizers_and_does_not_repeat():
    text = "\n".join(texts(workload(context_window=60_000, fill=1)))
    assert get_tokenizer("estimator").count_tokens(text) == pytest.approx(
        get_tokenizer("tiktoken").count_tokens(text), rel=0.1
    )
    words = text.split()
    runs = Counter(tuple(words[start : start + 24]) for start in range(len(words) - 24))
    assert max(runs.values()) == 1


@given(st.integers(0, 3000), st.text(max_size=5))
def test_filler_never_exceeds_its_size_or_looks_like_a_value(tokens, seed):
    tokenizer = get_tokenizer("estimator")
    text = Writer(seed, tokenizer).document(tokens)
    assert tokens * 0.95 - 12 <= tokenizer.count_tokens(text) <= max(tokens, 1)
    assert not [word for word in re.findall(r"[\w-]+", text) if len(word) > 3 and re.search(r"\d", word)]


def positions(placement):
    load = workload(fact_placement=placement)
    result = load.lookups[0].result
    return result, [result.index(fact.value) / len(result) for fact in load.facts if fact.tool == "lookup_early"]


def test_placement_puts_codes_on_lines_inline_or_at_the_head():
    evenly = pytest.approx([eighth / 8 for eighth in range(8)], abs=0.02)
    for placement, on_own_lines in (("spread", 8), ("buried", 0)):
        result, found = positions(placement)
        assert found == evenly
        assert len(re.findall(r"^\d\. code_\d=TL-\w+$", result, re.MULTILINE)) == on_own_lines
    assert max(positions("head")[1]) < 0.03


@pytest.mark.parametrize(("fill", "turns"), [(0.9, 18), (1.5, 33), (3.0, 69)])
def test_the_published_cells_solve_to_the_published_number_of_filler_turns(fill, turns):
    solved = source_for(CellSettings(context_window=120_000, fill=fill, assumed_reply_tokens=384)).description()
    assert solved["filler_turns"] == turns
    assert solved["predicted_tokens"] == pytest.approx(120_000 * fill, rel=0.002)
    assert solved["tool_tokens"] == pytest.approx(0.6 * 120_000 * fill, rel=0.005)


@pytest.mark.parametrize("agent", ["plain", "harness"])
def test_the_control_reaches_the_fill(live, agent):
    result = live(agent=agent)
    assert result.rows["none"]["snapshot_pct"] == pytest.approx(150, rel=0.02)
    assert result.cell["notes"] == []


def test_a_missed_fill_is_noted(live):
    assert "adjust --assumed-reply-tokens" in live(sim_reply_tokens=300).cell["notes"][0]
