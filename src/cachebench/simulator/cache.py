"""The two kinds of prompt cache: any prefix, or stored breakpoints only."""

import math
from collections import OrderedDict
from collections.abc import Sequence
from typing import NamedTuple
from zlib import crc32

from cachebench.prompts.prefix import PrefixIndex, RunningTotals
from cachebench.prompts.prompt import Prompt
from cachebench.prompts.tokens import Tokenizer
from cachebench.simulator.cache_rules import CacheRules

# Prompts that differ this early share nothing worth caching, so each opening gets an entry that can be evicted.
_ENTRY_KEY_CHARACTERS = 40
_MAX_ENTRIES = 512


class CacheUse(NamedTuple):
    """The tokens of a prompt: all of them, those that were read from the cache, and those that were stored."""

    tokens: int
    read: int
    written: int


class _CacheEntry:
    """`breakpoints` maps the hash of each stored prefix to the time at which it expires."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.sizes = RunningTotals(lambda tokens, segment: tokens + tokenizer.count_tokens(segment))
        self.hashes = RunningTotals(lambda before, segment: hash((before, segment)))
        self.prefixes = PrefixIndex(tokenizer)
        self.breakpoints: dict[int, float] = {}


class PromptCache:
    def __init__(self, rules: CacheRules, tokenizer: Tokenizer) -> None:
        self._rules = rules
        self._tokenizer = tokenizer
        self._entries: OrderedDict[str, _CacheEntry] = OrderedDict()

    def use(
        self, prompt: Prompt, tool_choice: str, now: float, lifetime: float | None = None, *, marks_opening: bool = True
    ) -> CacheUse:
        """Read what the cache holds of `prompt` at `now`, and store the rest.

        A request to Claude can ask for a `lifetime`, and its opening is stored apart only if it `marks_opening`.
        """
        rules, entry = self._rules, self._entry(prompt.segments[0])
        lifetime = lifetime or rules.lifetime or math.inf
        keys, sizes, opening = list(prompt.segments), entry.sizes.of(prompt.segments), _opening_segments(prompt)
        if rules.tool_choice_breaks_cache and opening < len(keys):
            # Another tool choice must miss from here on. Swapping one character does that, and keeps the size.
            keys[opening] = chr(0x4E00 + crc32(tool_choice.encode()) % 0x5000) + keys[opening][1:]
        if rules.look_back:
            marked = [opening] if rules.caches_opening and marks_opening else []
            found = sizes[self._at_breakpoints(entry, keys, marked, now, now + lifetime)]
        else:
            found = entry.prefixes.longest(keys, since=now - lifetime)
            entry.prefixes.add(keys, at=now)
        stored = rules.cacheable(sizes[-1])
        read = min(round(rules.cacheable(found) * (1 - rules.miss_share) / rules.block) * rules.block, stored)
        return CacheUse(sizes[-1], read, stored - read)

    def _at_breakpoints(
        self, entry: _CacheEntry, keys: Sequence[str], marked: list[int], now: float, expires: float
    ) -> int:
        """Return how many segments are read. Store the whole prompt, and its `marked` prefixes."""
        hashes, last = entry.hashes.of(keys), len(keys)
        searched = [*range(last, max(last - self._rules.look_back - 1, 0), -1), *marked]
        found = next((end for end in searched if entry.breakpoints.get(hashes[end], -math.inf) >= now), 0)
        for end in (found, last, *marked):
            entry.breakpoints[hashes[end]] = expires
        return found

    def _entry(self, first_segment: str) -> _CacheEntry:
        key = first_segment[:_ENTRY_KEY_CHARACTERS]
        entry = self._entries.pop(key, None) or _CacheEntry(self._tokenizer)
        self._entries[key] = entry
        if len(self._entries) > _MAX_ENTRIES:
            self._entries.popitem(last=False)
        return entry


def _opening_segments(prompt: Prompt) -> int:
    """Count the tool schemas and the system messages before the conversation."""
    roles = (message.role for message in prompt.messages)
    system = next((index for index, role in enumerate(roles) if role != "system"), len(prompt.messages))
    return bool(prompt.tools) + system
