"""The generated parts of the README."""

from benchmarks import digest_tables, fidelity_tables, log_tables, speed_tables
from benchmarks.tables import RESULTS

SHOWN_STRATEGIES = {"digest", "none", "context_window", "truncation", "sliding_window"}


def headlines() -> str:
    lines = [
        f"**Saving.** {digest_tables.headline()}",
        f"**Bills.** {log_tables.headline()} See [bills](docs/evidence/bills.md).",
        f"**Forecast.** {fidelity_tables.headline()} See [fidelity](docs/evidence/fidelity.md).",
        f"**Speed.** {speed_tables.headline()} See [speed](docs/evidence/speed.md).",
    ]
    return "\n".join(f"- {line}" for line in lines)


def demo() -> str:
    """Shorten the demo's output by leaving out whole lines."""
    audit, run = ((RESULTS / name).read_text().split("\n\n") for name in ("demo-audit.txt", "demo.txt"))
    table, verdict, shipping = (_starting(run, opening) for opening in ("strategy ", "VERDICT", "To ship it"))
    heading, *lines = table.splitlines()
    rows = [heading]
    for line in lines:
        if line.startswith("--"):
            group = [line]
        elif line.split()[0] in SHOWN_STRATEGIES:
            rows, group = [*rows, *group, line], []
    blocks = [audit[0], run[0].partition("\n")[0], "\n".join(rows), verdict.partition("\n- ")[0], shipping]
    return "```text\n" + "\n\n".join(blocks) + "\n```"


def _starting(paragraphs: list[str], opening: str) -> str:
    return next(paragraph for paragraph in paragraphs if paragraph.startswith(opening))
