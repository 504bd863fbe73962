"""Decide whether the cap leaves room for a trial to finish, and what cap the rest of a run needs.

A trial is expected to cost what the dearest finished seed of its strategy did. Without one, it is run on the simulator,
and that forecast is corrected by how the real attempts in its cell compare with theirs.
"""

import heapq
import math
from collections.abc import Collection, Sequence

from cachebench.records.journal import Spend, TrialKey
from cachebench.run.billing import Billing
from cachebench.run.cell import CellPlan
from cachebench.run.forecast import TrialForecast, forecast_trial
from cachebench.run.plan import Job
from cachebench.settings.experiment import Experiment

# A trial starts only if the cap leaves this many times its expected cost.
MARGIN = 1.1
# If the cap is reached, every running trial is lost. So trials that run side by side need a wider margin while their
# cost is only a forecast, and the widest while no trial of their cell has finished.
_MARGIN_IN_A_MEASURED_CELL = 1.5
_MARGIN_IN_A_NEW_CELL = 2.0
# A running trial is given up if it has made at least a quarter of its calls, and the rest is expected to cost 1.25
# times the money that is left.
_HOPELESS_AFTER, _HOPELESS_AT = 0.25, 1.25
# How many real attempts are compared with their forecasts, to correct the other forecasts.
_ATTEMPTS_COMPARED = 4
# When the cap stops a run, we say what cap the rest needs, and simulate at most this many trials to find out. The cost
# of any others is extrapolated. A simulated run gets few, since forecasting its trial takes as long as running it.
_FORECASTS_FOR_THE_REST = {"paid": 40, "free": 4}


