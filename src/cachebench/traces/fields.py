"""Read a value from someone else's JSON: under any spelling of its key, and in any of its usual forms."""

import json
import math
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any

from pydantic.alias_generators import to_camel

from cachebench.traces.model import RecordedUsage

type Json = Mapping[str, Any]

_TIME_KEYS = ("timestamp", "start_time", "created_at", "create_time", "created", "sent_at", "datetime", "time", "ts")
_LATEST_SECONDS = 1e11
# A spreadsheet's dates from 2020 to 2040. Taken for seconds, they would make every pause vanish.
_SPREADSHEET_DAYS = range(43_831, 51_137)


def first(holder: Json, *keys: str) -> Any:
    """Return the first value that is not empty. `tool_calls` also finds `toolCalls`."""
    return next((holder[key] for key in spellings(keys) if holder.get(key) not in (None, "")), None)


def inner(holder: Json, *keys: str) -> Json:
    """Return the object under the first of `keys`, or `holder` itself where nothing wraps its fields."""
    found = first(holder, *keys)
    return found if isinstance(found, Mapping) else holder


@cache
def spellings(keys: tuple[str, ...]) -> tuple[str, ...]:
    # A table's headings are put in lower case, camelCase ones too.
    return tuple(dict.fromkeys(form for key in keys for form in (key, to_camel(key), key.replace("_", ""))))


def parsed(value: Any) -> Any:
    """Return the list or object that `value` holds as JSON text, or else `value`."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            return json.loads(value)
    return value


def time_of(holder: Json, remarks: Counter[str]) -> float | None:
    value = first(holder, *_TIME_KEYS)
    seconds = None if value is None else _seconds(value)
    if value is not None and seconds is None:
        remarks["timestamps ignored, so no cache expires by them: write them as ISO 8601 or Unix time"] += 1
    return seconds


def read_usage(usage: object) -> RecordedUsage | None:
    if not isinstance(usage, Mapping) or not isinstance(sent := first(usage, "input_tokens", "prompt_tokens"), int):
        return None
    details = first(usage, "prompt_tokens_details", "input_tokens_details")
    read = first(details, "cached_tokens") if isinstance(details, Mapping) else None
    read = first(usage, "input_tokens_cache_read", "cache_read_input_tokens") if read is None else read
    # Anthropic's and Bedrock's input counts leave the cache out.
    kinds = ("read", "creation", "write")
    apart = (first(usage, f"cache_{kind}_input_tokens") for kind in kinds)
    return RecordedUsage(
        sent + sum(count for count in apart if isinstance(count, int)), read if isinstance(read, int) else None
    )


def _seconds(value: Any) -> float | None:
    """Dates such as 06/07/2025 are not guessed at: a wrong month would expire the cache."""
    with suppress(ValueError, TypeError, OverflowError):
        seconds = float(value)
        if int(seconds) in _SPREADSHEET_DAYS and seconds % 1:
            return None
        while math.isfinite(seconds) and seconds > _LATEST_SECONDS:  # Milliseconds, or finer.
            seconds /= 1000
        return seconds if math.isfinite(seconds) else None
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            moment = parse(str(value).strip().removesuffix(" UTC").replace("/", "-"))
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    return None
