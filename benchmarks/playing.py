"""Play one session through one strategy without the agent loop, with the scorer and the simulator of a replay."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple, get_args

from benchmarks.sessions import Bill, Session
from cachebench.records.schema import MisleadingKind
from cachebench.scoring.facts import Held, reader_for
from cachebench.scoring.originals import history_of
from cachebench.scoring.prompts import PromptScorer, script_of
from cachebench_agent.conversation import Message, Usage

MEASURES = ("steps", "edits", "plan")
MISLEADING = get_args(MisleadingKind)


class Call(NamedTuple):
    """What a strategy is told before a call: the whole history, the time, and the previous call's usage."""

    history: list[Message]
    now: float
    usage: Usage | None


type Strategy = Callable[[Call], Sequence[Message]]


@dataclass
class Played:
    """`cuts` has each prompt that did not extend the one before, by the length of the history that it stood for."""

    scorer: PromptScorer
    bill: Bill
    cuts: dict[int, Sequence[Message]] = field(default_factory=dict)

    def figures(self, budget: int) -> Counter[str]:
        figures = Counter(usd=round(self.bill.usd, 6), tokens=sum(self.bill.inputs), cuts=len(self.cuts), sessions=1)
        figures.update(calls=len(self.bill.inputs), overflows=int(max(self.bill.inputs) > budget))
        for name in MEASURES:
            count = getattr(self.scorer, name)
            figures.update({name: count.total, f"{name}_at_risk": count.at_risk, f"{name}_lost": len(count.lost)})
        figures.update(kind for kind, _ in self.scorer.misleading)
        return figures


def play(session: Session, strategy: Strategy) -> Played:
    reader = reader_for(session.workload)
    script = script_of(reader)
    played = Played(PromptScorer(script), Bill(session))
    opening = [Message("system", session.workload.instructions)] if session.workload.instructions else []
    steps = (step for _, step in history_of(session.workload) if step)
    read = cache(lambda message, call: reader.read(message, call, None).kept)
    previous, now, usage, kept, calls = [], 0.0, None, 0, {}
    for step, needs in zip(steps, script.steps, strict=True):
        now += step.gap or 0
        history = [*opening, *script.history[: needs.position]]
        prompt = [Message(*message[:4]) for message in strategy(Call(history, now, usage))]
        if was_cut := prompt[: len(previous)] != previous:
            played.cuts[len(history)], kept = prompt, 0
        for message in prompt[0 if was_cut else len(previous) :]:
            calls.update((call.id, call) for call in message.calls)
            kept |= read(message, calls.get(message.answers_call))
        played.scorer.check(prompt, Held(kept), was_compacted=was_cut)
        previous, usage = prompt, played.bill.send(prompt, step, now)
    return played