class Budget:
    """Admits trials under the spend cap. Forecasts take time, so none is made while the cap is far away."""

    def __init__(self, experiment: Experiment, billing: Billing) -> None:
        self._experiment = experiment
        self._cap = math.inf if experiment.max_spend is None else experiment.max_spend
        self._billing = billing
        self._forecasts: dict[TrialKey, TrialForecast] = {}
        self._ceilings: dict[tuple[str, int], float] = {}
        self._free_share_of_ceiling = 0.0

    def hold(self, job: Job, running: Collection[Job], held_elsewhere: float | None) -> float | None:
        """Return the money to hold for `job` and the `running` trials, or None if the cap has no room for it.

        `held_elsewhere` is None if no other run has a trial going.
        """
        if self._cap == math.inf:
            return 0.0
        room = self._cap - self._billing.usd - (held_elsewhere or 0)
        if room <= 0:
            return None
        if (held := sum(self._left(one, self._upper_bound(one)) for one in running) + self._upper_bound(job)) <= room:
            return held
        if not running and held_elsewhere is None:
            held = MARGIN * self.expected(job)
        else:
            held = sum(self._left(one, self._with_margin(one)) for one in running) + self._with_margin(job)
        return held if held <= room else None

    def is_hopeless(self, job: Job) -> bool:
        """Whether a running trial has turned out so much dearer than forecast that it cannot finish under the cap."""
        room, spend = self._cap - self._billing.usd, self._billing.latest.get(job.trial)
        forecast = self._forecasts.get(_sample(job.cell, job.trial))
        if forecast is None or spend is None or spend.calls < _HOPELESS_AFTER * len(forecast.running_usd):
            return False
        return self._left(job, self.expected(job)) > _HOPELESS_AT * room

    def note_completed(self, job: Job) -> None:
        spend = self._billing.completed.get(job.trial)
        if spend and spend.usd and self._cap < math.inf and not job.cell.setup.calls_a_server:
            self._free_share_of_ceiling = max(self._free_share_of_ceiling, spend.usd / self._ceiling(job))

    def cap_needed(self, jobs: Sequence[Job]) -> float:
        """Return a cap under which all of `jobs` will be admitted, rounded up to three digits."""
        paid = any(job.cell.setup.calls_a_server for job in jobs)
        last = len(self._forecasts) + _FORECASTS_FOR_THE_REST["paid" if paid else "free"]
        by_strategy: dict[TrialKey, float] = {}
        known, known_ceilings, other_ceilings = 0.0, 0.0, 0.0
        for job in jobs:
            sample = _sample(job.cell, job.trial)
            if sample not in by_strategy and len(self._forecasts) < last:
                by_strategy[sample] = self.expected(job)
            if sample in by_strategy:
                known, known_ceilings = known + by_strategy[sample], known_ceilings + self._ceiling(job)
            else:
                other_ceilings += self._ceiling(job)
        rest = known * (1 + other_ceilings / known_ceilings) if known_ceilings else known
        return rounded_up(self._billing.usd + MARGIN * rest)

    def expected(self, job: Job) -> float:
        attempts = self._billing.spends(job.trial.cell)
        alike = self._like(job, attempts)
        dearest = max((spend.usd for spend in alike), default=0.0)
        if any(map(self._is_completed, alike)):
            return dearest
        return max(dearest, self._forecast(job.cell, job.trial).usd * self._correction(job.cell, attempts))

    def _with_margin(self, job: Job) -> float:
        attempts, expected = self._billing.spends(job.trial.cell), self.expected(job)
        if not job.cell.setup.calls_a_server or any(map(self._is_completed, self._like(job, attempts))):
            return MARGIN * expected
        if any(map(self._is_completed, attempts)):
            return _MARGIN_IN_A_MEASURED_CELL * expected
        # No trial has shown yet that the provider's cache works, so allow for paying with no cache at all.
        return max(_MARGIN_IN_A_NEW_CELL * expected, self._forecast(job.cell, job.trial).uncached_usd)

    def _upper_bound(self, job: Job) -> float:
        """Return a cheap overestimate of what `job` will cost, with no forecast.

        Once a simulated trial has finished, the share of its ceiling that it used tightens the estimate for the others.
        """
        is_learnt = self._free_share_of_ceiling and not job.cell.setup.calls_a_server
        return self._ceiling(job) * (_MARGIN_IN_A_NEW_CELL * self._free_share_of_ceiling if is_learnt else 1)

    def _ceiling(self, job: Job) -> float:
        """Return the cost if every call had the longest prompt, no cache and the longest answer."""
        key = job.trial.cell, _sample(job.cell, job.trial).seed
        if key not in self._ceilings:
            setup = job.cell.setup.for_seed(job.seed)
            workload, prompt = setup.source.workload(key[1]), setup.source.largest_prompt_tokens
            calls = sum(len(turn.script) or 1 + bool(turn.lookup) for turn in workload.turns)
            calls += sum(question.repeats for question in workload.questions)
            tiers = [setup.prices.for_role(role).tier(prompt) for role in ("agent", "summarizer")]
            answer = max(setup.settings.max_output_tokens, setup.settings.answer_max_tokens)
            self._ceilings[key] = calls * sum(one.input_usd(prompt, 0, None) + one.output_usd(answer) for one in tiers)
        return self._ceilings[key]

    def _left(self, job: Job, usd: float) -> float:
        """Return what remains of `usd` after the calls that the running `job` has made."""
        spend = self._billing.latest.get(job.trial)
        return max(usd - (spend.usd if spend else 0), 0)

    def _correction(self, cell: CellPlan, attempts: Sequence[Spend]) -> float:
        """Return real cost over forecast cost for the dearest attempts. An unfinished one counts its calls so far."""
        if not cell.setup.calls_a_server:
            return 1.0
        strategies = {(entry.name, entry.fingerprint) for entry in cell.entries}
        planned = (spend for spend in attempts if (spend.strategy, spend.source) in strategies and spend.calls)
        billed, forecast = 0.0, 0.0
        for spend in heapq.nlargest(_ATTEMPTS_COMPARED, planned, key=lambda spend: spend.usd):
            own = self._forecast(cell, spend.trial)
            billed += spend.usd
            forecast += own.usd if self._is_completed(spend) else own.usd_after(spend.calls)
        return billed / forecast if forecast else 1.0

    def _forecast(self, cell: CellPlan, trial: TrialKey) -> TrialForecast:
        if (sample := _sample(cell, trial)) not in self._forecasts:
            strategy = cell.entries[cell.strategies.index(trial.strategy)]
            self._forecasts[sample] = forecast_trial(cell.setup, self._experiment, strategy, sample.seed)
        return self._forecasts[sample]

    def _like(self, job: Job, attempts: Sequence[Spend]) -> list[Spend]:
        sample = _sample(job.cell, job.trial)
        return [one for one in attempts if one.strategy == sample.strategy and _sample(job.cell, one.trial) == sample]

    def _is_completed(self, spend: Spend) -> bool:
        completed = self._billing.completed.get(spend.trial)
        return completed is not None and completed.attempt == spend.attempt


def rounded_up(usd: float) -> float:
    """Round up to three significant digits."""
    digits = 2 - math.floor(math.log10(usd)) if usd > 0 else 0
    return round(math.ceil(usd * 10.0**digits) / 10.0**digits, digits)


def _sample(cell: CellPlan, trial: TrialKey) -> TrialKey:
    """Return the trial to forecast in place of `trial`. Generated seeds cost much the same, so one does for all."""
    return trial._replace(seed=cell.seeds[0]) if cell.setup.source.seeds_are_alike else trial
