"""The tables of speed in the docs, from the stored results."""

from benchmarks.tables import figures_table, stored
from cachebench.reports.markdown import markdown_table


def _speedup(speed: dict, part: str) -> float:
    return speed[f"reference_{part}"]["seconds"] / speed[part]["seconds"]


def table() -> str:
    speed = stored("speed")
    share = 100 * speed["share"]["ours"] / (speed["share"]["ours"] + speed["share"]["libraries"])
    few, many, report = speed["seeds_5"], speed["seeds_50"], speed["report"]

    def beside(part: str) -> str:
        ours, theirs = speed[part]["seconds"], speed[f"reference_{part}"]["seconds"]
        return f"{ours:.0f} s against {theirs:.0f} s: {_speedup(speed, part):.1f} times faster"

    long, before = (speed[part]["cpu_seconds"] for part in ("long_trace", "long_trace_before"))
    short_replay, long_replay = (speed[f"digest_{calls}"]["cpu_seconds"] for calls in (200, 2000))
    growth = f"{few['seconds']:.1f} to {many['seconds']:.1f} s; {few['megabytes']:.0f} to {many['megabytes']:.0f} MB"
    rows = [
        (
            "The cell over HTTP at 0.5 s latency, concurrency 20, from an empty Prefect home",
            beside("http"),
            "9 times",
            _speedup(speed, "http") >= 9,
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
        (
            "`trace` on 1,000 messages, in CPU time, against the first release",
            f"{long:.0f} s against {before:.0f} s: {before / long:.1f} times faster",
            "3 times",
            before / long >= 3,
        ),
        (
            "`trace --strategies digest` on 200 calls and on 2,000, in CPU time, from an empty Prefect home",
            f"{short_replay:.1f} s and {long_replay:.0f} s",
            "60 s, and 15 times at most",
            long_replay <= min(60, 15 * short_replay),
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
    shown = markdown_table(
        ["Work", "Measured", "Target"],
        [[work, seen, target + ("" if met else " (missed)")] for work, seen, target, met in rows],
    )
    return f"{shown}\n\nSingle runs on {speed['machine']}."


def proxy() -> str:
    speed = stored("proxy-speed")
    rows = []
    for name, latency in speed["latency"].items():
        streams, stall = speed["streams"].get(name), speed["stall"].get(name)
        rows.append(
            [
                name if name == "cliffcompaction" else f"`{name}`",
                f"{latency['added_median_ms']} ms, {latency['added_p90_ms']} ms",
                ", ".join(str(streams[f"at_{done}_percent_mb"]) for done in (20, 50, 90)) + " MB" if streams else "",
                f"{stall['large_call_ms']} ms" if stall else "",
                f"{stall['their_longest_ms']:.0f} ms" if stall else "",
            ]
        )
    headings = ["Proxy", "Added: median, 90th percentile", "Memory at 20, 50, 90% of the streams", "The large cut"]
    shown = figures_table([*headings, "Longest other call meanwhile"], rows)
    return f"{shown}\n\nOn {speed['cores']} {speed['machine']} cores, with Python {speed['python']}."


def headline() -> str:
    speed = stored("speed")
    return (
        f"One seed of twenty strategies on a 180,000-token conversation takes {speed['instant']['seconds']:.0f} s "
        f"offline on two cores. Over HTTP it is {_speedup(speed, 'http'):.1f} times faster than maf-cachebench 0.4.1."
    )
