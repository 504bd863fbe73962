"""Which of a workload's facts a message holds. A set of facts is an integer, with a bit for each."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import islice
from typing import NamedTuple

from cachebench.prompts.tokens import memo_key
from cachebench.scoring.contradictions import Contradictions
from cachebench.scoring.meaning import Attribution, Mention, is_same_call
from cachebench.scoring.originals import Original, Originals, call_text
from cachebench.scoring.text import ValueFinder, folded, lowered, places, plain
from cachebench.scoring.words import TextPlace, content, form_of, stems_in
from cachebench.workloads.model import Fact, Workload
from cachebench_agent.conversation import Message, ToolCall

# A value that is on every line of a listing is judged by a sample of those lines.
_MOST_MENTIONS = 48
_MOST_PLACES = 16
_EXCERPT_REACH = 80
_SHORTEST_EXCERPT = 24
_JUMBLE_BLOCK = 200
_LONGEST_TITLE = 12
_FORM_WORDS = 3


class Held(NamedTuple):
    """The facts that are there with their meaning, and those whose value is there at all."""

    kept: int = 0
    bare: int = 0

    def joined(self, other: "Held") -> "Held":
        return Held(self.kept | other.kept, self.bare | other.bare)


class _Source:
    """An original that has a fact's value."""

    def __init__(self, original: Original) -> None:
        self.original = original
        self.text = plain(original.text)
        self.lowered = lowered(self.text)

    @cached_property
    def squeezed(self) -> str:
        return " ".join(self.text.split())

    @cached_property
    def form(self) -> str:
        return form_of(self.text)


