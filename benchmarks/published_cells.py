"""The cells that were measured on a real model, with their published results."""

import csv
import tomllib
from pathlib import Path

HERE = Path(__file__).parent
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
