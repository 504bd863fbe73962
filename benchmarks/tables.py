"""Turn the stored benchmark results into the tables that the docs show."""

import json
from pathlib import Path
from statistics import median

from cachebench.reports.markdown import markdown_table

RESULTS = Path(__file__).parent / "results"
TARGETS = {"seed_usd": 7, "seed_hit_pct": 2, "facts_kept": 4, "dq": 19}


def stored(name: str):
    return json.loads((RESULTS / f"{name}.json").read_text())


def _table(headings, rows) -> str:
    return markdown_table(headings, rows, right=range(1, len(headings)))


def _error(row: dict, figure: str) -> float:
    ours, theirs = row["simulated"][figure], row["published"][figure]
    if ours is None:
        return float("inf")
    return 100 * (ours / theirs - 1) if figure == "seed_usd" else ours - theirs


def _medians(cell: dict) -> dict[str, float]:
    agree = sum(bool(row["simulated"]["dq_pct"]) == bool(row["published"]["dq_pct"]) for row in cell["rows"])
    errors = {figure: median(abs(_error(row, figure)) for row in cell["rows"]) for figure in list(TARGETS)[:3]}
    return errors | {"dq": agree}


def _grid() -> list[dict]:
    return [cell for cell in stored("fidelity") if len(cell["rows"]) == 20]


def fidelity_summary() -> str:
    lines = {
        "seed_usd": ("Median error of `seed$`", "{:.1f}%", "7% or less"),
        "seed_hit_pct": ("Median error of `seed hit%`", "{:.1f} points", "2 or less"),
        "facts_kept": ("Median error of facts kept", "{:.1f}", "4 or less"),
        "dq": ("Disqualification agrees", "{} of 20", "19 or more"),
    }

    def shown(figure: str, value: float) -> str:
        met = value >= TARGETS[figure] if figure == "dq" else value <= TARGETS[figure]
        return lines[figure][1].format(value) + ("" if met else " (missed)")

    rows = [
        [name, *(shown(figure, _medians(cell)[figure]) for cell in _grid()), target]
        for figure, (name, _, target) in lines.items()
    ]
    return _table(["Over 20 strategies", *(f"Fill {cell['fill']}" for cell in _grid()), "Target"], rows)


def fidelity_verdicts() -> str:
    rows = []
    for cell in stored("fidelity"):
        verdict, by_name = cell["verdict"], {row["strategy"]: row for row in cell["rows"]}
        winner = by_name.get(verdict["strategy"])
        changes = [
            f"{winner[side]['seed_usd'] / by_name['none'][side]['seed_usd'] - 1:+.0%}" if winner else ""
            for side in ("simulated", "published")
        ]
        supported = "" if winner is None else "yes" if verdict["supported"] else "no"
        rows.append(
            [
                f"{cell['model']}, fill {cell['fill']}",
                f"`{verdict['strategy']}`" if winner else "no row qualifies",
                supported,
                *changes,
            ]
        )
    return _table(["Cell", "Simulated verdict", "Supported", "Cost against `none`", "Same row, published"], rows)


def fidelity_rows() -> str:
    def pair(row: dict, figure: str, pattern: str) -> str:
        ours = row["simulated"][figure]
        return f"{'-' if ours is None else format(ours, pattern)} / {row['published'][figure]:{pattern}}"

    blocks = []
    for cell in stored("fidelity"):
        rows = [
            [
                f"`{row['strategy']}`",
                pair(row, "seed_usd", ".4f"),
                "overflowed" if row["simulated"]["seed_usd"] is None else f"{_error(row, 'seed_usd'):+.0f}%",
                f"{row['published']['seed_spread_pct']:.0f}%",
                pair(row, "seed_hit_pct", ".1f"),
                pair(row, "facts_kept", ".0f"),
                pair(row, "dq_pct", ".0f"),
            ]
            for row in sorted(cell["rows"], key=lambda row: -abs(_error(row, "seed_usd")))
        ]
        headings = ["Strategy", "`seed$`", "Error", "Published spread", "`seed hit%`", "Facts", "DQ %"]
        blocks += [f"### {cell['model']}, fill {cell['fill']}", _table(headings, rows)]
    return "\n\n".join(blocks)


def _speedup(speed: dict, part: str) -> float:
    return speed[f"reference_{part}"]["seconds"] / speed[part]["seconds"]


