"""Compare cells that had the same conversation on the same model, and differ only in their tuning."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from cachebench.analysis.report import CellReport
from cachebench.analysis.row import Row
from cachebench.records.schema import Cell
from cachebench.settings.workload import SizeSettings, WorkloadSettings

_CONDITIONS = {*SizeSettings.model_fields, *WorkloadSettings.model_fields, "agent", "turn_gap", "media_profile"}
_CONDITIONS -= {"max_output_tokens", "answer_max_tokens"}


@dataclass(frozen=True)
class Comparison:
    """The rows of several cells, ranked together.

    `rows` are the eligible ones by cost, then the rest, each with its cell. `best` is the first, if clearly so.
    """

    cells: Sequence[CellReport]
    rows: Sequence[tuple[CellReport, Row]]
    best: Row | None


def conditions_of(cell: Cell) -> str:
    """Return what must be equal for two cells to have had the same conversation on the same model."""
    shared = cell.model_dump(
        include={"evidence", "provider", "model", "context_window", "fill", "workload", "simulator", "scorer"}
    )
    return json.dumps(shared | {name: cell.settings.get(name) for name in _CONDITIONS}, sort_keys=True)


def comparisons(cells: Sequence[CellReport]) -> Iterator[Comparison]:
    groups: dict[tuple[object, ...], list[CellReport]] = {}
    for report in cells:
        rates = report.prices.agent
        groups.setdefault((conditions_of(report.cell), rates.base, rates.long, report.cost_figure), []).append(report)
    return (_compare(group) for group in groups.values() if len(group) > 1)


def differences(cells: Sequence[Cell]) -> dict[str, dict[str, Any]]:
    """Return for each cell's id the settings, versions and revisions in which these cells are not all alike."""
    by_id = {cell.id: described(cell) for cell in cells}
    every = list(by_id.values())
    names = sorted({name for one in every for name in one if any(other.get(name) != one[name] for other in every)})
    return {id: {name: one.get(name) for name in names} for id, one in by_id.items()}


def described(cell: Cell) -> dict[str, Any]:
    """Return by name all that can tell one cell from another."""
    return {
        **cell.model_dump(include={"evidence", "provider", "model", "context_window"}),
        "fill": cell.fill,
        **cell.settings,
        **cell.origin.flags,
        **cell.versions,
        "summarizer": cell.summarizer or cell.settings.get("summarizer"),
        "endpoint": cell.endpoint,
        "token_scale": cell.token_scale,
        "scorer_revision": cell.scorer or 1,
        "workload_revision": cell.workload.get("revision"),
        "simulator_revision": (cell.simulator or {}).get("revision"),
        "recordings": " ".join(takewhile(lambda word: not word.startswith("--"), cell.origin.command[1:])) or None,
    }


def _compare(group: list[CellReport]) -> Comparison:
    rows = [(report, row) for report in group for row in report.rows if row.by_seed]
    rows.sort(key=lambda entry: (not entry[1].eligible, entry[1].standing))
    leaders = [row for _, row in rows[:2] if row.eligible]
    comparable = len(leaders) == 2 and group[0].means_compare(leaders) and not leaders[0].cost_is_upper_bound
    clear = comparable and leaders[0].leads_beyond_spreads(leaders[1], group[0].cost_figure)
    return Comparison(group, rows, leaders[0] if clear else None)
