"""The command as a tree of processes, stopped and killed."""

import math
import os
import resource
import signal
import socket
import time
from pathlib import Path

import psutil
import pytest

from cachebench import read_results
from cachebench.records.journal import read_journals
from tests.support import COMPOSED, PRICES, ROOT, TINY, eventually, finish, records, scores_of, small_cell, spawn

pytestmark = pytest.mark.ops


def test_processes_give_the_same_table_as_threads(live, prefect):
    arguments = {"strategies": COMPOSED, "repeats": 2}
    result = finish(spawn("live", *small_cell(runner="processes", concurrency=2, results="apart", **arguments)))
    assert list(map(scores_of, result.rows.values())) == list(map(scores_of, live(**arguments).rows.values()))
    assert [path.name for path in Path("apart").iterdir() if path.name.startswith(".")] == []


def test_the_temporary_server_is_reached_past_a_proxy_is_quiet_survives_ctrl_c_for_the_summary_and_then_goes(serve):
    server = serve(latency=0.02)
    with socket.socket() as closed:  # An office's proxy, which cannot reach this machine.
        closed.bind(("127.0.0.1", 0))
        proxy = dict.fromkeys(("HTTP_PROXY", "http_proxy"), f"http://127.0.0.1:{closed.getsockname()[1]}")
    variables = proxy | {"NO_PROXY": "", "no_proxy": ""}
    process = spawn("live", "openai:m", *small_cell(repeats=20, concurrency=2), env=variables)
    eventually(lambda: len(server.seen) > 80)
    children = psutil.Process(process.pid).children()
    os.killpg(process.pid, signal.SIGINT)
    result = finish(process)
    assert (result.code, len(children), psutil.wait_procs(children, timeout=30)[1]) == (1, 1, [])
    assert result.rows["none"]["seeds"] >= 2
    assert [line.split()[0] for line in result.err.splitlines() if "/20 trials" not in line] == [
        "Running",
        "cachebench:",
    ]


def test_after_a_kill_no_finished_trial_runs_again_and_none_counts_twice(serve, prefect):
    server = serve(latency=0.01)
    command = [
        "live",
        "openai:m",
        *small_cell(strategies="truncation,sliding_window", repeats=3, results="r.jsonl", concurrency=2),
    ]
    process = spawn(*command)
    eventually(lambda: Path("r.jsonl").exists() and len(records("r.jsonl")) >= 2)
    process.kill()
    finish(process)
    finished = records("r.jsonl")
    salts = {seen.body["prompt_cache_key"] for seen in server.seen}
    result = finish(spawn(*command))
    assert (result.code, 2 <= len(finished) < 9) == (0, True)
    assert len({seen.body["prompt_cache_key"] for seen in server.seen} - salts) == 9 - len(finished)
    assert len({(record.strategy, record.seed) for record in records("r.jsonl")}) == len(records("r.jsonl")) == 9
    assert {row["seeds"] for row in result.rows.values()} == {3}


@pytest.mark.parametrize("stop", [lambda run: os.killpg(run.pid, signal.SIGINT), lambda run: run.kill()])
def test_workers_stop_with_their_parent_and_keep_what_was_paid_for(serve, stop):
    def hold_after_ten(seen):
        if seen.number > 10:
            eventually(lambda: not any(map(is_running, workers)) and run.poll() is not None)

    server, workers = serve(intercept=hold_after_ten), []
    run = spawn("live", "openai:m", "--no-prefect", *small_cell(runner="processes", concurrency=2, repeats=50))
    eventually(lambda: len(server.seen) == 12)
    workers += psutil.Process(run.pid).children()
    spent = server.totals["input_tokens"]
    stop(run)
    result = finish(run)
    assert ("Traceback" in result.err, len(server.seen)) == (False, 12)
    assert sum(call.input or 0 for record in records() for call in record.calls) == spent
    eventually(lambda: not any(map(is_running, workers)))


