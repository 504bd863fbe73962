"""Put a decision into three sentences: what to do, what that saves and loses, and how sure it is.

Warnings that could change the reader's mind are in caveats.py.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from cachebench.analysis.decision import Doubt, Obstacle, nearest_miss
from cachebench.analysis.reasons import NOTHING_TO_GAIN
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
    """`action`, `effect` and `confidence` are one sentence each. With no winner, the last is empty.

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
    return Verdict(
        first=next((finding["text"] for finding in report.cell.origin.findings), ""),
        action=_action(report),
        effect=_effect(report),
        confidence=_confidence(report, winner) if winner else "",
        caveats=[*(caveats_of(report, winner) if winner else ()), *cell_caveats(report)],
        next_step=next_step(report),
        worse_summarizer=with_worse_summarizer(report),
        shipping=list(ways_to_ship(report.cell)) if portable and not portable.is_control else [],
    )


def nearest_miss_of(report: CellReport, row: Row) -> str:
    return f"The nearest miss is {row.strategy}: it {performance(row)}, but {listed(reasons_of(report, row))}."


def what_to_sweep(row: Row) -> str:
    sweeps = sweeps_for(row)
    return f"try sweeping {listed(map(flag, sweeps))} for {row.strategy}" if sweeps else ""


def performance(row: Row, comparison: str = "") -> str:
    """Say what a row costs and keeps. `comparison` follows the cost, between commas."""
    mean, kept = row.mean, []
    if mean.facts_total:
        kept.append(f"{round(mean.facts_kept or 0, 1):g} of {round(mean.facts_total, 1):g} facts")
    if mean.passages_pct is not None:
        kept.append(f"{share(mean.passages_pct)} of the passages")
    cost = f"costs {'up to ' * row.cost_is_upper_bound}{dollars(row.cost)} a conversation"
    if comparison:
        cost += f", {comparison}{',' * bool(kept)}"
    return f"{cost} and keeps {listed(kept)}" if kept else cost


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
    action = f"Use {winner.strategy}" if decision.supported else f"Confirm {winner.strategy} before you ship it"
    if not is_outside_framework(report.cell) or ships_anywhere(report.cell, winner.strategy):
        return f"{action}."
    other = choice_outside_framework(report)
    if other is None:
        return f"{action}, but only in Agent Framework: nothing here that qualifies can ship to another agent."
    instead = "do not compact" if other.is_control else f"choose {other.strategy}"
    return f"{action}, but only in Agent Framework: in any other agent, {instead}."


def _effect(report: CellReport) -> str:
    decision, winner, control = report.decision, report.decision.winner, report.control
    if decision.obstacle:
        return _OBSTACLES[decision.obstacle].format(accuracy=report.eligibility.control_accuracy)
    assert control is not None
    if winner is None:
        uncompacted = f"With no compaction, the agent {listed(reasons_of(report, control))}."
        miss = nearest_miss(report)
        return f"{uncompacted} {nearest_miss_of(report, miss)}" if miss else uncompacted
    if winner.is_control:
        return f"The conversation fits the window and costs {dollars(winner.cost)}{_why_not_compact(report, winner)}."
    change = None if winner.cost_is_upper_bound else report.versus(winner, control).bill_change
    if report.eligibility.control_fits:
        subject = winner.strategy if is_outside_framework(report.cell) else "It"
        return (
            f"{subject} {performance(winner, '' if change is None else f'{_more_or_less(change)} than no compaction')}."
        )
    comparison = "" if change is None else f"{_more_or_less(change)} than no compaction would in a larger window"
    return f"Without compaction the conversation does not fit; {winner.strategy} {performance(winner, comparison)}."


def _more_or_less(change: float) -> str:
    return f"{abs(change):.1%} {'less' if change < 0 else 'more'}"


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
        which = best.strategy if len(cheaper) == 1 else f"the best of {len(cheaper)} cheaper ones, {best.strategy},"
        return f"; {which} costs less, but {listed(reasons_of(report, best))}"
    worthwhile = "saves enough to be worth a change" if report.eligibility.min_saving else "is cheaper"
    return f", and no strategy{'' if finished == others else ' that finished'} {worthwhile}"


