"""Split JSON into whole records, so that a price is never quoted apart from the item that it is the price of."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

# A list or a record up to this size stays in one piece.
_SMALL_CHARACTERS = 240
# So does an item of a list, up to this size.
_ITEM_CHARACTERS = 1_000
_DEEPEST = 6
# A field of prose this long is a piece of its own, so that the record's short fields can be kept without it.
_PROSE = re.compile(r':"(?=[^"\\]{0,40}[^!-~])[^"\\]{60}')

_STRING_OR_BLANKS = re.compile(r'("(?:[^"\\]|\\.)*+")|\s+')
_decode = json.JSONDecoder().raw_decode


class JsonRecord(NamedTuple):
    """`text` says where in the JSON it is from. A record of greater `depth` belongs to the last one of less."""

    text: str
    depth: int
    is_text: bool = False
    """Whether it is a long string, decoded, which the caller splits as any other text."""


def records_in(text: str) -> tuple[list[JsonRecord], str] | None:
    """Return the records of the JSON that `text` begins with, and the text after it. None if it is not JSON."""
    try:
        value, end = _decode(text)
    except (ValueError, RecursionError):
        return None
    if not isinstance(value, dict | list) or text[end : end + 1] not in ("", "\n", "\r"):
        return None
    # The text is cut up, and not written anew from the values, so that a number keeps its digits: 12.50 stays 12.50.
    compact = _STRING_OR_BLANKS.sub(r"\1", text[:end])
    return list(_split(compact, "", 0, _SMALL_CHARACTERS)), text[end:].lstrip("\r\n")


def _split(text: str, path: str, depth: int, limit: int) -> Iterator[JsonRecord]:
    label = f"{path}: " if path else ""
    if (len(text) <= limit and not (depth and _PROSE.search(text))) or depth > _DEEPEST or text[0] not in '{["':
        yield JsonRecord(label + text, depth)
    elif text[0] == '"':
        yield from (JsonRecord(f"{path}:", depth), JsonRecord(json.loads(text), depth + 1, is_text=True))
    else:
        members = list(_members(text))
        if all(value[0] in "{[" for _, value in members) and (text[0] == "[" or len(members) > 1):
            for number, (key, value) in enumerate(members, 1):
                place = _place(path, key, number, len(members))
                yield from _split(
                    value, place, depth, _SMALL_CHARACTERS if key and value[0] == "[" else _ITEM_CHARACTERS
                )
        else:
            yield from _split_fields(members, text[0] + "%s" + text[-1], path, depth)


def _split_fields(members: list[tuple[str, str]], brackets: str, path: str, depth: int) -> Iterator[JsonRecord]:
    """A record's small fields stay together, and say whose the large ones are."""
    small = [f"{key}:{value}" if key else value for key, value in members if _is_small(value)]
    start = size = 0
    for end, field in enumerate(small, 1):
        size += len(field)
        if end == len(small) or size > _ITEM_CHARACTERS // 2:
            fields = ["…"] * bool(start) + small[start:end] + ["…"] * (end < len(members))
            yield JsonRecord(f"{path}: " * bool(path) + brackets % ",".join(fields), depth + bool(start))
            start, size = end, 0
    for number, (key, value) in enumerate(members, 1):
        if not _is_small(value):
            yield from _split(value, _place(path, key, number, len(members)), depth + bool(small), _SMALL_CHARACTERS)


def _place(path: str, key: str, number: int, count: int) -> str:
    return ".".join(filter(None, [path, key[1:-1]])) if key else f"{path}[{number} of {count}]"


def _is_small(value: str) -> bool:
    return len(value) <= _SMALL_CHARACTERS // 2 and not _PROSE.search(f":{value}")


def _members(text: str) -> Iterator[tuple[str, str]]:
    """Yield each key and value of compact JSON as text. The items of a list have no key."""
    start = 1
    while start < len(text) - 1:
        key_end = _decode(text, start)[1] if text[0] == "{" else start - 1
        end = _decode(text, key_end + 1)[1]
        yield text[start:key_end] if text[0] == "{" else "", text[key_end + 1 : end]
        start = end + 1
