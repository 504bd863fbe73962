"""Conduct a plan from start to report, whoever carries out the jobs."""

import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass, field

from cachebench.analysis.report import Expected, Report, build_report
from cachebench.analysis.verdict import usd
from cachebench.errors import CachebenchError, InputError, RunStopped, TransientFailure
from cachebench.providers.routes import SIM
from cachebench.records.schema import Record
from cachebench.run.attempt import attempt, retry_delays, station_of
from cachebench.run.plan import Job, Plan
from cachebench.trial.supervisor import POLL_SECONDS, Supervisor


@dataclass
class Progress:
    """How far a plan has got. Another thread may read it, to draw a bar."""

    plan: Plan
    supervisor: Supervisor
    finished: int = 0
    failures: list[str] = field(default_factory=list)

    @property
    def done(self) -> int:
        return self.plan.trials - len(self.plan.jobs) + self.finished

    @property
    def spend(self) -> str:
        kind = "spent" if self.plan.cells[0].setup.cell.evidence == "live" else "simulated"
        return f"{usd(self.supervisor.spent)} {kind}"

    def note(self, job: Job, error: BaseException | None) -> None:
        if isinstance(error, RunStopped):
            self.supervisor.stop(str(error))
            return
        self.finished += 1
        if error is not None:
            self.failures.append(f"{job.name}: {error}")

    @property
    def problem(self) -> str | None:
        """Why the run counts as failed, if it does."""
        if self.finished < len(self.plan.jobs):
            reason = self.supervisor.stop_reason or "interrupted"
            return f"The run stopped after {self.done} of {self.plan.trials} trials: {reason}."
        if self.failures:
            return f"{len(self.failures)} of {self.plan.trials} trials failed, the first being {self.failures[0]}."
        return None


@dataclass(frozen=True)
class Conclusion:
    report: Report
    problem: str | None


@contextmanager
def conducting(plan: Plan) -> Iterator[Progress]:
    with station_of(plan.launch) as station:
        yield Progress(plan, station.supervisor)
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


def conclude(progress: Progress, summary: Callable[[Plan], Report] = summarise) -> Conclusion:
    try:
        return Conclusion(summary(progress.plan), progress.problem)
    except (InputError, OSError) as error:
        # The store went away during the run, which is no fault of the input.
        raise RunStopped(progress.problem or f"The results could not be read back: {error}") from None


def run_without_prefect(plan: Plan, watch: Callable[[Progress], None] = lambda _: None) -> Conclusion:
    """Carry out the jobs in threads, with the retries that their tasks would have."""
    # Trials on the in-process simulator never wait, so threads would only fight over the interpreter.
    waits = any(one.provider != SIM for cell in plan.cells for one in (cell.setup.agent, cell.setup.summarizer))
    with conducting(plan) as progress, ThreadPoolExecutor(plan.experiment.concurrency if waits else 1) as pool:
        watch(progress)
        jobs = {pool.submit(_with_retries, job, progress.supervisor): job for job in plan.jobs}
        try:
            for future in as_completed(jobs):
                progress.note(jobs.pop(future), future.result())
        except BaseException:
            progress.supervisor.stop("interrupted", interrupt=True)
            raise
    return conclude(progress)


def _with_retries(job: Job, supervisor: Supervisor) -> CachebenchError | None:
    delays = retry_delays(job)
    while True:
        try:
            attempt(job)
            return None
        except CachebenchError as error:
            if not delays or not isinstance(error, TransientFailure):
                return error
        until = time.monotonic() + delays.pop(0) * random.uniform(0.5, 1.5)
        while time.monotonic() < until and supervisor.stop_reason is None:
            time.sleep(POLL_SECONDS / 10)
