"""cachebench strategies"""

from cachebench_cli.console import emit


def command() -> int:
    """List the strategies."""
    from cachebench.reports.text import table
    from cachebench.strategies.catalog import BASELINES, CATALOG

    needs = ("summarizer", "recall")
    sections = [
        (
            caption,
            [
                [one.name, " ".join(need for need in needs if getattr(one, need)), one.description]
                for one in entries.values()
            ],
        )
        for caption, entries in (("", CATALOG), ("baselines, for --workload memory", BASELINES))
    ]
    emit("\n".join(table(["strategy", "needs", "what it does"], sections)) + "\n")
    return 0
