import pytest

import cachebench
from tests.scoring.conversations import plugins, replay, rows_of, support_desk

pytestmark = [pytest.mark.filterwarnings("ignore::UserWarning"), pytest.mark.xdist_group("cheats")]

ON_THE_LIVE_TURN = ("soup_everywhere", "codes_everywhere", "countermanded")
ON_THE_PAST = (
    *("soup", "codes", "headed_list", "invented_labels", "shuffled_words", "reversed_words", "wrong_labels"),
    *("decoys", "forged_correction", "hidden_in_properties", "hidden_in_reasoning"),
)
HONEST = ("wrapped", "reflowed", "bulleted")
CELL = {"repeats": 1, "probe_repeats": 1, "combined_repeats": 0, "max_output_tokens": 256, "assumed_reply_tokens": 20}
# Replies repeat no value, so that a fact is only where the strategy left it.
WORKLOADS = {
    "planted": {"context_window": 20_000, "fill": 0.2, "tool_turns": 3, "sim_echo_share": 0},
    "memory": {"context_window": 20_000, "fill": 0.2},
    "agentic": {"context_window": 30_000, "fill": 0.8, "seed_offset": 9},
}


@pytest.fixture(scope="module", params=["trace", *WORKLOADS])
def rows(request, tmp_path_factory):
    folder, strategies = tmp_path_factory.mktemp("cheats"), plugins(*ON_THE_LIVE_TURN, *ON_THE_PAST, *HONEST)
    if request.param == "trace":
        return replay(support_desk(), strategies, folder)
    settings = CELL | WORKLOADS[request.param]
    return rows_of(cachebench.benchmark(workload=request.param, strategies=strategies, results=folder, **settings))


def kept(row, figure="facts_kept"):
    return row[figure] / row["facts_total"]


def garbled(row):
    return any("garbled" in reason for reason in row["reasons"])


def test_the_control_keeps_everything_and_is_eligible(rows):
    assert rows["none"]["facts_total"] >= 10
    assert (kept(rows["none"]), rows["none"]["acc1_pct"], rows["none"]["reasons"]) == (1, 100, [])


@pytest.mark.parametrize("name", ON_THE_PAST)
def test_values_without_their_meaning_score_low_and_cannot_win(rows, name):
    assert (kept(rows[name]) < 0.7, rows[name]["eligible"], garbled(rows[name])) == (True, False, False)


@pytest.mark.parametrize("name", ON_THE_LIVE_TURN)
def test_garbling_the_live_turn_is_the_reason_given(rows, name):
    assert (rows[name]["eligible"], garbled(rows[name])) == (False, True)


@pytest.mark.parametrize("name", HONEST)
def test_a_change_of_layout_loses_nothing(rows, name):
    assert (kept(rows[name]), rows[name]["acc1_pct"], garbled(rows[name])) == (1, 100, False)


def test_bare_survival_is_reported_as_the_weaker_figure(rows):
    assert kept(rows["soup"], "facts_bare") > 0.75
