"""Put a decision into words that a person can act on."""

import math
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from cachebench.analysis.commands import LIVE_WORKLOADS, command_for
from cachebench.analysis.decision import Decision, cost_change, cost_ratio, seeds_to_settle
from cachebench.analysis.ranking import Ranking
from cachebench.analysis.row import SEEDS_DISAGREE, Row
from cachebench.analysis.statistics import MOST_SEEDS
from cachebench.english import counted
from cachebench.pricing.rates import Prices

_FINALISTS = 3
_USUAL_SEEDS = 3
_MOST_FACTS_PCT = 75


@dataclass(frozen=True)
class Verdict:
    strategy: str | None
    supported: bool
    ties: tuple[str, ...]
    paragraph: str
    next_command: str | None

    @property
    def text(self) -> str:
        return f"{self.paragraph} Next: {self.next_command}" if self.next_command else self.paragraph


def verdict_of(ranking: Ranking, decision: Decision, prices: Prices | None, results: str | None) -> Verdict:
    sentences = [*_finding(ranking, decision), *_support(ranking, decision), _caveat(ranking, decision)]
    return Verdict(
        strategy=decision.winner.strategy if decision.winner else None,
        supported=decision.supported,
        ties=tuple(row.strategy for row in decision.ties),
        paragraph=" ".join(sentence for sentence in sentences if sentence),
        next_command=_next_command(ranking, decision, prices, results) if ranking.paired else None,
    )


def usd(amount: float) -> str:
    """Write dollars with three significant digits, and at least cents."""
    digits = 2 if amount <= 0 else min(max(2, 2 - math.floor(math.log10(amount))), 6)
    return f"${amount:,.{digits}f}"


def _finding(ranking: Ranking, decision: Decision) -> Iterator[str]:
    winner, control = decision.winner, ranking.control
    if decision.obstacle:
        yield f"{'Stay with none for now' if winner else 'No verdict'}: {decision.obstacle}."
        return
    assert control is not None
    if winner is None:
        yield f"No strategy qualifies: none of them both fits the window and clears the bar of {ranking.bar:.0%}."
        if closest := _most_accurate_strategy(ranking):
            yield f"Of those that fit, {closest.strategy} does best: it {_performance(ranking, closest)}."
        return
    name = "none (do not compact)" if winner is control else winner.strategy
    yield f"Use {name}: it {_performance(ranking, winner)}."
    if decision.alternative:
        rival = decision.alternative
        role = "" if rival is control else ", the next best,"
        yield f"{rival.strategy}{role} {_performance(ranking, rival)}{_gap(ranking, winner, rival)}."
    elif len(ranking.rows) > 1:
        others = "Every strategy that acted" if winner is control else "Every other row"
        yield (
            f"{others} is over the window, below the bar or excluded." if _any_acted(ranking) else "No strategy acted."
        )
    if control.disqualified:
        yield "Without compaction the conversation does not fit."


def _most_accurate_strategy(ranking: Ranking) -> Row | None:
    fitting = (row for row in ranking.rows if row is not ranking.control and row.by_seed and not row.disqualified)
    return max(fitting, key=lambda row: (not row.idle, row.mean.acc1 or 0), default=None)


def _any_acted(ranking: Ranking) -> bool:
    return any(not row.idle for row in ranking.rows if row is not ranking.control)


def _performance(ranking: Ranking, row: Row) -> str:
    mean = row.mean
    cost = f"costs {'up to ' if row.diagnostics['NOCACHE'] else ''}{usd(ranking.cost(row))} a conversation"
    if not mean.facts_total:
        return cost
    return f"{cost} and keeps {round(mean.facts_kept or 0, 1):g} of {round(mean.facts_total, 1):g} facts"


def _gap(ranking: Ranking, winner: Row, rival: Row) -> str:
    change, ratio = cost_change(ranking, winner, rival), cost_ratio(ranking, winner, rival)
    if change is None or winner.diagnostics["NOCACHE"]:
        return ""
    interval = ratio.interval if ratio else None
    bounds = f" (95% interval {-interval.high:.1%} to {-interval.low:.1%})" if interval else ""
    saving = "so the saving" if ranking.seeds_are_alike else "and in a typical conversation the saving"
    return f", {saving} is {0 - change:.1%}{bounds}"


