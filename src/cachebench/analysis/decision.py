"""Choose the winner, and decide whether the evidence supports it."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from cachebench.analysis.diagnostics import Diagnostic
from cachebench.analysis.ranking import Ranking
from cachebench.analysis.reasons import BELOW_THE_BAR, NOTHING_TO_GAIN, TUNABLE, Why
from cachebench.analysis.row import Row
from cachebench.analysis.statistics import ALPHA, Estimate

LOWEST_USABLE_ACCURACY = 0.25


class Obstacle(Enum):
    """Why the rows cannot be ranked at all."""

    NO_CONTROL = auto()
    CONTROL_CLIPPED = auto()
    CONTROL_SKIPPED_LOOKUPS = auto()
    CONTROL_CANNOT_ANSWER = auto()
    ORDER_NEEDS_CACHE_FIGURES = auto()


class Doubt(Enum):
    """Why the evidence does not support the winner."""

    BILL_DIFFERS = auto()
    SIMULATED_SUMMARIES = auto()
    MISLEADS = auto()
    COSTS_UNKNOWN = auto()
    ONE_SEED = auto()
    NO_FACTS = auto()
    RIVAL_UNFINISHED = auto()
    MAY_BE_BELOW_BAR = auto()
    GAP_IS_NOISE = auto()


@dataclass(frozen=True)
class Decision:
    """Which row wins, and what doubts remain.

    `alternative` is the row that the winner must beat, and `ties` those that it does not clearly beat.

    `runner_up` is the second cheapest eligible row. If the winner rests on summaries that the simulator wrote,
    `without_summaries` is the cheapest eligible row that does not.

    `unfinished` rows look cheaper than the winner, and lack only seeds. `seeds_to_settle` is the count that
    would probably remove the doubts that noise causes. `winner_with_refetches` is set if another row would
    win once the estimated cost of fetching lost content is added. If the winner may be below the bar,
    `safe_choice` is the cheapest row that is clearly above it.
    """

    winner: Row | None = None
    obstacle: Obstacle | None = None
    alternative: Row | None = None
    ties: tuple[Row, ...] = ()
    doubts: tuple[Doubt, ...] = ()
    unfinished: tuple[Row, ...] = ()
    safe_choice: Row | None = None
    seeds_to_settle: int | None = None
    winner_with_refetches: Row | None = None
    runner_up: Row | None = None
    without_summaries: Row | None = None

    @property
    def supported(self) -> bool:
        return self.winner is not None and self.obstacle is None and not self.doubts


def decide(ranking: Ranking) -> Decision:
    if obstacle := _obstacle(ranking):
        stay = obstacle is Obstacle.CONTROL_CANNOT_ANSWER and ranking.eligibility.control_fits
        return Decision(winner=ranking.control if stay else None, obstacle=obstacle)
    lacking_seeds = [row for row in ranking.rows if _lacks_only_seeds(ranking, row)]
    if not ranking.candidates:
        return Decision(unfinished=tuple(lacking_seeds))
    winner, *rivals = ranking.candidates
    ties = tuple(row for row in rivals if not _beats(ranking, winner, row))
    # Where the control fits, it is what the user has; otherwise the winner must beat every rival.
    must_beat = [row for row in rivals if row.is_control] or rivals
    unbeaten = [row for row in must_beat if row in ties]
    alternative = next(iter(unbeaten or must_beat), None)
    unfinished = tuple(row for row in lacking_seeds if row.standing < winner.standing)
    unsafe = _unsafe_margins(ranking, winner)
    safe = (row for row in rivals if len(row.by_seed) > 1 and not _unsafe_margins(ranking, row))
    one_seed = min(len(row.by_seed) for row in (winner, alternative or winner)) < 2
    simulated = ranking.rests_on_simulated_summaries
    doubts = {
        Doubt.BILL_DIFFERS: ranking.bill_check and not ranking.bill_check.passed,
        Doubt.SIMULATED_SUMMARIES: simulated(winner),
        Doubt.MISLEADS: ranking.eligibility.misleads(winner),
        Doubt.COSTS_UNKNOWN: any(row.cost_is_upper_bound for row in ranking.candidates),
        Doubt.ONE_SEED: one_seed,
        Doubt.NO_FACTS: not (winner.is_control or winner.mean.facts_total or winner.mean.passages_total),
        Doubt.RIVAL_UNFINISHED: unfinished,
        Doubt.MAY_BE_BELOW_BAR: unsafe,
        Doubt.GAP_IS_NOISE: unbeaten and not one_seed,
    }
    with_refetches = min(ranking.candidates, key=lambda row: row.standing + (row.mean.refetch_usd or 0))
    return Decision(
        winner=winner,
        alternative=alternative,
        ties=ties,
        doubts=tuple(doubt for doubt, holds in doubts.items() if holds),
        unfinished=unfinished,
        safe_choice=next(safe, None) if unsafe else None,
        seeds_to_settle=_seeds_to_settle(ranking, winner, unbeaten, unsafe),
        winner_with_refetches=None if with_refetches is winner else with_refetches,
        runner_up=next(iter(rivals), None),
        without_summaries=next((row for row in rivals if not simulated(row)), None) if simulated(winner) else None,
    )


def nearest_miss(ranking: Ranking) -> Row | None:
    """Return the strategy that is closest to being eligible, of those that acted and have figures."""
    misses = [
        row
        for row in ranking.rows
        if row.reasons and row.by_seed and not (row.is_control or row.idle or row.whys & NOTHING_TO_GAIN)
    ]
    return min(misses, key=lambda row: (bool(row.whys - TUNABLE), _distance(ranking, row), row.standing), default=None)


def _lacks_only_seeds(ranking: Ranking, row: Row) -> bool:
    """Recordings differ, so a row that is below the bar on some may clear it once it has been run on the rest."""
    if row.reasons and not ranking.seeds_are_alike and ranking.missing_seeds(row):
        return row.whys <= {Why.TOO_FEW_SEEDS, *BELOW_THE_BAR}
    return row.whys == {Why.TOO_FEW_SEEDS}


def _distance(ranking: Ranking, row: Row) -> float:
    """Add up the shares by which the row misses each bar, and by which its largest prompt is over the window."""
    under = sum(1 - reason.value / reason.limit for reason in row.reasons if reason.why in BELOW_THE_BAR)
    peak = max(row.each("tokens_peak").values(), default=0)
    unscored = 1 - len(row.by_seed) / len(row.results)
    return under + (max(peak / ranking.cell.context_window - 1, 0) + unscored if row.disqualified else 0)


def _obstacle(ranking: Ranking) -> Obstacle | None:
    control = ranking.control
    if control is None:
        return Obstacle.NO_CONTROL
    if control.diagnostics[Diagnostic.PROMPTS_CLIPPED]:
        return Obstacle.CONTROL_CLIPPED
    others = [row.mean.nofetch for row in ranking.rows if row is not control and row.mean.nofetch is not None]
    if others and (control.mean.nofetch or 0) > max(others):
        return Obstacle.CONTROL_SKIPPED_LOOKUPS
    if ranking.eligibility.control_accuracy < LOWEST_USABLE_ACCURACY:
        return Obstacle.CONTROL_CANNOT_ANSWER
    if any(_may_be_cheaper(ranking, rival, ranking.candidates[0]) for rival in ranking.candidates[1:]):
        return Obstacle.ORDER_NEEDS_CACHE_FIGURES
    return None


def _unsafe_margins(ranking: Ranking, row: Row) -> list[Estimate]:
    """Return the parts of the bar that the row clears on average, but that the noise could put it under."""
    margins = [] if row.is_control else ranking.eligibility.margins(row).values()
    return [margin for margin in margins if margin.count > 1 and not margin.is_negative(ALPHA)]


def _may_be_cheaper(ranking: Ranking, rival: Row, winner: Row) -> bool:
    """Without cache figures, a winner must also win at the low end of the range, if there is one."""
    if not rival.cost_is_upper_bound:
        return False
    unknown = rival.mean.seed_usd_low is None
    return unknown or ranking.standing(rival, "seed_usd_low") < ranking.standing(winner, "seed_usd_low")


def _beats(ranking: Ranking, winner: Row, rival: Row) -> bool:
    if ranking.paired:
        gaps = list(_gaps(ranking, winner, rival))
        return bool(gaps) and all(gap.is_negative(_cost_alpha(ranking)) for gap in gaps)
    return winner.leads_beyond_spreads(rival, ranking.cost_figure)


def _gaps(ranking: Ranking, winner: Row, rival: Row) -> Iterator[Estimate]:
    """Where conversations differ in size, a saving must show in the total bill as well as in a typical one."""
    if ratios := ranking.cost_ratios(winner, rival):
        typical, total = ratios
        yield typical.log
        if not ranking.seeds_are_alike:
            yield total.log


def _cost_alpha(ranking: Ranking) -> float:
    """Share ALPHA among the candidates, since the winner was picked as the best of them (Bonferroni)."""
    return ALPHA / max(len(ranking.candidates), 2)


def _seeds_to_settle(ranking: Ranking, winner: Row, unbeaten: list[Row], unsafe: list[Estimate]) -> int | None:
    alpha = _cost_alpha(ranking)
    gaps = [gap for rival in unbeaten for gap in _gaps(ranking, winner, rival) if not gap.is_negative(alpha)]
    needs = [*(gap.seeds_to_settle(alpha) for gap in gaps), *(margin.seeds_to_settle(ALPHA) for margin in unsafe)]
    known = [need for need in needs if need]
    return max(known) if known and len(known) == len(needs) else None
