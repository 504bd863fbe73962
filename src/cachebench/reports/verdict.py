"""Put a decision into three sentences: what to do, what that saves and loses, and how sure it is.

Whatever else bears on the decision follows them, a sentence each. The warnings among those are in caveats.py.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from cachebench.analysis.decision import Doubt, Obstacle, nearest_miss
from cachebench.analysis.reasons import NOTHING_TO_GAIN, Why
from cachebench.analysis.report import CellReport
from cachebench.analysis.row import Row
from cachebench.analysis.statistics import MOST_SEEDS
from cachebench.english import counted, dollars, listed, share
from cachebench.reports.caveats import caveats_of, cell_caveats
from cachebench.reports.commands import next_step, sweeps_for, usd_for_seeds, with_worse_summarizer
from cachebench.reports.document import Block, Bullets, Code, Command
from cachebench.reports.doors import choice_outside_framework, is_outside_framework, ships_anywhere, ways_to_ship
from cachebench.reports.reasons import reasons_of
from cachebench.reports.wording import name_of, names_of
from cachebench.settings.base import flag

SIMULATED_SUMMARIES = "it rests on summaries that the simulator wrote, and a real model's may be worse and dearer"

# An interval that allows a bill ten times as large says nothing.
_USELESS_INTERVAL = 9
_OBSTACLES = {
    Obstacle.NO_CONTROL: "The row with no compaction, none, has no result to compare with.",
    Obstacle.CONTROL_CLIPPED: "The server cut even the uncompacted prompts short, so there is nothing to compare with.",
    Obstacle.CONTROL_SKIPPED_LOOKUPS: "With no compaction the agent ran fewer lookups than under every strategy, "
    "so it had another conversation.",
    Obstacle.CONTROL_CANNOT_ANSWER: "Even with no compaction the model answered only {accuracy:.0%} correctly, so "
    "this run cannot tell what a strategy forgets.",
    Obstacle.ORDER_NEEDS_CACHE_FIGURES: "The provider reported no cache reads, and the cheapest row depends on them.",
}


@dataclass(frozen=True)
class Verdict:
    """A decision in words.

    `action`, `effect` and `confidence` are one sentence each. With no winner, the last is empty.

    `first` is a mistake in the recorded agent, if it has one. Mending that comes before choosing any strategy.
    `shipping` is how to ship the choice to a recorded agent that is not built on Agent Framework.
    """

    first: str
    action: str
    effect: str
    confidence: str
    caveats: list[str]
    next_step: Command | None
    worse_summarizer: Command | None
    shipping: list[Code | Command]

    @property
    def sentences(self) -> str:
        return " ".join(filter(None, (self.action, self.effect, self.confidence)))

    @property
    def details(self) -> list[Block]:
        """What follows the three sentences, in every format."""
        return [Bullets(self.caveats), *self.shipping, *filter(None, (self.next_step, self.worse_summarizer))]

    @property
    def text(self) -> str:
        """All of it as one paragraph, for JSON and logs."""
        command = f"Next: {self.next_step.line}" if self.next_step else ""
        shipping = (f"{label} {'; '.join(lines.splitlines())}" for label, lines in self.shipping)
        return " ".join(filter(None, (self.first, self.sentences, *self.caveats, *shipping, command)))


def verdict_of(report: CellReport) -> Verdict:
    decision = report.decision
    winner = None if decision.obstacle else decision.winner
    portable = choice_outside_framework(report) if winner and is_outside_framework(report.cell) else None
    on_winner = [*_evidence(report, winner), *_elsewhere(report, winner), *caveats_of(report, winner)] if winner else []
    return Verdict(
        first=next((finding["text"] for finding in report.cell.origin.findings), ""),
        action=_action(report),
        effect=_effect(report),
        confidence=_confidence(report, winner) if winner else "",
        caveats=[*on_winner, *cell_caveats(report)],
        next_step=next_step(report),
        worse_summarizer=with_worse_summarizer(report),
        shipping=list(ways_to_ship(report.cell)) if portable and not portable.is_control else [],
    )


def nearest_miss_of(report: CellReport, row: Row) -> str:
    return f"The nearest miss is {row.strategy}, which {_costs(row)} but {listed(reasons_of(report, row))}."


def what_to_sweep(row: Row) -> str:
    sweeps = sweeps_for(row)
    return f"try sweeping {listed(map(flag, sweeps))} for {row.strategy}" if sweeps else ""


def performance(row: Row, comparison: str = "") -> str:
    """Say what a row costs and keeps. `comparison` follows the cost, between commas."""
    shares = {"facts": row.mean.facts_pct, "passages": row.mean.passages_pct}
    kept = [f"{share(percent)} of the {name}" for name, percent in shares.items() if percent is not None]
    cost = f"{_costs(row)}, {comparison}{',' * bool(kept)}" if comparison else _costs(row)
    return f"{cost} and keeps {listed(kept)}" if kept else cost


def _costs(row: Row) -> str:
    return f"costs {'up to ' * row.cost_is_upper_bound}{dollars(row.cost)} a conversation"


def _action(report: CellReport) -> str:
    decision, winner = report.decision, report.decision.winner
    if winner is None and decision.obstacle:
        return "There is no verdict."
    if winner is None:
        miss = nearest_miss(report)
        advice = what_to_sweep(miss) if miss else ""
        return f"No strategy qualifies: {advice}." if advice else "No strategy qualifies."
    if winner.is_control:
        return "Do not compact." if decision.supported else "Do not compact for now."
    if decision.supported:
        return f"Use {winner.strategy}{', but only in Agent Framework' * _cannot_ship(report, winner)}."
    return f"Confirm {winner.strategy} before you ship it{' in Agent Framework' * _cannot_ship(report, winner)}."


def _cannot_ship(report: CellReport, winner: Row) -> bool:
    """Whether the winner needs Agent Framework, and the recorded agent is not known to use it."""
    return is_outside_framework(report.cell) and not (winner.is_control or ships_anywhere(report.cell, winner.strategy))


def _elsewhere(report: CellReport, winner: Row) -> Iterator[str]:
    if not _cannot_ship(report, winner):
        return
    if (other := choice_outside_framework(report)) is None:
        yield "Nothing here that qualifies can ship to any other agent."
    else:
        yield f"In any other agent, {'do not compact' if other.is_control else f'choose {other.strategy}'}."


def _effect(report: CellReport) -> str:
    decision, winner, control = report.decision, report.decision.winner, report.control
    if decision.obstacle:
        return _OBSTACLES[decision.obstacle].format(accuracy=report.eligibility.control_accuracy)
    assert control is not None
    if winner is None:
        if control.whys == {Why.OVER_WINDOW}:
            uncompacted = "The conversation does not fit without compaction."
        else:
            uncompacted = f"With no compaction, the agent {listed(reasons_of(report, control))}."
        miss = nearest_miss(report)
        return f"{uncompacted} {nearest_miss_of(report, miss)}" if miss else uncompacted
    if winner.is_control:
        return f"The conversation fits the window and costs {dollars(winner.cost)}{_why_not_compact(report, winner)}."
    change = None if winner.cost_is_upper_bound else report.versus(winner, control).bill_change
    fits = report.eligibility.control_fits
    if change is None:
        return f"It {performance(winner)}{'' if fits else ', and without it the conversation does not fit'}."
    comparison = f"{abs(change):.1%} {'less' if change < 0 else 'more'} than no compaction"
    return f"It {performance(winner, comparison if fits else f'{comparison} (which does not fit)')}."


def _why_not_compact(report: CellReport, control: Row) -> str:
    others = [row for row in report.rows if row is not control]
    if not others:
        return ""
    if all(row.idle for row in others):
        return ", and no strategy changed a prompt"
    finished = [row for row in others if row.by_seed and not report.missing_seeds(row)]
    acted = [row for row in finished if not row.whys & NOTHING_TO_GAIN]
    if cheaper := [row for row in acted if row.standing < control.standing]:
        best = max(cheaper, key=lambda row: row.mean.acc1 or 0)
        gravest = reasons_of(report, best)[0]
        if len(cheaper) == 1:
            return f"; {best.strategy} costs less, but {gravest}"
        return f"; {len(cheaper)} strategies cost less, but even {best.strategy} {gravest}"
    worthwhile = "saves enough to be worth a change" if report.eligibility.min_saving else "is cheaper"
    return f", and no strategy{'' if finished == others else ' that finished'} {worthwhile}"


def _confidence(report: CellReport, winner: Row) -> str:
    """Give one reason. `_evidence` has the rest."""
    kind = "simulated conversation" if report.cell.evidence == "simulated" else "conversation"
    basis = counted(len(winner.by_seed), kind)
    if doubts := report.decision.doubts:
        return f"That is not proven by {basis}: {_doubt(report, winner, doubts[0])}."
    return f"That is clear from {basis}: {_saving(report, winner) or 'nothing else qualifies'}."


def _saving(report: CellReport, winner: Row) -> str:
    """Give the winner's lead over the row that it had to beat, which need not be the runner-up."""
    rival = report.decision.alternative
    if rival is None or (versus := report.versus(winner, rival)).bill_change is None:
        return ""
    saving = f"the saving against {name_of(rival)} is {0 - versus.bill_change:.1%}"
    if (interval := versus.bill_interval) is None or interval.high > _USELESS_INTERVAL:
        return saving
    return f"{saving} (95% interval {0 - interval.high:.1%} to {0 - interval.low:.1%})"


