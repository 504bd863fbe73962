"""Run an experiment from Python. docs/your-strategy.md describes these names, which are all that is public."""

import os
import uuid
import warnings
from dataclasses import dataclass, field, fields
from typing import Any

from cachebench.analysis.report import Report, build_report
from cachebench.records.store import read_all
from cachebench.reports.data import as_data
from cachebench.reports.text import render_text
from cachebench.run.placement import check_runner
from cachebench.run.plan import plan_cell, plan_run
from cachebench.run.pool import run_without_prefect
from cachebench.settings.experiment import Experiment
from cachebench.settings.prices import Reading


@dataclass(frozen=True)
class Row:
    """One strategy: means over its completed seeds. None is unknown."""

    strategy: str
    seeds: int
    failed_seeds: int
    seed_usd: float | None
    run_usd: float | None
    seed_hit_pct: float | None
    facts_kept: float | None
    facts_total: float | None
    acc1_pct: float | None
    acc2_pct: float | None
    dq_pct: float | None
    flags: list[str]


@dataclass(frozen=True)
class Table:
    """One cell: its rows, best first, and its verdict."""

    evidence: str
    model: str
    context_window: int
    fill: float | None
    rows: list[Row]
    recommended: str | None
    supported: bool
    verdict: str


@dataclass(frozen=True)
class Results:
    """`problem` says why a run is incomplete, if it is. `str` gives what the command would print."""

    tables: list[Table]
    spent_usd: float
    problem: str | None
    _report: Report = field(repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Return everything that `--format json` prints."""
        return as_data(self._report)

    def __str__(self) -> str:
        return render_text(self._report)


def benchmark(provider: str = "sim", **settings: Any) -> Results:
    """Run `cachebench live` in this process, without Prefect. Keywords are its flags, with underscores."""
    given = {name: os.fspath(value) if isinstance(value, os.PathLike) else value for name, value in settings.items()}
    # Not auto: new processes would import the caller's script again, and so run it again.
    experiment = Experiment.parse({"provider": provider, "runner": "threads", **given})
    check_runner(experiment, prefect=False)
    plan = plan_run(experiment, [plan_cell(experiment, uuid.uuid4().hex)], prefect=False)
    for warning in plan.warnings:
        warnings.warn(warning, stacklevel=2)
    conclusion = run_without_prefect(plan)
    return _results(conclusion.report, conclusion.problem)


def read_results(*paths: str | os.PathLike[str], **settings: Any) -> Results:
    """Run `cachebench report`. Keywords are its price flags and `min_correctness`."""
    locations = [os.fspath(path) for path in paths]
    return _results(build_report(lambda: read_all(locations, warnings.warn), reading=Reading.parse(settings)), None)


def _results(report: Report, problem: str | None) -> Results:
    tables = [
        Table(
            **{key: cell[key] for key in ("evidence", "model", "context_window", "fill")},
            rows=[Row(*(row[column.name] for column in fields(Row))) for row in cell["rows"]],
            recommended=cell["verdict"]["strategy"],
            supported=cell["verdict"]["supported"],
            verdict=cell["verdict"]["text"],
        )
        for cell in as_data(report)["cells"]
    ]
    return Results(tables, report.spent_usd, problem, report)
