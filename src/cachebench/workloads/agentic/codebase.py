"""An invented Python project: its files, and what the tools of a coding agent print about it."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from cachebench.workloads.vocabulary import SLOTS


def _identifiers(slot: str) -> list[str]:
    return ["_".join(words.lower().replace("-", " ").replace("/", "").split()) for words in SLOTS[slot]]


_SYSTEMS, _THINGS, _STATES, _VERBS, _METRICS = map(_identifiers, ("system", "thing", "state", "act", "metric"))
_STATEMENTS = (
    "    {state}_{thing} = [item for item in {thing} if item.is_{state}]",
    "    {thing} = client.{verb}_{thing}({state}_only=True, limit={number})",
    "    if len({state}_{thing}) > settings.max_{metric}: raise LimitError({number})",
    "    metrics.record('{system}.{metric}', len({thing}), weight={number})",
    "    log.info('could not {verb} %d {state} {thing} of {system}', len({thing}))",
    "    {metric} = sum(item.size for item in {thing}) / {number}",
    "    {system}.{verb}({state}_{thing}, timeout_ms={number})",
    "    # The {system} keeps {state} {thing} until we {verb} them.",
)


@dataclass(frozen=True)
class OutputLine:
    """A line of a tool's output, and the value in it that an agent could go on to use."""

    text: str
    value: str


class Codebase:
    """The same seed gives the same project."""

    def __init__(self, chance: random.Random) -> None:
        self._chance = chance

    def path(self) -> str:
        pick = self._chance.choice
        return f"src/{pick(_SYSTEMS)}/{pick(_VERBS)}_{pick(_THINGS)}.py"

    def function(self) -> str:
        pick = self._chance.choice
        return f"{pick(_VERBS)}_{pick(_STATES)}_{pick(_THINGS)}"

    def ticket(self) -> str:
        return f"OPS-{self._chance.randint(1001, 9999)}"

    def statement(self) -> str:
        pick = self._chance.choice
        return pick(_STATEMENTS).format(
            state=pick(_STATES),
            thing=pick(_THINGS),
            verb=pick(_VERBS),
            system=pick(_SYSTEMS),
            metric=pick(_METRICS),
            number=self._chance.randint(2, 99),
        )

    def comment(self) -> str:
        """Return a line without identifiers, which would match earlier ones by chance and be taken for facts."""
        system, state, thing, verb = (self._chance.choice(SLOTS[slot]) for slot in ("system", "state", "thing", "act"))
        return f"    # the {system} must {verb} its {state} {thing} first".lower()

    def source(self) -> Iterator[OutputLine]:
        """Yield a file's lines without end. Each line's value is the function that it belongs to."""
        while True:
            name = self.function()
            yield OutputLine(f"def {name}(client, settings, {self._chance.choice(_THINGS)}):", name)
            for _ in range(self._chance.randint(3, 9)):
                yield OutputLine(self.statement(), name)

    def matches(self, pattern: str) -> Iterator[OutputLine]:
        while True:
            path, row = self.path(), 0
            for _ in range(self._chance.randint(1, 4)):
                row += self._chance.randint(1, 60)
                yield OutputLine(f"{path}:{row}:    result = {pattern}(client, {self._chance.choice(_THINGS)})", path)

    def test_results(self) -> Iterator[OutputLine]:
        while True:
            name, passed = f"test_{self.function()}", self._chance.random() < 0.8
            yield OutputLine(f"{name} {'PASSED' if passed else 'FAILED'} in {self._chance.randint(2, 90)} ms", name)

    def commits(self) -> Iterator[OutputLine]:
        pick = self._chance.choice
        while True:
            commit = f"{self._chance.randint(1, 9)}{self._chance.getrandbits(32):08x}"
            subject = f"{pick(SLOTS['fix']).capitalize()} in the {pick(SLOTS['system'])}"
            yield OutputLine(f"commit {commit} {subject} ({self.ticket()})", commit)

    def builds(self) -> Iterator[OutputLine]:
        pick = self._chance.choice
        for number in count(self._chance.randint(100_001, 900_000), 7):
            outcome = pick(("succeeded", "succeeded", f"failed with {pick(SLOTS['fault'])}"))
            yield OutputLine(f"build run-{number} of the {pick(SLOTS['system'])} {outcome}", f"run-{number}")
