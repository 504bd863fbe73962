"""Reduce a record to the figures that a table is made of."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from statistics import fmean
from typing import Self

from cachebench.analysis.bill_check import BillCheck
from cachebench.analysis.diagnostics import Diagnostic, diagnostics_of
from cachebench.analysis.explanation import LostFact, lost_facts
from cachebench.analysis.refetching import refetch_usd
from cachebench.pricing.rates import Prices
from cachebench.records.costs import cost_of, cost_of_all, reusable_input, spent_on
from cachebench.records.schema import Call, Record, Scores, Status
from cachebench.secrets import mask
from cachebench.settings.experiment import CONTROL

# Format 1 stored a crash as a failure, with the exception's name first or the plug-in's line last.
_PYTHON_ERROR = re.compile(r"building it raised |[A-Z]\w*(Error|Exception)\b|\w+ returned \w+, which is not a strategy")
_PLUGIN_LINE = re.compile(r"\.py, line \d+\)$")
_FIRST_SCORER_OF_STEPS = 3


@dataclass(frozen=True, slots=True)
class Metrics:
    """One seed, or a mean over seeds. None is unknown. Token counts leave out the summarizer.

    A `seed_` figure covers the conversation alone. `run_usd` adds the probes and the requests that failed.
    """

    run_usd: float | None = None
    seed_usd: float | None = None
    seed_usd_low: float | None = None
    seed_input_usd: float | None = None
    probe_usd: float | None = None
    summarizer_usd: float | None = None
    refetch_usd: float | None = None
    calls: float | None = None
    input_tokens: float | None = None
    cached_tokens: float | None = None
    seed_input_tokens: float | None = None
    seed_cached_tokens: float | None = None
    output_tokens: float | None = None
    messages_left: float | None = None
    messages_peak: float | None = None
    tokens_left: float | None = None
    tokens_peak: float | None = None
    snapshot_tokens: float | None = None
    billed_over_counted: float | None = None
    facts_total: float | None = None
    facts_kept: float | None = None
    facts_bare: float | None = None
    facts_lost: float | None = None
    passages_total: float | None = None
    passages_kept: float | None = None
    steps_total: float | None = None
    steps_at_risk: float | None = None
    steps_lost: float | None = None
    edits_total: float | None = None
    edits_lost: float | None = None
    plan_total: float | None = None
    plan_lost: float | None = None
    misleading: float | None = None
    nofetch: float | None = None
    ignored: float | None = None
    acc1: float | None = None
    acc2: float | None = None
    acc1_range: float | None = None
    acc2_range: float | None = None
    checkpoint_kept_pct: float | None = None
    checkpoint_stale: float | None = None
    checkpoint_leaked: float | None = None
    checkpoint_tokens: float | None = None
    answer_stale: float | None = None
    answer_leaked: float | None = None

    @property
    def facts_pct(self) -> float | None:
        return percent(self.facts_kept, self.facts_total)

    @property
    def passages_pct(self) -> float | None:
        return percent(self.passages_kept, self.passages_total)

    @property
    def steps_pct(self) -> float | None:
        return _kept_pct(self.steps_lost, self.steps_total)

    @property
    def steps_at_risk_pct(self) -> float | None:
        return _kept_pct(self.steps_lost, self.steps_at_risk)

    @property
    def edits_pct(self) -> float | None:
        return _kept_pct(self.edits_lost, self.edits_total)

    @property
    def plan_pct(self) -> float | None:
        return _kept_pct(self.plan_lost, self.plan_total)

    @property
    def seed_hit_pct(self) -> float | None:
        return percent(self.seed_cached_tokens, self.seed_input_tokens)

    @classmethod
    def mean(cls, many: Sequence["Metrics"]) -> Self:
        """Average each figure. It is unknown if any of its parts is."""
        columns = {field.name: [getattr(one, field.name) for one in many] for field in fields(cls)}
        means = {name: fmean(values) for name, values in columns.items() if values and None not in values}
        # Each fact counts once, or many short conversations would hide what a long one lost.
        if scored := [(one.acc1, one.facts_total or 1) for one in many if one.acc1 is not None]:
            means["acc1"] = fmean([share for share, _ in scored], [facts for _, facts in scored])
        return cls(**means)


@dataclass(frozen=True, slots=True)
class Measurement:
    """One attempt. Only a completed one has figures: a conversation cut short would look cheap.

    If `crashed`, the strategy itself raised. If `charged`, the provider gave its own figure for what was
    spent. `counters` are the record's own, and `missing` is kept only for recorded conversations.
    """

    attempt: str
    strategy: str
    seed: int
    started: datetime
    status: Status
    error: str | None
    spent_usd: float
    disqualified: bool
    throttled: int
    reconnected: int
    waited_seconds: float
    diagnostics: Counter[Diagnostic]
    counters: Mapping[str, int]
    dropped_options: tuple[str, ...]
    metrics: Metrics | None
    crashed: bool = False
    missing: tuple[LostFact, ...] = ()
    charged: bool = False
    bill_check: BillCheck | None = None


def measure(record: Record, prices: Prices, *, billed_at: Prices | None = None) -> Measurement:
    """Price the figures at `prices`, and the money spent at `billed_at` if that differs."""
    unanswered = [call.outcome for call in record.calls if call.outcome != "ok"]
    metrics = _metrics(record, record.scores, prices) if record.scores else None
    charged = bool({call.charged_usd for call in record.calls} - {None})
    if metrics and metrics.run_usd is not None and billed_at in (None, prices) and not charged:
        spent = metrics.run_usd
    else:
        spent = spent_on(record.calls, billed_at or prices)
    # `replay`, `recall` and `summary` use the window only to set off compaction.
    window = record.cell.context_window if record.cell.workload.get("window_is_limit", True) else math.inf
    too_long = [call.role for call in record.calls if call.outcome == "overflow" or (call.input or 0) > window]
    return Measurement(
        attempt=record.attempt,
        strategy=record.strategy,
        seed=record.seed,
        started=record.started,
        status=record.status,
        error=record.error and mask(record.error),
        spent_usd=spent,
        disqualified=bool(set(too_long) - {"summarizer"}) or record.status == "overflowed",
        throttled=unanswered.count("throttled"),
        reconnected=unanswered.count("failed"),
        waited_seconds=sum([call.waited for call in record.calls]),
        diagnostics=diagnostics_of(record, prices),
        counters=record.counters,
        dropped_options=record.dropped_options,
        metrics=metrics,
        crashed=_crashed(record),
        missing=tuple(lost_facts(record)) if record.cell.workload.get("kind") == "trace" else (),
        charged=charged,
        bill_check=BillCheck.of(record) if record.strategy == CONTROL else None,
    )


def _crashed(record: Record) -> bool:
    if record.format > 1 or record.status != "failed":
        return record.status == "crashed"
    error = record.error or ""
    last_call_failed = bool(record.calls) and record.calls[-1].outcome != "ok"
    raised = _PYTHON_ERROR.match(error) or _PLUGIN_LINE.search(error)
    return bool(raised) and not last_call_failed and record.strategy != CONTROL


def _metrics(record: Record, scores: Scores, prices: Prices) -> Metrics:
    agent = [call for call in record.calls if call.role != "summarizer" and call.outcome == "ok"]
    conversation = [call for call in agent if call.phase == "conversation"]
    summaries = [call for call in record.calls if call.role == "summarizer"]
    kept_summaries = [call for call in summaries if call.phase == "conversation" and call.outcome == "ok"]
    # A request that failed was paid for, but a clean run would not have made it.
    wasted = [call for call in record.calls if call.outcome != "ok" and call.phase == "conversation"]
    probes = [call for call in record.calls if call.phase == "probe" and call.role != "summarizer"]
    own, summarizer = cost_of_all([*conversation, *record.unreplayed], prices.agent), prices.for_role("summarizer")
    seed = own.total + cost_of_all(kept_summaries, summarizer).total
    probe = cost_of_all(probes, prices.agent).total
    probe += cost_of_all([call for call in summaries if call.phase == "probe"], summarizer).total
    unproven = sum(
        cost_of(call, prices).total - cost_of(call, prices, assume_cached=reusable_input(call)).total
        for call in conversation + kept_summaries
        if call.cached is None
    )
    checkpoints = [one for one in scores.memory if one.turn is not None]
    answers = [one for one in scores.memory if one.turn is None]
    inputs = [call.input or 0 for call in agent]
    reported = [call for call in agent if not call.estimated]
    counted = sum([call.prompt_tokens for call in reported])
    return Metrics(
        run_usd=seed + probe + sum(cost_of(call, prices).total for call in wasted),
        seed_usd=seed,
        seed_usd_low=seed - max(unproven, 0.0),
        seed_input_usd=own.input,
        probe_usd=probe,
        summarizer_usd=cost_of_all(summaries, summarizer).total,
        refetch_usd=_refetch_usd(record, scores, conversation, prices),
        calls=len(agent),
        input_tokens=sum(inputs),
        cached_tokens=_cached(agent),
        seed_input_tokens=_input(conversation),
        seed_cached_tokens=_cached(conversation),
        output_tokens=sum([call.output or 0 for call in agent]),
        messages_left=agent[-1].messages if agent else None,
        messages_peak=max([call.messages for call in agent], default=None),
        tokens_left=agent[-1].input if agent else None,
        tokens_peak=max(inputs, default=None),
        snapshot_tokens=conversation[-1].input if conversation else None,
        billed_over_counted=_input(reported) / counted if counted else None,
        facts_total=scores.facts_total,
        facts_kept=scores.facts_kept,
        facts_bare=scores.facts_bare,
        passages_total=scores.passages_total,
        passages_kept=scores.passages_kept,
        facts_lost=max(scores.facts_total - scores.facts_kept - scores.nofetch, 0),
        nofetch=scores.nofetch,
        ignored=scores.ignored,
        acc1=mean_or_none(scores.acc1),
        acc2=mean_or_none(scores.acc2),
        acc1_range=range_or_none(scores.acc1),
        acc2_range=range_or_none(scores.acc2),
        checkpoint_kept_pct=percent(sum(one.kept for one in checkpoints), sum(one.required for one in checkpoints)),
        checkpoint_stale=mean_or_none([one.stale for one in checkpoints]),
        checkpoint_leaked=mean_or_none([one.leaked for one in checkpoints]),
        checkpoint_tokens=mean_or_none([one.tokens or 0 for one in checkpoints]),
        answer_stale=mean_or_none([one.stale for one in answers]),
        answer_leaked=mean_or_none([one.leaked for one in answers]),
        **_step_figures(record, scores),
    )


def _step_figures(record: Record, scores: Scores) -> dict[str, float]:
    """A paid cell that began under an earlier scorer goes on without these, so that all its rows are judged alike."""
    if not (scores.steps and scores.edits and scores.plan) or (record.cell.scorer or 0) < _FIRST_SCORER_OF_STEPS:
        return {}
    figures: dict[str, float] = {"steps_at_risk": scores.steps.at_risk, "misleading": len(scores.misleading)}
    for name, tally in (("steps", scores.steps), ("edits", scores.edits), ("plan", scores.plan)):
        figures |= {f"{name}_total": tally.total, f"{name}_lost": len(tally.lost)}
    return figures


def _kept_pct(lost: float | None, total: float | None) -> float | None:
    return None if lost is None or not total else 100 * (total - lost) / total


def _refetch_usd(record: Record, scores: Scores, conversation: Sequence[Call], prices: Prices) -> float | None:
    """The first scorer did not look for content to fetch again, so its records cannot say."""
    if not scores.refetches:
        return None if record.cell.scorer is None else 0.0
    return refetch_usd(scores.refetches, [call for call in conversation if call.role == "agent"], prices.agent)


def percent(part: float | None, whole: float | None) -> float | None:
    return 100 * part / whole if part is not None and whole else None


def mean_or_none(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


def range_or_none(values: Sequence[float]) -> float | None:
    return max(values) - min(values) if values else None


def _input(calls: Sequence[Call]) -> int:
    return sum([call.input or 0 for call in calls])


def _cached(calls: Sequence[Call]) -> int | None:
    reported = [call.cached for call in calls if call.cached is not None]
    return sum(reported) if len(reported) == len(calls) else None
