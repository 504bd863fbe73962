"""Every tuning flag is part of the cell's identity, and changes what its strategy does."""

import time
from functools import cache
from pathlib import Path

import pytest

from cachebench.run.plan import plan_cell
from cachebench.settings.experiment import Experiment
from cachebench.settings.strategies import built_in_specs
from cachebench.trial.controller import RunController
from cachebench.trial.trial import run_trial
from tests.support import COMPOSED, SMALL, error, records

RECORD, USER = "tool_summary_anchored", "user_summary_anchored"
TIGHT = {"fill": 2.2}
CHUNKED = {"summary_input_policy": "chunk", "max_summary_input_tokens": 900, "user_trigger_fraction": 0.5}
FOLDING = {"user_summary_mode": "fold", "user_trigger_fraction": 0.3, "user_min_band_share": 0.01}
EAGER = {"max_groups_before_record": 1}
# The flag, its strategy, a value, and the settings under which it matters.
CASES = [
    ("keep_last_groups", "sliding_window", 3, {}),
    ("keep_last_tool_groups", "tool_result", 1, {}),
    ("budget_fraction", "token_budget_fallback", 0.8, {}),
    ("facts_quota", "notes", 0.0, {"workload": "memory"}),
    ("keep_head_groups", "anchored", 12, {}),
    ("keep_tail_groups", "anchored", 16, {}),
    ("keep_tokens", "anchored", 30, {}),
    ("band_share", "anchored", 0.05, {}),
    ("min_gain_fraction", "anchored_min_gain", 0.0, {}),
    ("trigger_fraction", RECORD, 0.3, {}),
    ("fallback_fraction", RECORD, 0.61, {}),
    ("coverage_share", RECORD, 0.1, {"sim_record_share": 0.5}),
    ("record_max_tokens", RECORD, 50, {}),
    ("record_target_tokens", RECORD, 200, {}),
    ("max_groups_before_record", RECORD, 1, {}),
    ("record_repeats", RECORD, False, {"min_groups_before_repeat": 1}),
    ("min_groups_before_repeat", RECORD, 1, {}),
    ("preserve_prompt_cache", RECORD, True, {}),
    ("record_instruction", RECORD, "Write it all down.", {}),
    ("supports_tool_choice", RECORD, False, {}),
    ("user_trigger_fraction", USER, 0.4, {}),
    ("user_min_band_share", USER, 0.9, {}),
    ("user_summary_mode", USER, "boundary", {}),
    ("keep_head_user_turns", USER, 6, {}),
    ("keep_tail_user_turns", USER, 6, {}),
    ("user_summary_prompt", USER, "Summarise this in one sentence.", {}),
    ("user_fold_prompt", USER, "Summarise this in one sentence.", FOLDING),
    ("max_summary_input_tokens", USER, 900, {}),
    ("summary_input_policy", USER, "skip", CHUNKED),
    ("summary_options_json", USER, '{"max_tokens": 20}', {}),
    ("record_harder_attempts", COMPOSED, 0, TIGHT),
    ("chain_gain_fraction", COMPOSED, 0.0, TIGHT),
    (
        "record_merge_prompt",
        COMPOSED,
        "Summarise this in one sentence.",
        TIGHT | EAGER | {"record_target_tokens": 4000, "tool_turns": 12, "fill": 4},
    ),
    ("overflow_policy", COMPOSED, "raise", TIGHT),
    ("estimate_margin", COMPOSED, 0.3, {}),
]
WITH_A_FAULTY_PROVIDER = {
    "forced_call_timeout_seconds",
    "summary_timeout_seconds",
    "retry_without_summary_options",
    "max_consecutive_summary_failures",
    "summary_backoff_seconds",
    "chunk_cache_size",
}


@cache
def behaviour(strategy, settings):
    usual = {name: value for name, value in SMALL.items() if name != "format"} | {
        "combined_repeats": 0,
        "sweeping_question": True,
    }
    plan = plan_cell(Experiment.parse(usual | dict(settings) | {"strategies": strategy}), "run")
    record = run_trial(plan.setup, plan.entries[-1], 1, RunController()).record
    return record.cell.id, [(call.role, call.input, call.output) for call in record.calls]


