"""The tables of docs/reference/digest.md and the README's headline, from the stored results."""

from itertools import pairwise

from benchmarks.tables import figures_table, stored
from cachebench.settings.strategies import built_in_specs

_HEADINGS = ["Cost", "Refetch", "Facts", "Passages", "Overflows", "Live turn lost"]
_WORST = 2


def _row(room: str, strategy: str) -> dict:
    return next(row for row in stored("strategies")["rooms"][room] if row["strategy"] == strategy)


def _figures(row: dict) -> list[str]:
    shares = [f"{row[name]:.1f}%" for name in ("facts_pct", "passages_pct")]
    counts = [str(row[name] or "") for name in ("overflows", "lost_live_turn")]
    return [f"{row['cost']:.2f}", f"{row['refetch_cost']:.2f}", *shares, *counts]


def _name(row: dict) -> str:
    if row["settings"]:
        return f"{row['strategy']} ({', '.join(f'{name} {value}' for name, value in row['settings'].items())})"
    return "**`digest`**" if row["strategy"] == "digest" else f"`{row['strategy']}`"


def _is_unpriced_digest(row: dict) -> bool:
    return row["strategy"] == "digest" and bool(row["settings"])


def _rivals(room: str) -> str:
    results, control = stored("strategies"), _figures(_row(room, "none"))
    rows = [row for row in results["rooms"][room] if not _is_unpriced_digest(row)]
    idle = [row for row in rows if row["strategy"] != "none" and _figures(row) == control]
    shown = sorted((row for row in rows if row not in idle), key=lambda row: (bool(row["overflows"]), row["cost"]))
    floor = ["The floor", f"{results['floor']:.2f}", *[""] * (len(_HEADINGS) - 1)]
    table = figures_table(["Strategy", *_HEADINGS], [floor, *([_name(row), *_figures(row)] for row in shown)])
    measured = {row["strategy"] for row in rows}
    missing = [f"`{name}`" for name, spec in built_in_specs().items() if not spec.baseline and name not in measured]
    notes = {"The same as `none`": list(map(_name, idle)), "Not in the stored results": missing}
    return table + "".join(f"\n\n{note}: {', '.join(names)}." for note, names in notes.items() if names)


def half_room() -> str:
    return _rivals("half")


def all_room() -> str:
    return _rivals("all")


def sessions() -> str:
    results = stored("strategies")
    calls, control = [one["calls"] for one in results["digest_by_session"]], _row("all", "none")
    return (
        f"The {len(calls)} reported sessions have {min(calls)} to {max(calls)} calls each, and cost "
        f"\\${results['control_usd']:.0f} in all without compaction. They need {control['facts_total']} facts and "
        f"{control['passages_total']} passages. Another {results['tuning']['sessions']} were used for tuning."
    )


def targets() -> str:
    truncation, tuning = _row("half", "truncation"), stored("strategies")["tuning"]["digest"]
    goals = [
        ("half", "Overflows", "overflows", "{:.0f}", "at most", 0),
        ("half", "Facts", "facts_pct", "{:.1f}%", "at least", 95),
        ("half", "Passages, against `truncation`", "passages_pct", "{:.1f}%", "at least", truncation["passages_pct"]),
        ("half", "Cost, against `truncation`", "cost", "{:.2f}", "at most", truncation["cost"]),
        ("all", "Overflows", "overflows", "{:.0f}", "at most", 0),
        ("all", "Facts", "facts_pct", "{:.1f}%", "at least", 98),
        ("all", "Passages", "passages_pct", "{:.1f}%", "at least", 90),
        ("all", "Cost", "cost", "{:.2f}", "at most", 0.88),
    ]
    rows = []
    for room, name, key, form, bound, goal in goals:
        value = _row(room, "digest")[key]
        is_met = value <= goal if bound == "at most" else value >= goal
        reported = form.format(value) + ("" if is_met else " (missed)")
        rows.append(
            [f"{room.title()}: {name}", f"{bound} {form.format(goal)}", reported, form.format(tuning[room][key])]
        )
    return figures_table(["Room and figure", "Target", "Reported sessions", "Tuning sessions"], rows)


def worst_sessions() -> str:
    """For each room, the sessions with the highest cost, the fewest facts and the fewest passages."""
    every, rows = stored("strategies")["digest_by_session"], []
    for room in ("half", "all"):
        ranked = [
            sorted(every, key=lambda one: sign * one[room][key])[:_WORST]
            for key, sign in (("cost", -1), ("facts_pct", 1), ("passages_pct", 1))
        ]
        for one in {one["file"]: one for worst in ranked for one in worst}.values():
            kept = ["{:.0f} of {}".format(*one[room][name]) for name in ("facts", "passages")]
            cuts = sum(count for name, count in one[room]["counters"].items() if name.startswith("cuts_"))
            rows.append([f"`{one['file']}`", room, str(one["calls"]), str(cuts), f"{one[room]['cost']:.2f}", *kept])
    return figures_table(["Session", "Room", "Calls", "Cuts", "Cost", "Facts", "Passages"], rows)


def keep_tokens() -> str:
    rows = filter(_is_unpriced_digest, stored("strategies")["rooms"]["all"])
    return figures_table(
        ["`keep_tokens`", *_HEADINGS[:4]], [[f"{row['settings']['keep_tokens']:,}", *_figures(row)[:4]] for row in rows]
    )


def speed() -> str:
    result = stored("digest-speed")
    uncut, cut = result["never_cut"], result["after_a_cut"]
    return (
        f"At {result['messages']:,} messages, a call adds a median of {uncut['median_ms']:.1f} ms of CPU before any "
        f"cut, and {cut['median_ms']:.1f} ms after one. The first call of a process, which counts every message, takes "
        f"{uncut['first_call_ms']:.0f} ms, and {cut['first_call_ms']:.0f} ms with a cut "
        f"(`python -m benchmarks.digest_speed`, Python {result['python']}, {result['machine']})."
    )


def local_model() -> str:
    result = stored("digest-local-model")
    calls = result["calls"]
    steps = [(before["input"], call) for before, call in pairwise(calls)]
    held = [call["cached"] >= before for before, call in steps if not call["cut"]]
    at_cuts = [call["cached"] for _, call in steps if call["cut"]]
    return (
        f"In {len(calls)} calls with a budget of {result['budget']:,} tokens, the largest prompt was "
        f"{max(call['input'] for call in calls):,}. The server read all of the previous prompt from its cache on "
        f"{sum(held)} of the {len(held)} later calls without a cut, and at most {max(at_cuts)} tokens on the "
        f"{len(at_cuts)} with one."
    )


def headline() -> str:
    whole, half, truncation = _row("all", "digest"), _row("half", "digest"), _row("half", "truncation")
    return (
        f"On {whole['sessions']} real sessions, replayed on the simulator, our own `digest` "
        f"costs {whole['cost']:.2f} of no compaction, and keeps {whole['facts_pct']:.0f}% of the facts and "
        f"{whole['passages_pct']:.0f}% of the passages that the agent went on to use. With half the room it costs "
        f"{half['cost']:.2f} and keeps {half['facts_pct']:.0f}% of the facts, against {truncation['cost']:.2f} and "
        f"{truncation['facts_pct']:.0f}% for truncation. "
        "See [the table of rivals](docs/reference/digest.md#against-its-rivals)."
    )
