"""Put a decision into words that a person can act on."""

from collections.abc import Iterator
from dataclasses import dataclass

from cachebench.analysis.decision import Doubt, Obstacle, nearest_miss
from cachebench.analysis.reasons import NOTHING_TO_GAIN
from cachebench.analysis.report import CellReport
from cachebench.analysis.row import Row
from cachebench.analysis.statistics import MOST_SEEDS
from cachebench.english import counted
from cachebench.reports.caveats import caveats_of, cell_caveats
from cachebench.reports.commands import (
    ANY_PROVIDER,
    NextStep,
    next_step,
    sweeps_for,
    usd_for_seeds,
    with_worse_summarizer,
)
from cachebench.reports.reasons import reasons_of
from cachebench.reports.wording import listed, name_of, usd
from cachebench.settings.base import flag

_MOST_NAMED = 3
# An interval that allows a bill ten times as large says nothing.
_USELESS_INTERVAL = 9
_NEXT_STEPS = {
    "confirm": f"Next, confirm it on your own model, named in place of {ANY_PROVIDER}:",
    "confirm_on_stand_in": f"Next, price a run on your own model, named in place of {ANY_PROVIDER}. It confirms "
    "this on a generated conversation, since recordings cannot be run live:",
    "measure_more": "Next, measure more seeds:",
    "sweep": "Next, sweep its settings on the simulator:",
    "explain": "Next, see one trial call by call:",
}
_OBSTACLES = {
    Obstacle.NO_CONTROL: "the control, none, has no result to compare with",
    Obstacle.CONTROL_CLIPPED: "the server cut the control's prompts short, so nothing was measured uncompacted",
    Obstacle.CONTROL_SKIPPED_LOOKUPS: "the control ran fewer lookups than every other row, so it had another "
    "conversation",
    Obstacle.CONTROL_CANNOT_ANSWER: "even with nothing compacted the model scored {accuracy:.0%} on acc1, so this "
    "run cannot tell what a strategy forgets",
    Obstacle.ORDER_NEEDS_CACHE_FIGURES: "the provider reported no cache reads, and the cheapest row depends on them",
}


@dataclass(frozen=True)
class Verdict:
    """`finding` is the result, and `support` how sure it is. `caveats` are what to know before acting on it."""

    headline: str
    finding: str
    support: str
    caveats: list[str]
    next_step: NextStep | None
    worse_summarizer_command: str | None

    @property
    def paragraph(self) -> str:
        return " ".join(filter(None, (self.finding, self.support, *self.caveats)))

    @property
    def after_headline(self) -> str:
        """The finding, for a page that has shown the headline already."""
        rest = self.finding.removeprefix(self.headline).lstrip(":. ")
        return rest[:1].upper() + rest[1:]

    @property
    def next_command(self) -> str | None:
        return self.next_step.command if self.next_step else None

    @property
    def commands(self) -> list[tuple[str, str]]:
        """Each command, after the words that introduce it."""
        labelled = [(_NEXT_STEPS[self.next_step.kind], self.next_step.command)] if self.next_step else []
        if self.worse_summarizer_command:
            labelled.append(("To see the verdict with a worse summarizer:", self.worse_summarizer_command))
        return labelled

    @property
    def text(self) -> str:
        return f"{self.paragraph} Next: {self.next_command}" if self.next_command else self.paragraph


def verdict_of(report: CellReport) -> Verdict:
    winner = None if report.decision.obstacle else report.decision.winner
    return Verdict(
        headline=_headline(report),
        finding=" ".join(_recommendation(report, winner) if winner else _no_recommendation(report)),
        support=" ".join(_support(report, winner) if winner else ()),
        caveats=[*(caveats_of(report, winner) if winner else ()), *cell_caveats(report)],
        next_step=next_step(report),
        worse_summarizer_command=with_worse_summarizer(report),
    )


