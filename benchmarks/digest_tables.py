"""The tables of docs/evidence/strategies.md and the README's headline, from the stored results."""

import json
import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

from benchmarks.playing import MEASURES, MISLEADING
from benchmarks.sessions import HALVES, KINDS
from benchmarks.tables import figures_table, stored
from cachebench.english import listed

_NAMES = {"digest": "**`digest`**", "deep_truncation": "`deep_truncation`", "none": "no compaction"}
_MEANINGS = {"steps": "steps", "edits": "exact edits", "plan": "the open plan"}
_HEADINGS = ["Steps at risk", "Edits at risk", "Open plan", "Misleads", "Tokens", "Cost", "Overflows"]
_RESAMPLES = 2000
_WORST = 5


def _sessions(kind: str, half: str = "report") -> list[dict]:
    return [one for one in stored("strategies") if (one["kind"], one["half"]) == (kind, half)]


def totals(sessions: list[dict], part: str = "same_size") -> dict[str, Counter]:
    """Pool each row over the sessions. Its tokens and cost become shares of those without compaction."""
    rows: dict[str, Counter] = defaultdict(Counter)
    for one in sessions:
        for name, figures in ({"none": one["same_size"]["none"]} | one[part]).items():
            rows[name].update(figures)
    control = rows.pop("none", Counter())
    for row in rows.values():
        row.update(cost=row["usd"] / control["usd"], sent=row["tokens"] / control["tokens"])
        row.update(misleads=sum(row[kind] for kind in MISLEADING))
    return rows


def settings_rows() -> Iterator[tuple[str, dict, Counter]]:
    for key, row in totals(_sessions("coding"), "settings").items():
        name, settings = key.split("|")
        yield name, json.loads(settings), row


def kept_pct(row: Counter, measure: str, among: str = "_at_risk") -> float:
    lost = row[f"{measure}_lost"]
    return 100 - 100 * lost / max(row[measure + among], lost, 1)


def _figures(row: Counter) -> list[str]:
    kept = [
        f"{kept_pct(row, each):.0f}% of {row[f'{each}_at_risk']}" if row[f"{each}_at_risk"] else "" for each in MEASURES
    ]
    return [*kept, str(row["misleads"]), f"{row['sent']:.2f}", f"{row['cost']:.2f}", str(row["overflows"] or "")]


def sessions() -> str:
    def described(found: list[dict]) -> str:
        return f"{len(found)} ({sum(one['same_size']['none']['calls'] for one in found):,} calls)"

    rows = [[kind.capitalize(), *(described(_sessions(kind, half)) for half in HALVES)] for kind in KINDS]
    return figures_table(["Kind", *(f"`{half}` half" for half in HALVES)], rows)


def same_size() -> str:
    rows = [
        [kind.capitalize() * (name == "digest"), _NAMES.get(name, name), *_figures(row)]
        for kind in KINDS
        for name, row in totals(_sessions(kind)).items()
    ]
    return figures_table(["Kind", "Strategy", *_HEADINGS], rows)


def all_room() -> str:
    rows = [[_NAMES.get(name, name), *_figures(row)] for name, row in totals(_sessions("coding"), "all_room").items()]
    return figures_table(["Strategy", *_HEADINGS], rows)


def lead_in_steps() -> str:
    rows = [
        [kind.capitalize(), *(_lead(_sessions(kind, half)) for half in HALVES)] for kind in KINDS if _sessions(kind)
    ]
    return figures_table(["Kind", *(f"`{half}` half" for half in HALVES)], rows)


def _lead(found: list[dict]) -> str:
    """Digest's lead over the rival that lost fewest steps, with a 95% interval from resampling whole sessions."""
    rows = totals(found)
    best = min((name for name in rows if name != "digest"), key=lambda name: rows[name]["steps_lost"], default=None)
    if best is None:
        return ""
    pairs = [[Counter(one["same_size"][name]) for name in ("digest", best)] for one in found]
    gains = [(theirs["steps_lost"] - ours["steps_lost"], ours["steps_at_risk"]) for ours, theirs in pairs]

    def points(sample: list[tuple[int, int]]) -> float:
        return 100 * sum(gain for gain, _ in sample) / max(sum(at_risk for _, at_risk in sample), 1)

    draw = random.Random(0)
    resampled = sorted(points(draw.choices(gains, k=len(gains))) for _ in range(_RESAMPLES))
    interval = f" ({resampled[_RESAMPLES // 40]:+.0f} to {resampled[-_RESAMPLES // 40]:+.0f})" * (len(gains) > 1)
    return f"{points(gains):+.0f}{interval} over {_NAMES.get(best, best)}"


