"""Each strategy's story: its trials as `explain` tells them, packed for the page to open one at a time."""

import base64
import gzip
import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from cachebench.analysis.explanation import Explanation, explain_trial
from cachebench.analysis.report import CellReport, Report
from cachebench.analysis.row import Row
from cachebench.records.schema import Record
from cachebench.records.store import read_all
from cachebench.reports.escaping import for_terminal
from cachebench.reports.explain import parts_with_totals, preference, story_tables, summary_of
from cachebench.reports.table import Table

MOST_SEEDS_TOLD = 100


def trials_of(report: Report) -> Iterator[tuple[CellReport, Row, Explanation]]:
    """Read the records again, and explain the attempt at each trial that `explain` would choose."""
    wanted: dict[str, tuple[CellReport, Row]] = {}
    for cell in report.cells:
        for row in cell.rows if cell.paired else ():
            chosen = {attempt.seed: attempt.attempt for attempt in sorted(row.attempts, key=preference)}
            wanted |= {chosen[seed]: (cell, row) for seed in sorted(chosen)[:MOST_SEEDS_TOLD]}
    sources = dict.fromkeys(source for cell, _ in wanted.values() for source in cell.sources)
    for record in read_all(sources, lambda _: None):
        if isinstance(record, Record) and (place := wanted.pop(record.attempt, None)):
            cell, row = place
            yield cell, row, explain_trial(record, cell.prices_of(record.seed))


def packed(explanation: Explanation) -> str:
    """Return the story as compressed JSON in base64. A thousand of them then cost the browser nothing to load."""
    text = json.dumps(_story(explanation), separators=(",", ":"))
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()


def _story(explanation: Explanation) -> dict[str, Any]:
    calls, tables = explanation.record.calls, {table.key: table for table in story_tables(explanation)}
    losses = [fact.left_at_call for fact in explanation.lost if fact.left_at_call]
    losses += (row["call"] for row in tables["other_losses"].rows)
    return {
        "summary": for_terminal(summary_of(explanation)),
        "window": explanation.record.cell.context_window,
        "calls": {
            "turn": [call.turn for call in calls],
            "role": [call.role for call in calls],
            "phase": [call.phase for call in calls],
            "outcome": [call.outcome for call in calls],
            "input": [call.prompt_tokens if call.input is None else call.input for call in calls],
            "cached": [call.cached for call in calls],
            "usd": [round(cost, 6) for cost in explanation.costs],
        },
        "breaks": {one.call: one.cause for one in explanation.breaks},
        "lost": Counter(losses),
        "parts": parts_with_totals(explanation),
        "tables": {key: _table(table) for key, table in tables.items()},
    }


def _table(table: Table) -> dict[str, Any]:
    rows = [[for_terminal(cell) for cell in row] for row in table.cells]
    name, _, hint = table.title.partition(". ")
    return {"name": name, "hint": hint, "headings": table.headings, "words": table.word_columns, "rows": rows}
