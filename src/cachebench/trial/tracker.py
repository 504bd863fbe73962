"""Compare each prompt with those before it: what could be reused, what changed, which facts left."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from cachebench.prompts.prefix import PrefixIndex, shared_length
from cachebench.prompts.prompt import Prompt, unpaired_calls
from cachebench.prompts.tokens import Tokenizer
from cachebench.scoring.facts import FactReader, Held, reader_for
from cachebench.simulator.summary_requests import summary_instruction
from cachebench.trial.excerpts import describe, excerpts
from cachebench.workloads.model import Workload
from cachebench_agent.conversation import Message, ToolCall


class _Total(NamedTuple):
    """What a prompt's messages come to, up to one of them."""

    tokens: int = 0
    held: Held = Held()
    topic: str | None = None


@dataclass(frozen=True)
class PromptDiff:
    prompt: Prompt
    tokens: int
    reusable_tokens: int
    changed_at: int | None = None
    changed: str | None = None
    recorded_change: bool = False
    held: Held = field(default_factory=Held)
    facts_left: tuple[str, ...] = ()
    has_unpaired_calls: bool = False
    unchanged_tokens: int = 0
    carried_tokens: int = 0
    removed_tokens: int = 0
    removed: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    totals: Sequence[_Total] = (_Total(),)


