import json
import re
import shlex
from pathlib import Path

import pytest

from tests.support import records, small_cell
from tests.traces.test_trace import save, support_call


def tune(cli, *arguments, **flags):
    return cli("tune", *arguments, "--no-prefect", *small_cell(sweeping_question=True, **flags))


def test_the_cheapest_setting_that_fits_and_keeps_the_facts_is_chosen_checked_and_can_be_confirmed(cli, serve):
    result = tune(
        cli, "--sweep", "budget-fraction=0.3,0.7,0.9", strategies="token_budget_fallback", fill=1.1, max_loss_pct=50
    )
    (choice,) = result.data["choices"]
    rows = [row for row in result.data["candidates"] if row["strategy"] != "none"]
    best = next(row for row in rows if row["qualifies"])
    assert (len(rows), rows[0]["qualifies"], best["lost_pct"] <= 50, choice["checked"]) == (3, False, True, True)
    assert best["settings"] == f"--budget-fraction {choice['settings']['budget_fraction']}"
    assert [(one.strategy, str(one.cell.settings["budget_fraction"])) for one in records(seed=2)] == [
        (choice["strategy"], choice["settings"]["budget_fraction"])
    ]
    assert f"token_budget={int(11_488 * float(choice['settings']['budget_fraction']))}" in choice["python"]
    server = serve()
    words = shlex.split(choice["command"])
    assert cli("live", "openai:m", *words[3:], "--no-prefect").code == 0
    assert server.totals["usd"] == pytest.approx(choice["forecast_usd"], rel=0.15)


def test_the_choice_leads_the_table_and_carries_its_caveats(cli):
    flags = {"strategies": "tool_summary_anchored", "fill": 1.1, "tool_turns": 3, "check_repeats": 0}
    result = tune(cli, **flags, format="table", code="chosen.py")
    assert re.search(r"winner -+\ntool_summary_anchored .*\n-- ruled out: does not fit -*\nnone ", result.out)
    assert all(
        words in result.words
        for words in ("the simulator wrote", "cachebench trace", "from chosen import with_compaction")
    )
    assert ("def build_agent" in result.out, "def build_agent" in Path("chosen.py").read_text()) == (False, True)


def test_each_circumstance_gets_its_own_winner_and_a_window_sweep_keeps_the_conversation(cli):
    result = tune(cli, "--sweep", "turn-gap=0,4000", "--sweep", "context_window=12000,24000", check_repeats=0)
    assert [(choice["settings"], choice["checked"]) for choice in result.data["choices"]] == [
        ({"turn_gap": gap, "context_window": "24000"}, False) for gap in ("0", "4000")
    ]
    assert len({record.cell.workload["target_tokens"] for record in records()}) == 1


def test_a_setting_that_fails_on_other_conversations_gives_way(cli):
    short = support_call(12)
    short[-1]["content"] = "I forget."
    save("talks/1.json", short)
    save("talks/2.json", support_call(12, seed="b"))
    flags = (
        "--strategies",
        "sliding_window",
        "--sweep",
        "keep-last-groups=2,200",
        "--context-window",
        50_000,
        "--turn-gap",
        9999,
    )
    (choice,) = cli("tune", "talks", *flags, "--max-loss-pct", 0, "--no-prefect", "--format", "json").data["choices"]
    assert "sliding_window --keep-last-groups 2 was cheaper, but failed the check" in choice["text"]
    assert choice["checked"]


@pytest.mark.parametrize(
    ("sweep", "mention"), [("triger-fraction=1", "trigger_fraction"), ("fill", "=A,B,C"), ("fill=1,x", "--fill")]
)
def test_a_wrong_sweep_is_refused_before_anything_runs(cli, sweep, mention):
    assert tune(cli, "--sweep", sweep).refused(mention)
    assert not Path("results").exists()


@pytest.mark.ops
def test_the_report_draws_the_sweeps(cli):
    tune(cli, "--sweep", "fill=0.8,0.9", html="tune.html", check_repeats=0)
    assert all(words in Path("tune.html").read_text() for words in ("Sweeps", "--fill", "def build_agent"))
    assert json.loads(cli("report", "results", "--format", "json").out)["cells"][1]["fill"] == 0.9
