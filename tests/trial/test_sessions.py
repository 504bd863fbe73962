import pytest

from tests.support import COMPOSED, SHORT, records, scores_of

STATEFUL = f"summarization,anchored_min_gain,tool_summary_anchored,user_summary_anchored,{COMPOSED}"
RECORD = "tool_summary_anchored"


@pytest.mark.parametrize("history_mode", ["incremental", "replay"])
def test_neither_session_mode_nor_streaming_changes_a_row(live, history_mode):
    def table(**flags):
        result = live(strategies=STATEFUL, history_mode=history_mode, sweeping_question=True, **SHORT, **flags)
        assert result.code == 0, result.err
        return {name: (scores_of(row), row["flags"]) for name, row in result.rows.items()}

    kept_in_memory = table()
    assert not [name for name, (_, flags) in kept_in_memory.items() if "IDLE" in flags]
    assert table(session_mode="roundtrip", stream=True) == kept_in_memory
    assert table(session_mode="restart") == kept_in_memory


def test_replayed_history_is_the_original_one_each_time(live):
    incremental, replayed = (
        live(strategies="truncation", history_mode=mode).rows for mode in ("incremental", "replay")
    )
    assert scores_of(replayed["none"]) == scores_of(incremental["none"])
    assert replayed["truncation"]["seed_hit_pct"] < incremental["truncation"]["seed_hit_pct"] - 10


@pytest.mark.parametrize(
    ("scenario", "code", "committed", "notified"),
    [
        ("fenced", 0, True, False),
        ("branch", 0, True, False),
        ("migrate", 0, True, False),
        ("after_save", 0, True, True),
        ("stale", 1, False, False),
        ("invalid_migration", 1, False, False),
        ("save_failure", 1, False, False),
        ("after_save_failure", 1, True, False),
    ],
)
def test_a_storage_scenario_keeps_commit_and_notification_apart(live, scenario, code, committed, notified):
    result = live(
        strategies=RECORD, session_mode="restart", persistence_scenario=scenario, sweeping_question=True, **SHORT
    )
    (record,) = records(strategy=RECORD)
    assert (result.code, result.rows["none"]["seeds"], records(strategy="none")[0].persistence) == (code, 1, ())
    assert {(request.committed, request.notified) for request in record.persistence} == {(committed, notified)}
    assert len(record.persistence) == (1 if code else record.turns_total + 1)
    assert {request.source != request.destination for request in record.persistence} == {scenario == "branch"}
    assert result.rows[RECORD]["facts_kept"] == (None if code else len(record.facts))


def test_a_storage_scenario_needs_a_stored_session(live):
    assert live(persistence_scenario="fenced").refused("--session-mode")


def test_a_media_hook_decides_which_turns_are_summarised(live):
    def sent(**flags):
        return live(strategies="user_summary_anchored", sweeping_question=True, **flags).rows["user_summary_anchored"][
            "tokens_left"
        ]

    sizes = [
        sent(media_profile=profile, media_tokens=1) for profile in ("describe", "select_pdf", "preserve", "decline")
    ]
    assert sizes == sorted(set(sizes))
    dear, free = (sent(media_profile="describe", media_tokens=tokens, fill=0.6) for tokens in (4000, 1))
    assert dear < free


def test_a_rich_result_is_shortened_through_the_hook_and_a_bad_hook_fails_its_row(live):
    preserved = live(strategies="anchored", result_rewrite_profile="preserve")
    assert preserved.rows["anchored"]["tokens_peak"] < 12_000
    broken = live(strategies="anchored", result_rewrite_profile="invalid")
    assert (broken.code, broken.rows["none"]["seeds"], "retain non-text items" in broken.err) == (1, 1, True)


def test_server_history_sends_only_what_is_new_and_is_refused_beside_a_strategy(live, serve):
    server = serve()
    assert live("openai-responses:m", server_history=True, strategies="truncation").refused("--server-history")
    row = live("openai-responses:m", server_history=True).rows["none"]
    assert max(len(seen.body["input"]) for seen in server.seen) <= 2
    assert len({seen.body["previous_response_id"] for seen in server.seen[-8:]}) == 1
    assert (row["facts_kept"], row["acc1_pct"], row["flags"]) == (53, 100, ["DQ"])
