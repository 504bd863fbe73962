"""The tables of docs/evidence/fidelity.md, from the stored results."""

from statistics import median

from benchmarks.tables import figures_table, stored

TARGETS = {"seed_usd": 7, "seed_hit_pct": 2, "facts_kept": 4, "dq": 19}
CONTENDER_TARGET_PCT = 10
PUBLISHED_SEEDS = 5
SIDES = ("simulated", "published")
FACTS_TO_WIN = 0.9 * 53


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


def summary() -> str:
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
    return figures_table(["Over 20 strategies", *(f"Fill {cell['fill']}" for cell in _grid()), "Target"], rows)


def verdicts() -> str:
    rows = []
    for cell in stored("fidelity"):
        verdict, by_name = cell["verdict"], {row["strategy"]: row for row in cell["rows"]}
        winner = by_name.get(verdict["strategy"])
        changes = [
            f"{winner[side]['seed_usd'] / by_name['none'][side]['seed_usd'] - 1:+.0%}" if winner else ""
            for side in SIDES
        ]
        supported = "" if winner is None else "yes" if verdict["supported"] else "no"
        rows.append(
            [
                _name(cell),
                f"`{verdict['strategy']}`" if winner else "no row qualifies",
                supported,
                *changes,
                f"`{fallback}`" if (fallback := verdict.get("without_summaries")) else "-",
            ]
        )
    headings = ["Cell", "Simulated verdict", "Supported", "Cost against `none`", "Same row, published"]
    return figures_table([*headings, "Best without summaries"], rows)


def every_row() -> str:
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
        blocks += [f"### {_name(cell)}", figures_table(headings, rows)]
    return "\n\n".join(blocks)


def _name(cell: dict) -> str:
    return f"{cell['model']}, fill {cell['fill']}"


def _contenders() -> list[tuple[dict, dict]]:
    """Return the rows that could win: simulated or published, they fit on every seed and keep the facts."""

    def could_win(figures: dict) -> bool:
        return not figures["dq_pct"] and figures["facts_kept"] >= FACTS_TO_WIN

    cells = stored("fidelity")
    return [(cell, row) for cell in cells for row in cell["rows"] if any(could_win(row[side]) for side in SIDES)]


def _contender_errors() -> list[float]:
    return [abs(_error(row, "seed_usd")) for _, row in _contenders()]


def contenders() -> str:
    errors = _contender_errors()
    missed = [(cell, row) for cell, row in _contenders() if abs(_error(row, "seed_usd")) > CONTENDER_TARGET_PCT]
    lines = []
    for cell, row in sorted(missed, key=lambda pair: -abs(_error(pair[1], "seed_usd"))):
        ours, theirs = row["simulated"], row["published"]
        typical = theirs["seed_usd"] / (1 + theirs["seed_spread_pct"] / 100 / PUBLISHED_SEEDS)
        lines.append(
            [
                f"`{row['strategy']}`, {_name(cell)}",
                f"{ours['seed_usd']:.4f} / {theirs['seed_usd']:.4f}",
                f"{_error(row, 'seed_usd'):+.0f}%",
                f"{theirs['seed_spread_pct']:.0f}%",
                f"{ours['seed_usd'] / typical - 1:+.0%}",
            ]
        )
    headings = ["Row", "`seed$`", "Error", "Published spread", "Error without its dearest seed, estimated"]
    return (
        f"Of the {len(errors)} rows that could win, the median error on cost is {median(errors):.1f}%. "
        f"{len(errors) - len(missed)} are within the target of {CONTENDER_TARGET_PCT}%, and these miss it:\n\n"
        + figures_table(headings, lines)
    )


def headline() -> str:
    medians, errors = [_medians(cell) for cell in _grid()], _contender_errors()

    def span(figure: str) -> str:
        return "{:.1f} to {:.1f}".format(*(pick(one[figure] for one in medians) for pick in (min, max)))

    return (
        f"Against {sum(len(cell['rows']) for cell in _grid())} published rows from a real model, the median error is "
        f"{span('seed_usd')}% on cost and {span('facts_kept')} of 53 facts, by fill. On the rows that could win it is "
        f"{median(errors):.1f}% at the median, and {max(errors):.0f}% at worst."
    )
