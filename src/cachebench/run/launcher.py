"""Carry out cell plans from start to report."""

import uuid
from collections.abc import Sequence

from cachebench.records.journal import Spend
from cachebench.records.reading import Warn
from cachebench.run.execution import RunResult, conclude
from cachebench.run.placement import check_runner
from cachebench.run.plan import CellPlan, Plan, plan_run
from cachebench.run.pool import pool_executor
from cachebench.run.schedule import Scheduler
from cachebench.settings.experiment import Experiment


class Launcher:
    """One run without Prefect, which may carry out several plans under one spend cap.

    Trials and forecasts run in other threads or processes, so the caller's may have a running event loop.
    """

    may_use_prefect = False

    def __init__(self, experiment: Experiment, warn: Warn) -> None:
        check_runner(experiment, prefect=self.may_use_prefect)
        self.run_id = uuid.uuid4().hex
        self._experiment = experiment
        self._warn = warn
        self._billed: list[Spend] = []

    @property
    def spent_usd(self) -> float:
        """Everything that counts against the cap."""
        return sum(spend.usd for spend in self._billed)

    def carry_out(self, cells: Sequence[CellPlan]) -> RunResult:
        plan = plan_run(self._experiment, cells, prefect=self._uses_prefect(cells), billed_earlier=self._billed)
        for warning in plan.warnings:
            self._warn(warning)
        try:
            return self._execute(plan)
        finally:
            self._billed = plan.billing.spends()

    def _uses_prefect(self, cells: Sequence[CellPlan]) -> bool:
        return False

    def _execute(self, plan: Plan) -> RunResult:
        scheduler = Scheduler(plan)
        scheduler.run(pool_executor)
        return conclude(scheduler)
