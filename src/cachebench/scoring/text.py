"""Text in the form in which it is compared, and the search for values in it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence

from cachebench.workloads.model import Fact

# Scripts that are written without spaces. A value may stand right against one of their characters.
UNSPACED = "\u0e00-\u0e7f\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff"
LETTER = rf"[^\W{UNSPACED}]"
WORD = re.compile(rf"{LETTER}+|[{UNSPACED}]")

_LETTER = re.compile(LETTER)
_ESCAPE = re.compile(r"\\++(?:u([0-9a-fA-F]{4})|([nrt])|(?=([^\W_]))|)")
_TYPOGRAPHY = {
    **dict.fromkeys([*range(0x2010, 0x2016), 0x2212], "-"),
    **dict.fromkeys((0x2018, 0x2019), "'"),
    **dict.fromkeys((0x201C, 0x201D), '"'),
    **dict.fromkeys((0x00AD, 0x200B, 0x200C, 0x200D, 0x2060, 0xFEFF), ""),
}
_TYPOGRAPHIC = re.compile(f"[{''.join(map(chr, _TYPOGRAPHY))}]")
_CONTEXT_REACH = 60


def plain(text: str) -> str:
    """Undo the escapes of JSON and Markdown, and the typographic characters in which a model may retype a value."""
    if "\\" in text:
        text = _ESCAPE.sub(_unescaped, text)
    if text.isascii():
        return text
    return _TYPOGRAPHIC.sub(lambda found: _TYPOGRAPHY[ord(found[0])], unicodedata.normalize("NFKC", text))


def spaced(text: str) -> str:
    """Return a plain text with single spaces between its words. Lines stay apart."""
    return "\n".join(" ".join(line.split()) for line in plain(text).split("\n"))


def lowered(text: str) -> str:
    """Lower the case and keep every position, which a dotted capital I would shift."""
    return text.replace("\u0130", "I").lower()


def folded(text: str) -> str:
    return lowered(plain(text))


def places(value: str, text: str, *, whole_word: bool) -> Iterator[int]:
    """Yield where `value` starts in `text`. Both are folded."""
    start = text.find(value) if value else -1
    while start >= 0:
        end = start + len(value)
        if not whole_word or not (_LETTER.match(text, end) or (start and _LETTER.match(text, start - 1))):
            yield start
        start = text.find(value, end)


def in_context(fact: Fact, text: str) -> str:
    """Return a fact's value with a little of the line on which `text` first has it."""
    text, value = plain(text), folded(fact.value)
    start = next(places(value, lowered(text), whole_word=fact.whole_word), None)
    if start is None:
        return ""
    end = start + len(value)
    before, after = text[max(start - _CONTEXT_REACH, 0) : start], text[end : end + _CONTEXT_REACH]
    before = before.rpartition("\n")[2] if "\n" in before or start <= _CONTEXT_REACH else before.partition(" ")[2]
    after = after.partition("\n")[0] if "\n" in after or len(after) < _CONTEXT_REACH else after.rpartition(" ")[0]
    return " ".join(f"{before}{text[start:end]}{after}".split())


class ValueFinder:
    """Finds facts' values in a text, in a time that follows the text and not the number of facts."""

    def __init__(self, facts: Sequence[Fact]) -> None:
        self.values = [folded(fact.value) for fact in facts]
        self._anywhere: list[int] = []
        self._by_word: defaultdict[str, list[int]] = defaultdict(list)
        for number, (fact, value) in enumerate(zip(facts, self.values, strict=True)):
            if fact.whole_word and (words := WORD.findall(value)):
                self._by_word[max(reversed(words), key=len)].append(number)
            else:
                self._anywhere.append(number)

    def find(self, text: str) -> list[int]:
        """Return the numbers of the facts whose values are in `text`, which is folded."""
        found = [number for number in self._anywhere if self.values[number] in text]
        if self._by_word:
            words = self._by_word.keys() & WORD.findall(text)
            likely = (number for word in words for number in self._by_word[word])
            found += (n for n in likely if next(places(self.values[n], text, whole_word=True), None) is not None)
        return sorted(found)


def _unescaped(escape: re.Match[str]) -> str:
    code, control, letter = escape.groups()
    if code:
        return " " if 0xD800 <= int(code, 16) <= 0xDFFF else chr(int(code, 16))
    return "\n" if control == "n" else " " if control or letter else ""
