"""The report for programs: JSON and CSV."""

import csv
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from cachebench.analysis.report import CellReport, RankedRow, Report
from cachebench.reports.appendix import Appendix, appendices_of
from cachebench.reports.columns import COLUMNS
from cachebench.reports.escaping import for_spreadsheet

_CELL_KEYS = ("evidence", "provider", "model", "context_window", "fill")


def as_data(report: Report, extra: Sequence[Appendix] = ()) -> dict[str, Any]:
    cells = [_cell(cell) for cell in report.cells]
    return {"spent_usd": report.spent_usd, "cells": cells, **appendix_data(appendices_of(report, extra))}


def appendix_data(appendices: Iterable[Appendix]) -> dict[str, list[Any]]:
    data: dict[str, list[Any]] = {}
    for appendix in appendices:
        data.setdefault(appendix.key, []).extend(appendix.rows)
    return data


def as_json(data: object) -> str:
    return json.dumps(data, indent=2) + "\n"


def render_csv(report: Report) -> str:
    return as_csv(
        {"cell": cell["id"], **{key: cell[key] for key in _CELL_KEYS}, **row}
        | {"flags": " ".join(row["flags"]), "recommended": row["strategy"] == cell["verdict"]["strategy"]}
        | {"verdict_supported": cell["verdict"]["supported"]}
        for cell in as_data(report)["cells"]
        for row in cell["rows"]
    )


def as_csv(rows: Iterable[Mapping[str, Any]]) -> str:
    safe = [
        {key: for_spreadsheet(value) if isinstance(value, str) else value for key, value in row.items()} for row in rows
    ]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(safe[0]) if safe else [], lineterminator="\n")
    writer.writeheader()
    writer.writerows(safe)
    return text.getvalue()


def _cell(report: CellReport) -> dict[str, Any]:
    verdict = report.verdict
    return {
        **report.cell.model_dump(mode="json", exclude={"origin"}),
        "prices": report.prices.model_dump(),
        "min_correctness": report.ranking.bar,
        "results": report.results,
        "spent_usd": report.spent_usd,
        "reference": report.reference,
        "verdict": {
            "strategy": verdict.strategy,
            "supported": verdict.supported,
            "text": verdict.text,
            "ties": list(verdict.ties),
            "next_command": verdict.next_command,
        },
        "notes": report.notes,
        "rows": [_row(line) for line in report.lines],
    }


def _row(line: RankedRow) -> dict[str, Any]:
    figures = {column.key: column.value(line) for column in COLUMNS}
    if (total := figures["facts_total"]) is not None and total == int(total):
        figures["facts_total"] = int(total)
    return {"strategy": line.row.strategy, **figures, "clears_bar": line.clears_bar, "flags": line.flags}
