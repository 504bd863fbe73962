"""What a person should know before acting on a verdict."""

import math
from collections.abc import Iterator

from cachebench.analysis.decision import Doubt
from cachebench.analysis.diagnostics import Diagnostic
from cachebench.analysis.report import CellReport
from cachebench.analysis.row import SEEDS_DISAGREE, Row
from cachebench.reports.wording import listed, name_of, usd

_OUR_STRATEGY = "digest"
_MOST_KEPT_PCT = 75
_COUNTS_AGREE = (0.85, 1.1)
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
    return [*_on_measurement(report), *_on_window(report), *_on_forecast(report)]


def cheapest_unwritten(report: CellReport) -> Row | None:
    """Return the row to fall back on if real summaries are worse than the simulator's."""
    return next((row for row in report.candidates if not report.rests_on_simulated_summaries(row)), None)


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
    mean = row.mean
    already_said = row is report.decision.winner and Doubt.MAY_BE_BELOW_BAR in report.decision.doubts
    if row.eligible and not already_said and not all(report.passes(row).values()):
        yield f"It cleared the bar on average, but not on every {report.unit}."
    if mean.facts_pct is not None and mean.facts_pct < _MOST_KEPT_PCT:
        yield "It forgets much of what it was told: --min-correctness sets how much is acceptable."
    if mean.passages_pct is not None and mean.passages_pct < _MOST_KEPT_PCT:
        yield "It loses much of the text that the agent later used: --min-passages-pct sets how much is acceptable."


def _on_refetching(report: CellReport, row: Row) -> Iterator[str]:
    if not (extra := row.mean.refetch_usd):
        return
    estimate = f"Fetching again what it lost would add about {usd(extra)} a conversation, which is not in its bill"
    other = report.decision.winner_with_refetches if row is report.decision.winner else None
    if other is None:
        yield f"{estimate}."
    else:
        totals = f"{usd(other.cost + (other.mean.refetch_usd or 0))} against {usd(row.cost + extra)}"
        yield f"{estimate}. That would change the verdict: {name_of(other)} would win, at {totals}."


def _on_trust(report: CellReport, row: Row) -> Iterator[str]:
    if row.strategy == _OUR_STRATEGY:
        yield f"{_OUR_STRATEGY} is cachebench's own strategy, so here we rank our own work."
    if report.rests_on_simulated_summaries(row):
        other = cheapest_unwritten(report)
        fallback = f"The cheapest eligible row that does without is {name_of(other)}." if other else ""
        yield (
            "WRITTEN: its facts rest on summaries or records that the simulator wrote, and a real model may keep "
            f"fewer. {fallback or 'No eligible row here does without them.'}"
        )
    if report.seeds_are_alike:
        yield "This conversation is generated: check the choice on your own traces, with cachebench trace."


def _on_measurement(report: CellReport) -> Iterator[str]:
    control, decision = report.control, report.decision
    if control and report.seeds_are_alike and (control.acc1_spread or 0) > SEEDS_DISAGREE:
        yield "ACCURACY NOT RANKABLE: the control's own acc1 varies by more than 20 points between seeds."
    if any(row.diagnostics[Diagnostic.CACHE_LOST] for row in (decision.winner, decision.alternative) if row):
        yield "The provider lost cache that these rows had kept, which blurs the comparison."
    for diagnostic, clause in _MISTAKEN_FOR_FORGETTING.items():
        affected = [row for row in report.rows if row.diagnostics[diagnostic]]
        if names := [row.strategy for row in affected if row.is_control or not report.clears_bar(row)]:
            yield f"Some of what looks like forgetting may not be: {listed(names)} {clause}."
    if any(row.failures.keys() - row.crashes.keys() for row in report.rows):
        yield f"Some {report.unit}s failed, and are left out."
    if decision.winner is None and (advice := token_scale_advice(report)):
        yield advice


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
        yield f"This is a simulated forecast: intervals cover the noise between {report.unit}s, not forecast error."
