"""Find what a scripted conversation needs, without labels: values and lines that the agent was given, and used."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace

from cachebench.scoring.actions import texts_of
from cachebench.scoring.originals import history_of
from cachebench.scoring.passages import lines_of, quoted_runs, squeezed
from cachebench.scoring.text import ValueFinder, folded, in_context, plain
from cachebench.scoring.values import candidates_in, is_distinctive, is_stated, is_word
from cachebench.workloads.model import Fact, Passage, Step, Workload
from cachebench_agent.conversation import Message


def with_needs(workload: Workload, own_facts: Sequence[str] = (), *, mask: Callable[[str], str] = str) -> Workload:
    """Return `workload` with its facts and passages, and with what each step needs of them.

    `own_facts` are values that the user named. Each is needed at every call after it first appears. Records store
    facts and the words around them, so whatever `mask` hides is kept out of both.
    """
    fixed_part = _fixed_part(workload)
    facts = [
        *(Fact(value, value) for value in dict.fromkeys(own_facts)),
        *_used_values(workload, own_facts, fixed_part, mask),
    ]
    needs = _Needs(facts, fixed_part, mask)
    needs.find_own(workload.instructions)
    turns = []
    for turn in workload.turns:
        needs.begin(turn.text)
        for message in turn.messages:
            needs.arrive(message)
        turns.append(replace(turn, script=tuple(map(needs.play, turn.script))))
    return replace(workload, turns=tuple(turns), facts=needs.facts(), passages=needs.passages())


def _used_values(
    workload: Workload, own_facts: Sequence[str], fixed_part: str, mask: Callable[[str], str]
) -> list[Fact]:
    """Return the values that came from a user or a tool, and that the agent then wrote."""
    messages = [(message, bool(step), list(map(plain, texts_of(message)))) for message, step in history_of(workload)]
    written = {value for _, is_sent, texts in messages if is_sent for value in candidates_in("\n".join(texts))}
    unmet = _without_ordinary_words(
        set(filter(is_distinctive, written)), [text for *_, texts in messages for text in texts]
    )
    given: set[str] = set()
    shown: set[str] = set()
    used: dict[str, str] = {}
    for message, is_sent, texts in messages:
        text = "\n".join(texts)
        if message.role in ("user", "tool"):
            shown.update(lines_of(text))
            new = {
                value for value in unmet & candidates_in(text) if is_stated(value, text, by_user=message.role == "user")
            }
            unmet -= new
            # A secret must not become a fact, since records store their facts.
            masked = mask(text) if new else text
            given |= new if masked == text else new & candidates_in(masked)
        else:
            # A value that the agent wrote before anyone gave it is its own invention, and is no fact.
            unmet -= candidates_in(text)
        if is_sent:
            # A line that is copied whole is scored as a passage.
            own_lines = (line for line in text.split("\n") if shown.isdisjoint(lines_of(line)))
            used.update((value.lower(), value) for value in sorted(given & candidates_in(mask("\n".join(own_lines)))))
    own = set(map(folded, own_facts))
    facts = [Fact(value, value, whole_word=True) for key, value in used.items() if key not in own]
    supplied = set(ValueFinder(facts).find(folded(fixed_part)))
    return [fact for number, fact in enumerate(facts) if number not in supplied]


def _without_ordinary_words(values: set[str], texts: Sequence[str]) -> set[str]:
    """Drop capitalised words, such as "Update", that also occur in lower case. They are not names."""
    chunks = set(" ".join(texts).split())

    def is_ordinary(value: str) -> bool:
        return any(word + ending in chunks for word in value.lower().split() for ending in ("", ".", ","))

    return {value for value in values if not (is_word(value) and is_ordinary(value))}


class _Needs:
    """Follows a conversation, and notes what each reply uses and whether the live turn held it."""

    def __init__(self, facts: Sequence[Fact], fixed_part: str, mask: Callable[[str], str]) -> None:
        self._mask = mask
        self._facts = facts
        self._own = sum(not fact.whole_word for fact in facts)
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

    def arrive(self, message: Message) -> None:
        found = self._finder.find(folded(message.text))
        self._meet(found, message.text)
        if message.role in ("user", "tool"):
            lines = [line for line in lines_of(message.text) if line not in self._fixed_lines]
            self._shown.update(dict.fromkeys(lines, squeezed(message.text)))
            self._unread.update(found, lines)

    def find_own(self, text: str) -> None:
        """The user's own facts may first appear anywhere, even in the instructions or a reply."""
        if self._own:
            self._meet([number for number in self._finder.find(folded(text)) if number < self._own], text)

    def play(self, step: Step) -> Step:
        if step.billing != "none":
            step = replace(step, needs=self._facts_used(step.reply), quotes=self._passages_used(step.reply))
        self.find_own("\n".join(texts_of(step.reply)))
        self._unread = set()
        for result in step.results:
            self.arrive(Message("tool", result))
        return step

    def facts(self) -> tuple[Fact, ...]:
        return tuple(
            replace(self._facts[number], context=self._contexts[number], fresh=fresh)
            for number, fresh in self._fresh_facts.items()
        )

    def passages(self) -> tuple[Passage, ...]:
        return tuple(Passage(lines, self._fresh_passages[number]) for lines, number in self._passages.items())

    def _meet(self, found: Sequence[int], text: str) -> None:
        if new := [number for number in found if number not in self._contexts]:
            masked = self._mask(text)
            self._contexts.update((number, in_context(self._facts[number], masked)) for number in new)
            self._standing += (number for number in new if number < self._own)

    def _facts_used(self, reply: Message) -> tuple[str, ...]:
        """Every fact that the reply mentions is needed. Otherwise a recorded reply would hand a lost fact back."""
        written = self._finder.find(folded("\n".join(texts_of(reply))))
        needed = dict.fromkeys([*self._standing, *(number for number in written if number in self._contexts)])
        for number in needed:
            is_fresh = number >= self._own and self._is_live(number)
            self._fresh_facts[number] = self._fresh_facts.get(number, True) and is_fresh
        return tuple(self._facts[number].id for number in needed)

    def _passages_used(self, reply: Message) -> tuple[int, ...]:
        runs = [run for text in texts_of(reply) for run in quoted_runs(lines_of(text), self._shown)]
        # An edit repeats unchanged lines in its old and its new text. Only the longest run of them is a passage.
        longest_first, seen, numbers = sorted(runs, key=len, reverse=True), set[str](), []
        for run in longest_first:
            if not seen.issuperset(run):
                seen.update(run)
                numbers.append(number := self._passages.setdefault(run, len(self._passages)))
                self._fresh_passages[number] = self._fresh_passages.get(number, True) and all(map(self._is_live, run))
        return tuple(numbers)

    def _is_live(self, item: int | str) -> bool:
        return item in self._in_request or item in self._unread


def _fixed_part(workload: Workload) -> str:
    """Return what is in the prompt whatever a strategy does: the instructions and the tool schemas."""
    steps = [step for turn in workload.turns for step in turn.script]
    changing = (step.instructions for step in steps if step.instructions)
    tools = {id(tool): tool for own in (workload.tools, *(step.tools for step in steps)) for tool in own or ()}.values()
    system = (message.text for message, _ in history_of(workload) if message.role == "system")
    schemas = (f"{tool.name} {tool.description} {json.dumps(tool.parameters, default=str)}" for tool in tools)
    texts = dict.fromkeys([workload.instructions, *changing, *system, *schemas])
    return "\n".join(dict.fromkeys(line for text in texts for line in text.split("\n")))
