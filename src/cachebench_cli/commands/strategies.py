"""cachebench strategies"""

from cachebench_cli.console import emit


def command() -> int:
    """List the strategies."""
    from cachebench.reports.text import table
    from cachebench.strategies.catalog import CATALOG

    rows = [
        [
            entry.name,
            " ".join(need for need in ("summarizer", "recall") if getattr(entry, need)),
            entry.description,
        ]
        for entry in CATALOG.values()
    ]
    emit("\n".join(table(["strategy", "needs", "what it does"], [("", rows)])) + "\n")
    return 0
