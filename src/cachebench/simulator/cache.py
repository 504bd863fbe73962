"""The two kinds of prompt cache: any prefix, or stored breakpoints only.

Where a hit is a matter of chance, a call reads the expected number of tokens, so that no strategy is lucky.
"""

from bisect import bisect_left, insort
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple
from zlib import crc32

from cachebench.prompts.prefix import PrefixIndex
from cachebench.prompts.prompt import Prompt
from cachebench.prompts.tokens import Tokenizer
from cachebench.simulator.cache_rules import CacheRules

# Prompts that differ this early share nothing worth caching, so each opening gets an entry that can be evicted.
_ENTRY_KEY_CHARACTERS = 40
_MAX_ENTRIES = 512


class CacheUse(NamedTuple):
    read: int
    written: int


class _Match(NamedTuple):
    """A stored prefix of the prompt, and the chance that it is still there."""

    tokens: int
    chance: float


class _Breakpoint(NamedTuple):
    used: float
    rules: CacheRules


class _CacheEntry:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.prefixes = PrefixIndex(tokenizer)
        self.times: list[float] = []
        self.breakpoints: dict[int, _Breakpoint] = {}


class PromptCache:
    def __init__(self, rules: CacheRules, tokenizer: Tokenizer) -> None:
        self._rules = rules
        self._tokenizer = tokenizer
        self._entries: OrderedDict[str, _CacheEntry] = OrderedDict()
        self._first_prompt: PrefixIndex | None = None

    def use(
        self, prompt: Prompt, tool_choice: str, now: float, lifetime: float | None = None, *, marks_opening: bool = True
    ) -> CacheUse:
        """Read what the cache holds of `prompt` at `now`, and store the rest.

        A request to Claude can ask for a `lifetime`, and its opening is stored apart only if it `marks_opening`.
        """
        rules = self._rules.lasting(lifetime)
        if not marks_opening:
            rules = rules.model_copy(update={"caches_opening": False})
        entry = self._entry(prompt.segments[0])
        keys = list(prompt.segments)
        opening = _opening_segments(prompt)
        if rules.tool_choice_breaks_cache and opening < len(keys):
            # Another tool choice must miss from here on. Swapping one character does that, and keeps the size.
            keys[opening] = chr(0x4E00 + crc32(tool_choice.encode()) % 0x5000) + keys[opening][1:]
        if rules.look_back:
            matches, size = self._at_breakpoints(entry, rules, prompt, keys, now)
        else:
            matches, size = self._at_any_prefix(entry, rules, keys, now), prompt.tokens(self._tokenizer)
        shared = self._shared_opening(rules, prompt) if rules.warm_opening else _Match(0, 0.0)
        stored = rules.cacheable(size)
        read = min(_expected_read(matches, shared, rules), stored)
        return CacheUse(read, stored - read)

    def _at_breakpoints(
        self, entry: _CacheEntry, rules: CacheRules, prompt: Prompt, keys: list[str], now: float
    ) -> tuple[list[_Match], int]:
        points = list(accumulate(keys, lambda before, key: hash((before, key)), initial=0))
        sizes = list(accumulate(map(self._tokenizer.count_tokens, prompt.segments), initial=0))
        last = len(keys)
        openings = [_opening_segments(prompt)] if rules.caches_opening else []
        searched = [*range(last, max(last - rules.look_back - 1, 0), -1), *openings]
        chances = {
            end: chance
            for end in searched
            if (stored := entry.breakpoints.get(points[end])) and (chance := stored.rules.hit_chance(now - stored.used))
        }
        for end in (next(iter(chances), 0), last, *openings):
            entry.breakpoints[points[end]] = _Breakpoint(now, rules)
        return [_Match(sizes[end], chance) for end, chance in chances.items()], sizes[last]

    def _at_any_prefix(self, entry: _CacheEntry, rules: CacheRules, keys: list[str], now: float) -> list[_Match]:
        matches = list(_stored_prefixes(entry, rules, keys, now))
        entry.prefixes.add(keys, at=now)
        if rules.lifetime is not None and now not in entry.times[-1:]:
            insort(entry.times, now)
        return matches

    def _shared_opening(self, rules: CacheRules, prompt: Prompt) -> _Match:
        """The first call finds it warm. Later calls may, as far as they still begin as the first did."""
        if self._first_prompt is None:
            self._first_prompt = PrefixIndex(self._tokenizer)
            self._first_prompt.add(prompt.segments)
            return _Match(rules.warm_opening, 1.0)
        return _Match(min(rules.warm_opening, self._first_prompt.longest(prompt.segments)), rules.opening_chance)

    def _entry(self, first_segment: str) -> _CacheEntry:
        key = first_segment[:_ENTRY_KEY_CHARACTERS]
        entry = self._entries.pop(key, None) or _CacheEntry(self._tokenizer)
        self._entries[key] = entry
        if len(self._entries) > _MAX_ENTRIES:
            self._entries.popitem(last=False)
        return entry


def _stored_prefixes(entry: _CacheEntry, rules: CacheRules, keys: list[str], now: float) -> Iterator[_Match]:
    """Yield the longest prefix of each age. A shorter one was used more recently, so it is likelier to hit."""
    times, longest = entry.times, entry.prefixes.longest
    tokens = longest(keys)
    if rules.lifetime is None:
        yield _Match(tokens, rules.hit_chance(0.0))
        return
    while tokens and longest(keys, since=times[-1]) < tokens:
        shorter_since = bisect_left(times, True, key=lambda since: longest(keys, since=since) < tokens)
        yield _Match(tokens, rules.hit_chance(now - times[shorter_since - 1]))
        tokens = longest(keys, since=times[shorter_since])
    if tokens:
        yield _Match(tokens, rules.hit_chance(now - times[-1]))


def _expected_read(matches: Iterable[_Match], shared: _Match, rules: CacheRules) -> int:
    """A shorter match counts only for the chance that it is there and no longer one is."""
    floor = rules.cacheable(shared.tokens)
    expected, covered = floor * shared.chance, 0.0
    for tokens, chance in sorted(matches, reverse=True):
        if chance > covered:
            own = rules.cacheable(tokens)
            expected += (own - min(own, floor) * shared.chance) * (chance - covered)
            covered = chance
    return round(expected / rules.block) * rules.block


def _opening_segments(prompt: Prompt) -> int:
    """Count the tool schemas and the system messages before the conversation."""
    roles = (message.role for message in prompt.messages)
    system = next((index for index, role in enumerate(roles) if role != "system"), len(prompt.messages))
    return bool(prompt.tools) + system
