"""Whether a value, where it stands now, still says what it is and whose it is."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from cachebench.scoring.originals import Original, Originals
from cachebench.scoring.passages import without_margin
from cachebench.scoring.words import NEAR_WORDS, TextPlace, Word, content, parts_of, stem_of, stems_in
from cachebench_agent.conversation import ToolCall

_OWN_WORDS = 2
_LABEL_WORDS = 4
_QUOTED_CHARACTERS = 24
_SHORTEST_REST = 12
_LEAD_IN_CHARACTERS = 300
_ARGUMENT_REACH = 300
# Parts of a key that do not say what its value is.
_EMPTY_LABELS = parts_of("id value name number")
_DENIALS = frozenset(("no", "not", "never", "cannot", "don't", "doesn't", "isn't", "without"))
_ARGUMENT_NAME = re.compile(r'"\w+":')
_WORD_IN_NAME = re.compile(r"[A-Za-z][a-z]{2,}")
_DIGIT = re.compile(r"\d")
_ONLY_BULLET = re.compile(r"[\W\d]*")


class Attribution(NamedTuple):
    """Where a value seems to come from: the call whose result holds it, or the tool last named before it."""

    call: ToolCall | None
    named_tool: str | None = None
    after_name: str = ""


@dataclass(frozen=True)
class Mention:
    """One place at which the original conversation has a value."""

    place: TextPlace
    original: Original
    originals: Originals

    def is_kept_at(self, place: TextPlace, attribution: Attribution) -> bool:
        if self._is_contradicted(place) or self._is_negated(place):
            return False
        if self._has_own_noun(place):
            return True
        if (key := self.place.key) is None:
            return self._is_quoted(place) or self._has_own_words(place) or self._is_list_item(place, attribution)
        has_key = (place.key or "").lower() == key.lower()
        if has_key or self._is_labelled(place):
            return self._has_owner(place, attribution, has_key=has_key)
        # In a table, the key heads the column.
        return place.text.find(key, 0, place.start) >= 0 and self._has_own_words(place, from_fields=True)

    def has_line_at(self, place: TextPlace) -> bool:
        """Whether `place` has the original line whole. It must have several words, so that shuffling would break it."""
        line = without_margin(_line(self.place))
        return " " in line and len(line) >= len(self.place.value) + _SHORTEST_REST and line in _line(place)

    def _is_contradicted(self, place: TextPlace) -> bool:
        """Whether `place` has the value under another field's key, or in its old sentence with a detail swapped."""
        own, other = (self.place.key or "").lower(), (place.key or "").lower()
        if own and other and own != other and other in self.originals.fields:
            is_shortened = not any(map(str.isdigit, other)) and parts_of(other) <= parts_of(own)
            if not is_shortened:
                return True
        agreeing = replaced = 0
        for was, now in zip(self.place.clause, place.clause, strict=True):
            pairs = zip(was[:NEAR_WORDS], now, strict=False)
            # A word that appears nowhere in the conversation is only a rewording, as "shipped" for "sent". A word
            # that does appear elsewhere, as "Oslo" for "Lisbon", may have been taken from another record.
            same = [old.text == new.text or not self.originals.has_word(new.stem) for old, new in pairs]
            agreeing += sum(old.text == new.text for old, new in zip(was[:NEAR_WORDS], now, strict=False))
            # A different word counts as swapped in only if the sentence around it is otherwise the same: both have
            # the same length, or they agree again after it. Two sentences that simply part ways contradict nothing.
            if len(was) == len(now) and sum(same) >= 2:
                replaced += same.count(False)
            elif sum(same) >= 2 and False in same and sum(same[same.index(False) :]) >= 2:
                replaced += 1
        return bool(replaced) and agreeing >= 4

    def _is_negated(self, place: TextPlace) -> bool:
        """Whether `place` copies the clause word for word, but with a denial taken out, or put in among its words.

        A denial outside the copy may be an honest heading, such as "Do not forget:".
        """
        was, now = _clause_words(self.place), _clause_words(place)
        if _DENIALS.intersection(was) == _DENIALS.intersection(now):
            return False
        affirmed = ([word for word in words if word not in _DENIALS] for words in (was, now))
        return _is_run_of(*affirmed) and not _is_run_of(was, now)

    def _is_quoted(self, place: TextPlace) -> bool:
        was_before, was_after = _characters(self.place)
        before, after = _characters(place)
        shared = _common_length(was_before, before) + _common_length(was_after, after)
        if shared >= _QUOTED_CHARACTERS:
            return True
        # A line shorter than that counts if it is there whole.
        line = _line(self.place)
        return bool(self.place.near) and line in " ".join(_line(place).split())

    def _has_own_words(self, place: TextPlace, *, from_fields: bool = False) -> bool:
        """Whether two of the words beside `place` also stood near the value in the original.

        One of them must be an ordinary word and no identifier, and one must come from the value's own clause.
        """
        near, known = self.place.near, self._surroundings
        shared = [word for word in _words_for(place, known) if word.stem in known]
        stems = {word.stem for word in shared}
        # A value of several words partly explains itself, so one shared word is enough.
        if " " in self.place.value:
            return any(word.is_plain for word in shared)
        has_close_word = len(near) < _OWN_WORDS or bool(stems & near)
        has_plain_word = any(word.is_plain for word in shared) or (from_fields and "\n" in place.text)
        return len(stems) >= _OWN_WORDS and has_close_word and has_plain_word

    def _has_own_noun(self, place: TextPlace) -> bool:
        """A name made of words explains itself, and needs only the word before it, as in `class TokenBucket`."""
        was, now = (content(each.clause[0])[:1] for each in (self.place, place))
        if not (was and now and now[0].is_plain and was[0].stem == now[0].stem) or now[0].stem in _EMPTY_LABELS:
            return False
        return len(_WORD_IN_NAME.findall(place.value)) >= _OWN_WORDS and not _DIGIT.search(place.value.split("/")[-1])

    def _is_list_item(self, place: TextPlace, attribution: Attribution) -> bool:
        """A value that had a line to itself, as in a listing of files, is explained by the call alone."""
        if self.original.call is None or not _is_alone(self.place):
            return False
        is_item = all(word.is_plain or word.text.isdigit() for side in place.clause for word in side)
        return (self._is_in_place(attribution) and is_item) or self._is_call_named(attribution)

    def _is_labelled(self, place: TextPlace) -> bool:
        """Whether a word of the key introduces the value, or the list that it is in."""
        parts = parts_of(self.place.key or "")
        label = parts - _EMPTY_LABELS or parts
        before, after = (content(side) for side in place.clause)
        introducing = [word for word in before if not word.is_code or word.text in self.originals.fields]
        if introducing and introducing[0].text in self.originals.fields and not introducing[0].is_plain:
            return introducing[0].text == (self.place.key or "").lower() and introducing[0] is before[0]
        stems = {word.stem for word in introducing[:_LABEL_WORDS]} | parts_of(place.key or "")
        if after and "(" in after[0].gap:
            stems.add(after[0].stem)
        if len(introducing) <= _LABEL_WORDS:
            stems.update(stems_in(place.heading))
        return bool(label & stems)

    def _has_owner(self, place: TextPlace, attribution: Attribution, *, has_key: bool) -> bool:
        """Whether a reader can tell whose value this is. A key such as `price`, which many records have, is not enough.

        The text must also name the call that gave the value, or have another word of its record nearby.
        """
        if self.original.call is None or self._is_call_named(attribution):
            return True
        if has_key and self._is_in_place(attribution):
            return True
        key = self.place.key or ""
        if has_key and len(self.originals.fields.get(key.lower(), ())) <= 1:
            return True
        known = (self.place.wide | self._arguments) - parts_of(key) - {stem_of(key)[0]}
        beside = (word for word in _words_for(place, known) if word.text not in self.originals.fields)
        # Another value of the same key, such as the next price in a list, does not say whose this one is.
        siblings = self.originals.fields.get(key.lower(), set())
        return any(word.stem in known and word.text not in siblings for word in beside)

    def _is_in_place(self, attribution: Attribution) -> bool:
        return is_same_call(self.original.call, attribution.call)

    def _is_call_named(self, attribution: Attribution) -> bool:
        call = self.original.call
        if call is None or attribution.named_tool != call.name:
            return False
        is_only_call = len(self.originals.calls[call.name]) == 1
        return is_only_call or not self._arguments.isdisjoint(stems_in(attribution.after_name[:_ARGUMENT_REACH]))

    @cached_property
    def _arguments(self) -> set[str]:
        call = self.original.call
        stems = stems_in(_ARGUMENT_NAME.sub("", call.arguments[:_ARGUMENT_REACH])) if call else []
        return set(stems) - {self.place.value.lower()}

    @cached_property
    def _surroundings(self) -> set[str]:
        """The words that explain the value. If it came almost alone, they include the question or call before it."""
        if len(self.place.near) >= _OWN_WORDS:
            return self.place.wide
        return self.place.wide | set(stems_in(self.original.lead_in[-_LEAD_IN_CHARACTERS:]))