class FactReader:
    """Reads each text once. One reader serves all the strategies of a seed, which are sent mostly the same texts."""

    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self.facts = workload.watched_facts
        self.bits = {fact.id: 1 << number for number, fact in enumerate(self.facts)}
        self._finder = ValueFinder(self.facts)
        self._originals = Originals(workload)
        self._by_text: defaultdict[str, list[Original]] = defaultdict(list)
        for original in self._originals.texts:
            self._by_text[original.text].append(original)
        self._tools = {fact.tool for fact in self.facts if fact.tool}
        names = sorted(self._originals.calls, key=len, reverse=True)
        self._tool_name = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, names)) or '(?!)'})(?!\w)")
        self._found: dict[tuple[int, int], list[int]] = {}
        self._held: dict[tuple[object, ...], Held] = {}
        self._mentions: dict[int, list[Mention]] = {}

    def ids(self, facts: int) -> list[str]:
        """Return the ids of a set of facts, in the workload's order."""
        ids = []
        while facts:
            lowest = facts & -facts
            ids.append(self.facts[lowest.bit_length() - 1].id)
            facts ^= lowest
        return ids

    def as_set(self, facts: Iterable[Fact]) -> int:
        return sum({self.bits[fact.id] for fact in facts})

    def values_in(self, text: str) -> int:
        return _as_set(self.numbers_in(text))

    def numbers_in(self, text: str) -> list[int]:
        """Return the places, among `facts`, of those whose value is in `text`."""
        key = memo_key(text)
        if key not in self._found:
            self._found[key] = self._finder.find(folded(text)) if self.facts else []
        return self._found[key]

    def read(self, message: Message, call: ToolCall | None, topic: str | None) -> Held:
        """`call` is the one that `message` answers, and `topic` the tool that was last spoken of before it."""
        held = self._read(message.text, call, topic)
        for made in message.calls:
            held = held.joined(self._read(call_text(made), None, topic))
        return held

    def topic_after(self, message: Message, topic: str | None) -> str | None:
        """A reply to "call the stock tool" is about that tool, even once the call itself is gone."""
        if not self._tools or message.role != "user":
            return topic
        return next((name for name in self._tool_name.findall(message.text, 0, 500) if name in self._tools), None)

    def _read(self, text: str, call: ToolCall | None, topic: str | None) -> Held:
        numbers = self.numbers_in(text)
        if not numbers:
            return Held()
        key = (memo_key(text), call and (call.id, call.name), topic)
        if key not in self._held:
            self._held[key] = Held(_as_set(self._kept(text, numbers, call, topic)), _as_set(numbers))
        return self._held[key]

    def _kept(self, text: str, numbers: list[int], call: ToolCall | None, topic: str | None) -> Iterable[int]:
        if originals := self._by_text.get(text):
            if any(is_same_call(original.call, call) or not (call or original.call) for original in originals):
                return numbers
            if call and call.name in self._originals.calls and all(original.call for original in originals):
                return ()  # The strategy has put this result under another call, where its values mislead.
            if not call and not any(self.facts[number].tool for number in numbers):
                return numbers
        changed = _ChangedText(plain(text), call, topic, self._originals, self._tool_name)
        return [number for number in numbers if self._is_kept(number, changed)]

    def _is_kept(self, number: int, text: "_ChangedText") -> bool:
        fact = self.facts[number]
        found = self._places(number, text.text, text.lowered)
        if fact.tool:
            found = [place for place in found if text.tool_at(place, self._tools) == fact.tool]
        sources = self._sources.get(number, ())
        for place in _sample(found, _MOST_PLACES):
            if text.contradictions.is_contradicted(place):
                continue
            if (excerpt := _excerpt(place)) and any(excerpt in source.text for source in sources):
                return True
            attribution = text.attribution(place, fact.tool)
            mentions = self._mentions_of(number)
            if not fact.tool and any(mention.has_line_at(place) for mention in mentions):
                return True
            is_explained = any(mention.is_kept_at(place, attribution) for mention in mentions)
            if is_explained and not self._is_misplaced(place, sources) and not text.is_jumbled_at(place):
                return True
        return False

    def _is_misplaced(self, place: TextPlace, sources: Sequence[_Source]) -> bool:
        """Whether the words around `place` copy an original sentence, but with its ids or numbers exchanged."""
        phrase, words = place.phrase(_FORM_WORDS)
        if len(words) < _FORM_WORDS or not any(word.is_plain for word in words):
            return False
        if not all(self._originals.has_word(word.stem) for word in content(words)):
            return False
        squeezed, form = " ".join(phrase.split()), form_of(phrase)
        return not any(squeezed in each.squeezed for each in sources) and any(form in each.form for each in sources)

    def _places(self, number: int, text: str, lower_case: str) -> list[TextPlace]:
        value = self._finder.values[number]
        starts = places(value, lower_case, whole_word=self.facts[number].whole_word)
        return [TextPlace(text, start, start + len(value)) for start in islice(starts, 100 * _MOST_PLACES)]

    def _mentions_of(self, number: int) -> list[Mention]:
        if number not in self._mentions:
            sources = _sample(self._sources.get(number, []), _MOST_MENTIONS)
            self._mentions[number] = [
                Mention(place, source.original, self._originals)
                for source in sources
                for place in _sample(self._places(number, source.text, source.lowered), _MOST_MENTIONS // len(sources))
            ]
        return self._mentions[number]

    @cached_property
    def _sources(self) -> dict[int, list[_Source]]:
        """For each fact, the originals that have its value."""
        sources: defaultdict[int, list[_Source]] = defaultdict(list)
        for original in self._originals.texts:
            if numbers := self.numbers_in(original.text):
                source = _Source(original)
                for number in numbers:
                    sources[number].append(source)
        return dict(sources)


@lru_cache(maxsize=4)
def _shared_reader(workload: "_ByText") -> FactReader:
    return FactReader(workload.workload)


class _ByText:
    """Makes a workload a key. It cannot be one itself, since its tool schemas are dictionaries."""

    def __init__(self, workload: Workload) -> None:
        self.workload = workload

    def __hash__(self) -> int:
        return hash(self.workload.facts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByText) and self.workload == other.workload


def reader_for(workload: Workload) -> FactReader:
    """Trials run seed by seed, so a few readers are all that is in use at once."""
    return _shared_reader(_ByText(workload))


class _ChangedText:
    """A text that the workload does not have: a summary, a note, a model's reply, or what is left of a result."""

    def __init__(
        self, text: str, call: ToolCall | None, topic: str | None, originals: Originals, tool_name: re.Pattern[str]
    ) -> None:
        self.text = text
        self.lowered = lowered(text)
        self.contradictions = Contradictions(text, originals)
        self._call = call
        self._topic = topic
        self._originals = originals
        self._tool_name = tool_name
        self._jumbled: dict[int, bool] = {}

    def attribution(self, place: TextPlace, known_tool: str | None) -> Attribution:
        """Give `known_tool` if `tool_at` has already found which tool the value comes from."""
        name = self._name_before(place)
        if known_tool and (name or not self._call or self._call.name != known_tool):
            return Attribution(self._call, known_tool)
        return (
            Attribution(self._call, name[0], self.text[name.end() : place.start]) if name else Attribution(self._call)
        )

    def tool_at(self, place: TextPlace, tools: set[str]) -> str | None:
        """Return which of `tools` a reader would take the value at `place` to come from."""
        name = self._name_before(place)
        if name and self.text.find("\n", name.end(), place.start) < 0:
            return name[0]
        if name is None and self._call and self._call.name in tools:
            return self._call.name
        before, after = place.clause
        if following := next((word.text for word in after if word.text in tools), None):
            return following
        # A summary may say "the early lookup", or just "early:".
        if len(before) == len(place.sides[0]) or "\n" in place.sides[0][len(before)].gap:
            line = self.text[self.text.rfind("\n", 0, place.start) + 1 : place.start].partition(":")[0]
        else:
            line = " ".join(word.text for word in before)
        for words in (line, place.heading):
            if len(stems := set(stems_in(words))) <= _LONGEST_TITLE and (short := _by_short_name(stems, tools)):
                return short
        return name[0] if name else self._topic

    def is_jumbled_at(self, place: TextPlace) -> bool:
        block = place.start // _JUMBLE_BLOCK
        if block not in self._jumbled:
            around = self.text[max(block - 2, 0) * _JUMBLE_BLOCK : (block + 3) * _JUMBLE_BLOCK]
            self._jumbled[block] = self._originals.is_jumbled(around)
        return self._jumbled[block]

    def _name_before(self, place: TextPlace) -> re.Match[str] | None:
        index = bisect_left(self._names, place.start, key=re.Match.start)
        return self._names[index - 1] if index else None

    @cached_property
    def _names(self) -> list[re.Match[str]]:
        return list(self._tool_name.finditer(self.text))


def _by_short_name(stems: set[str], tools: set[str]) -> str | None:
    """Return the one tool that `stems` name, without the words that all names share: `early` for `lookup_early`."""
    words = {tool: {stem for word in tool.split("_") for stem in stems_in(word)} for tool in tools}
    shared = set.intersection(*words.values()) if len(words) > 1 else set()
    named = [tool for tool in tools if words[tool] - shared and words[tool] - shared <= stems]
    return named[0] if len(named) == 1 else None


def _excerpt(place: TextPlace) -> str | None:
    """Return the value with the text around it on its line, or None if that is too short to be sure of a quotation."""
    text, start, end = place.text, place.start, place.end
    before = text[max(start - _EXCERPT_REACH, 0) : start].rpartition("\n")[2].lstrip()
    after = text[end : end + _EXCERPT_REACH].partition("\n")[0].rstrip()
    is_enough = before and len(before) + len(after) >= _SHORTEST_EXCERPT and " " in before + after
    return f"{before}{text[start:end]}{after}" if is_enough else None


def _sample[T](items: Sequence[T], most: int) -> Sequence[T]:
    return items if len(items) <= most else [items[index * len(items) // most] for index in range(most)]


def _as_set(numbers: Iterable[int]) -> int:
    return sum(1 << number for number in numbers)
