"""Say how a run ended, and build its report."""

from collections.abc import Iterator
from dataclasses import dataclass

from cachebench.analysis.report import Expected, Report, build_report
from cachebench.english import counted, dollars
from cachebench.errors import InputError, RunStopped
from cachebench.records.schema import Record
from cachebench.run.cell import CellPlan
from cachebench.run.claims import CAP_REACHED
from cachebench.run.plan import Plan
from cachebench.run.schedule import Scheduler
from cachebench.secrets import mask


@dataclass(frozen=True)
class RunResult:
    """How a run ended, and its report.

    `problem` says why the run counts as failed. It is `incomplete` if running it again would add trials. If the cap
    stopped it, `cap_needed` is a cap under which it would finish.
    """

    report: Report
    cells: tuple[CellPlan, ...]
    problem: str | None
    incomplete: bool = False
    cap_needed: float | None = None


def _report_on(plan: Plan) -> Report:
    """Build the tables and verdicts from the store, so that they show what it really holds."""

    cells = {cell.setup.cell.id: cell for cell in plan.cells}

    def records() -> Iterator[Record]:
        for location, store in plan.billing.stores.items():
            for record in store.own_records(for_measuring=True):
                cell = cells.get(record.cell.id)
                if cell and cell.results == location and cell.wants(record):
                    yield record

    expected = {
        cell.setup.cell.id: Expected(
            cell.setup.cell,
            cell.strategies,
            cell.seeds,
            cell.setup.prices,
            cell.setup.min_correctness,
            cell.results,
            cell.setup.min_passages_pct,
        )
        for cell in plan.cells
    }
    return build_report(records, expected=expected, billed=plan.billing.spends())


def conclude(scheduler: Scheduler) -> RunResult:
    missing = scheduler.missing
    stopped = any(job not in scheduler.failures for job in missing)
    cap_needed = scheduler.budget.cap_needed(missing) if stopped and scheduler.stop_reason == CAP_REACHED else None
    sentences = [_stop(scheduler, cap_needed)] if stopped else _failures(scheduler)
    problem = " ".join([*sentences, *_crashes(scheduler.plan), *_unsaved(scheduler)]) or None
    try:
        return RunResult(_report_on(scheduler.plan), scheduler.plan.cells, problem, bool(missing), cap_needed)
    except (InputError, OSError) as error:
        # The store went away during the run, which is no fault of the input.
        lost = (
            f"The results could not be read back ({mask(str(error)).rstrip('.')}); {scheduler.plan.billing.in_words}."
        )
        raise RunStopped(f"{lost} {problem or ''}".rstrip()) from None


def _stop(scheduler: Scheduler, cap_needed: float | None) -> str:
    plan = scheduler.plan
    opening = f"The run stopped after {scheduler.succeeded + scheduler.failed} of {plan.trials} trials"
    if cap_needed is None:
        return f"{opening}: {mask(scheduler.stop_reason or 'interrupted')}."
    unplanned = sum(spend.usd for spend in plan.billing.spends() if spend.trial not in plan.billing.location_of)
    others = f" ({dollars(unplanned)} of it on other trials in the same results)" if unplanned else ""
    return (
        f"{opening}: with {plan.billing.in_words}{others}, the spend cap of ${plan.experiment.max_spend:g} leaves "
        f"too little to finish another. The rest needs --max-spend {cap_needed:g}."
    )


def _failures(scheduler: Scheduler) -> Iterator[str]:
    if failed := [job for job in scheduler.missing if job in scheduler.failures]:
        first = f"{failed[0].name}: {scheduler.failures[failed[0]]}"
        yield f"{len(failed)} of {scheduler.plan.trials} trials failed, the first being {first}."


def _crashes(plan: Plan) -> Iterator[str]:
    if crashes := plan.billing.crashes:
        first = min(crashes, key=lambda trial: (trial.seed, trial.strategy))
        yield (
            f"{len(crashes)} of {plan.trials} trials crashed in their strategy, the first being {first.strategy} "
            f"seed {first.seed}: {crashes[first].rstrip('.')}. That is their result until the strategy is edited."
        )


def _unsaved(scheduler: Scheduler) -> Iterator[str]:
    if folders := [error.kept_in for error in scheduler.unsaved if error.kept_in]:
        yield (
            f"Kept in {' and '.join(dict.fromkeys(folders))} instead: {counted(len(folders), 'record')}. "
            "Add them to the results before resuming."
        )
    if printed := len(scheduler.unsaved) - len(folders):
        yield (
            f"Printed on stderr instead, as lines of JSON: {counted(printed, 'record')}. "
            "Save them in the results, as a .jsonl file, before resuming."
        )
