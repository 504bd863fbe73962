"""Score closing questions: what their prompts held, and what the answers made of it."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from statistics import fmean

from cachebench.records.schema import Memory, Probe, Scores
from cachebench.scoring.facts import FactReader, Held
from cachebench.scoring.text import folded
from cachebench.workloads.model import Checkpoint, Question, Workload


@dataclass(frozen=True)
class Answer:
    """A probe, with the facts that its prompt `held` and those that it `gave`."""

    question: Question
    probe: Probe
    held: Held
    gave: int


def score_answers(workload: Workload, reader: FactReader, answers: Sequence[Answer], fetched: Set[str]) -> Scores:
    repeats = _scoped_repeats(answers)

    def count(answer: Answer, facts: int) -> int:
        return (facts & reader.as_set(answer.question.facts)).bit_count()

    def mean(facts: str) -> float:
        return fmean(sum(count(answer, getattr(answer.held, facts)) for answer in repeat) for repeat in repeats)

    def right(answer: Answer) -> int:
        # An answer that was filtered or refused shows nothing about memory, so the prompt stands in for it.
        return answer.held.kept if answer.probe.unfinished else answer.gave

    def accuracy(repeat: list[Answer]) -> float:
        points, possible = sum(count(answer, right(answer)) for answer in repeat), len(workload.facts)
        if (correction := workload.correction) is None:
            return points / possible
        said = folded(" ".join(answer.probe.answer for answer in repeat if not answer.probe.unfinished))
        return (points + (correction.current in said or correction.withdrawn not in said)) / (possible + 1)

    return Scores(
        facts_total=len(workload.facts),
        facts_kept=mean("kept"),
        facts_bare=mean("bare"),
        nofetch=sum(fact.tool is not None and fact.tool not in fetched for fact in workload.facts),
        ignored=fmean(sum(count(each, each.held.kept & ~right(each)) for each in repeat) for repeat in repeats),
        acc1=tuple(map(accuracy, repeats)),
        acc2=tuple(count(each, right(each)) / len(workload.facts) for each in answers if each.probe.combined),
    )


def score_memory(
    workload: Workload, reader: FactReader, by_turn: Mapping[int, tuple[Held, int]], answers: Sequence[Answer]
) -> tuple[Memory, ...]:
    """Score what each checkpoint's prompt held, with its tokens, then each finished repeat of the answers."""

    def memory(point: Checkpoint, held: Held, turn: int | None = None, tokens: int | None = None) -> Memory:
        replaced = ((reader.as_set([old]), reader.as_set([new])) for old, new in point.replaced)
        return Memory(
            turn=turn,
            tokens=tokens,
            required=len(point.required),
            kept=(held.kept & reader.as_set(point.required)).bit_count(),
            stale=sum(bool(held.bare & old) and not held.kept & new for old, new in replaced),
            leaked=(held.bare & reader.as_set(point.forgotten)).bit_count(),
        )

    scores = [
        memory(point, by_turn[point.turn][0], point.turn, by_turn[point.turn][1]) for point in workload.checkpoints
    ]
    for repeat in _scoped_repeats(answers) if workload.checkpoints else ():
        if not any(answer.probe.unfinished for answer in repeat):
            said = Held()
            for answer in repeat:
                said = said.joined(Held(answer.gave, reader.values_in(answer.probe.answer)))
            scores.append(memory(workload.checkpoints[-1], said))
    return tuple(scores)


def _scoped_repeats(answers: Sequence[Answer]) -> list[list[Answer]]:
    repeats: dict[int, list[Answer]] = {}
    for answer in answers:
        if not answer.probe.combined:
            repeats.setdefault(answer.probe.repeat, []).append(answer)
    return list(repeats.values())
