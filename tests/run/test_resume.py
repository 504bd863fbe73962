import asyncio
import shutil
import socket
from dataclasses import replace
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import pytest

from cachebench import read_results, scoring
from cachebench.run import cell
from cachebench.strategies.catalog import built_in_specs
from tests.support import PRICES, ROOT, TINY, records, run_cell

FIRST_RELEASE = ROOT / "tests/run/first_release"
FIRST_CELL = TINY | PRICES | {"fill": 0.35}
CRASHING = """
def build(context):
    async def compact(messages):
        if len(messages) > 4:
            raise KeyError("no such group")
        return False
    return compact
"""


@pytest.mark.parametrize("results", ["folder", "file.jsonl", "memory://resumed"])
def test_the_same_command_does_only_what_is_missing(serve, results):
    server = serve()
    calls = run_cell("openai:m", results=results, **TINY).rows["none"]["calls"]
    grown = run_cell("openai:m", results=results, repeats=2, min_correctness=0.5, **TINY, **PRICES)
    assert (server.totals["requests"], grown.rows["none"]["seeds"]) == (2 * calls, 2)
    assert run_cell("openai:m", results=results, seed_offset=1, **TINY).rows["none"]["seeds"] == 1
    assert server.totals["requests"] == 2 * calls


def test_by_default_each_cell_has_a_folder_under_runs():
    for fill in (0.35, 0.35, 0.4):
        run_cell(**TINY | {"results": None, "fill": fill})
    assert [len(list(folder.iterdir())) for folder in Path("runs").iterdir()] == [1, 1]


def test_fresh_measures_again_and_a_report_counts_the_seed_once():
    first, again = run_cell(**TINY).results, run_cell(fresh=True, **TINY).results
    report = read_results("results")
    assert again.spent_usd == first.spent_usd
    assert (report.tables[0].rows[0].seeds, report.spent_usd) == (1, pytest.approx(2 * first.spent_usd))


def test_a_stopped_fresh_run_says_that_resuming_needs_the_flag_dropped(live):
    assert "The same command without --fresh runs" in live(fresh=True, max_spend=1e-6, **TINY).err


def test_what_is_no_part_of_a_cells_identity_does_not_rename_it():
    usual = run_cell(**TINY).cell["id"]
    assert run_cell(summarizer_provider="sim", concurrency=2, max_spend=9, **TINY, **PRICES).cell["id"] == usual


@pytest.mark.skipif(not version("agent-framework-core").startswith("1.22"), reason="Its version is in the identity.")
@pytest.mark.parametrize(
    ("provider", "model", "results"),
    [("openai:m", "gpt-5.6-luna", "all.jsonl"), ("anthropic:claude-sonnet-5", "claude-sonnet-5", None)],
)
def test_a_paid_cell_of_the_first_release_goes_on_and_nothing_is_bought_again(serve, provider, model, results):
    """cachebench 0.1 wrote the fixture: one seed of these cells, against a server that passed for a real one."""
    server = serve(disguised=True, model=model)
    if results:
        Path(results).write_bytes(b"".join(path.read_bytes() for path in FIRST_RELEASE.glob("*/*.jsonl")))
    else:
        shutil.copytree(FIRST_RELEASE, "runs")
    settings = {"strategies": "truncation", "results": results, **FIRST_CELL}

    resumed = run_cell(provider, **settings)
    assert (server.seen, {row["seeds"] for row in resumed.rows.values()}) == ([], {1})
    assert any("begun by cachebench 0.1" in warning for warning in resumed.warnings)

    grown = run_cell(provider, **settings | {"repeats": 2, "strategies": "none"})
    (added,) = records(results or "runs", seed=2)
    assert (grown.cell["id"], grown.rows["none"]["seeds"]) == (resumed.cell["id"], 2)
    assert (added.cell.scorer, added.cell.token_scale, len(added.calls)) == (None, None, len(server.seen))


def test_fresh_leaves_a_cell_of_the_first_release_for_todays(serve):
    serve(disguised=True)
    shutil.copytree(FIRST_RELEASE, "runs")
    settings = {"results": None, **FIRST_CELL}
    old, new, resumed = (run_cell("openai:m", fresh=fresh, **settings) for fresh in (False, True, False))
    assert old.cell["id"] != new.cell["id"] == resumed.cell["id"]
    assert {record.cell.scorer for record in records("runs")} == {None, scoring.REVISION}