def test_plain_processes_give_the_same_table_quietly(live):
    arguments = {"strategies": f"context_window,{COMPOSED},{ROOT}/examples/observation_masking.py:build"}
    result = finish(spawn("live", "--no-prefect", *small_cell(runner="processes", results="apart", **arguments)))
    assert list(map(scores_of, result.rows.values())) == list(map(scores_of, live(**arguments).rows.values()))
    assert [line for line in result.err.splitlines() if "trials" not in line] == []
    assert [path.name for path in Path("apart").iterdir() if path.name.startswith(".")] == []


def test_two_runs_appending_to_one_file_lose_and_mangle_nothing():
    runs = [
        spawn("live", "--no-prefect", *small_cell(repeats=16, seed_offset=offset, results="r.jsonl", **TINY))
        for offset in (0, 8)
    ]
    assert [(result.code, "Warning" in result.err) for result in map(finish, runs)] == [(0, False)] * 2
    assert sorted(record.seed for record in records("r.jsonl")) == list(range(1, 25))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGHUP])
def test_ctrl_c_or_a_hang_up_abandons_the_request_in_flight_and_keeps_what_was_paid_for(serve, stop):
    server = serve(intercept=lambda seen: seen.number == 40 and eventually(lambda: process.poll() is not None) and None)
    process = spawn(
        *("live", "openai:m", "--no-prefect", *small_cell(repeats=5, concurrency=1)),
        preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL),  # The tests may be running under nohup.
    )
    eventually(lambda: len(server.seen) == 40)
    spent = server.totals["usd"]
    os.killpg(process.pid, stop)
    result = finish(process)
    assert (result.code, len(server.seen), "interrupted" in result.err) == (1, 40, True)
    assert sorted(record.status for record in records()) == ["completed", "stopped"]
    assert result.data["spent_usd"] == pytest.approx(spent)


@pytest.mark.parametrize(("results", "runner"), [("results", "threads"), ("r.jsonl", "processes")])
def test_after_two_kills_every_answered_call_is_counted_and_the_cap_holds(serve, results, runner):
    """Both trials are held in a request when the kill comes, and those two requests are never answered."""

    def hold_until_killed(seen):
        return seen.number > answer_until and eventually(lambda: killed) and (503, {})

    server = serve(intercept=hold_until_killed, disguised=True)
    settings = {"repeats": 2, "concurrency": 2, "results": results, "runner": runner, **TINY, **PRICES}
    for _ in range(2):
        answer_until, killed = len(server.seen) + 10, False
        run = spawn("live", "openai:m", "--no-prefect", *small_cell(max_spend=9, **settings))
        eventually(lambda held=answer_until + 2: len(server.seen) == held)
        os.killpg(run.pid, signal.SIGKILL)
        finish(run)
        killed = True
        time.sleep(0.2)
    assert sum(spend.calls for spend in read_journals([results])) == server.totals["requests"] == 20
    lost, answer_until = server.totals["usd"], math.inf
    capped = finish(spawn("live", "openai:m", "--no-prefect", *small_cell(max_spend=lost, **settings)), timeout=50)
    assert (capped.code, server.totals["usd"], capped.data["spent_usd"]) == (1, lost, pytest.approx(lost))
    resumed = finish(spawn("live", "openai:m", "--no-prefect", *small_cell(max_spend=9, **settings)), timeout=50)
    assert (resumed.code, resumed.rows["none"]["seeds"]) == (0, 2)
    assert [resumed.data["spent_usd"], read_results(results).spent_usd] == [pytest.approx(server.totals["usd"])] * 2


@pytest.mark.parametrize(("results", "largest_file"), [("r.jsonl", 15_000), ("results", 4000), ("results", 600)])
def test_on_a_full_disk_every_record_is_kept_or_printed_and_the_spend_is_true(serve, results, largest_file):
    server = serve(latency=0.02)
    run = spawn(
        *("live", "openai:m", "--no-prefect", *small_cell(repeats=4, results=results, **TINY)),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file)),
    )
    result = finish(run)
    Path("printed.jsonl").write_text("".join(line for line in result.err.splitlines(True) if line.startswith("{")))
    assert (result.code, "Traceback" in result.err, "Warning" in result.err) == (1, False, False)
    assert [record.status for record in records(".")] == ["completed"] * 4
    assert [result.data["spent_usd"], read_results(".").spent_usd] == [pytest.approx(server.totals["usd"])] * 2


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
