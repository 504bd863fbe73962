"""Find facts without labels: distinctive values that the agent was given, and used later."""

import calendar
import re
from collections.abc import Iterator, Sequence
from typing import Any

from cachebench.traces.fields import parsed
from cachebench.traces.playback import RecordedCall, RecordedTurn
from cachebench.workloads.model import Fact

_TOKEN = re.compile(r"[\w/][\w./:@-]*\w")
_NAME = re.compile(r"(?<![\w-])[A-Z][a-z]{2,}(?: [A-Z][a-z]{2,}){0,2}(?![\w-])")
_MID_SENTENCE = re.compile(r"""[a-z,] $|": "$""")
_NUMBER = re.compile(r"[\d.]+")
_COUNTED = re.compile(r"\d+(st|nd|rd|th|s|x|am|pm|-[a-z]+)", re.IGNORECASE)
_IDENTIFIER = re.compile(r"[a-z\d]_[a-z]|[a-z][A-Z]|@|\w\w\.[a-z]{2}|/.+/|^[A-Z]{5,}$")
_ESCAPE = re.compile(r"\\[nrt]")
_LONGEST_VALUE = 200
_NOT_NAMES = {word.lower() for word in ("None", "True", "False", *calendar.month_name, *calendar.day_name)}


def mine(turns: Sequence[RecordedTurn], own: Sequence[str]) -> tuple[list[Fact], list[tuple[str, ...]]]:
    """Return the facts, and the ids that each call needed. One of `own` is needed from when it first appears."""
    plain_words = {word for text in _everything(turns) for word in re.findall(r"\b[a-z]+\b", text)}
    plain_words |= _NOT_NAMES
    tool_names = {tool.name for turn in turns for call in turn.calls for tool in call.calls}
    given: dict[str, bool] = dict.fromkeys(tool_names, False)
    standing: list[Fact] = []
    facts: dict[str, Fact] = {}
    needs = []

    def arrive(text: str, *, from_outside: bool) -> None:
        for value in _values(text, plain_words):
            given.setdefault(value, from_outside)
        lowered = text.lower()
        standing.extend(
            fact for value in own if (fact := Fact(value, value)).found_in(lowered) and fact not in standing
        )

    for turn in turns:
        for message in turn.said:
            # What the system prompt says, or the agent thought of itself, it did not need to be told.
            arrive(message.text, from_outside=message.role == "user")
        for call in turn.calls:
            used = (value for text in _written(call) for value in _values(text, plain_words))
            needed = [*standing, *(Fact(value, value, whole_word=True) for value in used if given.get(value))]
            needs.append(tuple(dict.fromkeys(facts.setdefault(fact.id, fact).id for fact in needed)))
            for text in _written(call):
                arrive(text, from_outside=False)
            for result in call.results.values():
                arrive(result, from_outside=True)
    return list(facts.values()), needs


def _values(text: str, plain_words: set[str]) -> Iterator[str]:
    text = _ESCAPE.sub("\n", text)
    yield from filter(_is_distinctive, _TOKEN.findall(text))
    for match in _NAME.finditer(text):
        is_proper = not any(word.lower() in plain_words for word in match[0].split())
        stands_alone = match[0] == text
        if is_proper and (stands_alone or _MID_SENTENCE.search(text, max(match.start() - 4, 0), match.start())):
            yield match[0]


def _is_distinctive(token: str) -> bool:
    if _NUMBER.fullmatch(token):
        return len(token.replace(".", "").strip("0")) >= 3 and len(token) <= _LONGEST_VALUE
    if not 4 <= len(token) <= _LONGEST_VALUE or _COUNTED.fullmatch(token):
        return False
    return any(character.isdigit() for character in token) or (len(token) >= 6 and bool(_IDENTIFIER.search(token)))


def _written(call: RecordedCall) -> Iterator[str]:
    """The names of a tool's arguments come from its schema, so only their values count."""
    yield call.text
    for tool in call.calls:
        yield from _leaves(parsed(tool.arguments))


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None:
        yield str(value)


def _everything(turns: Sequence[RecordedTurn]) -> Iterator[str]:
    """Leave out identifiers, in which a name may be in lower case."""
    for turn in turns:
        results = (text for call in turn.calls for text in (call.text, *call.results.values()))
        for text in (*(message.text for message in turn.said), *results):
            yield re.sub(r"\S*[_@/\d]\S*", " ", text)
