"""Every kind of printed command is run as a shell would read it."""

import re
import shlex
import subprocess

import pytest

import cachebench
from cachebench.command_lines import as_flags
from cachebench.reports.commands import measure_again
from cachebench.reports.layout import wrapped_command
from cachebench.reports.reading import read_report
from cachebench.settings.prices import Reading
from tests.made_records import cell, judge, row, write
from tests.support import PRICES, ROOT, SHORT, records, run_cell

LOSSY = {"strategies": "truncation", "min_correctness": 0.1, **SHORT}


@pytest.fixture
def run(cli):
    def as_printed(command, *more):
        program, *words = shlex.split(command)
        assert program == "cachebench"
        runs_trials = words[0] != "explain"
        result = cli(*words, *more, *["--no-prefect"] * runs_trials, "--format", "json")
        assert result.code == 0, result.err
        return result

    return as_printed


def command_to_measure_again(location):
    (report,) = read_report([location], Reading(), print).cells
    return measure_again(report)


def test_the_confirmation_of_a_forecast_gives_the_same_verdict_under_the_same_bar(run, serve):
    forecast = run_cell(**LOSSY).cell["verdict"]
    serve(disguised=True)
    flags = [f"--{name.replace('_', '-')}={price}" for name, price in PRICES.items()]
    confirmed = run(forecast["next_command"].replace("PROVIDER:MODEL", "openai:m"), *flags).cell
    assert (confirmed["evidence"], confirmed["min_correctness"]) == ("live", 0.1)
    assert confirmed["verdict"]["strategy"] == forecast["strategy"] == "truncation"


def test_a_replays_winner_is_priced_and_then_confirmed_on_a_generated_conversation(cli, run, serve):
    too_small = {"context_window": 2600, "min_correctness": 0.1}
    with pytest.warns(UserWarning, match="no tool schemas"):
        cachebench.trace(ROOT / "examples/support-chat.json", strategies="digest", results="t", **too_small)
    command = cachebench.read_results("t").to_dict()["cells"][0]["verdict"]["next_command"]
    server = serve(disguised=True)
    command = shlex.join([*shlex.split(command), *as_flags(PRICES | {"repeats": 1, "probe_repeats": 1})])
    command = command.replace("PROVIDER:MODEL", "openai:m")
    (cap,) = re.findall(r"put (--max-spend \S+) in place of --dry-run", cli(*shlex.split(command)[1:]).words)
    assert server.seen == []
    confirmed = run(command.replace("--dry-run", cap)).cell
    assert (confirmed["evidence"], confirmed["min_correctness"]) == ("live", 0.1)
    assert confirmed["verdict"]["strategy"] == "digest"


@pytest.mark.parametrize(
    ("budget", "peak", "generated_budget", "tokens"),
    [
        (30_000, 90_000, 30_000, 90_000),
        (10_000, 33_000, 16_000, 52_800),
        (20_000, 150_000, 20_000, 80_000),
        (100_000, 400_000, 100_000, 160_000),
    ],
    ids=["as recorded", "the smallest budget", "the generator's limit", "the model's window"],
)
def test_a_confirming_run_outgrows_its_budget_as_the_recordings_did(budget, peak, generated_budget, tokens):
    workload = {"kind": "trace", "mostly_tool_calls": False, "peak_tokens": peak}
    recorded = cell(fill=None, context_window=200_000, workload=workload, settings={"budget": budget})
    result = judge(row("none", 1, 1, cell=recorded), row("digest", 0.5, 0.5, cell=recorded))
    flags = dict(re.findall(r"--(\S+) ([\d.]+)", result.cell["verdict"]["next_command"]))
    assert int(flags["budget"]) == generated_budget
    assert int(flags["context-window"]) * float(flags["fill"]) == pytest.approx(tokens, rel=0.01)


def test_measuring_more_seeds_finishes_under_its_cap_and_buys_only_what_is_missing(run, serve):
    serve(disguised=True)
    first = run_cell("openai:m", **LOSSY, **PRICES, seed_offset=4, results="my results").cell
    more = run(first["verdict"]["next_command"]).cell
    assert (more["id"], more["verdict"]["strategy"]) == (first["id"], "truncation")
    assert sorted(one.seed for one in records("my results", strategy="none")) == [5, 6, 7]


def test_measuring_again_really_measures_and_gives_the_same_cell(run):
    first = run_cell(**LOSSY, min_passages_pct=5, sim_cache_lifetime=100).cell
    again = run(command_to_measure_again("results"), "--results", "results").cell
    assert len(records()) == 4
    same = ("id", "min_correctness", "min_passages_pct")
    assert [again[key] for key in same] == [first[key] for key in same]


def test_a_replay_is_measured_again_as_the_same_cell(run):
    chat = ROOT / "examples/support-chat.json"
    with pytest.warns(UserWarning, match="no tool schemas"):
        first = cachebench.trace(chat, strategies="sliding_window", min_correctness=0.2, results="results")
    again = run(command_to_measure_again("results")).cell
    assert [(one["strategy"], one["seed_usd"]) for one in again["rows"]] == [
        (one.strategy, one.seed_usd) for one in first.tables[0].rows
    ]
    assert again["verdict"]["strategy"] == first.tables[0].recommended


def test_the_sweep_for_a_nearest_miss_runs(run):
    verdict = run_cell(strategies="sliding_window", **SHORT).cell["verdict"]
    assert (verdict["strategy"], verdict["nearest_miss"]) == (None, "sliding_window")
    tried = run(verdict["next_command"], "--repeats", 1, "--check-repeats", 0).data["candidates"]
    assert len({one["settings"] for one in tried if "--keep-last-groups" in one["settings"]}) > 1


def test_the_run_with_a_worse_summarizer_runs(run):
    first = run_cell(strategies="tool_summary_anchored", min_correctness=0.1, fill=1.1, tool_turns=3)
    worse = run(first.cell["verdict"]["worse_summarizer_command"])
    assert worse.rows["tool_summary_anchored"]["facts_kept"] < first.rows["tool_summary_anchored"]["facts_kept"]


def test_explain_finds_its_cell_among_several_files_at_the_tables_prices(run):
    traces = {"kind": "trace"}
    write("a b.jsonl", *row("none", 2, 2, cell=cell(workload=traces)), *row("x", 1, 1, cell=cell(workload=traces)))
    other = cell(id="other", workload=traces, settings={"keep_last_groups": 2})
    write("-c.jsonl", *row("none", 4, 4, cell=other), *row("x", 3, 3, cell=other))
    for one in cachebench.read_results("a b.jsonl", "-c.jsonl", price_input=10, price_cached=1).to_dict()["cells"]:
        explained = run(one["verdict"]["next_command"]).data
        assert (explained["cell"], explained["run_usd"]) == (one["id"], pytest.approx(one["rows"][0]["run_usd"]))


def test_a_wrapped_command_reaches_the_program_unchanged():
    prompt = {"user_summary_prompt": "Keep the user's $HOME `ids`, " * 6, "temperature": 0.5}
    settings = {"cell": cell(settings=prompt)}
    command = judge(row("none", 1, **settings), row("x", 0.5, **settings)).cell["verdict"]["next_command"]
    lines = wrapped_command(command, 40)
    script = "\n".join(['cachebench() { printf "%s\\n" "$@"; }', *lines])
    assert len(lines) > 3
    assert subprocess.check_output(["sh", "-c", script], text=True).splitlines() == shlex.split(command)[1:]
