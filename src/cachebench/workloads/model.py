"""What a workload is made of."""

from dataclasses import dataclass
from typing import Any, Protocol


@dataclass(frozen=True)
class Fact:
    """Something the agent is told once and asked for later."""

    id: str
    value: str
    tool: str | None = None

    def found_in(self, lowered_text: str) -> bool:
        return self.value.lower() in lowered_text


@dataclass(frozen=True)
class Lookup:
    tool: str
    description: str
    result: str


@dataclass(frozen=True)
class Turn:
    text: str
    lookup: Lookup | None = None


@dataclass(frozen=True)
class Question:
    """A closing question. Scoped ones count towards acc1, combined ones towards acc2."""

    id: str
    text: str
    facts: tuple[Fact, ...]
    repeats: int
    combined: bool = False


@dataclass(frozen=True)
class Correction:
    """An answer that names `withdrawn` and never `current` has missed the correction."""

    withdrawn: str
    current: str


@dataclass(frozen=True)
class Workload:
    instructions: str
    turns: tuple[Turn, ...]
    facts: tuple[Fact, ...]
    questions: tuple[Question, ...]
    correction: Correction | None = None

    @property
    def lookups(self) -> list[Lookup]:
        return [turn.lookup for turn in self.turns if turn.lookup]


class WorkloadSource(Protocol):
    """Gives each seed's workload. It is pickled and sent to workers."""

    @property
    def seeds_are_alike(self) -> bool:
        """Whether all seeds have the same shape and size, so that one can stand for the rest."""

    @property
    def largest_prompt_tokens(self) -> int:
        """About how long an uncompacted conversation gets."""

    def workload(self, seed: int) -> Workload: ...

    def description(self) -> dict[str, Any]:
        """What belongs to the cell's identity, with a `kind`."""
