"""What a person should know before acting on a verdict."""

import math
from collections.abc import Iterator

from cachebench.analysis.decision import Doubt
from cachebench.analysis.diagnostics import Diagnostic
from cachebench.analysis.report import CellReport
from cachebench.analysis.row import SEEDS_DISAGREE, Row
from cachebench.english import counted, dollars, listed
from cachebench.reports.doors import DIGEST, is_outside_framework, ships_anywhere
from cachebench.reports.flags import FLAGS, flag_name, flags_of
from cachebench.reports.wording import name_of, names_of

_OUR_STRATEGIES = (DIGEST, "deep_truncation")
_MOST_KEPT_PCT = 75
_COUNTS_AGREE = (0.85, 1.1)
# Fetching lost content again is mentioned from this share of the bill.
_REFETCHES_THAT_MATTER = 0.05
# On the winner or on the row that it had to beat, these flags put the comparison in doubt.
_FLAGS_THAT_MATTER = ("CACHEMISS", "REROUTED", "ESTIMATED", "REPLYCUT", "PARTIAL")
_MISTAKEN_FOR_FORGETTING = {
    Diagnostic.SUMMARIES_CUT: "had summaries cut at their cap: raise --summary-max-tokens",
    Diagnostic.ANSWERS_CUT: "had answers cut at their cap: raise --answer-max-tokens",
    Diagnostic.ANSWERS_UNFINISHED: "had answers that were filtered, refused or ended early",
}


def caveats_of(report: CellReport, row: Row) -> list[str]:
    """Return the warnings that go with choosing `row`."""
    return [] if row.is_control else [*_on_memory(report, row), *_on_refetching(report, row), *_on_trust(report, row)]


def cell_caveats(report: CellReport) -> list[str]:
    """Return the warnings about the comparison as a whole."""
    return [
        *_on_recorded_bill(report),
        *_on_measurement(report),
        *_on_shipping(report),
        *_on_window(report),
        *_on_forecast(report),
    ]


def token_scale_advice(report: CellReport) -> str | None:
    """Say so if the provider's tokens are not the ones that the strategies counted."""
    ratios = (row.mean.billed_over_counted for row in (report.control, *report.rows) if row)
    ratio = next(filter(None, ratios), None)
    low, high = _COUNTS_AGREE
    if ratio is None or low <= ratio <= high:
        return None
    scale = math.ceil(round(20 * ratio * (report.cell.token_scale or 1), 6)) / 20
    return (
        f"The provider billed {ratio:.2f} tokens for each that the strategies counted, so they compact "
        f"{'too late' if ratio > high else 'earlier than they need to'}: run again with --token-scale {scale:g}."
    )


def _on_memory(report: CellReport, row: Row) -> Iterator[str]:
    mean, name = row.mean, row.strategy
    already_said = row is report.decision.winner and Doubt.MAY_BE_BELOW_BAR in report.decision.doubts
    if row.eligible and not already_said and not all(report.passes(row).values()):
        yield f"{name} remembers enough on average, but not in every conversation."
    if mean.facts_pct is not None and mean.facts_pct < _MOST_KEPT_PCT:
        yield f"{name} forgets much of what it was told: --min-correctness sets how much is acceptable."
    if mean.passages_pct is not None and mean.passages_pct < _MOST_KEPT_PCT:
        yield f"{name} loses much text that the agent later used: --min-passages-pct sets how much is acceptable."


def _on_refetching(report: CellReport, row: Row) -> Iterator[str]:
    if not (extra := row.mean.refetch_usd):
        return
    estimate = f"Fetching lost content again would add about {dollars(extra)} a conversation to {row.strategy}'s bill"
    other = report.decision.winner_with_refetches if row is report.decision.winner else None
    if other is not None:
        totals = f"{dollars(other.cost + (other.mean.refetch_usd or 0))} against {dollars(row.cost + extra)}"
        yield f"{estimate}. That would change the verdict: {name_of(other)} would win, at {totals}."
    elif extra >= _REFETCHES_THAT_MATTER * row.cost:
        yield f"{estimate}."


def _on_trust(report: CellReport, row: Row) -> Iterator[str]:
    if row.strategy in _OUR_STRATEGIES:
        yield f"{row.strategy} is cachebench's own strategy, so here we rank our own work."
    if report.seeds_are_alike:
        yield "These conversations are generated: check the choice on your own, with cachebench trace."


def _on_recorded_bill(report: CellReport) -> Iterator[str]:
    if (check := report.bill_check) is None:
        return
    replayed, billed = dollars(check.replayed_usd), dollars(check.billed_usd)
    totals = f"Without compaction the replay costs {replayed}; the recordings were billed {billed}."
    if check.compacted:
        totals += (
            f" The client itself compacted in {counted(check.compacted, 'conversation')}; up to there, the two are "
            f"{check.error:.1%} apart."
        )
    yield totals


def _on_measurement(report: CellReport) -> Iterator[str]:
    control, decision = report.control, report.decision
    if control and report.seeds_are_alike and (control.acc1_spread or 0) > SEEDS_DISAGREE:
        yield "Even with no compaction, accuracy varies by more than 20 points, so it cannot rank the strategies."
    compared = [row for row in (decision.winner, decision.alternative) if row]
    for name in _FLAGS_THAT_MATTER:
        if flagged := [name_of(row) for row in compared if name in map(flag_name, flags_of(report, row))]:
            yield f"With {listed(flagged)}, {FLAGS[name].meaning}."
    if unwritten := [row.strategy for row in report.rows if row.counters["summary_unrecognised"]]:
        yield f"With {listed(unwritten)}, {FLAGS['UNRECOGNISED'].meaning}."
    for diagnostic, clause in _MISTAKEN_FOR_FORGETTING.items():
        affected = [row for row in report.rows if row.diagnostics[diagnostic]]
        if names := [row.strategy for row in affected if row.is_control or not report.clears_bar(row)]:
            yield f"Some of what looks like forgetting may not be: {listed(names)} {clause}."
    if any(row.failures.keys() - row.crashes.keys() for row in report.rows):
        yield "Some conversations failed, and are left out."
    if decision.winner is None and (advice := token_scale_advice(report)):
        yield advice


def _on_shipping(report: CellReport) -> Iterator[str]:
    cell, winner = report.cell, report.decision.winner
    bound = [row for row in report.rows if not (row.is_control or ships_anywhere(cell, row.strategy))]
    if bound and is_outside_framework(cell) and not (winner and winner.is_control):
        unmeasured = "" if report.row_named(DIGEST) else ": add it to --strategies"
        without_fetch = ", without --digest-fetch" if cell.settings.get("digest_fetch") else ""
        yield (
            f"This log is not known to be Agent Framework's, and {names_of(bound)} cannot ship outside it. "
            f"Only {DIGEST} can{without_fetch}{unmeasured}."
        )


def _on_window(report: CellReport) -> Iterator[str]:
    workload = report.cell.workload
    if not workload.get("squeezed"):
        return
    recorded = {
        True: "They fitted the window of the model that they were recorded on, and need no compaction there. ",
        False: "Some outgrew even the window of the model that they were recorded on. ",
        None: "",
    }[workload.get("fitted_recorded_window")]
    yield (
        f"The window of {report.cell.context_window:,} tokens was squeezed so that these "
        f"conversations outgrow it. {recorded}To see your own case, give --context-window."
    )


def _on_forecast(report: CellReport) -> Iterator[str]:
    if report.cell.evidence == "simulated":
        yield "This is a simulated forecast: its intervals do not cover the simulator's own error."
