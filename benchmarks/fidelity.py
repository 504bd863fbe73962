"""Run the published cells on the simulator, and store every row beside its published figures.

Usage: make bench-fidelity   (about half an hour of CPU)

Each trial is stored in runs/fidelity, or in the folder that the module is given, so a stopped run goes on where it was.
"""

import json
import logging
import sys
from pathlib import Path

import cachebench
from benchmarks.published_cells import FIGURES, published_cells

RESULTS = Path(__file__).parent / "results/fidelity.json"


def measure(settings: dict, strategies: list[str], results: Path, **others: object) -> dict:
    """Return a cell's report. Only the trials that `results` lacks are run."""
    # The simulator answers a question the same way every time, so asking once gives the same figures.
    once = {"probe_repeats": 1, "combined_repeats": 1}
    run = settings | once | {"strategies": strategies, "concurrency": 1, "results": str(results)} | others
    (report,) = cachebench.benchmark(**run).to_dict()["cells"]
    return report


def verdict_of(report: dict) -> dict:
    verdict = {key: report["verdict"][key] for key in ("strategy", "supported", "ties", "without_summaries")}
    winner = next((row for row in report["rows"] if row["strategy"] == verdict["strategy"]), {})
    return verdict | {figure: winner.get(figure) for figure in FIGURES}


def main(folder: Path) -> None:
    logging.disable()
    measured = []
    for index, (cell, rows) in enumerate(published_cells()):
        report, first_seed = (measure(cell, list(rows), folder / str(index), repeats=n) for n in (cell["repeats"], 1))
        ours, first = ({row["strategy"]: row for row in one["rows"]} for one in (report, first_seed))
        compared = [
            {
                "strategy": name,
                "published": published,
                "simulated": {key: ours[name][key] for key in FIGURES},
                "first_seed_usd": first[name]["seed_usd"],
            }
            for name, published in rows.items()
        ]
        measured.append(
            {"model": report["model"], "fill": cell["fill"], "verdict": verdict_of(report), "rows": compared}
        )
        print(f"{report['model']} at fill {cell['fill']}: {report['verdict']['text']}", flush=True)
    RESULTS.write_text(json.dumps(measured, indent=1) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "runs/fidelity"))
