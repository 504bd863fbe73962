"""A verdict is three sentences, and what it says agrees with the table."""

import re

import pytest

from cachebench.records.schema import Origin
from tests.made_records import cell, judge, record, row
from tests.support import SHORT, records, run_cell

CONTROL = row("none", 1.0, 1.1, 1.2)
TOO_LONG = row("none", 1.0, 1.1, 1.2, fits=False)


def sentences(result):
    paragraph = result.text.partition("VERDICT (live): ")[2].partition("\n\n")[0]
    return re.split(r"(?<=\.) ", " ".join(paragraph.split()))


@pytest.mark.parametrize(
    ("rows", "action", "effect", "confidence"),
    [
        (
            (CONTROL, row("x", 0.5, 0.55, 0.6, acc=0.96)),
            "Use x.",
            "It costs $0.550 a conversation, 50.0% less than no compaction, and keeps 96% of the facts.",
            "That is clear from 3 conversations: the saving against no compaction is 50.0% (95%",
        ),
        (
            (CONTROL, row("x", 0.9, 1.12, 1.1)),
            "Confirm x before you ship it.",
            "It costs $1.04 a conversation, 5.5% less than no compaction",
            "That is not proven by 3 conversations: the saving against no compaction is 5.5% (95%",
        ),
        (
            (CONTROL, row("x", 2, 2.2, 2.4)),
            "Do not compact.",
            "The conversation fits the window and costs $1.10",
            "That is clear from 3 conversations: the saving against x is 50.0%",
        ),
        (
            (TOO_LONG, row("x", 2, 2.2, 2.4)),
            "Use x.",
            "It costs $2.20 a conversation, 100.0% more than no compaction (which does not fit), and keeps 100% of",
            "That is clear from 3 conversations: nothing else qualifies.",
        ),
    ],
    ids=["saves", "unproven", "do not compact", "must compact"],
)
def test_a_verdict_says_what_to_do_what_that_saves_and_loses_and_how_sure_it_is(rows, action, effect, confidence):
    said = sentences(judge(*rows))
    assert [one[: len(start)] for one, start in zip(said, (action, effect, confidence), strict=True)] == [
        action,
        effect,
        confidence,
    ]


def test_the_winner_is_held_against_a_row_that_it_does_not_beat_even_if_that_is_not_the_runner_up():
    result = judge(TOO_LONG, row("best", 2, 2.2, 2.4), row("second", 2.2, 2.42, 2.64), row("erratic", 1, 2, 5))
    assert result.cell["verdict"]["runner_up"] == "second"
    assert "against erratic" in result.verdict


def test_further_doubts_follow_the_three_sentences():
    wavering = [record("x", seed, usd=usd, acc=acc) for seed, usd, acc in ((1, 0.9, 1), (2, 1.12, 1), (3, 1.1, 0.72))]
    result = judge(CONTROL, wavering)
    assert sentences(result)[2:] == [
        "That is not proven by 3 conversations: it may forget too much, as it did in 1 of 3."
    ]
    assert "\n- Also, the saving against no compaction is 5.5%" in result.text


def test_the_change_is_against_no_compaction_even_if_that_does_not_fit():
    result = judge(TOO_LONG, row("best", 2, 2.2, 2.4), row("second", 3, 3.3, 3.6))
    assert re.findall(r"\n(?:best|second) +\S+ +(\S+)", result.text) == ["+100.0%", "+200.0%"]


def test_a_mistake_in_the_recorded_agent_comes_before_any_strategy():
    origin = Origin(findings=({"text": "Move the timestamp out of the instructions."},))
    traces = {"cell": cell(fill=None, workload={"kind": "trace"}, origin=origin)}
    result = judge(row("none", 1, 1, **traces), row("x", 0.5, 0.5, **traces))
    assert result.verdict.startswith("Move the timestamp out of the instructions. Use x.")
    assert result.text.index("FIRST: Move the timestamp") < result.text.index("VERDICT")


def test_the_next_command_explains_the_seed_that_went_wrong():
    result = judge(row("none", 1, 1, 1), row("x", 1.013, 2.658, 1, acc=0.5))
    assert result.cell["verdict"]["next_command"] == "cachebench explain r.jsonl --strategy x --seed 2"


def test_the_legends_definition_of_accuracy_gives_the_figure_beside_it(cli):
    shown = run_cell(strategies="truncation", **SHORT).rows["truncation"]
    (record,) = records(strategy="truncation")
    answers = " ".join(probe.answer for probe in record.probes if not probe.combined)
    answered = sum(value in answers for value in record.facts.values())
    legend = cli("report", "results", "--wide").words
    assert "a point for each fact answered and, if the user corrected a value, one for not giving the old" in legend
    assert 0 < answered < len(record.facts)
    assert shown["acc1_pct"] == pytest.approx(100 * (answered + 1) / (len(record.facts) + 1))


def test_a_row_that_was_stopped_short_says_so_and_is_not_counted():
    traces = {"cell": cell(fill=None, workload={"kind": "trace"})}
    lossy = {"acc": 0.5, **traces}
    result = judge(row("none", 9, 5, **traces), row("whole", 8, 4, **lossy), row("stopped", 7.5, **lossy))
    assert "incomplete, with 1 of 2 conversations" in result.text
    assert re.search(r"\nstopped +- +- +50%", result.text)
    assert "; whole costs less, but" in result.verdict
    assert "not proven by 2 conversations: stopped may be cheaper" in result.verdict


@pytest.mark.parametrize("fetch", [False, True])
def test_the_fetch_tool_is_mentioned_only_if_it_was_asked_for(fetch):
    recorded = cell(fill=None, workload={"kind": "trace", "clients": ["codex"]}, settings={"digest_fetch": fetch})
    verdict = judge(row("none", 1, 1, cell=recorded), row("x", 0.5, 0.5, cell=recorded)).verdict
    assert ("Only digest can" in verdict, "--digest-fetch" in verdict) == (True, fetch)
