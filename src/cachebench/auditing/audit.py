"""Run an audit: read the logs, add them up, and compare them with a baseline."""

import gc
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import msgspec

from cachebench.auditing.advice import do_first, has_many_mistakes, what_ifs_of, with_settings
from cachebench.auditing.baseline import Summary, compare, stored_audit
from cachebench.auditing.bill import PARTS
from cachebench.auditing.breakdown import prompt_costs, shares_by
from cachebench.auditing.calls import CAUSES
from cachebench.auditing.findings import Finding
from cachebench.auditing.models import Models
from cachebench.auditing.next_step import check_step, record_steps, trace_step
from cachebench.auditing.notes import notes_on
from cachebench.auditing.period import Period
from cachebench.auditing.result import AuditResult
from cachebench.auditing.totals import Totals, add_up
from cachebench.english import counted
from cachebench.errors import InputError
from cachebench.settings.audit import AuditSettings
from cachebench.settings.prices import PriceSettings
from cachebench.traces.model import Trace
from cachebench.traces.reading import Progress, read_traces


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """An audit keeps millions of small objects and makes no cycles, so each collection would walk them for nothing."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@_without_garbage_collection()
def audit_logs(
    paths: Sequence[str | os.PathLike[str]],
    settings: AuditSettings,
    warn: Callable[[str], None],
    progress: Progress | None = None,
) -> AuditResult:
    if not paths:
        raise InputError("Give at least one log file or folder to audit.")
    names, (start, end) = [os.fspath(path) for path in paths], settings.period
    earlier = _baseline(settings.baseline, names, settings, warn) if settings.baseline else None
    traces = read_traces(paths, warn, text=False, progress=progress)
    bounds = (f"since {settings.since}" * bool(settings.since), f"until {settings.until}" * bool(settings.until))
    if period := " and ".join(filter(None, bounds)):
        traces = Period(start, end, period).of(traces)
    result = _result(add_up(traces, Models(settings)), names, settings)
    if earlier and period and result.basis is None:
        raise InputError(f"The logs have no priced call {period}, so there is nothing to compare with the baseline.")
    if earlier:
        result = replace(result, baseline=compare(earlier, _summary(result), result.findings))
        if earlier.basis != result.basis:
            result.notes.append(f"The baseline's cost is {earlier.basis}, and that of these logs {result.basis}.")
    return replace(result, failures=list(_failures(result, settings)))


def findings_in(traces: Iterable[Trace], prices: PriceSettings | None = None) -> list[Finding]:
    """Return what broke the cache in some conversations, dearest first."""
    settings = AuditSettings.parse(dict(prices.only(PriceSettings)) if prices else {})
    bill = add_up(traces, Models(settings)).bill
    return list(with_settings(bill.findings.finish(bill.usd), bill))


def _baseline(location: str, paths: Sequence[str], settings: AuditSettings, warn: Callable[[str], None]) -> Summary:
    if stored := stored_audit(location):
        return stored
    traces = read_traces([location], warn, text=False)
    if os.path.realpath(location) in map(os.path.realpath, paths) and settings.since:
        traces = Period(-math.inf, settings.period[0], f"before {settings.since}, to be the baseline").of(traces)
    return _summary(_result(add_up(traces, Models(settings)), [location], settings))


def _summary(result: AuditResult) -> Summary:
    return msgspec.convert(replace(result, misses=[]).to_dict(), Summary)


def _result(totals: Totals, paths: Sequence[str], settings: AuditSettings) -> AuditResult:
    bill, volume = totals.bill, settings.conversations_per_month
    known, per_month = bool(bill.conversations), bill.per_month(volume)
    predicted = [one.predicted_usd for one in totals.conversations if one.predicted_usd is not None]
    pace = f"{counted(volume, 'conversation')} like these" if volume else "30 days at the pace of these logs"
    findings, what_ifs = list(with_settings(bill.findings.finish(bill.usd), bill)), what_ifs_of(bill, per_month)
    lost = bill.lost_usd | {"prefix_change": bill.lost_usd["prefix_change"] + bill.findings.opening_usd}
    first, replay = do_first(findings, what_ifs, bill.usd), trace_step(totals, settings)
    steps = [*([check_step(paths, bill, settings)] if first else []), *record_steps(bill)]
    # A replay of a broken cache would rank the strategies by how well they hide the mistake.
    steps += [replay] if replay and not has_many_mistakes(findings) else []
    return AuditResult(
        usd=totals.recorded.usd if totals.recorded.conversations else None,
        predicted_usd=sum(predicted) if predicted else None,
        basis=None if not known else "recorded" if bill is totals.recorded else "predicted",
        days=bill.days,
        monthly_usd=per_month and bill.usd * per_month,
        month_is=pace if per_month else None,
        spent_usd={part: bill.spent_usd[part] if known else None for part in PARTS},
        lost_usd={cause: lost[cause] if known else None for cause in CAUSES},
        do_first=first,
        findings=findings,
        what_if=what_ifs,
        by=shares_by(bill),
        prompt_costs=prompt_costs(bill),
        baseline=None,
        failures=[],
        unknown_models=sorted(filter(None, totals.without_price)),
        price_sources=sorted(totals.rates),
        notes=list(notes_on(totals, settings)),
        next_steps=steps,
        next_step=replay.purpose if replay else None,
        next_command=replay.command if replay else None,
        conversations=totals.conversations,
        misses=totals.misses,
        timelines=bill.timelines,
    )


def _failures(result: AuditResult, settings: AuditSettings) -> Iterator[str]:
    limit = settings.max_increase_pct
    if limit is not None and result.baseline and round(change := result.baseline.change_pct, 6) > limit:
        yield f"A conversation costs {change:+.1f}% against the baseline, which is over --max-increase-pct {limit:g}."
    limit, lost = settings.max_lost_pct, sum(one.share_pct for one in result.findings)
    if limit is not None and result.basis is None:
        yield "What these logs cost is unknown, so --max-lost-pct cannot be checked."
    elif limit is not None and lost > limit:
        yield f"The findings cost {lost:.1f}% of the bill, which is over --max-lost-pct {limit:g}."
