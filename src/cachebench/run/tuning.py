"""Search settings for the cheapest eligible row, and check it on seeds that did not choose it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from cachebench.analysis.eligibility import Bar
from cachebench.analysis.report import Report
from cachebench.analysis.stand_in import CHOSEN_FROM_RECORDINGS, stand_in_for
from cachebench.analysis.tuning import Candidate, Choice, Confirmation, Point, Tuning, Winner
from cachebench.errors import InputError
from cachebench.records.reading import Warn
from cachebench.records.schema import Origin
from cachebench.run.cell import CellPlan
from cachebench.run.forecast import forecast
from cachebench.run.launcher import Launcher
from cachebench.run.plan import plan_cell
from cachebench.run.shipping import code_to_ship
from cachebench.run.sweeps import Sweeps, circumstances_of, experiment_at, points_of
from cachebench.run.tracing import Traces
from cachebench.settings.experiment import Experiment
from cachebench.settings.tuning import TuneSettings
from cachebench.settings.workload import Window

_CONFIRMING_SEEDS = 3


def tune(
    settings: TuneSettings,
    sweeps: Sweeps = (),
    *,
    paths: Sequence[str] = (),
    facts: Sequence[str] = (),
    launch: Callable[[Experiment], Launcher],
    say: Warn,
    warn: Warn,
) -> Tuning:
    """Search on the recorded conversations in `paths`, or without any on the generated workload.

    `say` is told of each setting that was chosen from the recordings.
    """
    points, traces = points_of(sweeps), None
    if paths:
        traces = _read_traces(settings, points, paths, facts, warn)
        for choice in traces.choices:
            say(choice)
    elif facts or settings.facts_file or settings.instructions_file or settings.tools_file:
        raise InputError("--fact, --facts-file, --instructions-file and --tools-file go with recorded conversations.")
    experiment = traces.experiment if traces else settings.only(Experiment)
    return _Tuner(settings, experiment, traces, launch(experiment)).run(points)


def _read_traces(
    settings: TuneSettings, points: list[Point], paths: Sequence[str], facts: Sequence[str], warn: Warn
) -> Traces:
    experiment = settings.only(Experiment)
    for size in points[0].keys() & {"context_window", "budget"}:
        # What is derived from a size must suit the smallest one.
        smallest = min(getattr(Window.parse({size: point[size]}), size) for point in points)
        experiment = experiment.model_copy(update={size: smallest})
    given = settings.model_fields_set | points[0].keys()
    return Traces.read(paths, experiment, settings, facts=facts, given=given, warn=warn)


class _Tuner:
    def __init__(
        self, settings: TuneSettings, experiment: Experiment, traces: Traces | None, launcher: Launcher
    ) -> None:
        self._settings = settings
        self._experiment = experiment
        self._traces = traces
        self._launcher = launcher
        self._plans: dict[str, tuple[Experiment, CellPlan]] = {}
        self._problem: str | None = None
        self._incomplete = False
        self._seeds, self._held_out = self._divide_seeds()

    def run(self, points: list[Point]) -> Tuning:
        cell_ids = [self._plan(point) for point in points]
        report = self._measure([plan for _, plan in self._plans.values()], self._bar())
        cells = {cell.cell.id: cell for cell in report.cells}
        candidates = [
            Candidate(point, cells[id], row)
            for point, id in zip(points, cell_ids, strict=True)
            for row in cells[id].rows
        ]
        candidates.sort(key=lambda candidate: (not candidate.row.by_seed, candidate.row.standing))
        choices = []
        for circumstances in _distinct(map(circumstances_of, points)):
            rivals = tuple(one for one in candidates if circumstances_of(one.point) == circumstances)
            choices.append(self._choose(circumstances, rivals))
        return Tuning(
            report=report,
            max_loss_pct=self._settings.max_loss_pct,
            candidates=tuple(candidates),
            choices=() if self._incomplete else tuple(choices),
            spent_usd=self._launcher.spent_usd,
            problem=self._problem,
            incomplete=self._incomplete,
        )

    def _divide_seeds(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Return the seeds that choose, and those that check. Of recordings, every second one checks."""
        first, repeats, more = self._experiment.seed_offset + 1, self._experiment.repeats, self._settings.check_repeats
        seeds = tuple(range(first, first + repeats))
        if self._traces:
            return (seeds, ()) if more == 0 else (seeds[::2], seeds[1::2])
        return seeds, tuple(range(first + repeats, first + repeats + (repeats if more is None else more)))

    def _bar(self) -> Bar:
        """Unless told otherwise, answers may lose as much as the facts may. By default, that is `live`'s bar."""
        kept_pct, correctness = 100 - self._settings.max_loss_pct, self._experiment.min_correctness
        return Bar(kept_pct / 100 if correctness is None else correctness, self._experiment.min_passages_pct, kept_pct)

    def _plan(self, point: Point) -> str:
        experiment = experiment_at(self._experiment, point, keep_size=self._traces is None)
        plan = (self._traces.plan if self._traces else plan_cell)(experiment, self._launcher.run_id)
        self._plans[plan.setup.cell.id] = experiment, replace(plan, seeds=self._seeds)
        return plan.setup.cell.id

    def _measure(self, plans: Sequence[CellPlan], bar: Bar) -> Report:
        result = self._launcher.carry_out(plans)
        report = replace(result.report, cells=[cell.held_to(bar) for cell in result.report.cells])
        self._problem = result.problem or self._problem
        self._incomplete |= result.incomplete
        return report

    def _choose(self, circumstances: Point, candidates: tuple[Candidate, ...]) -> Choice:
        rejected: list[Candidate] = []
        for candidate in (one for one in candidates if one.row.eligible):
            if self._incomplete:
                break
            if any(
                (one.row.strategy, one.settings) == (candidate.row.strategy, candidate.settings) for one in rejected
            ):
                continue
            checked = self._check(candidate) if self._held_out else None
            if checked is None or checked.row.eligible:
                experiment, plan = self._plans[candidate.report.cell.id]
                python = code_to_ship(plan, candidate.row.strategy)
                winner = Winner(candidate, checked, python, self._confirmation(candidate, experiment, plan))
                return Choice(circumstances, candidates, tuple(rejected), winner)
            rejected.append(checked)
        return Choice(circumstances, candidates, tuple(rejected), None)

    def _check(self, candidate: Candidate) -> Candidate:
        _, plan = self._plans[candidate.report.cell.id]
        alone = tuple(spec for spec in plan.entries if spec.name == candidate.row.strategy)
        # The control is not bought again, so the bar takes in what it scored on the first seeds.
        bar = candidate.report.bar
        bar = replace(bar, correctness=bar.correctness * candidate.report.eligibility.control_accuracy)
        (cell,) = self._measure([replace(plan, entries=alone, seeds=self._held_out)], bar).cells
        return Candidate(candidate.point, cell, cell.rows[0])

    def _confirmation(self, candidate: Candidate, experiment: Experiment, plan: CellPlan) -> Confirmation:
        setup = plan.setup
        # On a real model, the seeds that were bought already would only be read back.
        offset = 0 if setup.agent.simulator else max((*self._seeds, *self._held_out))
        unwanted = candidate.point.keys() - candidate.settings
        if self._traces:
            unwanted |= CHOSEN_FROM_RECORDINGS - self._settings.model_fields_set - candidate.point.keys()
        values = experiment.model_dump() | stand_in_for(setup.cell)
        values |= {name: Experiment.model_fields[name].default for name in unwanted}
        values |= {"strategies": [candidate.row.strategy], "repeats": _CONFIRMING_SEEDS, "seed_offset": offset}
        confirming = Experiment.parse(values)
        run = plan_cell(confirming, "forecast", offline=True, origin=Origin())
        price = forecast(replace(run, setup=replace(run.setup, prices=setup.prices)), confirming).usd
        provider = None if setup.agent.simulator else setup.agent.name
        return Confirmation(run.setup.cell, run.strategies, provider, setup.prices, offset, price)


def _distinct(points: Iterable[Point]) -> list[Point]:
    return list({tuple(point.items()): point for point in points}.values())
