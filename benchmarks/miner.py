"""Measure the precision of the facts that are mined from real sessions, on a labelled sample.

Usage: make bench-miner SESSIONS=folder

It prints each sampled fact that has no label yet, with where the agent was given it and where it used it.
Labels are kept by a hash, so that no text of a session is stored. docs/reference/method.md says what they mean.
"""

import hashlib
import json
import random
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from scipy.stats import binomtest

from benchmarks.tables import RESULTS, figures_table, stored
from cachebench.errors import InputError
from cachebench.run.tracing import Traces
from cachebench.scoring.facts import FactReader
from cachebench.scoring.text import in_context
from cachebench.settings.experiment import Experiment
from cachebench.settings.traces import TraceSettings
from cachebench.workloads.model import Fact, Workload
from cachebench_agent.conversation import Message

LABELS = RESULTS / "miner-labels.json"
# Another number draws another sample. Use a new one after tuning the miner on this.
DRAW = 1
MOST_PER_FORMAT = 25


class Mined(NamedTuple):
    key: str
    fact: Fact
    workload: Workload

    def shown(self) -> str:
        steps = (step for turn in self.workload.turns for step in turn.script if self.fact.id in step.needs)
        *_, last = steps
        used = in_context(self.fact, last.reply.rendered())
        return f"{self.key} {self.fact.value}\n  given: {self.fact.context}\n  used: {used}"


def workloads_in(path: Path) -> list[Workload]:
    try:
        read = Traces.read([str(path)], Experiment(), TraceSettings(), given=(), warn=lambda _: None)
    except InputError as refusal:
        print(f"{path.name} is left out: {refusal}", file=sys.stderr)
        return []
    return [replay.workload for replay in read.source.replays]


def scored_facts(path: Path) -> Iterator[Mined]:
    """Yield the facts that every strategy is scored on: those that are used after the live turn has let them go."""
    for number, workload in enumerate(workloads_in(path)):
        for fact in workload.facts:
            if not fact.fresh:
                name = f"{path.parent.name}/{path.name}#{number}:{fact.value}"
                yield Mined(hashlib.sha256(name.encode()).hexdigest()[:8], fact, workload)


def sample(mined: list[Mined], draw: int) -> list[Mined]:
    """Order by a hash, so that a change to the miner leaves most of the sample, and its labels, in place."""
    return sorted(mined, key=lambda one: hashlib.sha256(f"{draw}:{one.key}".encode()).digest())[:MOST_PER_FORMAT]


def real_summaries(path: Path) -> Iterator[str]:
    """Yield the summaries that Claude Code or pi wrote when it compacted the session. Replays leave them out."""
    for line in path.read_text().split("\n"):
        if '"isCompactSummary"' in line or '"compaction"' in line:
            entry = json.loads(line)
            if entry.get("isCompactSummary"):
                yield entry["message"]["content"]
            elif entry.get("type") == "compaction":
                yield entry["summary"]


def credit_for_summaries(folder: Path) -> Counter[str]:
    """Count the facts whose values real summaries have, and those that are credited: as written, and shuffled."""
    counts: Counter[str] = Counter()
    for path in sorted([*folder.glob("claude-code/*.jsonl"), *folder.glob("pi/*.jsonl")]):
        summaries = list(real_summaries(path))
        reader = FactReader(workloads_in(path)[0]) if summaries else None
        for summary in summaries:
            shuffled = " ".join(random.Random(1).sample(words := summary.split(), len(words)))
            held, jumbled = (reader.read(Message("user", text), None, None) for text in (summary, shuffled))
            counts.update(
                summaries=1, bare=held.bare.bit_count(), kept=held.kept.bit_count(), shuffled=jumbled.kept.bit_count()
            )
    return counts


def main(folder: Path, draw: int) -> None:
    by_format: defaultdict[str, list[Mined]] = defaultdict(list)
    for path in sorted(folder.glob("*/*.json*")):
        by_format[path.parent.name] += scored_facts(path)
    samples = {name: sample(mined, draw) for name, mined in by_format.items() if mined}
    labels = json.loads(LABELS.read_text())
    if unlabelled := [one for drawn in samples.values() for one in drawn if one.key not in labels]:
        print("\n".join(one.shown() for one in unlabelled))
        sys.exit(f"Label these {len(unlabelled)} facts in {LABELS.name} as needed, guessable or chance.")
    formats = {
        name: {"mined": len(by_format[name]), "labels": Counter(labels[one.key] for one in drawn)}
        for name, drawn in samples.items()
    }
    total = sum((one["labels"] for one in formats.values()), Counter())
    interval = binomtest(total["needed"], total.total()).proportion_ci(method="wilson")
    result = {
        "real_summaries": credit_for_summaries(folder),
        "draw": draw,
        "formats": formats,
        "labels": total,
        "interval": [round(end, 3) for end in interval],
    }
    (RESULTS / "miner.json").write_text(json.dumps(result, indent=1) + "\n")
    print(precision_table())


def precision_table() -> str:
    result = stored("miner")

    def row(name: str, mined: int, labels: dict[str, int]) -> list[str]:
        counts = [labels.get(label, 0) for label in ("needed", "guessable", "chance")]
        return [name, f"{mined:,}", *map(str, (sum(counts), *counts)), f"{counts[0] / sum(counts):.0%}"]

    formats, (low, high) = result["formats"], result["interval"]
    rows = [row(name, one["mined"], one["labels"]) for name, one in formats.items()]
    rows.append(row("All", sum(one["mined"] for one in formats.values()), result["labels"]))
    table = figures_table(["Format", "Facts mined", "Sampled", "Needed", "Guessable", "Chance", "Precision"], rows)
    return f"{table}\n\nThe 95% interval for the whole sample is {low:.0%} to {high:.0%}."


def summaries_sentence() -> str:
    return (
        "In {summaries} summaries that real agents wrote of their own sessions, {bare} facts survive as values. "
        "The scorer credits {kept} of them, and {shuffled} once the summaries' words are shuffled."
    ).format(**stored("miner")["real_summaries"])


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else DRAW)
