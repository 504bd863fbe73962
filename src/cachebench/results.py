"""What a run or a reading of records gives a Python caller."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from cachebench.analysis.report import Report
from cachebench.analysis.tuning import Tuning
from cachebench.reports import table
from cachebench.reports.data import as_data
from cachebench.reports.outline import render_text
from cachebench.reports.tuning import Advice, advice_of, candidates_table, render_tuning, sections_of, tuning_data


@dataclass(frozen=True)
class Row:
    """One strategy: means over its completed seeds. None is unknown. `reasons` say why it is not `eligible`."""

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
    passages_kept_pct: float | None = None
    eligible: bool = False
    reasons: list[str] = field(default_factory=list)
    steps_kept_pct: float | None = None
    plan_kept_pct: float | None = None
    misleading: float | None = None


@dataclass(frozen=True)
class Table:
    """One cell: its rows, best first, and its verdict. After a run, `python` is the code that ships the winner."""

    evidence: str
    model: str
    context_window: int
    fill: float | None
    rows: list[Row]
    recommended: str | None
    supported: bool
    verdict: str
    python: str | None = None


@dataclass(frozen=True)
class Results:
    """The tables of a run.

    `problem` says why a run is incomplete, if it is. `str` gives what the command would print.
    """

    tables: list[Table]
    spent_usd: float
    problem: str | None
    _report: Report = field(repr=False, compare=False)
    _appendices: Sequence[table.Table] = field(default=(), repr=False, compare=False)
    _code: Mapping[str, str] | None = field(default=None, repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Return everything that `--format json` prints."""
        return as_data(self._report, self._appendices, self._code)

    def to_html(self) -> str:
        """Return the page that `--html` writes."""
        from cachebench.reports.html import render_html

        return render_html(self._report, self._appendices, code=self._code)

    def __str__(self) -> str:
        return render_text(self._report, self._appendices, code=self._code)


@dataclass(frozen=True)
class TuneResult:
    """A choice for each circumstance that was swept, such as a fill. `str` gives what the command would print."""

    choices: list[Advice]
    spent_usd: float
    problem: str | None
    _tuning: Tuning = field(repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Return everything that `--format json` prints."""
        return tuning_data(self._tuning)

    def to_html(self) -> str:
        """Return the page that `--html` writes."""
        from cachebench.reports.html import render_html

        return render_html(self._tuning.report, [candidates_table(self._tuning)], sections_of(self._tuning))

    def __str__(self) -> str:
        return render_tuning(self._tuning)


def tune_result_of(tuning: Tuning) -> TuneResult:
    return TuneResult(advice_of(tuning), tuning.spent_usd, tuning.problem, tuning)


def results_of(
    report: Report,
    problem: str | None = None,
    appendices: Sequence[table.Table] = (),
    code: Mapping[str, str] | None = None,
) -> Results:
    tables = [
        Table(
            **{key: cell[key] for key in ("evidence", "model", "context_window", "fill")},
            rows=[Row(*(row[column.name] for column in fields(Row))) for row in cell["rows"]],
            recommended=cell["verdict"]["strategy"],
            supported=cell["verdict"]["supported"],
            verdict=cell["verdict"]["text"],
            python=(code or {}).get(cell["id"]),
        )
        for cell in as_data(report)["cells"]
    ]
    return Results(tables, report.spent_usd, problem, report, appendices, code)