def test_no_tuning_flag_is_left_out_of_these_tests():
    released = [spec for spec in built_in_specs().values() if spec.position != 50]
    assert {name for spec in released for name in spec.option_names} == {
        case[0] for case in CASES
    } | WITH_A_FAULTY_PROVIDER


@pytest.mark.parametrize(
    ("name", "strategy", "value", "context"),
    [
        pytest.param(*case, id=case[0], marks=[pytest.mark.ops] * (case[1] in (RECORD, USER, COMPOSED)))
        for case in CASES
    ],
)
def test_a_flag_changes_the_cell_and_the_calls(name, strategy, value, context):
    (cell, calls), (other_cell, other_calls) = (
        behaviour(strategy, tuple(one.items())) for one in (context, context | {name: value})
    )
    assert cell != other_cell
    assert calls != other_calls


def slowly(condition):
    return lambda seen: time.sleep(0.5) if condition(seen) else None


@pytest.mark.ops
def test_a_summary_that_times_out_is_booked_and_bars_its_row(live, serve):
    serve(intercept=slowly(lambda seen: seen.is_summary))
    row = live("openai:m", strategies=USER, fill=0.9, summary_timeout_seconds=0.05).rows[USER]
    assert {call.outcome for call in records(strategy=USER)[0].calls if call.role == "summarizer"} == {"cancelled"}
    assert "EXCL" in row["flags"]


@pytest.mark.ops
def test_a_request_for_a_record_that_times_out_is_booked(live, serve):
    serve(intercept=slowly(lambda seen: "recall" in str(seen.body["tool_choice"])))
    row = live("openai:m", strategies=RECORD, forced_call_timeout_seconds=0.1).rows[RECORD]
    assert [call.outcome for call in records(strategy=RECORD)[0].calls if call.role == "recall"] == ["cancelled"]
    assert {"RECALLFAILED:1", "RECALLMODE:failed"} <= set(row["flags"])


@pytest.mark.parametrize("retry", [False, True])
def test_a_retry_without_the_summary_options_is_no_failure(live, serve, retry):
    serve(intercept=lambda seen: "top_p" in seen.body and error(400, "top_p is not supported."))
    flags = {"summary_options_json": '{"top_p": 0.5}', "retry_without_summary_options": retry}
    assert ("EXCL" in live("openai:m", strategies=USER, fill=0.9, **flags).rows[USER]["flags"]) != retry


@pytest.mark.ops
def test_summaries_pause_after_failures_in_a_row(live, serve):
    serve(intercept=lambda seen: seen.is_summary and error(400, "No."))

    def requests(failures, seconds):
        flags = {
            "max_consecutive_summary_failures": failures,
            "summary_backoff_seconds": seconds,
            "results": f"{failures}-{seconds}",
        }
        live("openai:m", strategies=USER, sweeping_question=True, **flags)
        return sum(call.role == "summarizer" for call in records(flags["results"], strategy=USER)[0].calls)

    assert (requests(1, 600), requests(3, 600)) == (1, 3)
    assert requests(1, 1e-6) > 3


@pytest.mark.ops
def test_chunk_summaries_are_remembered_when_a_later_chunk_fails(live, serve):
    def first_chunk_requests(size):
        server = serve(intercept=lambda seen: seen.is_summary and "Requirement" not in seen.text and error(400, "No."))
        live("openai:m", strategies=USER, sweeping_question=True, chunk_cache_size=size, **CHUNKED)
        return sum(seen.is_summary and "Requirement" in seen.text for seen in server.seen)

    assert first_chunk_requests(128) < first_chunk_requests(0)


def test_records_can_be_dumped_and_answers_shown(live):
    result = live(strategies=RECORD, dump_record="dump", show_answers=True)
    code = records(strategy=RECORD)[0].facts["early.1"]
    assert [path.name for path in Path("dump").iterdir()] == [f"{RECORD}-seed1.txt"]
    assert code in Path(f"dump/{RECORD}-seed1.txt").read_text()
    assert f"--- {RECORD}, seed 1, early\nlookup_early: code_1={code}" in result.err
