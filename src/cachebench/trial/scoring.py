"""Score a trial: what survived in the prompt, and what the answers made of it."""

from collections.abc import Mapping, Sequence, Set
from statistics import fmean

from cachebench.records.schema import Memory, Probe, Scores
from cachebench.trial.tracker import PromptDiff
from cachebench.workloads.model import Checkpoint, Fact, Workload


def score_answers(workload: Workload, probes: Sequence[Probe], fetched: Set[str]) -> Scores:
    asked = {question.id: question.facts for question in workload.questions}
    repeats = _scoped_repeats(probes)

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
        said = _said(repeat)
        return (points + (correction.current in said or correction.withdrawn not in said)) / (possible + 1)

    return Scores(
        facts_total=len(workload.facts),
        facts_kept=fmean(sum(map(kept, repeat)) for repeat in repeats),
        nofetch=sum(fact.tool is not None and fact.tool not in fetched for fact in workload.facts),
        ignored=fmean(sum(map(ignored, repeat)) for repeat in repeats),
        acc1=tuple(map(accuracy, repeats)),
        acc2=tuple(len(answered(probe)) / len(workload.facts) for probe in probes if probe.combined),
    )


def score_needs(workload: Workload, probes: Sequence[Probe]) -> Scores:
    """A fact is kept if it was in the prompt at every call that needed it. acc1 is the share kept."""
    total = len(workload.facts)
    kept = total - len({fact for probe in probes for fact in probe.absent})
    return Scores(
        facts_total=total, facts_kept=kept, nofetch=0, ignored=0, acc1=(kept / total,) if total else (), acc2=()
    )


def score_memory(workload: Workload, by_turn: Mapping[int, PromptDiff], probes: Sequence[Probe]) -> tuple[Memory, ...]:
    """Score the prompt at each checkpoint, then each repeat of the answers, which has no turn."""
    scores = [
        _memory(point, by_turn[point.turn].facts, turn=point.turn, tokens=by_turn[point.turn].tokens)
        for point in workload.checkpoints
    ]
    for repeat in _scoped_repeats(probes) if workload.checkpoints else ():
        said = _said(repeat)
        scores.append(
            _memory(workload.checkpoints[-1], {fact.id for fact in workload.watched_facts if fact.found_in(said)})
        )
    return tuple(scores)


def _memory(point: Checkpoint, present: Set[str], *, turn: int | None = None, tokens: int | None = None) -> Memory:
    return Memory(
        turn=turn,
        tokens=tokens,
        required=len(point.required),
        kept=sum(fact.id in present for fact in point.required),
        stale=sum(old.id in present and new.id not in present for old, new in point.replaced),
        leaked=sum(fact.id in present for fact in point.forgotten),
    )


def _scoped_repeats(probes: Sequence[Probe]) -> list[list[Probe]]:
    repeats: dict[int, list[Probe]] = {}
    for probe in probes:
        if not probe.combined:
            repeats.setdefault(probe.repeat, []).append(probe)
    return list(repeats.values())


def _said(probes: Sequence[Probe]) -> str:
    return " ".join(probe.answer for probe in probes).lower()