def speed_table() -> str:
    speed = stored("speed")
    share = 100 * speed["share"]["ours"] / (speed["share"]["ours"] + speed["share"]["libraries"])
    few, many, report = speed["seeds_5"], speed["seeds_50"], speed["report"]

    def beside(part: str) -> str:
        ours, theirs = speed[part]["seconds"], speed[f"reference_{part}"]["seconds"]
        return f"{ours:.0f} s against {theirs:.0f} s: {_speedup(speed, part):.1f} times faster"

    growth = f"{few['seconds']:.1f} to {many['seconds']:.1f} s; {few['megabytes']:.0f} to {many['megabytes']:.0f} MB"
    rows = [
        (
            "The cell over HTTP at 0.5 s latency, concurrency 20, Prefect's start included",
            beside("http"),
            "8 times",
            _speedup(speed, "http") >= 8,
        ),
        (
            "The cell on `sim` with `--no-prefect`, against an instant server",
            beside("instant"),
            "3 times",
            _speedup(speed, "instant") >= 3,
        ),
        (
            "Our code's share of a trial's CPU, simulator and tokenizer aside",
            f"{share:.1f}%",
            "10% or less",
            share <= 10,
        ),
        ("`cachebench --help`", f"{speed['help']['seconds']:.2f} s", "0.5 s", speed["help"]["seconds"] <= 0.5),
        (
            f"`report` on 10,000 records ({report['file_megabytes']} MB)",
            f"{report['seconds']:.1f} s, {report['megabytes']:.0f} MB",
            "5 s, 500 MB",
            report["seconds"] <= 5 and report["megabytes"] <= 500,
        ),
        (
            "From 5 seeds to 50",
            growth,
            "time linear, memory flat",
            many["seconds"] <= 11 * few["seconds"] and many["megabytes"] <= 1.25 * few["megabytes"],
        ),
    ]
    table = markdown_table(
        ["Work", "Measured", "Target"],
        [[work, seen, target + ("" if met else " (missed)")] for work, seen, target, met in rows],
    )
    return f"{table}\n\nSingle runs on {speed['machine']}."


def headlines() -> str:
    medians, speed = [_medians(cell) for cell in _grid()], stored("speed")

    def span(figure: str) -> str:
        return "{:.1f} to {:.1f}".format(*(pick(one[figure] for one in medians) for pick in (min, max)))

    worst = max(
        abs(_error(row, "seed_usd")) for cell in _grid() for row in cell["rows"] if row["simulated"]["seed_usd"]
    )
    return (
        f"- **Forecast.** Against 60 published rows from a real model, the simulator's median error at each fill is "
        f"{span('seed_usd')}% on cost, {span('seed_hit_pct')} points on hit rate and {span('facts_kept')} of 53 facts. "
        f"The worst row is off by {worst:.0f}% on cost. See [fidelity](docs/fidelity.md).\n"
        "- **Speed.** One seed of twenty strategies on a 180,000-token conversation takes "
        f"{speed['instant']['seconds']:.0f} s offline, on two cores without Prefect. "
        "Over HTTP at 0.5 s latency it is "
        f"{_speedup(speed, 'http'):.1f} times faster than maf-cachebench 0.4.1, after Prefect's first start. "
        "See [speed](docs/speed.md)."
    )


def local_model() -> str:
    result = stored("local-model")
    calls = result["calls"]
    gaps = [call["cached"] - call["reusable"] for call in calls]
    first = [
        [call for call in calls if (call["strategy"], call["seed"]) == (name, 1)] for name in ("none", "sliding_window")
    ]
    rows = [
        [str(pair[0]["turn"]), *(str(call[key]) for call in pair for key in ("input", "reusable", "cached"))]
        for pair in zip(*first, strict=True)
    ]
    headings = ["Turn", "`none`: input", "reusable", "cached", "`sliding_window`: input", "reusable", "cached"]
    return (
        f"```text\n{result['table'].strip()}\n```\n\n{_table(headings, rows)}\n\n"
        f"That is seed 1; turns from 7 are probes. Over all {len(calls)} calls, the server's count was between "
        f"{min(gaps):+d} and {max(gaps):+d} tokens from ours, with a median of {median(gaps):+.0f}."
    )


def demo() -> str:
    lines = (RESULTS / "demo.txt").read_text().partition("\nNext:")[0].splitlines()
    left_out = ("token_budget", "anchored_", "context_window_", "selective", "tool_result", "user_summary", "USD per")
    return "```text\n" + "\n".join(line for line in lines if not line.startswith(left_out)) + "\n```"
