"""Rewrite the generated parts of the README and docs: `make docs`. A test fails if they are stale."""

import re
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from cachebench.reports.columns import COLUMNS
from cachebench.reports.flags import FLAGS
from cachebench.reports.markdown import markdown_table
from cachebench.settings.base import flag, groups_of
from cachebench.simulator.cache_rules import FAMILIES
from cachebench.strategies.catalog import BASELINES, CATALOG
from cachebench_cli.flags import as_typed, describe
from cachebench_cli.run_options import RunOptions

ROOT = Path(__file__).resolve().parent.parent
_BLOCK = re.compile(r"(<!-- generated: ([\w.]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def settings() -> str:
    def row(name: str) -> list[str]:
        field = RunOptions.model_fields[name]
        switch = {True: "on", False: "off"}.get(field.default) if field.annotation is bool else None
        shown = flag(f"no_{name}") if switch == "on" else flag(name)
        default = switch or ("" if field.default is None else as_typed(field.default))
        meaning = f"Turns this off: {describe(field)}" if switch == "on" else describe(field)
        return [f"`{shown}`", "" if switch else default, meaning.replace("*", r"\*")]

    sections = (
        f"## {heading}\n\n{markdown_table(['Flag', 'Default', 'Meaning'], list(map(row, names)))}"
        for heading, names in groups_of(RunOptions).items()
    )
    return "\n\n".join(sections)


def strategies() -> str:
    rows = [
        [
            f"`{entry.name}`",
            ", ".join(need for need in ("summarizer", "recall") if getattr(entry, need)),
            entry.description,
        ]
        for entry in CATALOG.values()
    ]
    return markdown_table(["Strategy", "Needs", "What it does"], rows)


def baselines() -> str:
    return markdown_table(
        ["Baseline", "What it does"], [[f"`{entry.name}`", entry.description] for entry in BASELINES.values()]
    )


def columns() -> str:
    rows = [
        [f"`{column.heading}`" if column.heading else "", f"`{column.key}`", column.meaning.replace("$", r"\$")]
        for column in COLUMNS
    ]
    return markdown_table(["Column", "JSON and CSV", "Meaning"], rows)


def flags() -> str:
    rows = [[f"`{name}`", one.meaning.replace("$", r"\$")] for name, one in FLAGS.items()]
    return markdown_table(["Flag", "Meaning"], rows)


def cache_rules() -> str:
    rows = [
        [
            f"`{name}`",
            "any prefix"
            if not rules.look_back
            else f"breakpoints, {rules.look_back if rules.look_back < 1000 else 'any number'} back",
            f"{rules.minimum:,}",
            str(rules.block),
            f"{rules.lifetime / 60:g} min" if rules.lifetime else "no timer",
            f"{rules.miss_share:.1%}" if rules.miss_share else "-",
            "yes" if rules.tool_choice_breaks_cache else "no",
        ]
        for name, rules in FAMILIES.items()
    ]
    return markdown_table(
        [
            "Family",
            "A hit is",
            "Minimum",
            "Block",
            "Lifetime",
            "Missed with no pause",
            "`tool_choice` breaks it",
        ],
        rows,
    )


def _writer(name: str) -> Callable[[], str]:
    """A block names a function of this module, or as module.function one of a benchmark."""
    module, _, function = name.rpartition(".")
    return getattr(import_module(f"benchmarks.{module}"), function) if module else globals()[function]


def refreshed(text: str) -> str:
    return _BLOCK.sub(lambda block: f"{block[1]}{_writer(block[2])()}\n{block[3]}", text)


def pages() -> list[Path]:
    return [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


if __name__ == "__main__":
    for page in list(map(Path, sys.argv[1:])) or pages():
        page.write_text(refreshed(page.read_text()))