def across_settings() -> str:
    rows = [
        [
            _NAMES.get(name, name),
            ", ".join(f"{key} {value}" for key, value in settings.items()),
            f"{row['cost']:.2f}",
            *(f"{kept_pct(row, measure, ''):.1f}%" for measure in MEASURES),
            *(str(row[count] or "") for count in ("misleads", "overflows")),
        ]
        for name, settings, row in settings_rows()
    ]
    return figures_table(["Strategy", "Settings", "Cost", "Steps", "Edits", "Plan", "Misleads", "Overflows"], rows)


def worst_sessions() -> str:
    def behind(one: dict) -> int:
        lost = {name: row.get("steps_lost", 0) for name, row in one["same_size"].items() if name != "none"}
        return lost.pop("digest") - min(lost.values())

    worst = sorted((one for one in _sessions("coding") if behind(one) > 0), key=behind, reverse=True)[:_WORST]
    rows = [[f"`{one['name']}`", str(behind(one)), *_figures(totals([one])["digest"])[:-1]] for one in worst]
    return figures_table(["Session", "Steps behind the best rival", *_HEADINGS[:-1]], rows)


def _rivals_ahead(kinds: tuple[str, ...]) -> Iterator[str]:
    """Yield each measure and kind on which a rival of the same size lost fewer cases than Digest."""
    for kind in kinds:
        rows = totals(_sessions(kind))
        for measure in MEASURES if rows else ():
            best = min(rows, key=lambda name: rows[name][f"{measure}_lost"])
            if best != "digest":
                shares = f"{kept_pct(rows[best], measure):.0f}% against {kept_pct(rows['digest'], measure):.0f}%"
                yield f"{_NAMES.get(best, best)} at {_MEANINGS[measure]} in {kind} sessions ({shares})"
        if rows and (best := min(rows, key=lambda name: rows[name]["misleads"])) != "digest":
            cases = f"{rows[best]['misleads']} cases against {rows['digest']['misleads']}"
            yield f"{_NAMES.get(best, best)} at not misleading in {kind} sessions ({cases})"


def _cheaper_rival() -> str:
    """Name the cheapest rival on its own timing, if it costs less than Digest with its defaults.

    A rival may overflow as often as truncation does, since one unread result can be larger than the budget.
    """
    rows = totals(_sessions("coding"))
    ours, allowed = rows["digest"], rows["truncation"]["overflows"]
    rivals = ((name, row) for name, _, row in settings_rows() if name != "digest")
    fitting = [(row["cost"], name, row) for name, row in rivals if row["overflows"] <= allowed]
    cost, name, row = min(fitting, key=lambda rival: rival[0], default=(ours["cost"], "", ours))
    if cost >= ours["cost"]:
        return ""
    steps = f"{kept_pct(row, 'steps', ''):.0f}% of all steps against {kept_pct(ours, 'steps', ''):.0f}%"
    costs = f"{cost:.2f} against {ours['cost']:.2f}"
    return f" On its own timing, {_NAMES.get(name, name)} can be cheaper ({costs}), and then keeps {steps}."


def where_rivals_lead(kinds: tuple[str, ...] = KINDS) -> str:
    ahead = list(_rivals_ahead(kinds))
    same = f"A rival is ahead at the same size: {listed(ahead)}." if ahead else "No rival is ahead at the same size."
    return same + _cheaper_rival()


def speed() -> str:
    result = stored("digest-speed")
    rows = [[case, f"{cut['cpu_ms']:,.0f}", f"{cut['stall_ms']:,.0f}"] for case, cut in result["cuts"].items()]
    return (
        f"At {result['messages']:,} messages, a call through Agent Framework adds {result['never_cut_ms']:.1f} ms of "
        f"CPU before any cut, and {result['after_a_cut_ms']:.1f} ms after one (`python -m benchmarks.digest_speed`, "
        f"Python {result['python']}, {result['machine']}). These are the first calls after a restart, with a cut:\n\n"
    ) + figures_table(["History", "CPU, ms", "Longest stall of the event loop, ms"], rows)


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
    found = _sessions("coding")
    rows, support = totals(found), totals(_sessions("support"))
    ours = rows["digest"]

    def steps(rows: dict[str, Counter]) -> str:
        truncation = max(kept_pct(rows[name], "steps") for name in ("truncation", "deep_truncation"))
        shares = kept_pct(rows["digest"], "steps"), truncation, kept_pct(rows["masking"], "steps")
        return "{:.0f}%, against {:.0f}% for truncation and {:.0f}% for masking".format(*shares)

    return (
        f"On {len(found)} real coding sessions, replayed on the simulator with half the room, `digest` costs "
        f"{ours['cost']:.2f} of no compaction. Of the steps that its cuts put at risk, it leaves all that they need "
        f"in {steps(rows)} at the same cuts and sizes. In support chats that is {steps(support)}. "
        f"{where_rivals_lead(tuple(kind for kind in KINDS if 'generated' not in kind))} We rank our own work by our "
        "own scorer, and these sessions shaped the design. See [strategies](docs/evidence/strategies.md)."
    )
