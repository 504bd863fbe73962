"""Score the probes: what survived in the prompt, and what the answers made of it."""

from collections.abc import Sequence, Set
from statistics import fmean

from cachebench.records.schema import Probe, Scores
from cachebench.workloads.model import Fact, Workload


def score(workload: Workload, probes: Sequence[Probe], fetched: Set[str]) -> Scores:
    asked = {question.id: question.facts for question in workload.questions}
    scoped = [probe for probe in probes if not probe.combined]
    repeats = [[probe for probe in scoped if probe.repeat == n] for n in sorted({p.repeat for p in scoped})]

    def answered(probe: Probe) -> list[Fact]:
        answer = probe.answer.lower()
        return [fact for fact in asked[probe.question] if fact.found_in(answer)]

    def kept(probe: Probe) -> int:
        return len(asked[probe.question]) - len(probe.absent)

    def ignored(probe: Probe) -> int:
        return kept(probe) - sum(fact.id not in probe.absent for fact in answered(probe))

    def accuracy(repeat: list[Probe]) -> float:
        points, possible = sum(len(answered(probe)) for probe in repeat), len(workload.facts)
        if (correction := workload.correction) is None:
            return points / possible
        said = " ".join(probe.answer for probe in repeat).lower()
        return (points + (correction.current in said or correction.withdrawn not in said)) / (possible + 1)

    return Scores(
        facts_total=len(workload.facts),
        facts_kept=fmean(sum(map(kept, repeat)) for repeat in repeats),
        nofetch=sum(fact.tool is not None and fact.tool not in fetched for fact in workload.facts),
        ignored=fmean(sum(map(ignored, repeat)) for repeat in repeats),
        acc1=tuple(map(accuracy, repeats)),
        acc2=tuple(len(answered(probe)) / len(workload.facts) for probe in probes if probe.combined),
    )
