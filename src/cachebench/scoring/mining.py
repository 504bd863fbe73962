"""Find what a scripted conversation needs, without labels: values and lines that the agent was given, and used."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from cachebench.prompts.prompt import PromptMessage
from cachebench.scoring.passages import lines_of, quoted_runs, squeezed
from cachebench.scoring.text import ValueFinder, folded, in_context, plain
from cachebench.scoring.values import ordinary_words, values_in
from cachebench.secrets import mask
from cachebench.workloads.model import Fact, Passage, Step, Workload


def with_needs(workload: Workload, own_facts: Sequence[str] = ()) -> Workload:
    """Return `workload` with its facts and passages, and with what each step needs of them.

    One of `own_facts` is needed at every call from its first appearance.
    """
    facts = [*(Fact(value, value) for value in dict.fromkeys(own_facts)), *_used_values(workload, own_facts)]
    needs = _Needs(facts, _fixed_part(workload))
    turns = []
    for turn in workload.turns:
        needs.begin(turn.text)
        for message in turn.messages:
            needs.arrive(message)
        turns.append(replace(turn, script=tuple(map(needs.play, turn.script))))
    return replace(workload, turns=tuple(turns), facts=needs.facts(), passages=needs.passages())


def _used_values(workload: Workload, own_facts: Sequence[str]) -> list[Fact]:
    """Return the values that came from a user or a tool, and that the agent then wrote."""
    ordinary = ordinary_words(plain(message.text) for message, _ in _messages(workload))
    from_outside: dict[str, bool] = {}
    used: dict[str, str] = {}
    for message, is_billed_reply in _messages(workload):
        for text in _written(message):
            # A key must not become a fact, since records hold their facts.
            for value in values_in(plain(mask(text)), ordinary):
                # What the agent thought of itself, it did not need to be told.
                if from_outside.setdefault(value, message.role in ("user", "tool")) and is_billed_reply:
                    used.setdefault(value.lower(), value)
    own = set(map(folded, own_facts))
    facts = [Fact(value, value, whole_word=True) for key, value in used.items() if key not in own]
    supplied = set(ValueFinder(facts).find(folded(_fixed_part(workload))))
    return [fact for number, fact in enumerate(facts) if number not in supplied]


class _Needs:
    """Follows a conversation, and notes what each reply uses and whether the live turn held it."""

    def __init__(self, facts: Sequence[Fact], fixed_part: str) -> None:
        self._facts = facts
        self._finder = ValueFinder(facts)
        self._fixed_lines = set(lines_of(fixed_part))
        self._contexts: dict[int, str] = {}
        self._standing: list[int] = []
        self._fresh_facts: dict[int, bool] = {}
        self._passages: dict[tuple[str, ...], int] = {}
        self._fresh_passages: dict[int, bool] = {}
        self._shown: dict[str, str] = {}
        self._in_request: set[int | str] = set()
        self._unread: set[int | str] = set()

    def begin(self, request: str) -> None:
        self._in_request = {*self._finder.find(folded(request)), *lines_of(request)}

    def arrive(self, message: PromptMessage) -> None:
        found = self._finder.find(folded(message.text))
        if new := [number for number in found if number not in self._contexts]:
            masked = mask(message.text)
            self._contexts.update((number, in_context(self._facts[number].value, masked)) for number in new)
            self._standing += (number for number in new if not self._facts[number].whole_word)
        if message.role in ("user", "tool"):
            lines = [line for line in lines_of(message.text) if line not in self._fixed_lines]
            self._shown.update(dict.fromkeys(lines, squeezed(message.text)))
            self._unread.update(found, lines)

    def play(self, step: Step) -> Step:
        if step.billing != "none":
            step = replace(step, needs=self._facts_used(step.reply), quotes=self._passages_used(step.reply))
        self._unread = set()
        for result in step.results:
            self.arrive(PromptMessage("tool", result))
        return step

    def facts(self) -> tuple[Fact, ...]:
        return tuple(
            replace(self._facts[number], context=self._contexts[number], fresh=fresh)
            for number, fresh in self._fresh_facts.items()
        )

    def passages(self) -> tuple[Passage, ...]:
        return tuple(Passage(lines, self._fresh_passages[number]) for lines, number in self._passages.items())

    def _facts_used(self, reply: PromptMessage) -> tuple[str, ...]:
        """Every mention is a need, so that a reply cannot put a lost fact back unnoticed."""
        written = self._finder.find(folded("\n".join(_written(reply))))
        needed = dict.fromkeys([*self._standing, *(number for number in written if number in self._contexts)])
        for number in needed:
            is_fresh = self._facts[number].whole_word and self._is_live(number)
            self._fresh_facts[number] = self._fresh_facts.get(number, True) and is_fresh
        return tuple(self._facts[number].id for number in needed)

    def _passages_used(self, reply: PromptMessage) -> tuple[int, ...]:
        runs = [run for text in _written(reply) for run in quoted_runs(lines_of(text), self._shown)]
        # An edit gives its lines twice, as they were and as they become.
        longest_first, seen, numbers = sorted(runs, key=len, reverse=True), set[str](), []
        for run in longest_first:
            if not seen.issuperset(run):
                seen.update(run)
                numbers.append(number := self._passages.setdefault(run, len(self._passages)))
                self._fresh_passages[number] = self._fresh_passages.get(number, True) and all(map(self._is_live, run))
        return tuple(numbers)

    def _is_live(self, item: int | str) -> bool:
        return item in self._in_request or item in self._unread


def _messages(workload: Workload) -> Iterator[tuple[PromptMessage, bool]]:
    """Yield each message in order, and whether it is a reply whose request is sent."""
    for turn in workload.turns:
        yield from ((message, False) for message in turn.messages)
        for step in turn.script:
            yield step.reply, step.billing != "none"
            yield from ((PromptMessage("tool", result), False) for result in step.results)


def _fixed_part(workload: Workload) -> str:
    """Return what is in the prompt whatever a strategy does: the instructions and the tool schemas."""
    changing = (step.instructions for turn in workload.turns for step in turn.script if step.instructions)
    system = (message.text for message, _ in _messages(workload) if message.role == "system")
    schemas = (f"{tool.name} {tool.description} {json.dumps(tool.parameters, default=str)}" for tool in workload.tools)
    texts = dict.fromkeys([workload.instructions, *changing, *system, *schemas])
    return "\n".join(dict.fromkeys(line for text in texts for line in text.split("\n")))


def _written(message: PromptMessage) -> Iterator[str]:
    """The names of a tool's arguments come from its schema, so only their values count."""
    yield message.text
    for call in message.calls:
        pending: list[object] = [call.arguments]
        with suppress(ValueError, RecursionError):
            pending = [json.loads(call.arguments)]
        while pending:
            value = pending.pop()
            if isinstance(value, dict | list):
                pending += reversed(value.values() if isinstance(value, dict) else value)
            elif value is not None:
                yield str(value)
