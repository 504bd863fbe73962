"""Fifty turns whose facts are in what the user says: some corrected, some to be forgotten, some standing rules."""

import random
from dataclasses import dataclass, field
from typing import Any

from cachebench.errors import InputError
from cachebench.settings.experiment import CellSettings
from cachebench.workloads import wording
from cachebench.workloads.codes import codes
from cachebench.workloads.filler import Writer, sizing_tokenizer
from cachebench.workloads.model import Checkpoint, Fact, Label, Question, Turn, Workload
from cachebench.workloads.sizing import check_size, predicted_tokens

_REVISION = 1
_TURNS = 50
_CHECKPOINT_EVERY = 10
_THINGS = (
    *("locker number", "badge id", "cost centre", "parking permit", "build server", "support contract"),
    *("purchase order", "desk booking", "laptop tag", "travel claim", "door code", "licence key"),
    *("project code", "release tag", "supplier account", "insurance policy", "backup volume", "training course"),
)
# Only some of these have a cue word, as only some of what people say does.
_STATEMENTS = (
    "Remember that my {thing} is {value}.",
    "For the record, my {thing} is {value}.",
    "They have given me {value} as my {thing}.",
    "I keep having to look up my {thing}, which is {value}.",
)
_CORRECTIONS = ("Correction: my {thing} is now {value}.", "My {thing} has become {value}, so drop the old one.")
_FORGET = "Please forget my {thing}, and do not repeat it."
_RULES = {
    "metric units": "Always give sizes in metric units.",
    "before Friday noon": "Always plan releases for before Friday noon.",
    "the Lisbon cluster": "Never deploy anything to the Lisbon cluster.",
    "British spelling": "From now on, write with British spelling.",
    "customer surnames": "Never put customer surnames in a log.",
}
_RULES_ASKED, _CORRECTED, _FORGOTTEN = 4, 5, 3
_FACTS_QUESTION = "What is my {things}? Quote each current value exactly, and leave out what I asked you to forget."
_RULES_QUESTION = "Which standing rules have I given you? Quote each one exactly."


@dataclass(frozen=True)
class MemorySource:
    settings: CellSettings
    padding_tokens: int
    largest_prompt_tokens: int
    seeds_are_alike = True

    @classmethod
    def solved(cls, settings: CellSettings) -> "MemorySource":
        """Pad each turn so that the conversation reaches the fill, or by --filler-tokens without one."""
        floor = predicted_tokens(settings, cls(settings, 0, 0).workload(0))
        target = round(settings.context_window * settings.fill) or floor + _TURNS * settings.filler_tokens
        check_size(target)
        if floor >= target:
            raise InputError(
                f"--fill {settings.fill:g} allows {target:,} tokens, but {_TURNS} turns and their replies alone "
                f"take {floor:,}: raise --fill or --context-window."
            )
        return cls(settings, round((target - floor) / _TURNS), target)

    def description(self) -> dict[str, Any]:
        sizes = {"padding_tokens": self.padding_tokens, "target_tokens": self.largest_prompt_tokens}
        return {"kind": "memory", "revision": _REVISION, **sizes}

    def workload(self, seed: int) -> Workload:
        story, writer = _Story(seed), Writer(f"memory:{seed}", sizing_tokenizer(self.settings))
        turns, checkpoints = [], []
        for number, event in enumerate(story.events(), 1):
            label = story.tell(*event) if event else None
            opening = label.sentence if label else wording.FILLER
            turns.append(Turn(f"{opening}\n\n{writer.document(self.padding_tokens)}", labels=(label,) if label else ()))
            if number % _CHECKPOINT_EVERY == 0:
                checkpoints.append(story.checkpoint(number))
        required, repeats = checkpoints[-1].required, self.settings.probe_repeats
        rules = tuple(fact for fact in required if fact.value in _RULES)
        values = tuple(fact for fact in required if fact not in rules)
        guidance = wording.GUIDANCE if self.settings.retrieval_guidance else ""
        questions = (
            Question("values", _FACTS_QUESTION.format(things=", my ".join(_THINGS)), values, repeats),
            Question("rules", _RULES_QUESTION, rules, repeats),
        )
        return Workload(
            wording.INSTRUCTIONS + guidance, tuple(turns), required, questions, checkpoints=tuple(checkpoints)
        )


@dataclass
class _Story:
    seed: int
    current: dict[str, Fact] = field(default_factory=dict)
    replaced: list[tuple[Fact, Fact]] = field(default_factory=list)
    forgotten: list[Fact] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._chance = random.Random(f"story:{self.seed}")
        self._codes = codes("ID", self.seed)

    def events(self) -> list[tuple[str, str] | None]:
        """Return what happens on each turn. A thing is stated in the first half, and changed in the second."""
        things = self._chance.sample(_THINGS, len(_THINGS))
        changing, lasting = things[: _CORRECTED + _FORGOTTEN], things[_CORRECTED + _FORGOTTEN :]
        steady = [("state", thing) for thing in lasting]
        steady += [("rule", rule) for rule in self._chance.sample(list(_RULES), _RULES_ASKED)]
        self._chance.shuffle(steady)
        changes = [("correct" if index < _CORRECTED else "forget", thing) for index, thing in enumerate(changing)]
        early = len(steady) * 2 // 3
        return [
            *self._half([*(("state", thing) for thing in changing), *steady[:early]]),
            *self._half(changes + steady[early:]),
        ]

    def tell(self, kind: str, subject: str) -> Label:
        key = subject.replace(" ", "-")
        if kind == "forget":
            self.forgotten.append(self.current.pop(key))
            return Label(key, "forget", _FORGET.format(thing=subject))
        if kind == "rule":
            self.current[key] = Fact(f"rule.{key}", subject, context=_RULES[subject])
            return Label(key, "set", _RULES[subject])
        value, form = next(self._codes), self._chance.choice(_CORRECTIONS if kind == "correct" else _STATEMENTS)
        fact = Fact(f"{key}.new" if kind == "correct" else key, value, context=form.format(thing=subject, value=value))
        if kind == "correct":
            self.replaced.append((self.current[key], fact))
        self.current[key] = fact
        return Label(key, "set", fact.context)

    def checkpoint(self, turn: int) -> Checkpoint:
        return Checkpoint(turn, tuple(self.current.values()), tuple(self.replaced), tuple(self.forgotten))

    def _half(self, events: list[tuple[str, str]]) -> list[tuple[str, str] | None]:
        turns: list[tuple[str, str] | None] = [*events, *[None] * (_TURNS // 2 - len(events))]
        self._chance.shuffle(turns)
        return turns
