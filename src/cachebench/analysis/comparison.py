"""Compare cells that had the same conversation on the same model, and differ only in their tuning."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from cachebench.analysis.report import CellReport, RankedRow
from cachebench.records.schema import Cell
from cachebench.settings.workload import SizeSettings, WorkloadSettings

_CONDITIONS = {*SizeSettings.model_fields, *WorkloadSettings.model_fields, "agent", "turn_gap", "media_profile"}
_CONDITIONS -= {"max_output_tokens", "answer_max_tokens"}


@dataclass(frozen=True)
class Entrant:
    """`settings` holds only those in which the cells of its group differ."""

    report: CellReport
    line: RankedRow
    settings: dict[str, Any]
    eligible: bool


@dataclass(frozen=True)
class Comparison:
    """`entrants` are the eligible rows by cost, then the rest. `best` is the first, if it is clearly so."""

    cell: Cell
    entrants: list[Entrant]
    best: Entrant | None


def conditions_of(cell: Cell) -> str:
    """Return what must be equal for two cells to have had the same conversation on the same model."""
    shared = cell.model_dump(
        include={"evidence", "provider", "model", "context_window", "fill", "workload", "simulator"}
    )
    return json.dumps(shared | {name: cell.settings.get(name) for name in _CONDITIONS}, sort_keys=True)


def comparisons(cells: Sequence[CellReport]) -> Iterator[Comparison]:
    groups: dict[tuple[object, ...], list[CellReport]] = {}
    for report in cells:
        rates = report.prices.agent
        key = (conditions_of(report.cell), rates.base, rates.long, report.ranking.cost_figure)
        groups.setdefault(key, []).append(report)
    return (_compare(group) for group in groups.values() if len(group) > 1)


def _compare(group: list[CellReport]) -> Comparison:
    tuning = [
        {
            **report.cell.settings,
            **report.cell.versions,
            "summarizer": report.cell.summarizer or report.cell.settings.get("summarizer"),
        }
        for report in group
    ]
    differing = sorted(
        {name for one in tuning for name in one if any(other.get(name) != one[name] for other in tuning)}
    )
    entrants = [
        Entrant(
            report,
            line,
            {name: settings.get(name, "unknown") for name in differing},
            any(line.row is row for row in report.ranking.candidates),
        )
        for report, settings in zip(group, tuning, strict=True)
        for line in report.lines
        if line.row.by_seed
    ]
    entrants.sort(key=lambda entrant: (not entrant.eligible, entrant.line.standing))
    return Comparison(group[0].cell, entrants, entrants[0] if _clearly_ahead(*entrants[:2]) else None)


def _clearly_ahead(first: Entrant | None = None, second: Entrant | None = None) -> bool:
    if first is None or second is None or not second.eligible or first.line.row.diagnostics["NOCACHE"]:
        return False
    gap = 1 - first.line.standing / second.line.standing if second.line.standing else 0.0
    return gap > 0 and all(one.line.cost_spread is not None and one.line.cost_spread <= gap for one in (first, second))
