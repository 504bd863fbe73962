"""Run the published cells on the simulator, and store every row beside its published figures.

Usage: make bench-fidelity   (about twenty minutes on two cores; give the module a folder to keep its records)
"""

import json
import logging
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from pathlib import Path

import cachebench
from benchmarks.published_cells import FIGURES, published_cells

RESULTS = Path(__file__).parent / "results/fidelity.json"
RECORD_SHARES = (0.95, 0.85, 0.7)


def one_seed(settings: dict, strategies: list[str], seed: int, results: str) -> dict[str, float]:
    """Return each strategy's cost on one seed, which is bought only if `results` lacks it."""
    alone = {"strategies": strategies, "repeats": 1, "seed_offset": seed - 1, "concurrency": 1, "results": results}
    (table,) = cachebench.benchmark(**settings | alone).tables
    return {row.strategy: row.seed_usd for row in table.rows}


def measure(pool: Executor, settings: dict, strategies: list[str], results: Path) -> dict:
    """Run a cell's seeds side by side, and return its report."""
    seeds = range(1, settings["repeats"] + 1)
    for seed in [pool.submit(one_seed, settings, strategies, seed, str(results)) for seed in seeds]:
        seed.result()
    (report,) = cachebench.read_results(results).to_dict()["cells"]
    return report


def with_worse_summaries(pool: Executor, settings: dict, report: dict, results: Path) -> Iterator[dict]:
    """Yield the verdict when summaries and records keep only a share of the values.

    Only a row that is eligible with perfect summaries can be so with worse ones, so only those are run.
    """
    eligible = [row["strategy"] for row in report["rows"] if row["eligible"]]
    relies = any(row["eligible"] and "WRITTEN" in row["flags"] for row in report["rows"])
    for share in RECORD_SHARES:
        worse = settings | {"sim_record_share": share}
        again = measure(pool, worse, eligible, results / str(share)) if relies else report
        yield {"record_share": share, **verdict_of(again)}


def verdict_of(report: dict) -> dict:
    verdict = {key: report["verdict"][key] for key in ("strategy", "supported", "ties")}
    winner = next((row for row in report["rows"] if row["strategy"] == verdict["strategy"]), {})
    return verdict | {figure: winner.get(figure) for figure in FIGURES}


def main(folder: Path) -> None:
    measured = []
    with ProcessPoolExecutor(initializer=logging.disable) as pool:
        for index, (cell, rows) in enumerate(published_cells()):
            report = measure(pool, cell, list(rows), folder / str(index))
            ours = {row["strategy"]: row for row in report["rows"]}
            first = one_seed(cell, list(rows), 1, str(folder / str(index)))
            compared = [
                {
                    "strategy": name,
                    "published": published,
                    "simulated": {key: ours[name][key] for key in FIGURES},
                    "first_seed_usd": first[name],
                }
                for name, published in rows.items()
            ]
            worse = list(with_worse_summaries(pool, cell, report, folder / f"{index}-worse"))
            verdicts = {"verdict": verdict_of(report), "worse_summaries": worse}
            measured.append({"model": report["model"], "fill": cell["fill"], **verdicts, "rows": compared})
            print(f"{report['model']} at fill {cell['fill']}: {report['verdict']['text']}", flush=True)
    RESULTS.write_text(json.dumps(measured, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
