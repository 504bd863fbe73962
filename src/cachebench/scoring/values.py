"""Which strings are values that an agent would have to be told."""

import calendar
import re

from cachebench.scoring.common_knowledge import is_common_knowledge
from cachebench.scoring.text import LETTER

_TOKEN = re.compile(rf"/?{LETTER}++(?:[./:@-]++{LETTER}++)*+")
_NAME = re.compile(r"[A-Z](?<![\w-].)[a-z]{2,}+(?: [A-Z][a-z]{2,}+){0,2}(?![\w-])")
_NUMBER = re.compile(r"[\d.]+")
_COUNTED = re.compile(r"\d+(st|nd|rd|th|s|x|am|pm|px|ms|rem|-[a-z]+)|\d+-\d+", re.IGNORECASE)
_IDENTIFIER = re.compile(r"[a-z\d]_[a-z]|[A-Z]_[A-Z]|[a-z][A-Z]|@|\w\w\.[a-z]{2}|/.+/")
_CAPITALS = re.compile(r"[A-Z]{5,}")
_LONGEST_VALUE = 200
_NOT_NAMES = {"None", "True", "False", *calendar.month_name, *calendar.day_name}
# How far to look for a place at which a number or a name is stated.
_MOST_PLACES = 50
_STATED_BY_TOOL = re.compile(r"""(?:["']: ?[\["']*-?|\w[=:] ?[$#]|[a-z]{2}=|[a-z]{2}: |[$\u20ac\u00a3#]|", ")$""")
_MID_SENTENCE = re.compile(r"[a-z,] $")
_ABOUT_LAYOUT = re.compile(r"(?:line|offset|limit|col|column|length|size|count|tokens?|time)\W*$", re.IGNORECASE)


def candidates_in(text: str) -> set[str]:
    """Return the tokens and the capitalised names in a plain text."""
    # Capitalised words are taken as whole names: "Mia Li" is a value, and "Mia" on its own is not.
    return {token for token in set(_TOKEN.findall(text)) if not (token.istitle() and token.isalpha())}.union(
        _NAME.findall(text)
    )


def is_distinctive(value: str) -> bool:
    """Whether `value` is an id, a path, a number or a name that could not be guessed."""
    if len(value) > _LONGEST_VALUE or value in _NOT_NAMES or _COUNTED.fullmatch(value):
        return False
    if _NUMBER.fullmatch(value):
        has_form = len(value.replace(".", "").strip("0")) >= 3
    else:
        is_code = len(value) >= 4 and any(map(str.isdigit, value))
        has_form = is_code or is_word(value) or (len(value) >= 6 and bool(_IDENTIFIER.search(value)))
    return has_form and not is_common_knowledge(value)


def is_word(value: str) -> bool:
    """Whether `value` may be a name or a code, or just an ordinary word with capitals."""
    return bool(_NAME.fullmatch(value) or _CAPITALS.fullmatch(value))


def is_stated(value: str, text: str, *, by_user: bool) -> bool:
    """Whether `text` gives `value` as information.

    A short number or a name turns up anywhere by chance, above all as a line number. It counts only
    where a user says it, or a tool has it in a field.
    """
    is_number = bool(_NUMBER.fullmatch(value)) and len(value) <= 5 and value.count(".") < 2
    if not (is_number or is_word(value)):
        return True
    for count, found in enumerate(re.finditer(rf"(?<![\w.]){re.escape(value)}(?!\w)", text)):
        before = text[max(found.start() - 24, 0) : found.start()]
        if _STATED_BY_TOOL.search(before) and (is_number or text.startswith(('"', "'"), found.end())):
            return not _ABOUT_LAYOUT.search(before)
        if by_user and (_MID_SENTENCE.search(before) or value == text.strip() or _CAPITALS.fullmatch(value)):
            return not _ABOUT_LAYOUT.search(before)
        if count >= _MOST_PLACES:
            break
    return text.strip() == value or (is_number and text.strip() == f"{value}.0")
