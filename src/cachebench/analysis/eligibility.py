"""The one rule for whether a row may be recommended. Every report, `tune` and `check` use it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from cachebench.analysis.diagnostics import Diagnostic
from cachebench.analysis.measurement import Metrics
from cachebench.analysis.reasons import Reason, Why
from cachebench.analysis.row import Row
from cachebench.analysis.statistics import ROUNDING, Estimate
from cachebench.settings.experiment import CEILINGS
from cachebench.settings.verdict import DEFAULT_BAR

_FORBIDDEN_COUNTERS = {
    "instructions_lost": Why.LOST_INSTRUCTIONS,
    "request_lost": Why.LOST_REQUEST,
    "unread_result_lost": Why.LOST_UNREAD_RESULT,
    "unpaired_tool_calls": Why.UNPAIRED_TOOL_CALLS,
}
_FORBIDDEN_DIAGNOSTICS = {
    Diagnostic.SUMMARY_FAILURES: Why.SUMMARIES_FAILED,
    Diagnostic.PROMPTS_CLIPPED: Why.PROMPTS_CLIPPED,
}


@dataclass(frozen=True)
class Bar:
    """How much a strategy must remember. `correctness` is a share of the control's acc1; None is no limit."""

    correctness: float = DEFAULT_BAR
    passages_pct: float | None = None
    facts_pct: float | None = None


@dataclass(frozen=True)
class Eligibility:
    """The rule as it applies in one cell, where each row should have `seeds`.

    `min_saving` is the share of the control's cost that a strategy must save to be worth adopting. `rivals` are all the
    cell's rows: one that misleads is ruled out if an eligible one that does not mislead keeps as many steps.
    """

    bar: Bar
    control: Row | None
    seeds: frozenset[int]
    min_saving: float = 0.0
    rivals: Sequence[Row] = ()

    @property
    def control_fits(self) -> bool:
        return self.control is not None and not self.control.disqualified

    @property
    def control_accuracy(self) -> float:
        """The control's acc1. A control that overflowed has none, and counts as perfect."""
        accuracy = self.control.mean.acc1 if self.control else None
        return 1.0 if accuracy is None else accuracy

    def reasons_against(self, row: Row) -> tuple[Reason, ...]:
        """Return why `row` may not be recommended, the gravest first. It is eligible if there is nothing."""
        reasons = [*self._faults(row), *self.shortfalls(row.mean), *self._nothing_to_gain(row)]
        if self.misleads(row) and (row.mean.steps_pct or 0) <= self._most_steps_without_misleading:
            reasons.append(Reason(Why.MISLEADS, round(sum(row.each("misleading").values()))))
        return tuple(sorted(reasons, key=lambda reason: -reason.why))

    def misleads(self, row: Row) -> bool:
        """What misleads in the control's prompts too is the recorded agent's own doing, and not the strategy's."""
        control = self.control.each("misleading") if self.control else {}
        return any(count > control.get(seed, 0) for seed, count in row.each("misleading").items())

    @cached_property
    def _most_steps_without_misleading(self) -> float:
        eligible = (row for row in self.rivals if not self.misleads(row) and not self.reasons_against(row))
        return max((row.mean.steps_pct or 0 for row in eligible), default=-1)

    def shortfalls(self, metrics: Metrics) -> list[Reason]:
        """Return each part of the bar that `metrics` miss. What was not scored cannot be missed."""
        return [part for part, _ in self._against_bar(metrics, self.control_accuracy) if _misses(part)]

    def margins(self, row: Row) -> dict[Why, Estimate]:
        """Estimate from the seeds how far the row is under each part of the bar. Negative is safe.

        A seed is held to the control's score on that seed, and weighs as much as it had to remember.
        """
        control = self.control.each("acc1") if self.control else {}
        weighted: dict[Why, list[tuple[float, float]]] = {}
        for seed, metrics in row.by_seed.items():
            for part, weight in self._against_bar(metrics, control.get(seed, self.control_accuracy)):
                # Meeting the bar exactly clears it.
                weighted.setdefault(part.why, []).append((part.limit - part.value - 2 * ROUNDING, weight))
        return {why: Estimate.weighted_mean_of(pairs) for why, pairs in weighted.items()}

    def lookups_skipped(self, row: Row) -> float:
        """Return the facts in lookups that the control ran and `row` did not. Negative is the other way round."""
        expected = self.control.mean.nofetch if self.control else None
        return 0 if expected is None or row.mean.nofetch is None else row.mean.nofetch - expected

    def _against_bar(self, metrics: Metrics, control_accuracy: float) -> Iterator[tuple[Reason, float]]:
        """Yield each figure that has a bar, in percent, with the number of things that it was scored on."""
        accuracy = None if metrics.acc1 is None else 100 * metrics.acc1
        parts = (
            (Why.LOW_ACCURACY, accuracy, 100 * self.bar.correctness * control_accuracy, metrics.facts_total),
            (Why.LOW_FACTS, metrics.facts_pct, self.bar.facts_pct, metrics.facts_total),
            (Why.LOW_PASSAGES, metrics.passages_pct, self.bar.passages_pct, metrics.passages_total),
        )
        for why, value, limit, weight in parts:
            if value is not None and limit:
                yield Reason(why, value, limit), weight or 1

    def _faults(self, row: Row) -> Iterator[Reason]:
        if row.crashes:
            yield Reason(Why.CRASHED, len(row.crashes), len(row.results.keys() | row.crashes.keys()))
        # A provider's failure is not held against a strategy, unless too little is left to judge it by.
        elif not row.results or (2 * len(row.results) < len(self.seeds) and not row.is_control):
            yield Reason(Why.TOO_FEW_SEEDS, len(row.results), len(self.seeds))
        if row.disqualified:
            over = sum(any(one.disqualified for one in many) for many in row.results.values())
            yield Reason(Why.OVER_WINDOW, over, len(row.results))
        for name, why in _FORBIDDEN_COUNTERS.items():
            if row.counters[name]:
                yield Reason(why, row.counters[name])
        for diagnostic, why in _FORBIDDEN_DIAGNOSTICS.items():
            if row.diagnostics[diagnostic]:
                yield Reason(why, row.diagnostics[diagnostic])
        # A row that skipped lookups had a shorter conversation, and would look cheap for it.
        if (skipped := self.lookups_skipped(row)) > 0:
            yield Reason(Why.SKIPPED_LOOKUPS, skipped)

    def _nothing_to_gain(self, row: Row) -> Iterator[Reason]:
        if row.superseded:
            yield Reason(Why.SUPERSEDED)
        if row.strategy in CEILINGS:
            yield Reason(Why.READS_LABELS)
        if self.control is None or not self.control_fits or row.is_control or not row.by_seed:
            return
        if row.idle:
            yield Reason(Why.NEVER_ACTED)
        elif self.min_saving and row.standing >= (1 - self.min_saving) * self.control.standing:
            saving = 1 - row.standing / self.control.standing if self.control.standing else 0.0
            yield Reason(Why.SAVES_TOO_LITTLE, 100 * saving, 100 * self.min_saving)


def _misses(part: Reason) -> bool:
    return part.value < part.limit - 100 * ROUNDING
