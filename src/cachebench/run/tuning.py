"""Search settings for the cheapest that fits and keeps the facts, and check it on seeds that did not choose it."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from cachebench.analysis.commands import as_flags
from cachebench.analysis.report import CellReport, RankedRow, Report
from cachebench.errors import InputError
from cachebench.run.execution import RunResult
from cachebench.run.plan import CellPlan
from cachebench.settings.base import flag, normal_name, suggestion
from cachebench.settings.experiment import CEILINGS, CellSettings, Experiment
from cachebench.settings.simulator import SimulatorSettings
from cachebench.settings.workload import SizeSettings, WorkloadSettings

type Point = Mapping[str, str]
type CarryOut = Callable[[Sequence[CellPlan]], RunResult]

MAX_POINTS = 500
SWEEPABLE = {*CellSettings.model_fields, *SimulatorSettings.model_fields}
# The user's circumstances rather than choices: each value gets a winner of its own.
_CIRCUMSTANCES = {*SizeSettings.model_fields, *WorkloadSettings.model_fields, *SimulatorSettings.model_fields}
_CIRCUMSTANCES = (_CIRCUMSTANCES | {"fill", "turn_gap"}) - {"max_output_tokens"}


@dataclass(frozen=True)
class Candidate:
    point: Point
    plan: CellPlan
    report: CellReport
    line: RankedRow

    @property
    def loss_pct(self) -> float | None:
        kept = self.line.row.mean.facts_pct
        return None if kept is None else 100 - kept

    @property
    def name(self) -> str:
        return " ".join([self.line.row.strategy, *as_flags(self.point)])

    def qualifies(self, max_loss_pct: float) -> bool:
        row = self.line.row
        sound = row.by_seed and not (row.disqualified or row.unsound or row.failures or row.strategy in CEILINGS)
        return bool(sound) and (self.loss_pct or 0) <= max_loss_pct + 1e-9


@dataclass(frozen=True)
class Choice:
    """`checked` is `chosen` on the held-out seeds. `rejected` were cheaper, but failed there."""

    circumstances: Point
    chosen: Candidate | None
    checked: Candidate | None
    rejected: tuple[Candidate, ...]


@dataclass(frozen=True)
class Tuning:
    report: Report
    candidates: list[Candidate]
    choices: list[Choice]
    problem: str | None


def points_of(sweeps: Sequence[str]) -> list[Point]:
    """Return every combination of sweeps such as `trigger-fraction=0.4,0.6`."""
    axes: dict[str, list[str]] = {}
    for sweep in sweeps:
        given, _, listed = sweep.partition("=")
        name, values = normal_name(given).removeprefix("__"), [one.strip() for one in listed.split(",") if one.strip()]
        if name not in SWEEPABLE:
            raise InputError(f"There is no setting {given!r} to sweep{suggestion(name, SWEEPABLE)}.")
        if not values or name in axes:
            raise InputError(f"Sweep {flag(name)} once, with its values: --sweep {given}=A,B,C.")
        axes[name] = list(dict.fromkeys(values))
    combinations = list(itertools.islice(itertools.product(*axes.values()), MAX_POINTS + 1))
    if len(combinations) > MAX_POINTS:
        raise InputError(f"The sweeps make over {MAX_POINTS} combinations: give fewer values.")
    return [dict(zip(axes, values, strict=True)) for values in combinations]


def experiment_at(base: Experiment, point: Point) -> Experiment:
    """Sweeping the window alone keeps the conversation's size, so that costs can be compared."""
    experiment = Experiment.parse(base.model_dump() | dict(point))
    if "context_window" in point and "fill" not in point:
        fill = base.fill * base.context_window / experiment.context_window
        return Experiment.parse(experiment.model_dump() | {"fill": fill})
    return experiment


def tune(
    plans: Sequence[tuple[Point, CellPlan]], held_out: Sequence[int], max_loss_pct: float, carry_out: CarryOut
) -> Tuning:
    conclusion = carry_out(list({plan.setup.cell.id: plan for _, plan in plans}.values()))
    candidates = sorted(_candidates(plans, conclusion.report), key=lambda candidate: candidate.line.standing)
    groups: dict[tuple[Any, ...], list[Candidate]] = {tuple(_circumstances(point).items()): [] for point, _ in plans}
    for candidate in candidates:
        if candidate.qualifies(max_loss_pct):
            groups[tuple(_circumstances(candidate.point).items())].append(candidate)
    choices, problem = [], conclusion.problem
    for circumstances, qualified in groups.items():
        choice = Choice(dict(circumstances), None, None, ())
        for candidate in qualified if not problem else ():
            checked, problem = _on_other_seeds(candidate, held_out, carry_out) if held_out else (None, None)
            if problem:
                break
            if checked is None or checked.qualifies(max_loss_pct):
                choice = replace(choice, chosen=candidate, checked=checked)
                break
            choice = replace(choice, rejected=(*choice.rejected, candidate))
        choices.append(choice)
    return Tuning(conclusion.report, candidates, choices, problem)


def _circumstances(point: Point) -> Point:
    return {name: value for name, value in point.items() if name in _CIRCUMSTANCES}


def _candidates(plans: Sequence[tuple[Point, CellPlan]], report: Report) -> Iterator[Candidate]:
    reports = {cell.cell.id: cell for cell in report.cells}
    for point, plan in plans:
        cell = reports[plan.setup.cell.id]
        yield from (Candidate(point, plan, cell, line) for line in cell.lines)


def _on_other_seeds(candidate: Candidate, seeds: Sequence[int], carry_out: CarryOut) -> tuple[Candidate, str | None]:
    entries = tuple(entry for entry in candidate.plan.entries if entry.name == candidate.line.row.strategy)
    plan = replace(candidate.plan, entries=entries, seeds=tuple(seeds))
    conclusion = carry_out([plan])
    return next(_candidates([(candidate.point, plan)], conclusion.report)), conclusion.problem
