"""Choose the winner, and decide whether the evidence supports it."""

from dataclasses import dataclass

from cachebench.analysis.ranking import Ranking
from cachebench.analysis.row import Row
from cachebench.analysis.statistics import CostRatio

LOWEST_USABLE_ACCURACY = 0.25


@dataclass(frozen=True)
class Decision:
    """`alternative` is the row that the winner must beat. `obstacle` says why there is no contest."""

    winner: Row | None = None
    alternative: Row | None = None
    ties: tuple[Row, ...] = ()
    supported: bool = False
    obstacle: str | None = None
    unbeaten: tuple[Row, ...] = ()


def decide(ranking: Ranking) -> Decision:
    control, candidates = ranking.control, ranking.candidates
    if obstacle := _obstacle(ranking):
        return Decision(obstacle=obstacle)
    assert control is not None
    if ranking.baseline_accuracy < LOWEST_USABLE_ACCURACY:
        return Decision(
            winner=None if control.disqualified else control,
            obstacle=f"even with nothing compacted the model scored {ranking.baseline_accuracy:.0%} on acc1, "
            "so this run cannot tell what a strategy forgets",
        )
    if not candidates:
        return Decision()
    winner, *rivals = candidates
    if any(_may_be_cheaper(ranking, row, winner) for row in rivals):
        return Decision(obstacle="the provider reported no cache reads, and the cheapest row depends on them")
    ties = tuple(row for row in rivals if not _beats(ranking, winner, row))
    # Where the control fits, it is what the user has; otherwise the winner must beat every rival.
    must_beat = [control] if any(row is control for row in rivals) else rivals
    unbeaten = [row for row in must_beat if any(row is tie for tie in ties)]
    priced = not any(row.diagnostics["NOCACHE"] for row in candidates)
    scored = winner is control or bool(winner.mean.facts_total)
    return Decision(
        winner=winner,
        alternative=next(iter(unbeaten or must_beat), None),
        ties=ties,
        supported=priced and scored and not unbeaten and len(winner.by_seed) > 1,
        unbeaten=tuple(unbeaten),
    )


def cost_ratio(ranking: Ranking, row: Row, reference: Row) -> CostRatio | None:
    figure = ranking.cost_figure
    return CostRatio.of(row.each(figure), reference.each(figure)) if ranking.paired else None


def cost_change(ranking: Ranking, row: Row, reference: Row) -> float | None:
    """Return `row`'s cost over `reference`'s, less one."""
    if ratio := cost_ratio(ranking, row, reference):
        return ratio.change
    return ranking.cost(row) / base - 1 if row.by_seed and (base := ranking.cost(reference)) else None


def _obstacle(ranking: Ranking) -> str | None:
    control = ranking.control
    if control is None:
        return "the control, `none`, has no result to compare with"
    if control.diagnostics["CLIPPED"]:
        return "the server cut the control's prompts short, so nothing was measured uncompacted"
    others = [row.mean.nofetch for row in ranking.rows if row is not control and row.mean.nofetch is not None]
    if others and (control.mean.nofetch or 0) > max(others):
        return "the control ran fewer lookups than every other row, so it had another conversation"
    return None


def _may_be_cheaper(ranking: Ranking, rival: Row, winner: Row) -> bool:
    """Without cache figures, a winner must also win at the low end of the range, if there is one."""
    if not rival.diagnostics["NOCACHE"]:
        return False
    unknown = rival.mean.seed_usd_low is None
    return unknown or ranking.standing(rival, "seed_usd_low") < ranking.standing(winner, "seed_usd_low")


def _beats(ranking: Ranking, winner: Row, rival: Row) -> bool:
    if ranking.paired:
        ratio = cost_ratio(ranking, winner, rival)
        return ratio is not None and ratio.is_cheaper(picked_from=len(ranking.candidates))
    spreads = [row.spread(ranking.cost_figure) for row in (winner, rival)]
    gap = -(cost_change(ranking, winner, rival) or 0)
    return gap > 0 and all(spread is not None and spread <= gap for spread in spreads)


def seeds_to_settle(ranking: Ranking, decision: Decision) -> int | None:
    """Return the seeds at which the winner would probably beat the rows that it must."""
    ratios = [cost_ratio(ranking, decision.winner, row) for row in decision.unbeaten if decision.winner]
    needs = [ratio and ratio.seeds_to_settle(picked_from=len(ranking.candidates)) for ratio in ratios]
    known = [need for need in needs if need]
    return max(known) if known and len(known) == len(needs) else None
