"""What an audit keeps of a conversation's text: a title, and the size of each tool result."""

import re
from collections.abc import Iterable
from itertools import chain

from cachebench.traces.fields import clean, label, object_at, parsed
from cachebench.traces.model import ToolResult, Trace

_LONGEST = 200
# Only large results are ever listed one by one, and most are small.
_WORTH_NAMING = 1000
_SUBJECT_KEYS = ("file_path", "path", "command", "cmd", "pattern", "url", "query", "description")
_PATCHED_FILE = re.compile(r"\*\*\* \w+ File: (.+)")
# What coding clients put in the user's role: context in tags, and notices of their own.
_TAGGED = re.compile(r"\s*<([\w-]+)[^<>]*>.*?</\1>", re.DOTALL)
_COMMAND = re.compile(r"<command-(?:name|args)>([^<]*)")
_NOTICES = (
    "# AGENTS.md",
    "Caveat: The messages below",
    "[LoggedRequest interrupted",
    "This session is being continued",
)
_NO_TOPIC = ("/clear", "/model", "/compact", "/resume", "/login")


def title_in(texts: Iterable[str]) -> str | None:
    """Return the first words that the user typed, or None if the client wrote all of these texts."""
    for text in texts:
        start = 0
        while tagged := _TAGGED.match(text, start):
            start = tagged.end()
        typed = text[start:].strip() or " ".join(_COMMAND.findall(text))
        typed = typed.rpartition("## My request for Codex:")[2]
        if not typed.startswith(_NOTICES + _NO_TOPIC) and (title := _shortened(typed)):
            return title
    return None


def project_of(folder: object) -> str | None:
    """Return the last part of a working folder's path, from any system."""
    return re.split(r"[/\\]", (label(folder) or "").rstrip("/\\"))[-1] or None


class ToolResults:
    """Matches each tool result to its call, and holds it until the next call to the model takes it."""

    def __init__(self) -> None:
        self._asked: dict[str, tuple[object, object]] = {}
        self._answered: list[tuple[str, int]] = []

    def asked(self, call_id: object, tool: object, arguments: object) -> None:
        self._asked[str(call_id)] = tool, arguments

    def answered(self, call_id: object, output: object) -> None:
        """`output` is text, or a list of parts. An image counts for nothing, since its bytes are not its tokens."""
        self.measured(str(call_id), len(output) if isinstance(output, str) else sum(map(len, texts_in(output))))

    def measured(self, call_id: str, characters: int) -> None:
        self._answered.append((call_id, characters))

    def awaits(self, call_id: str) -> bool:
        return call_id in self._asked

    def take(self) -> tuple[ToolResult, ...]:
        results = []
        for call_id, characters in self._answered:
            tool, arguments = self._asked.pop(call_id, (None, None))
            about = _subject(arguments) if characters >= _WORTH_NAMING else ""
            results.append(ToolResult(label(tool) or "unknown", characters, about))
        self._answered.clear()
        return tuple(results)


def texts_in(content: object) -> Iterable[str]:
    if isinstance(content, list):
        return [text for part in content if isinstance(text := object_at(part).get("text"), str)]
    return [content] if isinstance(content, str) else []


def describe(trace: Trace) -> None:
    """Fill in the title and each call's tool results from the messages, for a format that has not done so."""
    trace.title = trace.title or title_in(message.text for message in trace.messages if message.role == "user")
    if any(call.results for call in trace.calls):
        return
    results, calls = ToolResults(), {call.reply: call for call in trace.calls}
    for place, message in enumerate(trace.messages):
        if place in calls:
            calls[place].results = results.take()
        if message.role == "tool":
            results.answered(message.answers_call, message.text)
        for call in message.calls:
            results.asked(call.id, call.name, call.arguments)


def _subject(arguments: object) -> str:
    """Return the path, command or query that a tool was called on."""
    given = parsed(arguments)
    if isinstance(given, dict):
        given = next(filter(None, chain(map(given.get, _SUBJECT_KEYS), given.values())), "")
    if isinstance(given, list):
        given = " ".join(word for word in given if isinstance(word, str))
    if not isinstance(given, str):
        return ""
    return _shortened(patched[1] if given.startswith("***") and (patched := _PATCHED_FILE.search(given)) else given)


def _shortened(text: str) -> str:
    """Cut between words, since half a secret would no longer be recognised and masked."""
    words = text[: _LONGEST + 1].split()
    return clean(" ".join(words[:-1] if len(text) > _LONGEST else words))
