"""Parse and write request bodies in time that follows what is new in them.

An agent sends its whole history on every call. So each item of a history is parsed once, and is known afterwards by
its text. It is reused only where a request holds that very text, so no conversation can be given another's.
"""

import json
import re
from collections.abc import Callable
from functools import wraps
from typing import Any

from cachebench_agent.wire.content import Json

_LISTS = ("messages", "input", "tools", "system")
_KEY_CHARACTERS = 300
# What a parsed item takes in memory beyond its text, in characters.
_ITEM_OVERHEAD = 500
_PUNCTUATION = re.compile(r"[ \t\n\r]*([\[\]{},:]?)[ \t\n\r]*")
_DECODER = json.JSONDecoder()


class _Item(dict[str, Any]):
    """An object in one of a request's lists. Requests share it, so it must never be changed."""

    __slots__ = ("results", "text")
    text: str
    results: dict[object, Any]


def once_per_item[T](function: Callable[[Json], T]) -> Callable[[Json], T]:
    """Keep a function's result with the item, if that came from a `BodyParser`."""

    @wraps(function)
    def remembering(item: Json) -> T:
        if not isinstance(item, _Item):
            return function(item)
        if function not in item.results:
            item.results[function] = function(item)
        result: T = item.results[function]
        return result

    return remembering


class BodyParser:
    """Gives what `json.loads` would. It remembers at most twice `characters` of text, the newest."""

    def __init__(self, characters: int = 12_000_000) -> None:
        self._most, self._size = characters, 0
        self._newer: dict[str, _Item] = {}
        self._older: dict[str, _Item] = {}

    def parse(self, content: bytes) -> Json:
        text = content.decode("utf-8-sig")
        body: Json = {}
        mark, at = _expect(text, 0, "{")
        while mark != "}" and (body or not text.startswith("}", at)):
            name, at = _DECODER.raw_decode(text, at)
            at = _expect(text, at, ":")[1]
            if not isinstance(name, str):
                raise ValueError("a field's name is not text")
            is_list = name in _LISTS and text.startswith("[", at)
            body[name], at = self._items(text, at) if is_list else _DECODER.raw_decode(text, at)
            mark, at = _expect(text, at, ",}")
        if (at if body else _expect(text, at, "}")[1]) < len(text):
            raise ValueError("there is more after the body")
        return body

    def _items(self, text: str, at: int) -> tuple[list[Any], int]:
        items: list[Any] = []
        mark, at = _expect(text, at, "[")
        if text.startswith("]", at):
            return items, at + 1
        while mark != "]":
            key = text[at : at + _KEY_CHARACTERS]
            item = self._newer.get(key)
            if item is None or not text.startswith(item.text, at):
                item = self._remember(key, text, at)
            items.append(item)
            mark, at = _expect(text, at + len(item.text), ",]")
        return items, at

    def _remember(self, key: str, text: str, at: int) -> _Item:
        item = self._older.get(key)
        if item is None or not text.startswith(item.text, at):
            value, end = _DECODER.raw_decode(text, at)
            if not isinstance(value, dict):
                raise ValueError("expected a list of objects")
            item = _Item(value)
            item.text, item.results = text[at:end], {}
        self._newer[key] = item
        self._size += len(item.text) + _ITEM_OVERHEAD
        if self._size > self._most:
            self._older, self._newer, self._size = self._newer, {}, 0
        return item


def encoded(body: Json) -> bytes:
    """Return the body as JSON, with each untouched item as the client wrote it."""
    fields = (f"{_text(name)}:{_text(value)}" for name, value in body.items())
    # Half of a surrogate pair is not UTF-8, and its backslash form is what JSON wants.
    return f"{{{','.join(fields)}}}".encode(errors="backslashreplace")


def _text(value: object) -> str:
    if isinstance(value, _Item):
        return value.text
    if isinstance(value, list):
        return f"[{','.join(map(_text, value))}]"
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), allow_nan=False)


def _expect(text: str, at: int, marks: str) -> tuple[str, int]:
    """Return which of `marks` comes next, and where the next value begins."""
    found = _PUNCTUATION.match(text, at)
    if found is None or not found[1] or found[1] not in marks:
        raise ValueError(f"expected one of {marks}")
    return found[1], found.end()
