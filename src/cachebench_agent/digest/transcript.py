"""The conversation as numbered entries of short lines, from which a digest quotes."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from cachebench_agent.conversation import Message

RETURNED = "returned"

_LINE_CHARACTERS = 240
_SHORT_ARGUMENT_CHARACTERS = 160
_COMMANDS = frozenset({"command", "cmd", "query", "sql", "code", "script"})
_COMMAND_CHARACTERS = 80
# Where a long line is split, best first: between records, sentences, fields, then words.
_BREAKS = tuple(map(re.compile, (r"[}\]], ?(?=[{\[\"'])|\\n", r"[.!?] ", r"[,;] ?", r" ")))
# Arguments that say how long to wait or how much to print, and nothing of what was done.
_LIMIT = re.compile(r"timeout|_ms$|^max_\w*tokens$")
_LINE_NUMBER = re.compile(r" *(\d+)(?:→|\t|: |\| ?|:$)")
_ESCAPE_CODE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_INDENT = re.compile(r"\n\s*")


class Line(NamedTuple):
    text: str
    part: str = ""
    """For a call: `RETURNED`, or the name of the long argument that the line is from."""
    number: int | None = None
    """The line number that a tool printed before it."""
    continues: bool = False
    """Whether it is a further piece of one long line."""


@dataclass
class Entry:
    """A user's message, a reply's text, or a tool call with its result."""

    kind: Literal["user", "reply", "call"]
    number: int
    place: int
    """Of its message in the history."""
    heading: str = ""
    """For a call: its name and short arguments."""
    parts: dict[str, str] = field(default_factory=dict)
    """Its whole text: under "" for a message, and under `Line.part` for a call."""
    ends_turn: bool = False

    @property
    def tool(self) -> str:
        return self.heading.partition("(")[0]

    def lines(self) -> list[Line]:
        return [line for part, text in self.parts.items() for line in _lines(text, part)]


def entries_of(messages: Sequence[Message]) -> list[Entry]:
    entries: list[Entry] = []
    calls: dict[str, Entry] = {}
    for place, message in enumerate(messages):
        media = (
            f"[{label or 'file'}, no longer attached]" for kind, label, _ in message.attachments if kind == "media"
        )
        text = "\n".join(filter(None, [message.text, *media]))
        if message.role == "tool":
            if message.answers_call in calls:
                calls[message.answers_call].parts[RETURNED] = text
        elif text.strip():
            entry = Entry("user" if message.role == "user" else "reply", len(entries) + 1, place, parts={"": text})
            entry.ends_turn = not message.calls
            entries.append(entry)
        for call in message.calls:
            entries.append(Entry("call", len(entries) + 1, place, *_call(call.name, arguments_of(call.arguments))))
            calls[call.id] = entries[-1]
        for kind, label, data in message.attachments:
            if kind == "other":
                entries.append(Entry("call", len(entries) + 1, place, label, {RETURNED: data}))
    return entries


def arguments_of(arguments: str) -> Mapping[str, Any]:
    """Return a call's arguments by name. Text that is not a JSON object becomes the one argument `input`."""
    try:
        parsed = json.loads(arguments or "{}")
    except (ValueError, RecursionError):
        parsed = None
    return parsed if isinstance(parsed, dict) else {"input": arguments}


def _call(name: str, arguments: Mapping[str, Any]) -> tuple[str, dict[str, str]]:
    """Return a call's heading, and apart from it the arguments that are too long to stand there."""
    short, long = [], {}
    for key, value in _flattened(arguments):
        if value is None or value is False or (isinstance(value, int) and _LIMIT.search(key)):
            continue
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
        if len(text) <= _SHORT_ARGUMENT_CHARACTERS and "\n" not in text:
            short.append(f"{key}={text}")
        else:
            long[key if key != RETURNED else f"{key} (argument)"] = text
    # A long command is known by its start.
    short += (
        f"{key}={' '.join(text[:_COMMAND_CHARACTERS].split())}…" for key, text in long.items() if key in _COMMANDS
    )
    return f"{name}({', '.join(short)})", long


def _flattened(arguments: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Open up a list of edits, so that the text in them is quoted as text and not as escaped JSON."""
    for key, value in arguments.items():
        if isinstance(value, list) and all(isinstance(item, dict) for item in value) and "\\n" in repr(value):
            yield from ((f"{name} {index}", text) for index, item in enumerate(value, 1) for name, text in item.items())
        else:
            yield key, value


def _lines(text: str, part: str) -> Iterator[Line]:
    if part == RETURNED:
        text = _without_json_indent(_ESCAPE_CODE.sub("", text))
    rows = [row for row in map(str.rstrip, text.split("\n")) if row]
    numbers = [_LINE_NUMBER.match(row + "\t") if part == RETURNED else None for row in rows]
    is_listing = len(rows) >= 5 and _counts_up([int(match[1][:9]) for match in numbers if match], len(rows))
    for row, match in zip(rows, numbers, strict=True):
        number = None
        if is_listing and match:
            row, number = row[match.end() :], int(match[1][:9])
        for index, piece in enumerate(_pieces(row)):
            yield Line(piece, part, number, continues=index > 0)


def _counts_up(numbers: Sequence[int], rows: int) -> bool:
    """Whether most rows bear consecutive numbers, as in a file listing and unlike in a table of ids."""
    steps = sum(after == before + 1 for before, after in pairwise(numbers))
    return steps >= rows * 0.6


def _without_json_indent(text: str) -> str:
    """Put indented JSON on one line. It is then split between records, which keeps a value with its owner."""
    if not text.lstrip().startswith(("{", "[")):
        return text
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return text
    return _INDENT.sub(" ", text)


def _pieces(row: str) -> Iterator[str]:
    start = 0
    while len(row) - start > _LINE_CHARACTERS:
        end = start + _LINE_CHARACTERS
        for pattern in _BREAKS:
            if breaks := list(pattern.finditer(row, start + _LINE_CHARACTERS // 5, end)):
                end = breaks[-1].end()
                break
        yield row[start:end]
        start = end
    if row[start:].strip():
        yield row[start:]