def nearest_miss_of(report: CellReport) -> list[str]:
    """Name the strategy that came closest to being eligible, and the settings worth sweeping for it."""
    row = nearest_miss(report)
    if row is None:
        return []
    sentences = [f"The nearest miss is {row.strategy}: it {_performance(row)}, but {listed(reasons_of(report, row))}."]
    if sweeps := sweeps_for(row):
        sentences.append(f"For it, try sweeping {listed(map(flag, sweeps))}.")
    return sentences


def _headline(report: CellReport) -> str:
    winner = report.decision.winner
    if winner is None:
        return "No verdict" if report.decision.obstacle else "No strategy qualifies"
    return "Do not compact" if winner.is_control else f"Use {winner.strategy}"


def _no_recommendation(report: CellReport) -> Iterator[str]:
    decision = report.decision
    if decision.obstacle:
        reason = _OBSTACLES[decision.obstacle].format(accuracy=report.eligibility.control_accuracy)
        yield f"{'Stay with none for now' if decision.winner else 'No verdict'}: {reason}."
    else:
        assert report.control is not None
        yield f"No strategy qualifies. Nor does the control, which {listed(reasons_of(report, report.control))}."
        yield from nearest_miss_of(report)


def _recommendation(report: CellReport, winner: Row) -> Iterator[str]:
    rival = report.decision.alternative
    yield f"Use {'none (do not compact)' if winner.is_control else winner.strategy}: it {_performance(winner)}."
    if winner.is_control and len(report.rows) > 1:
        yield _why_not_compact(report, winner)
    if rival:
        who = "The control" if rival.is_control else f"The next best, {rival.strategy},"
        yield f"{who} {_performance(rival, beside=winner)}{_saving(report, winner, rival)}."
    elif not winner.is_control:
        yield "No other row is eligible."
    if not report.eligibility.control_fits:
        yield "Without compaction the conversation does not fit."
        yield from _against_a_larger_window(report, winner)


def _against_a_larger_window(report: CellReport, winner: Row) -> Iterator[str]:
    control = report.control
    if control is None or control.by_seed.keys() != winner.by_seed.keys() or winner.cost_is_upper_bound:
        return
    if (change := report.versus(winner, control).bill_change) is not None:
        difference = f"{abs(change):.1%} {'less' if change < 0 else 'more'}"
        yield f"In a window that held it, it would cost {usd(control.cost)}, and {winner.strategy} costs {difference}."


def _why_not_compact(report: CellReport, control: Row) -> str:
    others = [row for row in report.rows if row is not control]
    if all(row.idle for row in others):
        return "The conversation fits the window. No strategy acted."
    acted = [row for row in others if row.by_seed and not row.whys & NOTHING_TO_GAIN]
    cheaper = sorted((row for row in acted if row.standing < control.standing), key=lambda row: -(row.mean.acc1 or 0))
    if not cheaper:
        worthwhile = "saves enough to be worth a change" if report.eligibility.min_saving else "is cheaper"
        finished = "" if all(row.by_seed for row in others) else " that finished"
        return f"The conversation fits the window, and no strategy{finished} {worthwhile}, so compacting gains nothing."
    best = cheaper[0]
    which = (
        f"{best.strategy} costs less," if len(cheaper) == 1 else f"{len(cheaper)} cost less; the best, {best.strategy},"
    )
    return (
        f"The conversation fits the window, and no eligible strategy is cheaper. "
        f"{which} {'but ' * (len(cheaper) == 1)}{listed(reasons_of(report, best))}."
    )


def _performance(row: Row, *, beside: Row | None = None) -> str:
    """`beside` was described just before, so what the two rows share is not said again."""
    cost = f"costs {'up to ' * row.cost_is_upper_bound}{usd(row.cost)}{' a conversation' * (beside is None)}"
    kept = [part for part in _kept(row) if beside is None or part not in _kept(beside)]
    return f"{cost} and keeps {listed(kept)}" if kept else cost


def _kept(row: Row) -> list[str]:
    mean, kept = row.mean, []
    if mean.facts_total:
        kept.append(f"{round(mean.facts_kept or 0, 1):g} of {round(mean.facts_total, 1):g} facts")
    if mean.passages_pct is not None:
        kept.append(f"{mean.passages_pct:.0f}% of the passages")
    return kept


