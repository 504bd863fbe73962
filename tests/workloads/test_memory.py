from cachebench.settings.experiment import CellSettings
from cachebench.workloads.sources import source_for


def test_fifty_turns_correct_forget_and_set_rules():
    load = source_for(CellSettings(workload="memory")).workload(1)
    last = load.checkpoints[-1]
    assert (len(load.turns), [point.turn for point in load.checkpoints]) == (50, [10, 20, 30, 40, 50])
    assert (len(last.required), len(last.replaced), len(last.forgotten)) == (19, 5, 3)
    for point in load.checkpoints:
        said = "\n".join(turn.text for turn in load.turns[: point.turn]).lower()
        assert {said.count(fact.value.lower()) for fact in (*point.required, *point.forgotten)} == {1}


def test_the_baselines_differ_in_what_they_keep_and_leak_and_ceilings_never_win(live):
    result = live(workload="memory", strategies="recent,notes,append_only,managed")
    rows, memory = result.rows, {row["strategy"]: row for row in result.data["memory"]}
    assert (
        rows["recent"]["facts_kept"]
        < rows["notes"]["facts_kept"]
        < rows["managed"]["facts_kept"]
        == rows["none"]["facts_kept"]
        == 19
    )
    assert (rows["none"]["acc1_pct"], memory["none"]["kept_pct"], memory["none"]["stale"]) == (100, 100, 0)
    assert memory["managed"]["leaks_said"] < memory["append_only"]["leaks_said"] == memory["none"]["leaks_said"] == 3
    assert memory["recent"]["tokens_sent"] < memory["none"]["tokens_sent"]
    assert (
        "CEILING" in rows["managed"]["flags"],
        rows["managed"]["clears_bar"],
        result.cell["verdict"]["strategy"],
    ) == (True, True, None)


def test_it_sees_what_a_user_turn_summary_loses_and_what_is_left_stale(live):
    prompt = "Summarise this in eight sentences."
    result = live(
        workload="memory",
        strategies="user_summary_anchored",
        user_summary_prompt=prompt,
        user_trigger_fraction=0.3,
    )
    assert result.rows["user_summary_anchored"]["facts_kept"] < 16
    assert next(row for row in result.data["memory"] if row["strategy"] != "none")["stale_said"] > 0


def test_a_ceiling_needs_the_labels(live):
    assert live(strategies="managed").refused("--workload memory")
