"""What is mined from a conversation, and how a replay is scored on it."""

import pytest

import cachebench
from cachebench.analysis.refetching import refetch_usd
from cachebench.records.schema import Refetch
from cachebench.secrets import mask
from tests.made_records import FLAT, call
from tests.scoring.conversations import SOURCE, mined, plugins, replay, support_desk
from tests.support import KEY, records
from tests.traces.layouts import Said, Used

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def needed(*texts, **options):
    return [fact.value for fact in mined(*texts, **options).facts if not fact.fresh]


@pytest.mark.parametrize("value", ["ORD-7104", "src/billing/export.py", "refill_bucket", "9f3c2ab", "ana@corp.io"])
def test_a_value_that_is_given_and_later_used_is_a_fact(value):
    assert needed(f"We found {value} and ZZ-9999 here.", f"I will take {value}.") == [value]


@pytest.mark.parametrize("value", ["README.md", "b/package.json", "os.path.join", "ValueError", "file_path", "2024"])
def test_what_a_model_knows_anyway_is_no_fact(value):
    assert needed(f"We found {value} here.", f"I will take {value}.") == []


@pytest.mark.parametrize("source", ["instructions", "said_before", "request"])
def test_what_the_fixed_part_the_agent_itself_or_the_request_supplies_is_not_scored(source):
    assert needed("We found ORD-7104.", "I will take ORD-7104.", **{source: "It may be ORD-7104."}) == []


def test_a_number_counts_in_a_field_but_not_as_a_line_number():
    assert needed('412\tpass\n{"price": 387}', "There are 412 of them at 387.") == ["387"]


def test_a_secret_becomes_neither_a_fact_nor_its_context():
    result = f"Account AC-5521 has password=hunter2hunter2 and {KEY}"
    (fact,) = mined(result, f"AC-5521 uses hunter2hunter2 and {KEY}", mask=mask).facts
    assert (fact.value, "hunter2" in fact.context, KEY[:8] in fact.context) == ("AC-5521", False, False)


def test_lines_that_are_edited_are_one_passage_whatever_their_margins():
    shown = "\n".join(f"  {row}\u2192{line}" for row, line in enumerate(SOURCE, 41))
    edit = "\n".join([*(f"-{line}" for line in SOURCE[1:3]), "+    something = entirely_new(1)"])
    assert [passage.lines for passage in mined(shown, edit).passages] == [tuple(map(str.strip, SOURCE[1:3]))]


def test_keeping_every_id_does_not_keep_a_passage_and_the_bar_for_passages_is_the_users():
    strategies = plugins("without_conditions", "bulleted")
    rows = replay(support_desk(), strategies)
    assert [rows[name]["passages_kept_pct"] for name in ("none", "bulleted", "without_conditions")] == [100, 100, 0]
    assert (rows["without_conditions"]["acc1_pct"], rows["without_conditions"]["eligible"]) == (100, True)
    barred = replay(support_desk(), strategies, min_passages_pct=50)["without_conditions"]
    assert barred["reasons"] == ["kept 0% of the passages, below the bar of 50%"]


def twice_asked():
    steps = [Said("user", "Find it."), Used("find_order", "latest", "The open order is ORD-7104." + " Fine." * 200)]
    answer = Said("assistant", "The open order is ORD-7104.")
    return [*steps, Said("assistant", "Found."), Said("user", "Which?"), answer, Said("user", "Again?"), answer]


def test_a_recorded_reply_does_not_hand_back_a_lost_fact():
    row = replay(twice_asked(), plugins("without_results"))["without_results"]
    (record,) = records(strategy=plugins("without_results"))
    assert [probe.absent for probe in record.probes] == [("ORD-7104",), ()]
    assert (row["facts_total"], row["facts_kept"]) == (1, 0)


def test_a_loss_is_priced_as_one_more_fetch_beside_the_bill():
    rows = replay(twice_asked(), plugins("without_results"))
    (record,) = records(strategy=plugins("without_results"))
    assert [(one.call, one.tokens) for one in record.scores.refetches] == [(3, pytest.approx(307, abs=5))]
    lossy, control = rows["without_results"], rows["none"]
    assert control["refetch_usd"] == 0
    assert lossy["refetch_usd"] > 307 * 0.2 / 1e6
    assert lossy["seed_usd"] < control["seed_usd"]


def test_a_refetch_is_read_from_cache_until_the_next_compaction():
    calls = [call(input=1000, output=10, changed_at=1 if number == 4 else None) for number in range(1, 6)]
    prompt, fresh, rereads, reply = 1000 * 0.1, 200, 2 * 200 * 0.1, 10
    expected = (prompt + fresh + rereads + reply) / 1e6
    assert refetch_usd([Refetch(call=1, tokens=200)], calls, FLAT.agent) == pytest.approx(expected)


@pytest.mark.parametrize(("later_turns", "changes"), [(0, True), (8, False)])
def test_the_verdict_says_when_refetching_would_change_it(later_turns, changes):
    """The saving grows with each later call, and the fetch is paid once."""
    later = [Said(role, f"Fine, {number}.") for number in range(later_turns) for role in ("user", "assistant")]
    replay([*twice_asked()[:-2], *later], plugins("without_results"))
    verdict = cachebench.read_results("results", min_correctness=0).to_dict()["cells"][0]["verdict"]
    assert verdict["strategy"] == plugins("without_results")
    assert "Fetching lost content again" in verdict["text"]
    assert ("would change the verdict" in verdict["text"]) is changes


def test_every_strategy_has_the_same_total():
    rows = replay(support_desk(), plugins("codes_everywhere", "without_results"))
    assert {(row["facts_total"], row["passages_total"]) for row in rows.values()} == {(12, 1)}


@pytest.mark.parametrize("unit", ["a", "a1.", "Ab/", "\\", "\u8a9e"])
def test_a_long_text_without_spaces_is_mined(unit):
    text = unit * (40_000 // len(unit))
    assert needed(f"{text} We found ORD-7104.", f"I will take ORD-7104. {text[:-1]}") == ["ORD-7104"]
