"""Conduct a plan from start to report, whoever carries out the jobs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from cachebench.analysis.report import Expected, Report, build_report
from cachebench.analysis.verdict import usd
from cachebench.errors import InputError, RunStopped
from cachebench.records.schema import Record
from cachebench.run.plan import Job, Plan
from cachebench.run.station import station_of
from cachebench.trial.controller import RunController


@dataclass
class Progress:
    """How far a plan has got. Another thread may read it, to draw a bar."""

    plan: Plan
    controller: RunController
    finished: int = 0
    failures: list[str] = field(default_factory=list)

    @property
    def done(self) -> int:
        return self.plan.trials - len(self.plan.jobs) + self.finished

    @property
    def spend(self) -> str:
        kind = "spent" if self.plan.cells[0].setup.cell.evidence == "live" else "simulated"
        return f"{usd(self.controller.spent)} {kind}"

    def note(self, job: Job, error: BaseException | None) -> None:
        if isinstance(error, RunStopped):
            self.controller.stop(str(error))
            return
        self.finished += 1
        if error is not None:
            self.failures.append(f"{job.name}: {error}")

    @property
    def problem(self) -> str | None:
        """Why the run counts as failed, if it does."""
        if self.finished < len(self.plan.jobs):
            reason = self.controller.stop_reason or "interrupted"
            return f"The run stopped after {self.done} of {self.plan.trials} trials: {reason}."
        if self.failures:
            return f"{len(self.failures)} of {self.plan.trials} trials failed, the first being {self.failures[0]}."
        return None


@dataclass(frozen=True)
class RunResult:
    report: Report
    problem: str | None


@contextmanager
def conducting(plan: Plan) -> Iterator[Progress]:
    with station_of(plan.launch) as station:
        yield Progress(plan, station.controller)
    if station.board:
        station.board.take_down()


def summarise(plan: Plan) -> Report:
    """Build the tables and verdicts from the store, so that they show what it really holds."""

    def records() -> Iterator[Record]:
        for cell in plan.cells:
            yield from cell.stored(lambda _: None)

    expected = {
        cell.setup.cell.id: Expected(
            cell.setup.cell,
            cell.strategies,
            cell.seeds,
            cell.setup.prices,
            cell.setup.min_correctness,
            cell.results,
        )
        for cell in plan.cells
    }
    return build_report(records, expected=expected, detailed=True)


def conclude(progress: Progress, summary: Callable[[Plan], Report] = summarise) -> RunResult:
    try:
        return RunResult(summary(progress.plan), progress.problem)
    except (InputError, OSError) as error:
        # The store went away during the run, which is no fault of the input.
        raise RunStopped(progress.problem or f"The results could not be read back: {error}") from None