class PromptTracker:
    """Reads only the messages that differ from the last prompt's."""

    def __init__(self, reader: FactReader, tokenizer: Tokenizer, *, needs_meaning: bool) -> None:
        self.reader = reader
        self.unrecognised_summaries = 0
        self._tokenizer = tokenizer
        self._needs_meaning = needs_meaning
        self._index = PrefixIndex(tokenizer)
        self._known = 0
        self._previous: PromptDiff | None = None
        self._withdrawn: set[tuple[object, ...]] | None = None

    @classmethod
    def of(cls, workload: Workload, tokenizer: Tokenizer, *, scorer: int | None) -> Self:
        """The first scorer, which has no number, took a value's bare survival for the fact."""
        return cls(reader_for(workload), tokenizer, needs_meaning=scorer is not None)

    def note_given(self, text: str) -> None:
        """Note what the agent was given, so that a fact dropped before it was ever sent is seen to leave."""
        self._known |= self.reader.values_in(text)

    def note_recorded(self, before: Prompt, now: Prompt) -> None:
        """Note the recorded agent's own last prompt and its next, so that no strategy is blamed for its changes."""
        shared = shared_length(before.messages, now.messages)
        if before.tools == now.tools and shared == len(before.messages):
            self._withdrawn = None
        else:
            self._withdrawn = set(map(_seen, before.messages[shared:])) - set(map(_seen, now.messages[shared:]))

    def compare(self, prompt: Prompt, *, of_agent: bool) -> PromptDiff:
        if not of_agent:
            self.unrecognised_summaries += summary_instruction(prompt) is None
            return PromptDiff(prompt, prompt.tokens(self._tokenizer), self._index.longest(prompt.segments))
        previous = self._previous or PromptDiff(Prompt((), ()), 0, 0)
        shared = _shared_messages(previous.prompt.messages, prompt.messages)
        prompt = prompt.after(previous.prompt)
        totals = self._totals(prompt, previous.totals[: shared + 1])
        held = totals[-1].held
        diff = PromptDiff(
            prompt,
            tokens=self._schema_tokens(prompt) + totals[-1].tokens,
            reusable_tokens=self._index.longest(prompt.segments),
            held=held,
            facts_left=tuple(self.reader.ids(self._known & ~held.kept)),
            has_unpaired_calls=unpaired_calls(_not_known_paired(previous, prompt)),
            totals=totals,
        )
        return self._against(previous, diff, shared) if self._previous else diff

    def answered(self, diff: PromptDiff, *, continues_conversation: bool) -> None:
        """The provider has seen this prompt. Probes all follow the conversation, not each other."""
        self._index.add(diff.prompt.segments)
        if continues_conversation:
            self._previous, self._known = diff, diff.held.kept

    def _totals(self, prompt: Prompt, known: Sequence[_Total]) -> list[_Total]:
        totals, messages = list(known), prompt.messages
        for index in range(len(totals) - 1, len(messages)):
            message, (tokens, held, topic) = messages[index], totals[-1]
            found = self.reader.read(message, _call_answered(messages, index), topic)
            totals.append(
                _Total(
                    tokens + self._tokenizer.count_tokens(prompt.segments[index - len(messages)]),
                    held.joined(found if self._needs_meaning else Held(found.bare, found.bare)),
                    self.reader.topic_after(message, topic),
                )
            )
        return totals

    def _schema_tokens(self, prompt: Prompt) -> int:
        return self._tokenizer.count_tokens(prompt.segments[0]) if prompt.tools else 0

    def _against(self, previous: PromptDiff, diff: PromptDiff, shared: int) -> PromptDiff:
        before, now = previous.prompt, diff.prompt
        has_same_tools = before.segments[: bool(before.tools)] == now.segments[: bool(now.tools)]
        if has_same_tools and shared == len(before.messages):
            return replace(diff, unchanged_tokens=previous.tokens, carried_tokens=previous.tokens)
        schemas = self._schema_tokens(now)
        carried = schemas * has_same_tools + diff.totals[shared].tokens
        unchanged = carried if has_same_tools else 0
        gone, arrived, last_carried = Counter(map(_seen, before.messages[shared:])), [], shared
        for index in range(shared, len(now.messages)):
            if gone[message := _seen(now.messages[index])]:
                gone[message] -= 1
                carried, last_carried = carried + diff.totals[index + 1].tokens - diff.totals[index].tokens, index + 1
            else:
                arrived.append(index)
        removed = [message for message in before.messages[shared:] if gone[_seen(message)]]
        # What stands before the last carried message is the old conversation, summaries included.
        old_calls = {message.answers_call for message in removed} - {""}
        added = [
            now.messages[index]
            for index in arrived
            if index < max(last_carried, shared + 1) or now.messages[index].answers_call in old_calls
        ]
        return replace(
            diff,
            unchanged_tokens=unchanged,
            carried_tokens=carried,
            removed_tokens=max(previous.tokens - schemas - diff.totals[last_carried].tokens, 0),
            changed_at=shared + bool(before.tools) if has_same_tools else 0,
            changed=describe(before.messages, shared) if has_same_tools else "the tool schemas",
            recorded_change=self._is_recorded([message for message in removed if message is not before.messages[0]]),
            removed=excerpts(removed, added),
            added=excerpts(added, removed),
        )

    def _is_recorded(self, removed: Sequence[Message]) -> bool:
        """Whether the recorded agent changed its prompt here, and the strategy took out nothing more."""
        return self._withdrawn is not None and self._withdrawn.issuperset(map(_seen, removed))


def _seen(message: Message) -> tuple[object, ...]:
    """What a cache sees of a message: not the ids of calls."""
    return message.role, message.text, *(call[1:] for call in message.calls)


def _shared_messages(before: tuple[Message, ...], now: tuple[Message, ...]) -> int:
    """Return how many messages the two begin with alike."""
    shared = shared_length(before, now)
    while shared < min(len(before), len(now)) and _seen(before[shared]) == _seen(now[shared]):
        shared += 1
    return shared


def _not_known_paired(previous: PromptDiff, prompt: Prompt) -> Sequence[Message]:
    known = () if previous.has_unpaired_calls else previous.prompt.messages
    return prompt.messages[len(known) :] if prompt.messages[: len(known)] == known else prompt.messages


def _call_answered(messages: Sequence[Message], index: int) -> ToolCall | None:
    if messages[index].role != "tool":
        return None
    calls = (call for earlier in range(index - 1, -1, -1) for call in messages[earlier].calls)
    return next((call for call in calls if call.id == messages[index].answers_call), None)
