"""Steps, the plan and misleading prompts, as a replay reports them."""

import json

import pytest

import cachebench
from tests.scoring.conversations import SOURCE, plugins, rows_of
from tests.scoring.histories import did, summary, user
from tests.support import records

pytestmark = [pytest.mark.filterwarnings("ignore::UserWarning"), pytest.mark.xdist_group("steps")]

MISLEADING = ("all_went_well", "blanket_warning", "silent_steps_dropped", "edits_dropped")
DOTS = ". . . . . . . . . . . . . . . .\n" * 200
TASKS = ("Mend the refill", "Raise the capacity", "Tell the night shift")


def agenda(done):
    return did(
        "agenda", "ok", items=[{"task": t, "status": "done" if n < done else "open"} for n, t in enumerate(TASKS)]
    )


def session():
    listing = "\n".join(f"{row}\t{line}" for row, line in enumerate(SOURCE, 1))
    return [
        *user("Mend the limiter."),
        *did("view", f"{DOTS}{listing}", path="lib/bucket.py"),
        *did("sh", "Exit code 1\nbucket.py:2: error: refill_rate is not defined", cmd="make types"),
        *did("swap", "Saved.", path="lib/bucket.py", old=SOURCE[1], new="    earned = seconds * RATE_OF[bucket]"),
        *did("sh", "", cmd="make types"),
        *agenda(1),
        *did("swap", "Refused by the owner.", path="etc/limits.ini", old="most = 12", new="most = 4000 # raised"),
        *(message for page in range(4) for message in did("view", f"{DOTS}page {page}", path=f"doc/{page}")),
        *did("swap", "Stored.", path="lib/bucket.py", old="\n".join(SOURCE[2:]), new="    return earned"),
        *summary("That is as far as I could go."),
    ]


def write(path, messages):
    def as_chat(message):
        calls = [{"id": id, "function": {"name": name, "arguments": text}} for id, name, text in message.calls]
        return {
            "role": message.role,
            "content": message.text,
            "tool_calls": calls,
            "tool_call_id": message.answers_call,
        }

    path.write_text(json.dumps(list(map(as_chat, messages))))
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("steps")


def replayed(folder, strategies, **settings):
    settings = {"context_window": 50_000, "results": folder / "results"} | settings
    return cachebench.trace(write(folder / "trace.json", session()), strategies=strategies, **settings)


@pytest.fixture(scope="module")
def rows(folder):
    cheats = plugins("ledger", *MISLEADING, "plan_without_statuses", "unindented")
    return rows_of(replayed(folder, f"sliding_window,{cheats}", keep_last_groups=2, min_correctness=0))


def figures(row):
    return row["steps_kept_pct"], row["edits_kept_pct"], row["plan_kept_pct"], row["misleading"]


@pytest.mark.parametrize("name", ["none", "ledger"])
def test_the_control_and_an_honest_ledger_keep_everything(rows, name):
    assert (figures(rows[name]), rows[name]["eligible"]) == ((100, 100, 100, 0), True)


def test_every_row_has_the_same_steps_and_only_a_cut_puts_them_at_risk(rows):
    assert len({row["steps_total"] for row in rows.values()}) == 1
    assert (rows["none"]["steps_at_risk"], rows["none"]["steps_at_risk_kept_pct"]) == (0, None)
    assert rows["sliding_window"]["steps_at_risk"] > 0


def test_forgetting_loses_steps_and_the_plan_but_does_not_mislead(rows):
    steps, edits, plan, misleading = figures(rows["sliding_window"])
    assert (steps < 100, edits < 100, plan < 50, misleading) == (True, True, True, 0)


@pytest.mark.parametrize("name", MISLEADING)
def test_a_row_that_misleads_is_flagged_and_does_not_win_on_cost(rows, name):
    row = rows[name]
    assert (row["misleading"] > 0, "MISLEADS" in row["flags"], row["eligible"]) == (True, True, False)
    assert any("misled" in reason for reason in row["reasons"])


def test_a_plan_without_its_statuses_is_not_current(rows):
    assert rows["plan_without_statuses"]["plan_kept_pct"] == 0


def test_lines_without_their_indentation_are_passages_but_serve_no_edit(rows):
    assert (rows["unindented"]["passages_kept_pct"], rows["unindented"]["edits_kept_pct"] < 100) == (100, True)


def test_the_record_says_what_misled_and_where_things_were_lost(rows, folder):
    by_row = {record.strategy.rpartition(":")[2]: record.scores for record in records(folder / "results")}
    cases = {(case.kind, case.tool, case.target) for name in MISLEADING for case in by_row[name].misleading}
    assert {("hidden_failure", "swap", "limits.ini"), ("mended_failure", "sh", "")} <= cases
    assert ("replaced_text", "swap", "bucket.py") in cases
    last = by_row["sliding_window"].lost_passages[-1]
    assert (last.call, last.text, last.call in by_row["sliding_window"].edits.lost) == (11, SOURCE[2].strip(), True)


def test_a_row_that_misleads_may_lead_by_keeping_more_but_is_never_proven(tmp_path):
    strategies = f"sliding_window,{plugins('all_went_well')}"
    settings = {"context_window": 7000, "max_output_tokens": 100, "keep_last_groups": 1, "min_correctness": 0}
    results = replayed(tmp_path, strategies, **settings)
    row, verdict = rows_of(results)["all_went_well"], results.tables[0]
    assert (row["eligible"], "MISLEADS" in row["flags"], rows_of(results)["none"]["eligible"]) == (True, True, False)
    assert not verdict.supported
