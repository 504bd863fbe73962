"""Which strings are values that an agent would have to be told."""

import calendar
import re
from collections.abc import Iterable, Iterator

from cachebench.scoring.text import LETTER

_TOKEN = re.compile(rf"(?:{LETTER}|/)(?:{LETTER}++|[./:@-])*+")
_NAME = re.compile(r"(?<![\w-])[A-Z][a-z]{2,}+(?: [A-Z][a-z]{2,}+){0,2}(?![\w-])")
_MID_SENTENCE = re.compile(r"""[a-z,] $|": "$""")
_NUMBER = re.compile(r"[\d.]+")
_COUNTED = re.compile(r"\d+(st|nd|rd|th|s|x|am|pm|-[a-z]+)", re.IGNORECASE)
_IDENTIFIER = re.compile(r"[a-z\d]_[a-z]|[a-z][A-Z]|@|\w\w\.[a-z]{2}|/.+/|^[A-Z]{5,}$")
_IDENTIFIER_MARK = re.compile(r"[_@/\d]")
_LOWER_WORD = re.compile(r"\b[a-z]+\b")
_LONGEST_VALUE = 200
_NOT_NAMES = {word.lower() for word in ("None", "True", "False", *calendar.month_name, *calendar.day_name)}


def ordinary_words(texts: Iterable[str]) -> set[str]:
    """Return the words that `texts` write in lower case, outside identifiers. Those are no names."""
    chunks = {chunk for text in texts for chunk in text.split()}
    return set(_LOWER_WORD.findall(" ".join(c for c in chunks if not _IDENTIFIER_MARK.search(c)))) | _NOT_NAMES


def values_in(text: str, ordinary: set[str]) -> Iterator[str]:
    """Yield the ids, paths, numbers and names in `text`, which is plain."""
    tokens = (token.rstrip("./:@-") for token in dict.fromkeys(_TOKEN.findall(text)))
    yield from filter(_is_distinctive, tokens)
    for match in _NAME.finditer(text):
        is_proper = not any(word.lower() in ordinary for word in match[0].split())
        stands_alone = match[0] == text
        if is_proper and (stands_alone or _MID_SENTENCE.search(text, max(match.start() - 4, 0), match.start())):
            yield match[0]


def _is_distinctive(token: str) -> bool:
    if len(token) > _LONGEST_VALUE:
        return False
    if _NUMBER.fullmatch(token):
        return len(token.replace(".", "").strip("0")) >= 3
    if len(token) < 4 or _COUNTED.fullmatch(token):
        return False
    return any(character.isdigit() for character in token) or (len(token) >= 6 and bool(_IDENTIFIER.search(token)))