def is_same_call(original: ToolCall | None, now: ToolCall | None) -> bool:
    return original is not None and now is not None and original.name == now.name and original.id in ("", now.id)


def _words_for(place: TextPlace, known: set[str]) -> Iterator[Word]:
    """Yield the words near `place` that describe its value.

    They stop at an id that is not among the `known` words, since the words around that id describe it instead.
    """
    for side in place.clause:
        phrase: list[Word] = []
        is_own_phrase = True
        for word in content(side)[:NEAR_WORDS]:
            if "," in word.gap:
                yield from phrase
                phrase, is_own_phrase = [], False
            if word.is_code and word.stem not in known:
                phrase = phrase if is_own_phrase else []
                break
            phrase.append(word)
        yield from phrase
    line_start = place.text.rfind("\n", max(place.start - 20, 0), place.start)
    if line_start >= 0 and _ONLY_BULLET.fullmatch(place.text, line_start, place.start):
        above = place.text[max(line_start - 120, 0) : line_start].rpartition("\n")[2]
        if above and above == place.heading:
            yield from content(TextPlace(above, 0, 0).sides[1])


def _is_alone(place: TextPlace) -> bool:
    """Whether a value has no words on its line, a line number aside."""
    return not any(map(str.isalnum, without_margin(_line(place)).replace(place.value, "", 1))) or not place.near


def _clause_words(place: TextPlace) -> list[str]:
    """Return the clause in its own order, with a blank for the value."""
    before, after = place.clause
    return [*(word.text for word in reversed(before)), "", *(word.text for word in after)]


def _is_run_of(words: list[str], longer: list[str]) -> bool:
    return f" {' '.join(words)} " in f" {' '.join(longer)} "


def _characters(place: TextPlace) -> tuple[str, str]:
    """Return what is on each side of the value, outwards and without spaces."""
    reach = 4 * _QUOTED_CHARACTERS
    before, after = place.text[max(place.start - reach, 0) : place.start], place.text[place.end : place.end + reach]
    return "".join(before.split())[::-1], "".join(after.split())


def _common_length(left: str, right: str) -> int:
    pairs = zip(left, right, strict=False)
    return next((index for index, (one, other) in enumerate(pairs) if one != other), min(len(left), len(right)))


def _line(place: TextPlace) -> str:
    reach = 4 * _QUOTED_CHARACTERS
    before, after = place.text[max(place.start - reach, 0) : place.start], place.text[place.end : place.end + reach]
    line = before.rpartition("\n")[2] + place.value + after.partition("\n")[0]
    return " ".join(line.split())
