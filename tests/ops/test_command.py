"""The command as a tree of processes, stopped and killed."""

import os
import signal
from importlib.metadata import version
from pathlib import Path

import psutil
import pytest

from tests.support import COMPOSED, eventually, finish, records, scores_of, small_cell, spawn

pytestmark = pytest.mark.ops


def test_processes_give_the_same_table_as_threads(live, prefect):
    arguments = {"strategies": COMPOSED, "repeats": 2}
    result = finish(spawn("live", *small_cell(runner="processes", concurrency=2, results="apart", **arguments)))
    assert list(map(scores_of, result.rows.values())) == list(map(scores_of, live(**arguments).rows.values()))
    assert [path.name for path in Path("apart").iterdir() if path.name.startswith(".")] == []


def test_the_temporary_server_is_quiet_survives_ctrl_c_for_the_summary_and_then_goes(serve):
    server = serve(latency=0.02)
    template = Path(f"cachebench-empty-{version('prefect')}.db")
    template.write_text("A damaged copy of the empty database is replaced.")
    process = spawn("live", "openai:m", *small_cell(repeats=20, concurrency=2), env={"PREFECT_HOME": str(Path.cwd())})
    eventually(lambda: len(server.seen) > 80)
    children = psutil.Process(process.pid).children()
    os.killpg(process.pid, signal.SIGINT)
    result = finish(process)
    assert (result.code, len(children), psutil.wait_procs(children, timeout=30)[1]) == (1, 1, [])
    assert result.rows["none"]["seeds"] >= 2
    assert template.read_bytes().startswith(b"SQLite")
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


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