def _confidence(report: CellReport, winner: Row) -> str:
    decision = report.decision
    kind = "simulated conversation" if report.cell.evidence == "simulated" else "conversation"
    basis = counted(len(winner.by_seed), kind)
    if not decision.supported:
        return f"That is not proven by {basis}: {'; '.join(_doubts(report, winner))}."
    lead = _lead(report, winner) or "nothing else qualifies"
    ties = f", though it ties on cost with {names_of(decision.ties)}" if decision.ties else ""
    return f"That is clear from {basis}: {lead}{ties}."


def _lead(report: CellReport, winner: Row) -> str:
    """Say how far the winner is ahead of the row that it had to beat, which need not be the runner-up."""
    rival = report.decision.alternative
    if rival is None or (versus := report.versus(winner, rival)).bill_change is None:
        return ""
    is_runner_up = rival is report.decision.runner_up and not rival.is_control
    against = f"the runner-up, {rival.strategy}" if is_runner_up else name_of(rival)
    lead = f"{'not compacting' if winner.is_control else 'it'} saves {0 - versus.bill_change:.1%} against {against}"
    if interval := versus.bill_interval:
        bounds = f"95% interval {0 - interval.high:.1%} to {0 - interval.low:.1%}"
        lead += f" ({'too noisy for a useful interval' if interval.high > _USELESS_INTERVAL else bounds})"
    if (versus.typical_change or 0) > 0 and not report.seeds_are_alike:
        lead += f" on the total bill, although {name_of(rival)} is cheaper in a typical conversation"
    return lead


def _doubts(report: CellReport, winner: Row) -> Iterator[str]:
    decision = report.decision
    for doubt in decision.doubts:
        # A gap between costs that are unknown is not worth discussing.
        if doubt is not Doubt.GAP_IS_NOISE or Doubt.COSTS_UNKNOWN not in decision.doubts:
            yield _doubt(report, winner, doubt)
    if report.paired and set(decision.doubts) <= {Doubt.GAP_IS_NOISE, Doubt.MAY_BE_BELOW_BAR}:
        yield _price_of_settling(report, winner)
    if decision.safe_choice:
        yield f"the cheapest choice that safely remembers enough is {name_of(decision.safe_choice)}"


def _doubt(report: CellReport, winner: Row, doubt: Doubt) -> str:
    decision = report.decision
    match doubt:
        case Doubt.BILL_DIFFERS:
            assert report.bill_check is not None
            return f"the replay without compaction is {report.bill_check.error:.0%} away from the recorded bill"
        case Doubt.SIMULATED_SUMMARIES:
            other = decision.without_summaries
            instead = f"the best choice without them is {name_of(other)}" if other else "nothing qualifies without them"
            return f"{SIMULATED_SUMMARIES}; {instead}"
        case Doubt.MISLEADS:
            return "some of its prompts mislead, and nothing that qualifies without misleading keeps as many steps"
        case Doubt.COSTS_UNKNOWN:
            return "the provider did not report cache reads, so the true costs are unknown"
        case Doubt.ONE_SEED:
            return "one alone says nothing of the noise"
        case Doubt.NO_FACTS:
            return "they needed no facts, so nothing shows what is forgotten (name some with --fact)"
        case Doubt.RIVAL_UNFINISHED:
            return f"{names_of(decision.unfinished)} may be cheaper, and must be run on more of them to tell"
        case Doubt.MAY_BE_BELOW_BAR:
            failed = sum(not passed for passed in report.passes(winner).values())
            seen = f"fell short in {failed} of {len(winner.results)}" if failed else "varies too much"
            return f"it may forget too much, since it remembers enough on average but {seen}"
        case Doubt.GAP_IS_NOISE:
            lead = _lead(report, winner)
            gap = f"{lead}, which" if lead else "the gap"
            return f"{gap} is inside the noise, so it ties with {names_of(decision.ties)}"


def _price_of_settling(report: CellReport, winner: Row) -> str:
    seeds = report.decision.seeds_to_settle
    if seeds is None:
        return f"even {MOST_SEEDS:,} conversations would hardly settle it, so choose on other grounds"
    settle = f"about {seeds - len(winner.by_seed):,} more would settle it"
    if not report.seeds_are_alike:
        return settle
    price = dollars(usd_for_seeds(report, seeds))
    if report.cell.provider == "sim":
        return f"{settle}, free here and about {price} on a real model"
    return f"{settle}, for about {price}"
