"""The words around a value, and the label that it stands under."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from cachebench.scoring.text import LETTER, UNSPACED

# A word, or a whole identifier, path or number.
TOKEN = re.compile(rf"{LETTER}++(?:[./@'-]++{LETTER}++)*+|[{UNSPACED}]")

FUNCTION_WORDS = frozenset(
    """a about all also am an and any are as at be been being but by can could did do does for from had has have
    having he her here his i i'd i'll i'm i've if in into is it it's its just me my now of on or our please she
    should so than that the their them then there these they this those to up us was we were what when which who
    will with would you your""".split()  # noqa: SIM905
)

_REACH = 240
NEAR_WORDS = 8
_WIDE_WORDS = 12
_HEADING_REACH = 2000
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+")
_ENDING = re.compile(r"(?<=...)(?:ies|ing|ed|es|e|y|(?<!s)s)$")
_PLAIN = re.compile(r"[^\W\d_][^\W\dA-Z_]*(?:['-][^\W\d_]+)*|[A-Z]+")
_CODE = re.compile(r"(?=.{4})(?!\d+-?[a-z]+$).*\d")
# A line that ends in a comma or opens a bracket goes on, as in indented JSON.
_CLAUSE_END = re.compile(r"""(?<![,{\[(])\n|[.!?]["')*`]*\s|[;}\u3002]|\.\.\.""")
_KEY = r"""(?<![\w.-])(?P<key>[^\W\d][\w.-]{0,40}+)"""
_KEY_BEFORE = re.compile(rf"""{_KEY}(?:["'`*]*+ ?[:=]\s*+[\["'`*#$\s]*+|>)$""")
_FIELD_END = re.compile(r"""["'`,;)\]}<]|[ \t\r]*+(?:\n|$)""")
FIELD = re.compile(rf"""{_KEY}["']? ?[:=] ?[\["'#$]*+(?P<value>[^\s"',;)\]}}]*+)""")
_HEADING = re.compile(r"^(?:[#*].*|.*:[ *]*)$", re.MULTILINE)


class Word(NamedTuple):
    """A token in lower case. `gap` is what stands between it and the next token towards the value."""

    text: str
    stem: str
    is_plain: bool
    gap: str

    @property
    def is_code(self) -> bool:
        return not self.is_plain and bool(_CODE.match(self.text))


@lru_cache(maxsize=1 << 16)
def stem_of(token: str) -> tuple[str, bool]:
    """Return what a token shares with its other forms, and whether it is a plain word and no identifier."""
    if _PLAIN.fullmatch(token):
        return _ENDING.sub("", token.lower().removesuffix("'s")), True
    return token.lower(), False


def parts_of(name: str) -> set[str]:
    """Return the stems of the words that make up `name`: order and id for `orderId`."""
    return {stem_of(part)[0] for part in _PART.findall(name)}


def content(words: Iterable[Word]) -> list[Word]:
    return [word for word in words if word.text not in FUNCTION_WORDS]


def stems_in(text: str) -> list[str]:
    return [stem_of(token)[0] for token in TOKEN.findall(text) if token.lower() not in FUNCTION_WORDS]


def form_of(text: str) -> str:
    """Return `text` with a blank for each identifier and number."""
    return " ".join(TOKEN.sub(lambda token: token[0] if stem_of(token[0])[1] else "\0", text).split())


@dataclass(frozen=True)
class TextPlace:
    """Where a value stands in a plain text. Each list of words begins with the nearest."""

    text: str
    start: int
    end: int

    @property
    def value(self) -> str:
        return self.text[self.start : self.end]

    @cached_property
    def sides(self) -> tuple[list[Word], list[Word]]:
        """The words before the value, and those after it."""
        before, edge = [], self.start
        for token in reversed(list(TOKEN.finditer(self.text, max(self.start - _REACH, 0), self.start))):
            before.append(Word(token[0].lower(), *stem_of(token[0]), self.text[token.end() : edge]))
            edge = token.start()
        after, edge = [], self.end
        for token in TOKEN.finditer(self.text, self.end, self.end + _REACH):
            after.append(Word(token[0].lower(), *stem_of(token[0]), self.text[edge : token.start()]))
            edge = token.end()
        return before, after

    @cached_property
    def clause(self) -> tuple[list[Word], list[Word]]:
        """The two sides, as far as the sentence, line or record goes."""
        before, after = self.sides
        return _up_to_clause_end(before), _up_to_clause_end(after)

    def phrase(self, words: int) -> tuple[str, list[Word]]:
        """Return the value with up to `words` of its clause on each side, and those words."""
        before, after = (side[:words] for side in self.clause)
        left, right = (sum(len(word.gap) + len(word.text) for word in side) for side in (before, after))
        return self.text[self.start - left : self.end + right], before + after

    @cached_property
    def near(self) -> set[str]:
        return {word.stem for side in self.clause for word in content(side)[:NEAR_WORDS]}

    @cached_property
    def wide(self) -> set[str]:
        return {word.stem for side in self.sides for word in content(side)[:_WIDE_WORDS]}

    @cached_property
    def key(self) -> str | None:
        """The name of the field that the value fills, as in `order=A1` or `"order": "A1"`."""
        found = _KEY_BEFORE.search(self.text, max(self.start - 60, 0), self.start)
        if found and (found[0].endswith(f"{found['key']}=") or _FIELD_END.match(self.text, self.end)):
            return found["key"]
        return None

    @cached_property
    def heading(self) -> str:
        """The nearest line above that introduces a list or a section."""
        line_start = self.text.rfind("\n", 0, self.start)
        above = _HEADING.findall(self.text, max(line_start - _HEADING_REACH, 0), max(line_start, 0))
        return above[-1][-_REACH:] if above else ""


def _up_to_clause_end(side: list[Word]) -> list[Word]:
    return side[: next((index for index, word in enumerate(side) if _CLAUSE_END.search(word.gap)), len(side))]