def _doubt(report: CellReport, winner: Row, doubt: Doubt) -> str:
    match doubt:
        case Doubt.BILL_DIFFERS:
            assert report.bill_check is not None
            return f"the replay without compaction is {report.bill_check.error:.0%} away from the recorded bill"
        case Doubt.SIMULATED_SUMMARIES:
            return SIMULATED_SUMMARIES
        case Doubt.MISLEADS:
            return "some of its prompts mislead the agent"
        case Doubt.COSTS_UNKNOWN:
            return "the provider did not report cache reads, so the true costs are unknown"
        case Doubt.ONE_SEED:
            return "a comparison needs at least two conversations on each side"
        case Doubt.NO_FACTS:
            return "no facts were needed, so nothing shows what is forgotten (name some with --fact)"
        case Doubt.RIVAL_UNFINISHED:
            return f"{names_of(report.decision.unfinished)} may be cheaper, but did not finish"
        case Doubt.MAY_BE_BELOW_BAR:
            failed = sum(not passed for passed in report.passes(winner).values())
            seen = f"as it did in {failed} of {len(winner.results)}" if failed else "since what it keeps varies"
            return f"it may forget too much, {seen}"
        case Doubt.GAP_IS_NOISE:
            saving = _saving(report, winner)
            return f"{saving}, which could be noise" if saving else "its lead could be noise"


