"""Read a value from someone else's JSON: under any spelling of its key, and whatever type it turns out to have."""

import json
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache, lru_cache
from typing import Any

import msgspec

from cachebench_agent.wire.usage import token_count as token_count

type Json = dict[str, Any]

TIME_KEYS = ("timestamp", "start_time", "created_at", "create_time", "created", "sent_at", "datetime", "time", "ts")
# A spreadsheet's dates from 2020 to 2040. Taken for seconds, they would make every pause vanish.
SPREADSHEET_DAYS = range(43_831, 51_137)
NOT_JSON = (ValueError, msgspec.DecodeError)
_LATEST_SECONDS = 1e11
_MOST_SEARCHED = 2000


def first(holder: Json, *keys: str) -> Any:
    """Return the first value that is not empty. `tool_calls` also finds `toolCalls`."""
    for key in spellings(keys):
        if key in holder and (value := holder[key]) is not None and value != "":
            return value
    return None


@cache
def spellings(keys: tuple[str, ...]) -> tuple[str, ...]:
    # A table's headings are put in lower case, camelCase ones too.
    forms = (form for key in keys for form in (key, _camel(key), key.replace("_", "")))
    return tuple(dict.fromkeys(forms))


class Keys:
    """Does what `first` does for several facts at once, and is much faster where many objects have the same keys.

    `Keys(id="span_id id")(holder)` returns `{"id": ...}`, or `{}` if `holder` has neither key.
    """

    def __init__(self, **names: str) -> None:
        # The least trusted key comes first, so that a better one overwrites its value.
        self._keys = [(key, fact) for fact in names for key in reversed(spellings(tuple(names[fact].split())))]
        self._among = lru_cache(maxsize=256)(self._present)

    def __call__(self, holder: Json) -> Json:
        pairs = self._among(*holder)
        return {fact: value for key, fact in pairs if (value := holder[key]) is not None and value != ""}

    def _present(self, *keys: str) -> list[tuple[str, str]]:
        present = set(keys)
        return [pair for pair in self._keys if pair[0] in present]


def inner(holder: Json, *keys: str) -> Json:
    """Return the object under the first of `keys`, or `holder` itself where nothing wraps its fields."""
    found = first(holder, *keys)
    return found if isinstance(found, dict) else holder


def object_at(value: object, *path: str) -> Json:
    """Return the object that `path` leads to, or an empty one."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def objects(value: object) -> list[Json]:
    """Return the objects in a list, which may come as JSON text."""
    items = parsed(value) if isinstance(value, str) else value
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def label(value: object) -> str | None:
    """Return an id, a name or a type as text."""
    if isinstance(value, str):
        return (value if value.isascii() else clean(value)) or None
    return str(value) if isinstance(value, int) else None


def clean(text: object) -> str:
    """JSON can hold half a surrogate pair, which no encoder accepts."""
    text = str(text)
    return text if text.isascii() else text.encode(errors="replace").decode()


def parsed(value: Any) -> Any:
    """Return the list or object that `value` holds as JSON text, or else `value`."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            return msgspec.json.decode(value)
        except (*NOT_JSON, RecursionError):
            # Python's own parser also takes NaN and half a surrogate pair.
            with suppress(ValueError, RecursionError):
                return json.loads(value)
    return value


def holds(document: object, wanted: Callable[[Json], bool]) -> bool:
    """Whether one of the objects nearest to the top of `document` is `wanted`."""
    queue = [document]
    for value in queue:
        if isinstance(value, dict) and wanted(value):
            return True
        if isinstance(value, dict | list) and len(queue) < _MOST_SEARCHED:
            queue += [
                one for one in (value.values() if isinstance(value, dict) else value) if type(one) in (dict, list)
            ]
    return False


def time_of(holder: Json, remarks: Counter[str]) -> float | None:
    return time_from(first(holder, *TIME_KEYS), remarks)


def time_from(value: object, remarks: Counter[str]) -> float | None:
    time = None if value is None else seconds(value)
    if value is not None and time is None:
        remarks["timestamps ignored, so no cache expires by them: write them as ISO 8601 or Unix time"] += 1
    return time


def seconds(value: Any) -> float | None:
    """Return Unix time. Dates such as 06/07/2025 are not guessed at: a wrong month would expire the cache."""
    try:
        if isinstance(value, str) and ":" in value:
            return unix_time(datetime.fromisoformat(value))
        number = float(value)
        if number < 0 or (int(number) in SPREADSHEET_DAYS and number % 1):
            return None
        while number > _LATEST_SECONDS:  # Milliseconds, or finer.
            number /= 1000
        return number
    except (ValueError, TypeError, OverflowError):
        pass
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            return unix_time(parse(str(value).strip().removesuffix(" UTC").replace("/", "-")))
    return None


def unix_time(moment: datetime) -> float | None:
    """A time without a zone is taken as UTC. One before 1970 is a placeholder, such as .NET's year 1."""
    time = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    return time if 0 <= time <= _LATEST_SECONDS else None


def _camel(key: str) -> str:
    head, *rest = key.split("_")
    return head + "".join(map(str.capitalize, rest))
