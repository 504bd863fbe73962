"""cachebench strategies"""

from cachebench.settings.base import flag
from cachebench.settings.strategies import StrategySpec
from cachebench_cli.console import emit, warn


def command() -> int:
    """List the strategies, and the flags that tune each."""
    from cachebench.reports.layout import paragraph, table
    from cachebench.strategies.catalog import BASELINES, CATALOG, left_out

    sections = [
        (caption, [[spec.name, _needs(spec), spec.description] for spec in specs.values()])
        for caption, specs in (("", CATALOG), ("baselines, for --workload memory", BASELINES))
    ]
    listing = "\n".join(table(["strategy", "needs", "what it does"], sections))
    flags = _flags_by_reader([*CATALOG.values(), *BASELINES.values()])
    emit("\n\n".join([listing, *(paragraph(f"- {sentence}", indent="  ") for sentence in flags)]) + "\n")
    for sentence in left_out(["all"]):
        warn(sentence)
    return 0


def _needs(spec: StrategySpec) -> str:
    return " ".join(need for need, needed in (("summarizer", spec.summarizer), ("recall", spec.recall)) if needed)


def _flags_by_reader(specs: list[StrategySpec]) -> list[str]:
    """Return a sentence for each set of strategies that read the same flags."""
    flags: dict[str, list[str]] = {}
    for option in dict.fromkeys(name for spec in specs for name in spec.option_names):
        readers = ", ".join(spec.name for spec in specs if option in spec.option_names)
        flags.setdefault(readers, []).append(flag(option))
    return [f"Flags for {readers}: {' '.join(names)}" for readers, names in flags.items()]
