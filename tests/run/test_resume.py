import os
import shutil
import signal
from pathlib import Path

import pytest

from tests.support import PRICES, eventually, finish, records, small_cell, spawn


@pytest.mark.parametrize("results", ["folder", "file.jsonl", "memory://results"])
def test_the_same_command_does_only_what_is_missing(live, serve, results):
    server = serve()
    calls = live("openai:m", results=results).rows["none"]["calls"]
    grown = live("openai:m", results=results, repeats=2, **PRICES, min_correctness=0.5)
    assert (server.totals["requests"], grown.rows["none"]["seeds"]) == (2 * calls, 2)
    assert live("openai:m", results=results, seed_offset=1).rows["none"]["seeds"] == 1
    assert server.totals["requests"] == 2 * calls


def test_by_default_each_cell_has_a_folder_under_runs(live):
    for fill in (1.5, 1.5, 1.2):
        live(results=None, fill=fill)
    assert [len(list(folder.iterdir())) for folder in Path("runs").iterdir()] == [1, 1]


def test_fresh_measures_again_and_a_report_counts_the_seed_once(cli, live):
    first, again = live(), live(fresh=True)
    report = cli("report", "results", "--format", "json")
    assert again.data["spent_usd"] == first.data["spent_usd"]
    assert (report.rows["none"]["seeds"], report.data["spent_usd"]) == (1, 2 * first.data["spent_usd"])


def test_a_stopped_fresh_run_says_that_resuming_needs_the_flag_dropped(live):
    assert "The same command without --fresh runs" in live(fresh=True, max_spend=1e-6).err


def test_the_identity_of_a_cell_does_not_drift(live):
    """If this fails, stored runs no longer resume. Only a new library version or revision may do that."""
    assert live(summarizer_provider="sim", concurrency=2, **PRICES).cell["id"] == "730650e2d684"


def test_two_runs_appending_to_one_file_lose_and_mangle_nothing():
    runs = [
        spawn("live", "--no-prefect", *small_cell(repeats=12, seed_offset=offset, results="r.jsonl"))
        for offset in (0, 12)
    ]
    assert [(result.code, "Warning" in result.err) for result in map(finish, runs)] == [(0, False)] * 2
    assert sorted(record.seed for record in records("r.jsonl")) == list(range(1, 25))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGHUP])
def test_ctrl_c_or_a_hang_up_abandons_the_request_in_flight_and_keeps_what_was_paid_for(serve, stop):
    server = serve(intercept=lambda seen: seen.number == 40 and eventually(lambda: process.poll() is not None) and None)
    process = spawn("live", "openai:m", "--no-prefect", *small_cell(repeats=5, concurrency=1))
    eventually(lambda: len(server.seen) == 40)
    spent = server.totals["usd"]
    os.killpg(process.pid, stop)
    result = finish(process)
    assert (result.code, len(server.seen), "interrupted" in result.err) == (1, 40, True)
    assert sorted(record.status for record in records()) == ["completed", "stopped"]
    assert result.data["spent_usd"] == pytest.approx(spent)


def test_an_unwritable_results_path_is_found_before_the_first_call(live, serve):
    server = serve()
    Path("taken").write_text("")
    for results in ("taken/folder", "taken/file.jsonl", "nonsense://place"):
        assert live("openai:m", results=results).refused(results)
    assert server.seen == []


def test_a_record_that_cannot_be_stored_is_kept_elsewhere_and_the_run_stops(live, serve):
    def take_the_folder_away(seen):
        if seen.number == 3:
            shutil.rmtree("results")
            Path("results").symlink_to("nowhere")

    server = serve(intercept=take_the_folder_away)
    result = live("openai:m", repeats=3, concurrency=1)
    (rescued,) = records("runs/unsaved")
    assert (result.code, rescued.status, len(rescued.calls)) == (1, "completed", len(server.seen))
    assert "runs/unsaved" in result.err
