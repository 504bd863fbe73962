"""Choose the excerpts that are worth most for their size, within an allowance."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from cachebench_agent.digest.relevance import LEDGER, OPEN_PLAN, Excerpt, Relevance
from cachebench_agent.digest.sources import Source

# Below this rate, an excerpt is left out even when there is room for it.
_LEAST_RATE = 0.2
# From this rate on, an excerpt is kept even when the digest has its usual size already.
_HIGH_RATE = 1.5
# The user's words, and the ledger, may each take this share, so that neither leaves the other no room.
_MOST_SHARE = 0.6
# The number, the remarks and the gap marks of an entry.
_ENTRY_TOKENS = 8
_GAP_TOKENS = 4
# Once this many excerpts in a row did not fit, the digest is as good as full.
_MOST_MISSES = 200


class Allowance(NamedTuple):
    """The tokens that a digest may take: `usual`, and up to `most` for excerpts of high worth."""

    usual: float
    most: float

    def less(self, tokens: float) -> "Allowance":
        return Allowance(self.usual - tokens, self.most - tokens)


class _Choice(NamedTuple):
    lines: dict[Source, set[int]]
    new_sources: list[Source]
    cost: int


class Selection:
    """A greedy cover: the next excerpt is the one that adds the most worth for each token that it adds."""

    def __init__(self, old: Sequence[Source], relevance: Relevance, count: Callable[[str], int]) -> None:
        self.kept: dict[Source, set[int]] = {}
        self.alike: dict[Source, list[int]] = {}
        """For a call in the ledger, the earlier ones with the same heading and outcome, which get no line."""
        self._old = {source.entry.number: source for source in old}
        self._values = relevance.values
        self._count = count
        self._held: set[str] = set()
        self._listed: dict[tuple[str, ...], Source] = {}
        self._costs: dict[str, int] = {}
        self._choices: list[_Choice] = []

    def note_visible(self, source: Source) -> None:
        """What the prompt shows whole need not be quoted."""
        self._held.update(self._values.of(source), (line.text.strip() for line in source.lines))

    def fill(self, excerpts: Sequence[Excerpt], allowance: Allowance) -> None:
        spent, misses = Counter[str](), 0
        # Sizes are guessed here, since most excerpts are never looked at again.
        queue = [(-self._rate(excerpt, _rough_cost), order) for order, excerpt in enumerate(excerpts)]
        heapq.heapify(queue)
        while queue and misses < _MOST_MISSES and -queue[0][0] >= _LEAST_RATE:
            excerpt = excerpts[order := heapq.heappop(queue)[1]]
            # Its rate has fallen if excerpts that were kept since hold the same values.
            rate = self._rate(excerpt, self._cost)
            if rate < _LEAST_RATE or self._is_listed(excerpt):
                continue
            if queue and rate < -queue[0][0]:
                heapq.heappush(queue, (-rate, order))
                continue
            limit = allowance.most if rate >= _HIGH_RATE else allowance.usual
            choice, kind = self._choice(excerpt), _kind(excerpt)
            if spent.total() + choice.cost > limit:
                misses += 1
            elif not kind or spent[kind] + choice.cost <= limit * _MOST_SHARE:
                self._take(excerpt, choice)
                spent[kind] += choice.cost
                misses = 0

    def give_up(self, tokens: float) -> None:
        """Undo the last choices, which are the least valuable, until they add up to `tokens`."""
        while tokens > 0 and self._choices:
            choice = self._choices.pop()
            for source, lines in choice.lines.items():
                self.kept[source] -= lines
            for source in choice.new_sources:
                del self.kept[source]
            tokens -= choice.cost

    def _rate(self, excerpt: Excerpt, cost_of: Callable[[str], int]) -> float:
        worth = sum([worth for held, worth in excerpt.holds.items() if held not in self._held])
        if not worth:
            return excerpt.rate
        source = excerpt.source
        if excerpt.lines:
            return excerpt.rate + worth / (
                sum([cost_of(source.lines[index].text) for index in excerpt.lines]) + _GAP_TOKENS
            )
        texts = [source.entry.heading, *(source.lines[index].text for index in source.outcome)]
        return excerpt.rate + worth / (sum(map(cost_of, texts)) + _ENTRY_TOKENS)

    def _is_listed(self, excerpt: Excerpt) -> bool:
        """Ten edits of one file that all came back the same need one line, with their numbers."""
        source = excerpt.source
        if _kind(excerpt) != "ledger":
            return False
        key = (source.entry.heading, str(source.entry.failed), *(source.lines[n].text for n in source.outcome))
        first = self._listed.setdefault(key, source)
        if first is not source:
            self.alike.setdefault(first, []).insert(0, source.entry.number)
        return first is not source

    def _choice(self, excerpt: Excerpt) -> _Choice:
        """No call is shown without its outcome, and no older run without the latest."""
        source = excerpt.source
        wanted: dict[Source, Iterable[int]] = {source: [*excerpt.lines, *source.outcome]}
        if (
            source.action
            and source.action.latest_run
            and (last := self._old.get(source.action.latest_run.entry.number))
        ):
            wanted[last] = last.outcome
        lines = {one: one.with_context(indexes) - self.kept.get(one, set()) for one, indexes in wanted.items()}
        new = [one for one in wanted if one not in self.kept]
        cost = sum(self._cost(one.lines[index].text) for one, indexes in lines.items() for index in indexes)
        cost += sum(_ENTRY_TOKENS + (self._cost(one.entry.heading) if one.action else 0) for one in new)
        return _Choice(lines, new, cost + 2 * bool(lines[source]))

    def _take(self, excerpt: Excerpt, choice: _Choice) -> None:
        self._held.update(excerpt.holds)
        for source, lines in choice.lines.items():
            self.kept.setdefault(source, set()).update(lines)
            self._held.update(self._values.in_heading(source), self._values.in_lines(source, lines))
        self._choices.append(choice)

    def _cost(self, text: str) -> int:
        if text not in self._costs:
            self._costs[text] = self._count(text) + 1
        return self._costs[text]


def _rough_cost(text: str) -> int:
    """Less than nearly any text costs, so that a guessed rate is not below the true one."""
    return len(text) // 5


def _kind(excerpt: Excerpt) -> str:
    if excerpt.source.entry.kind == "user":
        return "user"
    return "ledger" if LEDGER <= excerpt.rate < OPEN_PLAN else ""
