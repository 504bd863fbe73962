"""The optional tool with which the agent reads again what a digest left out.

The tool itself only returns `PENDING`. The answer is filled in when the next prompt is made, from the history of
that very prompt. So it cannot be another conversation's, and text that the host has removed cannot come back.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from cachebench_agent.conversation import ToolSpec
from cachebench_agent.digest.cut import TOOL_NAME
from cachebench_agent.digest.history import History
from cachebench_agent.digest.lines import lines_of
from cachebench_agent.digest.quoting import as_quoted
from cachebench_agent.digest.state import MemoryStore
from cachebench_agent.digest.transcript import Entry, arguments_of, encodable, entries_of

PENDING = "[Digest puts the answer here, in the prompt that it sends.]"
TOOL = ToolSpec(
    TOOL_NAME,
    "Get back earlier messages and tool results that were shortened or clipped to save space.",
    {
        "type": "object",
        "properties": {
            "step": {"type": "integer", "description": "The #number of a step, to get its whole text."},
            "search": {"type": "string", "description": "Text to look for in all earlier steps."},
            "page": {"type": "integer", "description": "Which page of a long answer, from 1."},
        },
    },
)
_PAGE_CHARACTERS = 8_000
_REMEMBERED_CHARACTERS = 8_000_000


class Fetcher:
    """Remembers each answer under the hash of the history up to it, since every later call needs it again."""

    def __init__(self) -> None:
        self._answers = MemoryStore(_REMEMBERED_CHARACTERS)

    def with_answers(self, history: History) -> History:
        if PENDING not in [message.text for message in history.dialogue]:
            return history
        messages, asked = list(history.messages), {}
        for place, message in enumerate(history.dialogue):
            for call in message.calls:
                if call.name == TOOL_NAME:
                    asked[call.id] = place, call.arguments
            if message.text == PENDING and message.answers_call in asked:
                if not (saved := self._answers.get(key := history.hash(place + 1))):
                    end, arguments = asked[message.answers_call]
                    saved = {"text": _answer(entries_of(history.dialogue[:end]), arguments_of(arguments))}
                    self._answers.put(key, saved)
                messages[history.index(place)] = message._replace(text=saved["text"])
        return History(messages)


def _answer(entries: Sequence[Entry], arguments: Mapping[str, Any]) -> str:
    entries = [entry for entry in entries if entry.tool != TOOL_NAME]
    step, search, page = (str(arguments.get(name) or "") for name in ("step", "search", "page"))
    if step:
        found = [_whole(entry) for entry in entries if str(entry.number) == step]
        text = "\n".join(found) or f"There is no step #{step}."
    elif search:
        text = "\n".join(_matches(entries, search.casefold())) or "No earlier step has that text."
    else:
        text = "Give a step or a search."
    return _page(encodable(text), max(int(page), 1) if page.isdecimal() and len(page) < 9 else 1)


def _whole(entry: Entry) -> str:
    arguments = (f"\n{name}:\n{text}" for name, text in entry.long_arguments.items())
    return _headed(entry, "".join([*arguments, "\nreturned:" * bool(entry.long_arguments), "\n", entry.text]))


def _matches(entries: Sequence[Entry], wanted: str) -> list[str]:
    found = []
    for entry in reversed(entries):
        texts = [text for text in (*entry.long_arguments.values(), entry.text) if wanted in text.casefold()]
        lines = [line.text for text in texts for line in lines_of(text, most=len(text), as_records=True)]
        if texts or wanted in entry.heading.casefold():
            found.append(_headed(entry, "".join(f"\n{line}" for line in lines if wanted in line.casefold())))
    return found


def _headed(entry: Entry, text: str) -> str:
    return f"#{entry.number} " + as_quoted((entry.heading if entry.kind == "call" else entry.kind) + text)


def _page(text: str, page: int) -> str:
    pages = -(-len(text) // _PAGE_CHARACTERS)
    shown = text[(page - 1) * _PAGE_CHARACTERS : page * _PAGE_CHARACTERS]
    return shown if pages == page == 1 else f"{shown}\n[page {page} of {pages}]"
