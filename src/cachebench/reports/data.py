"""The report for programs: JSON and CSV."""

import csv
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from cachebench.analysis.decision import nearest_miss
from cachebench.analysis.report import CellReport, Report
from cachebench.analysis.row import Row
from cachebench.reports.appendices import appendices_of
from cachebench.reports.columns import COLUMNS
from cachebench.reports.escaping import for_spreadsheet
from cachebench.reports.flags import flags_of
from cachebench.reports.notes import notes_on
from cachebench.reports.reasons import reasons_of
from cachebench.reports.table import Table
from cachebench.reports.verdict import verdict_of
from cachebench.secrets import mask

_CELL_KEYS = ("evidence", "provider", "model", "context_window", "fill")
_LISTS_OF_NAMES = ("flags", "models")


def as_data(report: Report, extra: Sequence[Table] = (), code: Mapping[str, str] | None = None) -> dict[str, Any]:
    return {
        "spent_usd": report.spent_usd,
        "other_spent_usd": sum(spend.usd for spend in report.other_spend),
        "cells": [_cell(cell, (code or {}).get(cell.cell.id)) for cell in report.cells],
        **tables_as_data(appendices_of(report, extra)),
    }


def tables_as_data(tables: Iterable[Table]) -> dict[str, list[Any]]:
    data: dict[str, list[Any]] = {}
    for table in tables:
        data.setdefault(table.key, []).extend(table.rows)
    return data


def as_json(data: object) -> str:
    return json.dumps(data, indent=2) + "\n"


def render_csv(report: Report) -> str:
    return as_csv(_csv_row(cell, row) for cell in map(_cell, report.cells) for row in cell["rows"])


def as_csv(rows: Iterable[Mapping[str, Any]]) -> str:
    safe = [{key: _csv_value(key, value) for key, value in row.items()} for row in rows]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(safe[0]) if safe else [], lineterminator="\n")
    writer.writeheader()
    writer.writerows(safe)
    return text.getvalue()


def _csv_value(key: str, value: Any) -> Any:
    if isinstance(value, list):
        value = (" " if key in _LISTS_OF_NAMES else "; ").join(map(str, value))
    return for_spreadsheet(value) if isinstance(value, str) else value


def _cell(report: CellReport, python: str | None = None) -> dict[str, Any]:
    decision, verdict, check = report.decision, verdict_of(report), report.bill_check
    miss = None if decision.winner or decision.obstacle else nearest_miss(report)
    return {
        **report.cell.model_dump(mode="json", exclude={"origin"}),
        "prices": report.prices.model_dump(),
        "min_correctness": report.bar.correctness,
        "min_passages_pct": report.bar.passages_pct,
        "results": report.results and mask(report.results),
        "spent_usd": report.spent_usd,
        "reference": _name(report.reference),
        "verdict": {
            "strategy": _name(decision.winner),
            "supported": decision.supported,
            "text": verdict.text,
            "ties": [row.strategy for row in decision.ties],
            "runner_up": _name(decision.runner_up),
            "without_summaries": _name(decision.without_summaries),
            "nearest_miss": _name(miss),
            "strategy_with_refetches": _name(decision.winner_with_refetches or decision.winner),
            "next_command": verdict.next_step and verdict.next_step.line,
            "worse_summarizer_command": verdict.worse_summarizer and verdict.worse_summarizer.line,
            "python": python,
        },
        "findings": list(report.cell.origin.findings),
        "bill_check": check and asdict(check) | {"error_pct": 100 * check.error, "passed": check.passed},
        "notes": notes_on(report),
        "rows": [_row(report, row) for row in report.rows],
    }


def _row(report: CellReport, row: Row) -> dict[str, Any]:
    figures = {column.key: column.value(report, row) for column in COLUMNS}
    if (total := figures["facts_total"]) is not None and total == int(total):
        figures["facts_total"] = int(total)
    return {
        "strategy": row.strategy,
        **figures,
        "clears_bar": report.clears_bar(row),
        "flags": flags_of(report, row),
        "eligible": row.eligible,
        "reasons": reasons_of(report, row),
        "counters": dict(sorted(row.counters.items())),
    }


def _csv_row(cell: Mapping[str, Any], row: Mapping[str, Any]) -> dict[str, Any]:
    verdict = cell["verdict"]
    return {
        "cell": cell["id"],
        **{key: cell[key] for key in _CELL_KEYS},
        **{key: value for key, value in row.items() if key != "counters"},
        "recommended": row["strategy"] == verdict["strategy"],
        "verdict_supported": verdict["supported"],
    }


def _name(row: Row | None) -> str | None:
    return row.strategy if row else None
