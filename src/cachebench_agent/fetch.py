"""The optional tool with which the agent reads again what a digest left out."""

from collections.abc import Callable, Sequence

from agent_framework import FunctionTool, Message

from cachebench_agent.cut import TOOL_NAME
from cachebench_agent.transcript import Entry, entries_of

_PAGE_CHARACTERS = 8_000
_SCHEMA = {
    "type": "object",
    "properties": {
        "step": {"type": "integer", "description": "The #number of a step, to get its whole text."},
        "search": {"type": "string", "description": "Text to look for in all earlier steps."},
        "page": {"type": "integer", "description": "Which page of a long answer, from 1."},
    },
}


def fetch_tool(history: Callable[[], Sequence[Message]]) -> FunctionTool:
    def fetch(step: int | None = None, search: str | None = None, page: int = 1) -> str:
        entries = [entry for entry in entries_of(history()) if entry.tool != TOOL_NAME]
        if step is not None:
            text = "\n".join(_whole(entry) for entry in entries if entry.number == step) or f"There is no step #{step}."
        elif search:
            text = "\n".join(_matches(entries, search.casefold())) or "No earlier step has that text."
        else:
            text = "Give a step or a search."
        return _page(text, max(page or 1, 1))

    description = "Get back earlier messages and tool results that were shortened or clipped to save space."
    return FunctionTool(name=TOOL_NAME, description=description, func=fetch, input_model=_SCHEMA)


def _whole(entry: Entry) -> str:
    parts = (f"{part}:\n{text}" if part else text for part, text in entry.parts.items())
    return "\n".join([f"#{entry.number} {entry.heading or entry.kind}", *parts])


def _matches(entries: Sequence[Entry], wanted: str) -> list[str]:
    found = []
    for entry in reversed(entries):
        lines = [line.text for line in entry.lines() if wanted in line.text.casefold()]
        if lines or wanted in entry.heading.casefold():
            found += [f"#{entry.number} {entry.heading or entry.kind}", *lines]
    return found


def _page(text: str, page: int) -> str:
    pages = -(-len(text) // _PAGE_CHARACTERS)
    shown = text[(page - 1) * _PAGE_CHARACTERS : page * _PAGE_CHARACTERS]
    return shown if pages == page == 1 else f"{shown}\n[page {page} of {pages}]"