def _evidence(report: CellReport, winner: Row) -> Iterator[str]:
    """Yield what the third sentence has no room for: further doubts, and what to do about them."""
    decision, doubts, rival = report.decision, report.decision.doubts, report.decision.alternative
    for doubt in doubts[1:]:
        # A gap between costs that are unknown is not worth discussing.
        if doubt is not Doubt.GAP_IS_NOISE or Doubt.COSTS_UNKNOWN not in doubts:
            yield f"Also, {_doubt(report, winner, doubt)}."
    if rival and (not doubts or (Doubt.GAP_IS_NOISE in doubts and Doubt.COSTS_UNKNOWN not in doubts)):
        if ties := [row for row in decision.ties if row is not rival]:
            yield f"On cost, {name_of(winner)} {'also ' * bool(doubts)}ties with {names_of(ties)}."
        if not report.seeds_are_alike and (report.versus(winner, rival).typical_change or 0) > 0:
            yield f"The saving is on the total bill: {name_of(rival)} is cheaper in a typical conversation."
    if report.paired and doubts and set(doubts) <= {Doubt.GAP_IS_NOISE, Doubt.MAY_BE_BELOW_BAR}:
        yield _price_of_settling(report, winner)
    if Doubt.SIMULATED_SUMMARIES in doubts:
        other = decision.without_summaries
        yield f"Without such summaries, {f'the best choice is {name_of(other)}' if other else 'nothing qualifies'}."
    if Doubt.MISLEADS in doubts:
        yield f"{winner.strategy} leads because nothing that qualifies without misleading keeps as many steps."
    if decision.safe_choice:
        yield f"The cheapest choice that safely remembers enough is {name_of(decision.safe_choice)}."


def _price_of_settling(report: CellReport, winner: Row) -> str:
    seeds = report.decision.seeds_to_settle
    if seeds is None:
        return f"Even {MOST_SEEDS:,} conversations would hardly settle it, so choose on other grounds."
    settle = f"About {counted(seeds - len(winner.by_seed), 'more conversation')} would settle it"
    if not report.seeds_are_alike:
        return f"{settle}."
    price = dollars(usd_for_seeds(report, seeds))
    if report.cell.provider == "sim":
        return f"{settle}, free here and about {price} on a real model."
    return f"{settle}, for about {price}."
