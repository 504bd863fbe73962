import shlex
from datetime import UTC, datetime

import pytest

from cachebench.pricing.rates import Prices, Rates, Tier
from tests.made_records import record, row, write
from tests.support import COMPOSED, PRICES

CONTROL = row("none", 1.0, 1.1, 1.2)
TOO_LONG = row("none", 1.0, 1.1, 1.2, fits=False)


@pytest.fixture
def report(cli):
    def of(*rows, flags=()):
        write("r.jsonl", *(one for records in rows for one in records))
        return cli("report", "r.jsonl", "--format", "json", *flags)

    return of


def outcome(result):
    return result.cell["verdict"]["strategy"], result.cell["verdict"]["supported"]


def test_the_cheapest_row_that_fits_and_clears_the_bar_wins(report):
    result = report(
        CONTROL,
        row("forgetful", 0.1, 0.1, 0.1, acc=0.89),
        row("oversized", 0.2, 0.2, 0.2, fits=False),
        row("good", 0.5, 0.56, 0.6, acc=0.9),
        row("dear", 2, 2, 2),
    )
    assert list(result.rows) == ["oversized", "good", "none", "dear", "forgetful"]
    assert outcome(result) == ("good", True)
    assert result.rows["good"]["seed_spread_pct"] == pytest.approx(100 * 0.1 / 0.56)
    assert result.rows["good"]["vs_reference_pct"] == pytest.approx(-49.7, abs=0.1)


def test_the_bar_is_a_share_of_the_controls_accuracy_and_can_be_moved(report):
    rows = (row("none", 1, 1, acc=0.8), row("lossy", 0.5, 0.5, acc=0.74))
    assert outcome(report(*rows))[0] == "lossy"
    assert outcome(report(*rows, flags=["--min-correctness", 0.95]))[0] == "none"


def test_one_oversized_seed_takes_a_row_out(report):
    result = report(CONTROL, [*row("mostly", 0.5, 0.5), record("mostly", 3, usd=0.5, fits=False)])
    assert (outcome(result)[0], result.rows["mostly"]["dq_pct"]) == ("none", pytest.approx(100 / 3))


def test_a_row_must_be_strictly_cheaper_than_the_control(report):
    assert outcome(report(CONTROL, row("equal", 1.0, 1.1, 1.2))) == ("none", False)
    assert outcome(report(CONTROL, row("dear", 2.0, 2.2, 2.5))) == ("none", True)


def test_a_gap_inside_the_noise_is_not_supported_and_says_what_would_settle_it(report):
    result = report(CONTROL, row("close", 0.9, 1.12, 1.1))
    verdict = result.cell["verdict"]
    assert (outcome(result), verdict["ties"]) == (("close", False), ["none"])
    assert "NOT SUPPORTED" in verdict["text"]
    assert "About 10 more seeds would settle it, about $21.40" in verdict["text"]
    assert "--repeats 13" in verdict["next_command"]
    assert "--max-spend 55.6" in verdict["next_command"]


def test_no_more_is_spent_on_a_control_that_has_no_rival(report):
    verdict = report(row("none", 1), row("lossy", 0.2, acc=0.5), row("worse", 0.1, acc=0.3)).cell["verdict"]
    assert verdict["next_command"] == "cachebench explain r.jsonl --strategy lossy"


def test_a_simulated_summary_is_flagged_whatever_it_costs(live):
    assert "WRITTEN" in live(strategies="summarization", price_input=0).rows["summarization"]["flags"]


def test_a_row_is_not_made_cheap_by_missing_the_dearest_seed(report):
    failed = record("lucky", 3, status="failed")
    result = report(row("none", 1, 1, 10), [*row("lucky", 0.9, 0.9), failed], row("halved", 0.5, 0.5, 5))
    assert (list(result.rows), outcome(result)) == (["halved", "lucky", "none"], ("halved", True))


def test_one_seed_supports_nothing(report):
    assert "one seed" in report(row("none", 1), row("cheap", 0.1)).cell["verdict"]["text"]


def test_a_control_that_does_not_fit_sets_the_bar_and_the_winner_must_beat_the_runner_up(report):
    clear = report(TOO_LONG, row("best", 2, 2.1, 2.2), row("next", 4, 4.1, 4.3))
    assert (outcome(clear), list(clear.rows)[-1], clear.cell["reference"]) == (("best", True), "none", "best")
    assert outcome(report(TOO_LONG, row("best", 2, 2.1, 2.2), row("next", 2.4, 2, 2.1))) == ("best", False)
    assert outcome(report(TOO_LONG, row("lossy", 1, 1, 1, acc=0.5))) == (None, False)


def test_a_control_that_cannot_answer_ranks_nothing(report):
    assert outcome(report(row("none", 1, 1, acc=0.2), row("cheap", 0.1, 0.1, acc=0.2))) == ("none", False)
    assert outcome(report(row("none", 1, 1, acc=0.2, fits=False), row("cheap", 0.1, 0.1))) == (None, False)
    assert outcome(report(row("cheap", 0.1, 0.1))) == (None, False)


def test_seeds_that_disagree_are_shown(report):
    result = report([*CONTROL[:2], record("none", 3, acc=0.7)])
    assert "SPLIT" in result.rows["none"]["flags"]
    assert "ACCURACY NOT RANKABLE" in result.cell["verdict"]["text"]


def test_rows_that_had_another_conversation_are_not_compared(report):
    skipped = report(CONTROL, row("skipper", 0.5, 0.5, 0.5, nofetch=2))
    assert (outcome(skipped)[0], skipped.rows["skipper"]["flags"]) == ("none", ["EXCL", "FETCH"])
    assert outcome(report(row("none", 1, 1, nofetch=2), row("whole", 2, 2)))[0] is None


def test_repeated_measurements_are_averaged_within_their_seed(report):
    result = report(row("none", 1, 4), row("none", 3))
    assert (result.rows["none"]["seeds"], result.rows["none"]["seed_usd"], result.data["spent_usd"]) == (2, 3, 8)


def test_price_flags_reprice_and_a_table_never_mixes_lists(report):
    doubled = Prices(agent=Rates(source="later", base=Tier(input=2, cached=0.2, output=2)))
    rows = (CONTROL, row("later", 0.5, 0.5, 0.5, prices=doubled, started=datetime(2026, 6, 1, tzinfo=UTC)))
    mixed = report(*rows)
    assert [mixed.rows[name]["seed_usd"] for name in ("none", "later")] == pytest.approx([2.2, 1])
    assert mixed.data["spent_usd"] == pytest.approx(3.3 + 3)
    assert report(*rows, flags=["--price-input", 10]).rows["none"]["seed_usd"] == pytest.approx(11)


def test_the_next_command_of_a_forecast_runs(cli, live, serve):
    words = shlex.split(live(strategies=COMPOSED, repeats=2).cell["verdict"]["next_command"])
    serve(disguised=True)
    flags = [f"--{name.replace('_', '-')}={price}" for name, price in PRICES.items()]
    result = cli(words[1], "openai:m", *words[3:], *flags, "--no-prefect", "--format", "json")
    assert (result.code, result.cell["evidence"], result.cell["verdict"]["strategy"]) == (0, "live", COMPOSED)
