"""What the docs' generated tables share. `<!-- generated: module.function -->` calls a function of this package."""

import json
from pathlib import Path
from statistics import median

from cachebench.reports.markdown import markdown_table

RESULTS = Path(__file__).parent / "results"


def stored(name: str):
    return json.loads((RESULTS / f"{name}.json").read_text())


def figures_table(headings, rows) -> str:
    return markdown_table(headings, rows, right=range(1, len(headings)))


def local_model() -> str:
    result = stored("local-model")
    calls = result["calls"]
    gaps = [call["cached"] - call["reusable"] for call in calls]
    first = [
        [call for call in calls if (call["strategy"], call["seed"]) == (name, 1)] for name in ("none", "sliding_window")
    ]
    rows = [
        [str(pair[0]["turn"]), *(str(call[key]) for call in pair for key in ("input", "reusable", "cached"))]
        for pair in zip(*first, strict=True)
    ]
    headings = ["Turn", "`none`: input", "reusable", "cached", "`sliding_window`: input", "reusable", "cached"]
    return (
        f"```text\n{result['table'].strip()}\n```\n\n{figures_table(headings, rows)}\n\n"
        f"That is seed 1; turns from 7 are probes. Over all {len(calls)} calls, the server's count was between "
        f"{min(gaps):+d} and {max(gaps):+d} tokens from ours, with a median of {median(gaps):+.0f}."
    )
