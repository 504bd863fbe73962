"""Find what changed in the opening of a prompt: its tools, and then its instructions."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from cachebench.auditing.breaks import Break, Place, Quote
from cachebench.prompts.prefix import first_difference, shared_length
from cachebench.secrets import mask
from cachebench.traces.model import Trace, TraceCall
from cachebench_agent.conversation import ToolSpec

# Past this many changing tools, or passages of the instructions, the rest are reported together.
_MOST_PLACES = 4
# Each passage takes time in proportion to the instructions, and those after so many change no advice.
_MOST_PASSAGES = 20
# How far on each side of the first changed character a value is looked for.
_VALUE_LENGTH = 40
_VALUES = {
    "time": re.compile(r"(\d{4}-\d\d-\d\d[T ])?\d\d?:\d\d(:\d\d)?([.,]\d+)?|\b1\d{9}(\.\d+|\d{3})?\b"),
    "date": re.compile(r"\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{4}"),
    "number": re.compile(r"(?<![\w-])\d[\d,.]*(?![\w-])"),
    "id": re.compile(r"(?=[\w-]*\d)[\w-]{5,}"),
}


class Opening(NamedTuple):
    tools: tuple[ToolSpec, ...]
    instructions: str

    @classmethod
    def of(cls, trace: Trace, call: TraceCall) -> "Opening":
        instructions = trace.instructions if call.instructions is None else call.instructions
        return cls(trace.tools if call.tools is None else call.tools, instructions or "")

    @property
    def characters(self) -> int:
        return _size(self.tools) + len(self.instructions)


def definition_of(tool: ToolSpec) -> str:
    return f"{tool.name}: {tool.description} {json.dumps(tool.parameters, default=str)}"


def opening_breaks(versions: Sequence[Opening]) -> Iterator[tuple[int, Break]]:
    """Compare each version with the one before it. Yield each break with the index of the later version."""
    yield from _tool_breaks([version.tools for version in versions])
    if any(version.instructions != versions[0].instructions for version in versions):
        for index, found in _instruction_breaks([version.instructions for version in versions]):
            yield index, found._replace(offset=found.offset + _size(versions[index].tools))


def _size(tools: Sequence[ToolSpec]) -> int:
    return sum(len(definition_of(tool)) for tool in tools)


def _tool_breaks(versions: Sequence[tuple[ToolSpec, ...]]) -> Iterator[tuple[int, Break]]:
    named: dict[str, Place] = {}
    for index, (before, after) in enumerate(pairwise(versions), 1):
        if before == after:
            continue
        old, new = {tool.name: tool for tool in before}, {tool.name: tool for tool in after}
        lists = Quote(", ".join(old)), Quote(", ".join(new))
        if old.keys() != new.keys():
            offset = _size(before[: first_difference(list(old), list(new))])
            states = hash(frozenset(old)), hash(frozenset(new))
            yield index, Break(Place("tools", "the list of tools"), "tool_list", *lists, offset, states=states)
        orders = tuple(name for name in old if name in new), tuple(name for name in new if name in old)
        if (moved := first_difference(*orders)) is not None:
            place, states = Place("tool_order", "the order of the tools"), (hash(orders[0]), hash(orders[1]))
            yield index, Break(place, "tool_order", *lists, _size(before[:moved]), states=states)
        for position, tool in enumerate(after):
            if old.get(tool.name, tool) != tool:
                where = f"the tool {mask(tool.name)[:80]}" if len(named) < _MOST_PLACES else "other tools"
                texts = definition_of(old[tool.name]), definition_of(tool)
                place, states = named.setdefault(tool.name, Place("tools", where)), (hash(texts[0]), hash(texts[1]))
                quotes = Quote(texts[0]), Quote(texts[1])
                yield index, Break(place, "tool", *quotes, _size(after[:position]), states=states)


def _instruction_breaks(texts: Sequence[str]) -> Iterator[tuple[int, Break]]:
    """Split every version at the lines that all of them have once, and compare the passages between those lines.

    A passage so keeps its identity when the text before it grows, and two changing passages are two findings.
    """
    versions = [text.split("\n") for text in texts]
    once = [{line for line, times in Counter(lines).items() if times == 1 and line.strip()} for lines in versions]
    anchors = set.intersection(*once)
    orders = [[line for line in lines if line in anchors] for lines in versions]
    shuffled = any(order != orders[0] for order in orders)
    passages = [_passages(lines, set() if shuffled else anchors) for lines in versions]
    changing = [n for n, (_, lines) in enumerate(passages[0]) if any(other[n][1] != lines for other in passages)]
    for rank, n in enumerate(changing[:_MOST_PASSAGES]):
        changes = [
            (index, _first_changed_line(before[n][1], after[n][1]))
            for index, (before, after) in enumerate(pairwise(passages), 1)
            if before[n][1] != after[n][1]
        ]
        if rank < _MOST_PLACES:
            number = passages[0][n][0] + min(line for _, line in changes) + 1
            place = Place("instructions", f"line {number}")
        for index, line in changes:
            (_, before), (start, after) = passages[index - 1][n], passages[index][n]
            old, new = ("".join(lines[line : line + 1]) for lines in (before, after))
            found = Break(
                place,
                "line_order" if shuffled and sorted(before) == sorted(after) else _value_in(old, new),
                Quote(old, texts[index - 1]),
                Quote(new, texts[index]),
                offset=sum(len(earlier) + 1 for earlier in versions[index][: start + line]) + shared_length(old, new),
                carried=sum(map(len, set(after).difference(before))),
                states=(hash(before), hash(after)),
            )
            yield index, found


def _passages(lines: Sequence[str], anchors: set[str]) -> list[tuple[int, tuple[str, ...]]]:
    """Return the lines before, between and after the anchors, each run with the index of its first line."""
    bounds = [-1, *(index for index, line in enumerate(lines) if line in anchors), len(lines)]
    return [(start + 1, tuple(lines[start + 1 : end])) for start, end in pairwise(bounds)]


def _first_changed_line(before: Sequence[str], after: Sequence[str]) -> int:
    line = first_difference(before, after)
    return len(before) if line is None else line


def _value_in(before: str, after: str) -> str:
    """Name the kind of value in which two lines differ, or return `text` if more than a value differs."""
    at = shared_length(before, after)
    if len(after) - at - shared_length(before[at:][::-1], after[at:][::-1]) <= _VALUE_LENGTH:
        for name, pattern in _VALUES.items():
            near = pattern.finditer(after, max(at - _VALUE_LENGTH, 0), at + _VALUE_LENGTH)
            if any(match.start() <= at <= match.end() for match in near):
                return name
    return "text"