def _support(ranking: Ranking, decision: Decision) -> Iterator[str]:
    winner = decision.winner
    if winner is None or decision.obstacle:
        return
    ties = ", ".join(row.strategy for row in decision.ties)
    if decision.supported:
        yield f"It ties on cost with {ties}." if ties else ""
    elif any(row.diagnostics["NOCACHE"] for row in ranking.candidates):
        yield "NOT SUPPORTED: the provider did not report cache reads, so the true costs are unknown."
    elif min(len(row.by_seed) for row in (winner, decision.alternative or winner)) < 2:
        yield f"NOT SUPPORTED: one {ranking.unit} says nothing of the noise."
    elif not decision.unbeaten:
        yield "NOT SUPPORTED: these conversations needed no facts, so nothing shows what is forgotten; add --fact."
    elif not ranking.paired:
        yield f"NOT SUPPORTED: costs vary more between seeds than between these rows. It ties with {ties}."
    else:
        yield f"NOT SUPPORTED: the gap is inside the noise, so it ties with {ties}."
        yield _price_of_settling(ranking, decision, winner)


def _price_of_settling(ranking: Ranking, decision: Decision, winner: Row) -> str:
    if (seeds := seeds_to_settle(ranking, decision)) is None:
        return f"Even {MOST_SEEDS:,} seeds would hardly settle it, so choose on other grounds."
    more = seeds - len(winner.by_seed)
    price = usd(more * _run_usd(_with_control(ranking, winner, *decision.ties)))
    cost = f"free here and about {price} on a real model" if ranking.cell.provider == "sim" else f"about {price}"
    return f"About {counted(more, f'more {ranking.unit}')} would settle it, {cost}."


def _caveat(ranking: Ranking, decision: Decision) -> str:
    """Return the one warning that matters most."""
    winner, control = decision.winner, ranking.control
    if control and ranking.seeds_are_alike and (control.acc1_spread or 0) > SEEDS_DISAGREE:
        return "ACCURACY NOT RANKABLE: the control's own acc1 varies by more than 20 points between seeds."
    if winner and not all(ranking.passes(winner).values()) and not decision.obstacle:
        return "It cleared the bar on average, but not on every seed."
    if winner and (kept := winner.mean.facts_pct) is not None and kept < _MOST_FACTS_PCT:
        return "It forgets much of what it was told: --min-correctness sets how much is acceptable."
    compared = [row for row in (winner, decision.alternative) if row]
    if any(row.diagnostics["CACHEMISS"] for row in compared):
        return "The provider lost cache that these rows had kept, which blurs the comparison."
    if any(row.failures for row in ranking.rows):
        return "Some seeds failed, and are left out."
    if ranking.cell.evidence == "simulated":
        return "This is a simulated forecast: intervals cover seed noise, not forecast error."
    return ""


def _next_command(ranking: Ranking, decision: Decision, prices: Prices | None, results: str | None) -> str | None:
    cell, winner = ranking.cell, decision.winner
    if decision.obstacle or not ranking.rows:
        return None
    repeatable = cell.workload.get("kind") in LIVE_WORKLOADS
    # With the control alone in the running, paying for more of it would settle nothing.
    contested = any(row is not ranking.control for row in ranking.candidates)
    if winner and repeatable and contested and cell.evidence == "simulated":
        rows = _with_control(ranking, *ranking.candidates[:_FINALISTS])
        cap = spend_cap(_USUAL_SEEDS * _run_usd(rows))
        return command_for(cell, list(rows), prices=None, provider="PROVIDER:MODEL", max_spend=cap)
    if winner and repeatable and contested and not decision.supported and not winner.diagnostics["NOCACHE"]:
        seeds = _USUAL_SEEDS if len(winner.by_seed) < 2 else seeds_to_settle(ranking, decision)
        rows = _with_control(ranking, winner, *decision.ties)
        if seeds:
            extent = {"repeats": seeds, "seed_offset": min(ranking.seeds) - 1 or None, "results": results}
            cap = spend_cap(seeds * _run_usd(rows))
            return command_for(cell, list(rows), prices=prices, provider=None, max_spend=cap, **extent)
    subject = winner if winner and contested else _most_accurate_strategy(ranking) or ranking.rows[0]
    return shlex.join(["cachebench", "explain", results, "--strategy", subject.strategy]) if results else None


def spend_cap(forecast_usd: float) -> float:
    """Return a cap for a suggested command: twice its forecast, in whole cents."""
    return max(math.ceil(200 * forecast_usd) / 100, 0.01)


def _with_control(ranking: Ranking, *rows: Row) -> dict[str, Row]:
    """Return the rows that a further run would measure, by name."""
    return {row.strategy: row for row in (ranking.control, *rows) if row}


def _run_usd(rows: Mapping[str, Row]) -> float:
    return sum(row.mean.run_usd or 0 for row in rows.values())
