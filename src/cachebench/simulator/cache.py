"""The two kinds of prompt cache: any prefix, or stored breakpoints only."""

import math
from collections import OrderedDict
from itertools import accumulate
from typing import NamedTuple

from cachebench.prompts.prefix import PrefixIndex
from cachebench.prompts.prompt import Prompt
from cachebench.prompts.tokens import Tokenizer
from cachebench.simulator.cache_rules import CacheRules

# Prompts that differ this early share nothing worth caching, so each opening gets a shelf that can be evicted.
_SHELF_KEY_CHARACTERS = 40
_SHELVES = 512


class CacheUse(NamedTuple):
    read: int
    written: int


class _CacheEntry:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.prefixes = PrefixIndex(tokenizer)
        self.breakpoints: dict[int, float] = {}


class PromptCache:
    def __init__(self, rules: CacheRules, tokenizer: Tokenizer) -> None:
        self._rules = rules
        self._tokenizer = tokenizer
        self._shelves: OrderedDict[str, _CacheEntry] = OrderedDict()

    def use(self, prompt: Prompt, tool_choice: str, now: float) -> CacheUse:
        """Read what the cache holds of `prompt` at `now`, and store the rest."""
        shelf = self._shelf(prompt.segments[0])
        since = -math.inf if self._rules.lifetime is None else now - self._rules.lifetime
        keys = list(prompt.segments)
        opening = _opening_segments(prompt)
        if self._rules.tool_choice_breaks_cache and opening < len(keys):
            # One character, so that a prefix cache's count of the segment stays right to a token.
            keys[opening] = chr(0x4E00 + hash(tool_choice) % 0x5000) + keys[opening][1:]
        if self._rules.look_back:
            found, stored = self._at_breakpoints(shelf, prompt, keys, since, now)
        else:
            found, stored = shelf.prefixes.longest(keys, since=since), prompt.tokens(self._tokenizer)
            shelf.prefixes.add(keys, at=now)
        read = self._billable(min(found, stored))
        return CacheUse(read, self._billable(stored) - read)

    def _at_breakpoints(
        self, shelf: _CacheEntry, prompt: Prompt, keys: list[str], since: float, now: float
    ) -> tuple[int, int]:
        points = list(accumulate(keys, lambda before, key: hash((before, key)), initial=0))
        sizes = list(accumulate(map(self._tokenizer.count_tokens, prompt.segments), initial=0))
        last = len(keys)
        opening = [_opening_segments(prompt)] if self._rules.caches_opening else []
        searched = [*range(last, max(last - self._rules.look_back - 1, 0), -1), *opening]
        live = (end for end in searched if points[end] in shelf.breakpoints)
        hit = next((end for end in live if shelf.breakpoints[points[end]] >= since), 0)
        for end in (hit, last, *opening):
            shelf.breakpoints[points[end]] = now
        return sizes[hit], sizes[last]

    def _billable(self, tokens: int) -> int:
        rounded = tokens - tokens % self._rules.block
        return rounded if rounded >= self._rules.minimum else 0

    def _shelf(self, first_segment: str) -> _CacheEntry:
        key = first_segment[:_SHELF_KEY_CHARACTERS]
        shelf = self._shelves.pop(key, None) or _CacheEntry(self._tokenizer)
        self._shelves[key] = shelf
        if len(self._shelves) > _SHELVES:
            self._shelves.popitem(last=False)
        return shelf


def _opening_segments(prompt: Prompt) -> int:
    """Count the tool schemas and the system messages before the conversation."""
    roles = (message.role for message in prompt.messages)
    system = next((index for index, role in enumerate(roles) if role != "system"), len(prompt.messages))
    return bool(prompt.tools) + system