def test_a_paid_cell_of_the_second_scorer_is_not_bought_again(serve, monkeypatch):
    server = serve(disguised=True)
    with monkeypatch.context() as earlier:
        earlier.setattr(scoring, "REVISION", 2)
        first = run_cell("openai:m", **FIRST_CELL)
    bought = len(server.seen)
    assert (run_cell("openai:m", **FIRST_CELL).cell["id"], len(server.seen)) == (first.cell["id"], bought)


def test_a_paid_strategy_that_an_upgrade_changed_is_measured_again_with_a_warning(serve, monkeypatch):
    def warned():
        run = run_cell("openai:m", strategies="digest", **FIRST_CELL)
        return any("digest has changed since it was paid for" in warning for warning in run.warnings)

    serve(disguised=True)
    with monkeypatch.context() as earlier:
        earlier.setitem(built_in_specs(), "digest", replace(built_in_specs()["digest"], revision=1))
        assert not warned()
    assert (warned(), warned()) == (True, False)
    assert sorted(record.strategy for record in records()) == ["digest", "digest", "none"]


def test_a_cell_is_named_without_maf_compaction(monkeypatch):
    def only_the_framework(name):
        if name == "maf-compaction":
            raise PackageNotFoundError(name)
        return version(name)

    monkeypatch.setattr(cell, "version", only_the_framework)
    monkeypatch.setattr(cell, "_library_versions", cell._library_versions.__wrapped__)
    run_cell(**TINY)
    assert list(records()[0].cell.versions) == ["agent-framework-core"]


def test_a_crash_is_a_result_that_fails_the_command_and_is_not_bought_again(live, serve):
    server = serve()
    Path("crashing.py").write_text(CRASHING)
    first = live("openai:m", strategies="crashing.py:build", **TINY)
    requests = len(server.seen)
    again = live("openai:m", strategies="crashing.py:build", **TINY)
    assert (first.code, again.code, len(server.seen)) == (1, 1, requests)
    assert sorted(record.status for record in records()) == ["completed", "crashed"]
    assert all(words in again.err for words in ("1 of 2 trials crashed", "no such group"))
    assert "runs what is missing" not in again.err


def test_a_strategy_that_crashed_before_any_call_is_tried_again():
    Path("needy.py").write_text(
        CRASHING.replace("> 4", "< 0").replace("(context):", "(context):\n    open('wanted.txt').close()")
    )
    assert "wanted.txt" in run_cell(strategies="needy.py:build", **TINY).results.problem
    Path("wanted.txt").touch()
    assert run_cell(strategies="needy.py:build", **TINY).results.problem is None


def test_a_capped_run_works_under_a_running_event_loop():
    async def in_a_notebook():
        return run_cell(repeats=2, max_spend=1e-6, **TINY).results.problem

    assert "The rest needs --max-spend" in asyncio.run(in_a_notebook())


def test_an_unusable_results_location_is_found_before_the_first_call(live, serve):
    server = serve()
    Path("taken").write_text("")
    for results in ("taken/folder", "taken/file.jsonl", "nonsense://place"):
        assert live("openai:m", results=results).refused(results)
    assert server.seen == []


@pytest.mark.parametrize("url", ["http://user:hunter2secret@127.0.0.1:{}/results", "ftp://127.0.0.1:{}/results"])
def test_a_results_url_that_cannot_be_reached_is_named_with_the_cause(cli, live, url):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = url.format(closed.getsockname()[1])
        for result in (live(results=url), live(results=url, dry_run=True), cli("report", url)):
            assert result.refused("127.0.0.1")
            assert ("hunter2secret" in result.err, "does not exist" in result.err) == (False, False)


def test_records_that_cannot_be_stored_are_finished_and_kept_elsewhere(serve):
    def take_the_folder_away(seen):
        if seen.number == 6:
            Path("results").rename("moved")
            Path("results").symlink_to("nowhere")

    server = serve(intercept=take_the_folder_away, latency=0.01)
    results = run_cell("openai:m", repeats=5, concurrency=2, **TINY).results
    rescued = records("runs/unsaved")
    assert [record.status for record in rescued] == ["completed"] * 2
    assert sum(len(record.calls) for record in rescued) == len(server.seen)
    assert "runs/unsaved instead: 2 records" in results.problem
    assert results.spent_usd == pytest.approx(server.totals["usd"])


@pytest.mark.parametrize(
    "settings",
    [
        {"probe_repeats": 1_000_000},
        {"combined_repeats": 1_000_000},
        {"probe_repeats": 1000, "tool_turns": 30, "context_window": 100_000},
    ],
)
def test_an_endless_trial_is_refused_at_once(live, settings):
    assert live(dry_run=True, **settings).refused("-repeats")
