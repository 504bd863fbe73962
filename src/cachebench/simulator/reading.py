"""What the simulated model takes from a prompt: each value, the words that explain it, and where it came from."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from cachebench.scoring.text import plain
from cachebench.scoring.words import FUNCTION_WORDS, TOKEN, TextPlace, stem_of
from cachebench_agent.conversation import Message

USER = "user"

_QUOTE_REACH = 160
_PHRASE_WORDS = 2
_PHRASE_CHARACTERS = 30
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


def sources(messages: Sequence[Message]) -> Iterator[tuple[Message, str]]:
    """Pair each message with who wrote it: a tool's name, the user, or nobody worth naming."""
    tools: dict[str, str] = {}
    for message in messages:
        tools.update((call.id, call.name) for call in message.calls)
        if message.role == "tool":
            yield message, tools.get(message.answers_call, "")
        elif message.role != "system":
            yield message, USER if message.role == "user" else ""


def notes_in(messages: Iterable[tuple[Message, str]]) -> list[Note]:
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
    unattributed = [_listed(by_source.pop(""))] if "" in by_source else []
    said = [f"{USER}: {quote}" for quote in dict.fromkeys(by_source.pop(USER, []))]
    returned = [f"{tool}: {_listed(quotes)}" for tool, quotes in by_source.items()]
    return "\n".join([*unattributed, *said, *returned])


def _listed(quotes: list[str]) -> str:
    """Phrases are kept apart, so that none lends its words to the next one's value."""
    return ("; " if any(" " in quote for quote in quotes) else ", ").join(dict.fromkeys(quotes))


@lru_cache(maxsize=1024)
def _read(text: str, source: str) -> tuple[Note, ...]:
    notes, text = [], plain(text)
    for match in _LANDMARK.finditer(text):
        if match["user"]:
            source = USER
        elif match["rule"]:
            notes += [Note(match["rule"], source, match["rule"])] if source == USER else []
        elif match["tool"]:
            source = source if match["tool"] in _TRANSCRIPT_WORDS else match["tool"]
        elif value := _value(text, match):
            if source == USER:
                quote = _sentence(text, match)
            else:
                quote = f"{match['label']}={value}" if match["label"] else _phrase(text, match.start("value"), value)
            notes += [Note(value, source, quote)] if _explains(quote) else []
    return tuple(notes)


def _value(text: str, match: re.Match[str]) -> str | None:
    value = match["value"].strip("./@-")
    names_a_tool = text.endswith("call ", 0, match.start())
    return None if len(value) < 4 or names_a_tool or match["label"] in _TRANSCRIPT_WORDS else value


def _explains(quote: str) -> bool:
    """A value among nothing but other values tells a reader nothing."""
    return any(stem_of(token)[1] or (not token.isalnum() and "_" in token) for token in TOKEN.findall(quote))


def _phrase(text: str, near: int, value: str) -> str:
    """Return the value with the fewest words that say what it is, and for a field whose it is."""
    start = text.index(value, near)
    place = TextPlace(text, start, end := start + len(value))
    wanted = _PHRASE_WORDS + (place.key is not None)
    before, after = (iter(side) for side in place.clause)
    has_word = False
    for side in (before, after):
        for word in side:
            if side is before:
                start -= len(word.gap) + len(word.text)
            else:
                end += len(word.gap) + len(word.text)
            if word.text not in FUNCTION_WORDS:
                wanted, has_word = wanted - 1, has_word or word.is_plain
                if wanted <= 0 and (has_word or end - start >= len(value) + _PHRASE_CHARACTERS):
                    return " ".join(text[start:end].split())
    return " ".join(text[start:end].split())


def _sentence(text: str, match: re.Match[str]) -> str:
    earliest = max(match.start() - _QUOTE_REACH, 0)
    before = _SENTENCE_START.match(text, earliest, match.start())
    after = _SENTENCE_END.search(text, match.end() - 1, match.end() + _QUOTE_REACH)
    return text[before.end() if before else earliest : after.end() if after else match.end()].strip()