def _saving(report: CellReport, winner: Row, rival: Row) -> str:
    versus = report.versus(winner, rival)
    if versus.bill_change is None or winner.cost_is_upper_bound:
        return ""
    interval = versus.bill_interval
    bounds = f" (95% interval {0 - interval.high:.1%} to {0 - interval.low:.1%})" if interval else ""
    if interval and interval.high > _USELESS_INTERVAL:
        bounds = " (too noisy for a useful interval)"
    saving = (
        f", so {'not compacting saves' if winner.is_control else 'the saving is'} {0 - versus.bill_change:.1%}{bounds}"
    )
    if (versus.typical_change or 0) > 0 and not report.seeds_are_alike:
        return f"{saving}. In a typical conversation {name_of(rival)} is cheaper, but the total bill decides"
    return saving


def _support(report: CellReport, winner: Row) -> Iterator[str]:
    decision = report.decision
    if decision.supported:
        if decision.ties:
            yield f"It ties on cost with {_names(decision.ties)}."
        return
    yield f"NOT SUPPORTED: {'; and '.join(_doubt(report, winner, doubt) for doubt in _worth_saying(decision.doubts))}."
    if report.paired and set(decision.doubts) <= {Doubt.GAP_IS_NOISE, Doubt.MAY_BE_BELOW_BAR}:
        yield _price_of_settling(report, winner)
    if decision.safe_choice:
        yield f"The cheapest row that is safely above the bar is {name_of(decision.safe_choice)}."


def _worth_saying(doubts: tuple[Doubt, ...]) -> list[Doubt]:
    """A gap between costs that are unknown is not worth discussing."""
    return [doubt for doubt in doubts if doubt is not Doubt.GAP_IS_NOISE or Doubt.COSTS_UNKNOWN not in doubts]


def _doubt(report: CellReport, winner: Row, doubt: Doubt) -> str:
    decision = report.decision
    match doubt:
        case Doubt.BILL_DIFFERS:
            assert report.bill_check is not None
            return f"the replay without compaction is {report.bill_check.error:.0%} away from the recorded bill"
        case Doubt.SIMULATED_SUMMARIES:
            return "it rests on summaries that the simulator wrote, and a real model's may be worse and dearer"
        case Doubt.COSTS_UNKNOWN:
            return "the provider did not report cache reads, so the true costs are unknown"
        case Doubt.ONE_SEED:
            return f"one {report.unit} says nothing of the noise"
        case Doubt.NO_FACTS:
            return "these conversations needed no facts, so nothing shows what is forgotten; add --fact"
        case Doubt.RIVAL_UNFINISHED:
            return f"{_names(decision.unfinished)} may be cheaper, and must be run on more {report.unit}s to tell"
        case Doubt.MAY_BE_BELOW_BAR:
            failed = sum(not passed for passed in report.passes(winner).values())
            seen = f"missed it on {failed} of {len(winner.results)}" if failed else "varies too much between"
            return f"it may be below the bar, since it cleared it on average but {seen} {report.unit}s"
        case Doubt.GAP_IS_NOISE:
            cause = "the gap is inside the noise" if report.paired else "costs vary more between seeds than rows"
            return f"{cause}, so it ties with {_names(decision.ties)}"


def _price_of_settling(report: CellReport, winner: Row) -> str:
    seeds = report.decision.seeds_to_settle
    if seeds is None:
        return f"Even {MOST_SEEDS:,} {report.unit}s would hardly settle it, so choose on other grounds."
    settle = f"About {counted(seeds - len(winner.by_seed), f'more {report.unit}')} would settle it"
    if not report.seeds_are_alike:
        return f"{settle}."
    price = usd(usd_for_seeds(report, seeds))
    if report.cell.provider == "sim":
        return f"{settle}, free here and about {price} on a real model."
    return f"{settle}, about {price}."


def _names(rows: tuple[Row, ...]) -> str:
    more = [f"{len(rows) - _MOST_NAMED} more"] * (len(rows) > _MOST_NAMED)
    return listed([*map(name_of, rows[:_MOST_NAMED]), *more])
