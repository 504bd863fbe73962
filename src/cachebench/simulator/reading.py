"""What the simulated model takes from a prompt: each value, and where it came from."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from cachebench.prompts.prompt import PromptMessage

USER = "user"

_QUOTE_REACH = 160
_WORD = r"[\w./@-]"
_LANDMARK = re.compile(
    rf"(?P<user>\[user\]|^user:)"
    rf"|(?P<rule>(?:Always|Never|From now on|Please forget)\b[^.\n]{{1,{_QUOTE_REACH}}}\.)"
    rf"|(?<!{_WORD})(?:(?P<tool>[a-z]+_\w+)(?=[:(])"
    rf"|(?:(?P<label>\w+)=)?(?P<value>(?={_WORD}{{4}})(?:[^\W\d]|[./@-])*+\d{_WORD}*+)(?!=))",
    re.MULTILINE,
)
_SENTENCE_START = re.compile(r".*(?:[.!?] |\n|\] |user: )", re.DOTALL)
_SENTENCE_END = re.compile(r"[.!?](?=\s|$)|\n|$")

_TRANSCRIPT_WORDS = ("function_result", "call_id")


class Note(NamedTuple):
    """A value, the tool or user that gave it, and the words to quote it in."""

    value: str
    source: str
    quote: str


def sources(messages: Sequence[PromptMessage]) -> Iterator[tuple[PromptMessage, str]]:
    """Pair each message with who wrote it: a tool's name, the user, or nobody worth naming."""
    tools: dict[str, str] = {}
    for message in messages:
        tools.update((call.id, call.name) for call in message.calls)
        if message.role == "tool":
            yield message, tools.get(message.answers_call, "")
        elif message.role != "system":
            yield message, USER if message.role == "user" else ""


def notes_in(messages: Iterable[tuple[PromptMessage, str]]) -> list[Note]:
    """Return each value once, in order, preferring a mention that says where it came from."""
    notes: dict[str, Note] = {}
    for message, source in messages:
        for note in _read(message.text, source):
            if note.value not in notes or (note.source and not notes[note.value].source):
                notes[note.value] = note
    return list(notes.values())


def written_out(notes: Iterable[Note]) -> str:
    """Write notes so that `notes_in` reads them back."""
    by_source: dict[str, list[str]] = {}
    for note in notes:
        by_source.setdefault(note.source, []).append(note.quote)
    unattributed = [", ".join(by_source.pop(""))] if "" in by_source else []
    said = [f"{USER}: {quote}" for quote in dict.fromkeys(by_source.pop(USER, []))]
    returned = [f"{tool}: {', '.join(quotes)}" for tool, quotes in by_source.items()]
    return "\n".join([*unattributed, *said, *returned])


@lru_cache(maxsize=1024)
def _read(text: str, source: str) -> tuple[Note, ...]:
    notes = []
    for match in _LANDMARK.finditer(text):
        if match["user"]:
            source = USER
        elif match["rule"]:
            notes += [Note(match["rule"], source, match["rule"])] if source == USER else []
        elif match["tool"]:
            source = source if match["tool"] in _TRANSCRIPT_WORDS else match["tool"]
        elif value := _value(text, match):
            labelled = f"{match['label']}={value}" if match["label"] else value
            notes.append(Note(value, source, _sentence(text, match) if source == USER else labelled))
    return tuple(notes)


def _value(text: str, match: re.Match[str]) -> str | None:
    value = match["value"].strip("./@-")
    names_a_tool = text.endswith("call ", 0, match.start())
    return None if len(value) < 4 or names_a_tool or match["label"] in _TRANSCRIPT_WORDS else value


def _sentence(text: str, match: re.Match[str]) -> str:
    earliest = max(match.start() - _QUOTE_REACH, 0)
    before = _SENTENCE_START.match(text, earliest, match.start())
    after = _SENTENCE_END.search(text, match.end() - 1, match.end() + _QUOTE_REACH)
    return text[before.end() if before else earliest : after.end() if after else match.end()].strip()
