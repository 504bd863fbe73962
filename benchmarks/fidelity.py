"""Run the published cells on the simulator, and store every row beside its published figures.

Usage: make bench-fidelity   (about eight minutes on two cores)
"""

import csv
import json
import logging
import tempfile
import tomllib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cachebench

HERE = Path(__file__).parent
RESULTS = HERE / "results/fidelity.json"
FIGURES = ("seed_usd", "seed_hit_pct", "facts_kept", "dq_pct")


def published_cells() -> list[tuple[dict, dict[str, dict]]]:
    """Return each cell's settings, and its published rows by strategy."""
    rows = list(csv.DictReader((HERE / "published/rows.csv").read_text().splitlines()))
    cells = tomllib.loads((HERE / "published/cells.toml").read_text())["cell"]
    return [
        (
            cell | {"tokenizer": "tiktoken"},
            {
                row["strategy"]: {name: float(row[name]) for name in (*FIGURES, "seed_spread_pct")}
                for row in rows
                if (f"sim:{row['model']}", float(row["fill"])) == (cell["provider"], cell["fill"])
            },
        )
        for cell in cells
    ]


def one_seed(settings: dict, strategies: list[str], seed: int, results: str) -> dict[str, float | None]:
    """Run one seed of a cell, and return what each strategy cost."""

    alone = {"strategies": strategies, "repeats": 1, "seed_offset": seed - 1, "concurrency": 1, "results": results}
    (table,) = cachebench.benchmark(**settings | alone).tables
    return {row.strategy: row.seed_usd for row in table.rows}


def main() -> None:
    cells, measured = published_cells(), []
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(initializer=logging.disable) as pool:
        pending = [
            [
                pool.submit(one_seed, cell, list(rows), seed, f"{folder}/{index}")
                for seed in range(1, cell["repeats"] + 1)
            ]
            for index, (cell, rows) in enumerate(cells)
        ]
        for index, ((cell, rows), seeds) in enumerate(zip(cells, pending, strict=True)):
            first_seed, *_ = (seed.result() for seed in seeds)
            (report,) = cachebench.read_results(f"{folder}/{index}").to_dict()["cells"]
            ours = {row["strategy"]: row for row in report["rows"]}
            compared = [
                {"strategy": name, "published": published, "simulated": {key: ours[name][key] for key in FIGURES}}
                | {"first_seed_usd": first_seed[name]}
                for name, published in rows.items()
            ]
            verdict = {key: report["verdict"][key] for key in ("strategy", "supported", "ties")}
            measured.append({"model": report["model"], "fill": cell["fill"], "verdict": verdict, "rows": compared})
            print(f"{report['model']} at fill {cell['fill']}: {report['verdict']['text']}", flush=True)
    RESULTS.write_text(json.dumps(measured, indent=1) + "\n")


if __name__ == "__main__":
    main()
