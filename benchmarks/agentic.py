"""Compare the agentic workload with real coding sessions: its shape, and how it ranks the strategies.

Usage: make bench-agentic SESSIONS=folder   (about 13 minutes on one core)
"""

import json
import logging
import sys
import tempfile
import time
import warnings
from pathlib import Path
from statistics import fmean, median, quantiles

from scipy.stats import spearmanr

import cachebench
from benchmarks.tables import RESULTS, figures_table, stored
from cachebench.prompts.tokens import get_tokenizer
from cachebench.run.tracing import Traces
from cachebench.settings.experiment import CONTROL, Experiment
from cachebench.settings.traces import TraceSettings
from cachebench.workloads.model import Workload
from cachebench.workloads.script_sizes import billed_steps, fixed_tokens, prompt_sizes
from cachebench.workloads.sources import source_for

CLIENTS = ("claude-code", "codex", "opencode")
# The framework's work on a call grows with the history, so the longest sessions would take hours.
CALLS = range(25, 66)
SESSIONS_RANKED = 12
# At this fill the messages take about 1.5 times the room beside the prefix, as they do in `_window`.
FILL = 1.33
PROVIDER = "sim:claude-opus-4-5"
SYNTHETIC = {"provider": PROVIDER, "context_window": 80_000, "fill": FILL}
SEEDS = 4
RECORD_WRITERS = ("tool_summary_anchored", "tool_and_user_summary_anchored")
SHAPE_HEADINGS = {
    "calls": ("Model calls in a session, median", ",.0f"),
    "calls_per_turn": ("Calls for each user turn, mean", ".1f"),
    "peak_tokens": ("Largest prompt in tokens, median", ",.0f"),
    "prefix_pct": ("Fixed prefix, % of that prompt, median", ".0f"),
    "early_pct": ("Share of the conversation that comes in the first quarter of calls, %, median", ".0f"),
    "arguments_pct": ("Share that is the arguments of calls, %, median", ".0f"),
    "result_tokens_median": ("Tool result in tokens, median", ",.0f"),
    "result_tokens_p90": ("Its 90th percentile", ",.0f"),
    "result_tokens_p99": ("Its 99th percentile", ",.0f"),
    "gap_seconds_median": ("Seconds between calls, median", ".1f"),
    "pauses_over_5_min_pct": ("Gaps over five minutes, %", ".1f"),
    "facts_per_call": ("Facts for each call", ".2f"),
    "passages_per_call": ("Passages for each call", ".2f"),
}


