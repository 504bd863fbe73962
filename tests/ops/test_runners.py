import os
import signal
import sys
from pathlib import Path

import pytest

from cachebench.records.costs import cost_of
from tests.ops.conftest import free_port
from tests.support import COMPOSED, ROOT, eventually, finish, records, scores_of, small_cell, spawn

pytestmark = pytest.mark.ops

DASK = str(Path(sys.executable).with_name("dask"))
LOCAL = ("--host", "127.0.0.1", "--no-dashboard")


def table(result):
    return {name: scores_of(row) for name, row in result.rows.items()}


def test_two_dask_workers_give_the_table_of_threads_even_if_one_is_killed(stack, provider, tmp_path):
    plugin = tmp_path / "masking.py"
    plugin.write_text((ROOT / "examples/observation_masking.py").read_text())
    cell = {"strategies": f"summarization,{COMPOSED},masking.py:build", "repeats": 3}
    expected = finish(spawn("live", "openai:m", "--no-prefect", *small_cell(results="threads", **cell), env=stack.env))
    port = free_port()
    work = [DASK, "worker", f"tcp://127.0.0.1:{port}", *LOCAL, "--nthreads", "1", "--no-nanny"]
    scheduler = [DASK, "scheduler", *LOCAL, "--port", str(port), "--dashboard-address", "127.0.0.1:0"]
    provider.seen.clear()
    with stack.process(scheduler), stack.process(work) as doomed, stack.process(work):
        flags = small_cell(runner="dask", dask_address=f"tcp://127.0.0.1:{port}", concurrency=2, **cell)
        run = spawn("live", "openai:m", *flags, env=stack.env)
        eventually(lambda: len(provider.seen) > 150, timeout=240)
        plugin.unlink()
        doomed.kill()
        result = finish(run)
    assert (result.code, table(result)) == (0, table(expected))
    assert len(records()) == 12 < len({seen.body["prompt_cache_key"] for seen in provider.seen}) + 1


@pytest.mark.parametrize("runner", ["processes", "dask"])
def test_the_spend_cap_holds_across_processes(stack, provider, runner):
    before = provider.totals["usd"]
    result = finish(
        spawn("live", "openai:m", *small_cell(repeats=30, concurrency=2, runner=runner, max_spend=0.1), env=stack.env)
    )
    dearest = max(sum(cost_of(call, one.prices).total for call in one.calls) for one in records())
    assert (result.code, "--max-spend" in result.err) == (1, True)
    assert 0.1 - 2 * dearest <= provider.totals["usd"] - before <= 0.1
    assert {one.status for one in records()} == {"completed"}
    assert result.data["spent_usd"] == pytest.approx(provider.totals["usd"] - before)


@pytest.mark.parametrize("runner", ["processes", "dask"])
def test_ctrl_c_starts_no_new_call_and_keeps_what_was_paid_for(stack, provider, runner):
    provider.conditions = provider.conditions.model_copy(update={"latency": 0.1})
    run = spawn("live", "openai:m", *small_cell(repeats=50, concurrency=2, runner=runner), env=stack.env)
    eventually(lambda: len(provider.seen) > 70, timeout=240)
    os.killpg(run.pid, signal.SIGINT)
    at_the_signal = len(provider.seen)
    result = finish(run)
    assert (result.code, "interrupted" in result.err, "Traceback" in result.err) == (1, True, False), result.err
    assert len(provider.seen) <= at_the_signal + 2
    assert sum(len(one.calls) for one in records()) >= len(provider.seen)
    assert result.rows["none"]["seeds"] >= 1
