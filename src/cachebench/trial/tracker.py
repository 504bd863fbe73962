"""Compare each prompt with those before it: what could be reused, what changed, which facts left."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from cachebench.prompts.prefix import PrefixIndex, first_difference
from cachebench.prompts.prompt import Prompt
from cachebench.prompts.tokens import Tokenizer, memo_key
from cachebench.workloads.model import Fact, Workload

_EXCERPT_CHARACTERS = 60


@dataclass(frozen=True)
class PromptDiff:
    prompt: Prompt
    tokens: int
    reusable_tokens: int
    changed_at: int | None = None
    changed: str | None = None
    facts: frozenset[str] = frozenset()
    facts_left: tuple[str, ...] = ()
    unchanged_tokens: int = 0
    carried_tokens: int = 0
    removed_tokens: int = 0
    removed: tuple[str, ...] = ()
    added: tuple[str, ...] = ()


class PromptTracker:
    def __init__(self, facts: Sequence[Fact], tokenizer: Tokenizer) -> None:
        self._facts = facts
        self._tokenizer = tokenizer
        self._index = PrefixIndex(tokenizer)
        self._facts_by_text = _searches(tuple(facts))
        self._known: frozenset[str] = frozenset()
        self._previous: Prompt | None = None

    @classmethod
    def of(cls, workload: Workload, tokenizer: Tokenizer, *, scorer: int | None) -> "PromptTracker":
        return cls(workload.watched_facts, tokenizer)

    def told(self, text: str) -> None:
        """Note what the agent was given, so that a fact dropped before it was ever sent is seen to leave."""
        self._known |= self._facts_in(text)

    def look(self, prompt: Prompt, *, of_agent: bool) -> PromptDiff:
        tokens, reusable = prompt.tokens(self._tokenizer), self._index.longest(prompt.segments)
        if not of_agent:
            return PromptDiff(prompt, tokens, reusable)
        present = frozenset[str]().union(*map(self._facts_in, prompt.segments))
        left = tuple(fact.id for fact in self._facts if fact.id in self._known and fact.id not in present)
        diff = PromptDiff(prompt, tokens, reusable, facts=present, facts_left=left)
        return self._against(self._previous, diff) if self._previous else diff

    def _against(self, previous: Prompt, diff: PromptDiff) -> PromptDiff:
        count, before, now = self._tokenizer.count_tokens, previous.segments, diff.prompt.segments
        position = first_difference(before, now)
        unchanged = sum(map(count, before[:position]))
        if position is None:
            return replace(diff, unchanged_tokens=unchanged, carried_tokens=unchanged)
        earlier, carried, last_carried = Counter(before[position:]), unchanged, position
        for index, segment in enumerate(now[position:], position):
            if earlier[segment]:
                earlier[segment] -= 1
                carried, last_carried = carried + count(segment), index + 1
        # What stands before the last carried message is the old conversation, summaries included.
        removed = max(sum(map(count, before)) - sum(map(count, now[:last_carried])), 0)
        sizes = replace(diff, unchanged_tokens=unchanged, carried_tokens=carried, removed_tokens=removed)
        return replace(sizes, changed_at=position, changed=_describe(previous, position))

    def answered(self, diff: PromptDiff, *, continues_conversation: bool) -> None:
        """The provider has seen this prompt. Probes all follow the conversation, not each other."""
        self._index.add(diff.prompt.segments)
        if continues_conversation:
            self._previous, self._known = diff.prompt, diff.facts

    def _facts_in(self, text: str) -> frozenset[str]:
        key = memo_key(text)
        if key not in self._facts_by_text:
            lowered = text.lower()
            self._facts_by_text[key] = frozenset(fact.id for fact in self._facts if fact.found_in(lowered))
        return self._facts_by_text[key]


@lru_cache(maxsize=8)
def _searches(_: tuple[Fact, ...]) -> dict[tuple[int, int], frozenset[str]]:
    """Share a seed's searches between its strategies, which are sent mostly the same texts."""
    return {}


def _describe(previous: Prompt, position: int) -> str:
    """Name the part of the previous prompt that was edited or dropped."""
    index = position - bool(previous.tools)
    if index < 0:
        return "the tool schemas"
    message = previous.messages[index]
    text = message.text or ", ".join(f"{call.name}()" for call in message.calls)
    excerpt = textwrap.shorten(text[: _EXCERPT_CHARACTERS * 2], _EXCERPT_CHARACTERS, placeholder=" ...")
    return f"message {index} ({message.role}): {excerpt}"