def shape_of(workloads: list[tuple[Workload, float]]) -> dict[str, float]:
    """Describe workloads, each with its token scale. Sizes are in billed tokens."""
    ours = get_tokenizer("estimator")
    steps = [(step, scale) for workload, scale in workloads for step in billed_steps(workload)]
    results = [scale * ours.count_tokens(text) for step, scale in steps for text in step.results]
    gaps = [step.gap for step, _ in steps if step.gap]
    sizes = [list(prompt_sizes(workload, ours)) for workload, _ in workloads]
    peaks = list(map(max, sizes))
    calls = [len(list(billed_steps(workload))) for workload, _ in workloads]
    each = [workload for workload, _ in workloads]
    fixed = [fixed_tokens(workload, ours) for workload in each]
    early = [own[len(own) // 4] - prefix for own, prefix in zip(sizes, fixed, strict=True)]
    arguments = [
        sum(ours.count_tokens(call.arguments) for step in billed_steps(one) for call in step.reply.calls)
        for one in each
    ]

    def conversation_pct(parts: list[int]) -> float:
        return median(100 * part / (peak - prefix) for part, peak, prefix in zip(parts, peaks, fixed, strict=True))

    return {
        "calls": median(calls),
        "calls_per_turn": sum(calls) / sum(len(workload.turns) for workload in each),
        "peak_tokens": median(scale * peak for (_, scale), peak in zip(workloads, peaks, strict=True)),
        "prefix_pct": median(100 * prefix / peak for prefix, peak in zip(fixed, peaks, strict=True)),
        "early_pct": conversation_pct(early),
        "arguments_pct": conversation_pct(arguments),
        "result_tokens_median": median(results),
        "result_tokens_p90": quantiles(results, n=10)[-1],
        "result_tokens_p99": quantiles(results, n=100)[-1],
        "gap_seconds_median": median(gaps),
        "pauses_over_5_min_pct": 100 * fmean(gap > 300 for gap in gaps),
        "facts_per_call": sum(not fact.fresh for workload in each for fact in workload.facts) / sum(calls),
        "passages_per_call": sum(not one.fresh for workload in each for one in workload.passages) / sum(calls),
    }


def real_sessions(folder: Path) -> list:
    """Return each file that holds one conversation, with its replay."""
    found = []
    for path in sorted(path for client in CLIENTS for path in (folder / client).glob("*.json*")):
        read = Traces.read([str(path)], Experiment(), TraceSettings(), given=(), warn=lambda _: None)
        found += [(path, replay) for replay in read.source.replays if len(read.source.replays) == 1]
    return found


def rows_of(path: Path | None, settings: dict) -> dict[str, dict]:
    logging.disable()
    warnings.simplefilter("ignore")
    settings = settings | {"strategies": "all"}
    results = cachebench.trace(path, **settings) if path else cachebench.benchmark(**settings)
    print(f"{path or settings['workload']}: {time.process_time():.0f} CPU s so far", flush=True)
    return {row["strategy"]: row for row in results.to_dict()["cells"][0]["rows"]}


def pooled(runs: list[dict[str, dict]]) -> dict[str, dict[str, float]]:
    """Return each strategy's cost against the control's and its share of the facts, where it finished."""
    figures = {}
    for name in runs[0]:
        done = [(run[name], run[CONTROL]) for run in runs if run[name]["seed_usd"] is not None]
        figures[name] = {
            "cost": fmean(row["seed_usd"] / control["seed_usd"] for row, control in done),
            "facts_pct": 100 * sum(row["facts_kept"] for row, _ in done) / sum(row["facts_total"] for row, _ in done),
        }
    return figures


def main(folder: Path, store: str) -> None:
    sessions = real_sessions(folder)
    usual = Experiment.parse({"workload": "agentic", "context_window": 120_000, "fill": 0.9})
    source = source_for(usual.cell_settings, 1.4)
    shapes = {
        "real": shape_of([(replay.workload, replay.token_scale) for _, replay in sessions]),
        "agentic": shape_of([(source.workload(seed), 1.4) for seed in range(1, 21)]),
    }
    print(json.dumps(shapes, indent=1), flush=True)
    short = [session for session in sessions if len(session[1].calls) in CALLS]
    ranked = [short[index * len(short) // SESSIONS_RANKED] for index in range(min(SESSIONS_RANKED, len(short)))]
    runs = {"real": [rows_of(path, {"context_window": _window(replay), "results": store}) for path, replay in ranked]}
    for kind in ("agentic", "planted"):
        runs[kind] = [rows_of(None, SYNTHETIC | _one_seed(kind, seed) | {"results": store}) for seed in range(SEEDS)]
    figures = {kind: pooled(each) for kind, each in runs.items()}
    correlations = {
        kind: {figure: _correlation(figures["real"], figures[kind], figure) for figure in ("cost", "facts_pct")}
        for kind in ("agentic", "planted")
    }
    print(json.dumps(correlations, indent=1))
    counts = {"sessions": len(sessions), "sessions_ranked": len(ranked)}
    result = {**counts, "shapes": shapes, "rank_correlation": correlations, "strategies": figures}
    (RESULTS / "agentic.json").write_text(json.dumps(result, indent=1) + "\n")


def shape_table() -> str:
    result = stored("agentic")
    rows = [
        [heading, *(format(result["shapes"][kind][key], form) for kind in ("real", "agentic"))]
        for key, (heading, form) in SHAPE_HEADINGS.items()
    ]
    return figures_table(["Measure", f"{result['sessions']} real sessions", "`agentic`, 20 seeds"], rows)


def correlation_table() -> str:
    result = stored("agentic")
    figures = result["strategies"]
    others = {name: row for name, row in figures["real"].items() if name not in RECORD_WRITERS}
    rows = [
        [
            f"`{kind}`",
            *(f"{r:.2f}" for r in (one["cost"], _correlation(others, figures[kind], "cost"), one["facts_pct"])),
        ]
        for kind, one in result["rank_correlation"].items()
    ]
    return figures_table(["Workload", "By cost", "By cost, without the two that write records", "By facts kept"], rows)


def strategies_table() -> str:
    figures = stored("agentic")["strategies"]
    kinds = ("real", "agentic")
    rows = [
        [
            f"`{name}`",
            *(f"{figures[kind][name]['cost']:.2f}" for kind in kinds),
            *(f"{figures[kind][name]['facts_pct']:.0f}%" for kind in kinds),
        ]
        for name in sorted(figures["real"], key=lambda name: figures["real"][name]["cost"])
    ]
    return figures_table(["Strategy", "Cost: real", "`agentic`", "Facts: real", "`agentic`"], rows)


def headline() -> str:
    result = stored("agentic")
    ours = result["rank_correlation"]["agentic"]
    return (
        f"The `agentic` workload ranks the strategies with a correlation of {ours['cost']:.2f} in cost and "
        f"{ours['facts_pct']:.2f} in facts to replays of {result['sessions_ranked']} real coding sessions."
    )


def _window(replay) -> int:
    return round(replay.prefix_tokens + (replay.peak_tokens - replay.prefix_tokens) / 1.5)


def _one_seed(kind: str, seed: int) -> dict:
    probes = {"probe_repeats": 1, "combined_repeats": 0} if kind == "planted" else {}
    return {"workload": kind, "repeats": 1, "seed_offset": seed, **probes}


def _correlation(real: dict, ours: dict, figure: str) -> float:
    columns = ([rows[name][figure] for name in real] for rows in (real, ours))
    return round(float(spearmanr(*columns).statistic), 3)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), sys.argv[2] if sys.argv[2:] else scratch)
