"""A table of usage without text: a row for each call, as CSV, Parquet or JSON."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from cachebench.errors import InputError
from cachebench.traces.columns import TableColumn, flags, times, token_counts
from cachebench.traces.fields import TIME_KEYS, Json, first, objects, spellings
from cachebench.traces.formats import Format, Found, Rank
from cachebench.traces.logs import Log
from cachebench.traces.model import Trace, TraceCall
from cachebench.traces.tables import INPUT_COLUMNS, SESSION_KEYS, column_name, has_usage_columns
from cachebench.traces.usage import cache_tokens
from cachebench_agent.conversation import Usage
from cachebench_agent.wire.usage import read_usage

# Under Anthropic's and Bedrock's names for the cache, `input_tokens` leaves the cache out.
_APART = ("cache_read_input_tokens", "cache_creation_input_tokens", "cache_write_input_tokens")
_COLUMNS = {
    "conversation": (*SESSION_KEYS, "session", "thread", "conv_id", "trace_id"),
    "time": (*TIME_KEYS, "date_time", "started_at", "date"),
    "model": ("model", "model_name", "model_id", "model_version", "deployment"),
    "seller": ("provider", "provider_name", "custom_llm_provider"),
    "service_tier": ("service_tier",),
    "speed": ("speed",),
    "input": (*INPUT_COLUMNS, "input"),
    "cached": (
        *("cached_tokens", "cached_input_tokens", "input_cached_tokens", "cached_prompt_tokens", "cache_read_tokens"),
        *("cache_hit_tokens", "prompt_cache_hit_tokens", "cached_content_token_count", "cache_read_input_token_count"),
        *("cache_read_input_tokens", "cache_read", "cache_reads", "cached"),
    ),
    "written": (
        *("written_tokens", "cache_write_tokens", "cache_creation_tokens", "cache_creation_input_token_count"),
        *(*_APART[1:], "cache_write", "cache_writes", "cache_creation", "written"),
    ),
    "written_1h": ("written_1h_tokens", "cache_write_1h_tokens", "ephemeral_1h_input_tokens", "written_1h"),
    "written_5m": ("written_5m_tokens", "cache_write_5m_tokens", "ephemeral_5m_input_tokens"),
    "output": ("output_tokens", "completion_tokens", "output_token_count", "tokens_out", "output"),
    "compacted": ("compacted", "compaction"),
    "calls": ("calls", "requests", "num_requests", "num_model_requests", "n_requests", "request_count", "api_requests"),
    "request": ("request_id", "response_id", "call_id"),
}
_COUNTS = ("input", "cached", "written", "written_1h", "output")
# The column that holds a row's usage object, once it is read.
_USAGE = "parsed_usage"
_NO_CONVERSATIONS = (
    "rows taken as one conversation, since there is no conversation_id column, so the misses hold only if they are one"
)
_TOTALS = ("total", "totals", "sum", "grand_total", "subtotal")


def _recognises(record: Json) -> bool:
    if has_usage_columns(set(map(column_name, record))):
        return not any(objects(value) for value in record.values())
    return "model" in record and read_usage(first(record, "usage", "usage_metadata")).input is not None


def _read(log: Log) -> Iterator[Found]:
    places, columns = _columns(log)
    names = _names(columns, log)

    def column(field: str) -> TableColumn:
        name = names.get(field, field)
        return TableColumn(log.file, name, columns.get(name, [None] * len(places)), places)

    if "calls" in names:
        _refuse_sums(column("calls"))
    *read, written_5m = token_counts([column(field) for field in (*_COUNTS, "written_5m")])
    counts = dict(zip(_COUNTS, read, strict=True))
    if "written" not in names and "written_5m" in names:
        counts["written"] = [
            (short or 0) + (long or 0) for short, long in zip(written_5m, counts["written_1h"], strict=True)
        ]
    moments = column("time")
    if names.get("time") == "time" and "date" in columns:
        moments.cells = [day and f"{day} {time}" for day, time in zip(columns["date"], moments.cells, strict=True)]
    leaves_cache_out = names["input"].startswith(("uncached", "fresh")) or (
        names["input"] in spellings(("input_tokens",))
        and any(names.get(field) in spellings(_APART) for field in ("cached", "written"))
    )
    traces: dict[str | None, Trace] = {}
    request_ids, requests = column("request").texts(), set[int]()
    conversation = None
    sellers, tiers, speeds = (column(field).texts() for field in ("seller", "service_tier", "speed"))
    usages = columns.get(_USAGE) or [None] * len(places)
    rows = zip(
        column("conversation").texts(), times(moments), column("model").texts(), flags(column("compacted")), strict=True
    )
    for index, (given, time, model, compacted) in enumerate(rows):
        # A spreadsheet leaves an id blank where it repeats the one above.
        conversation = given or conversation
        if conversation not in traces:
            traces[conversation] = log.builder(conversation).trace
        trace = traces[conversation]
        cells: Json = {name: counts[name][index] for name in _COUNTS}
        usage = usages[index] or Usage(**cells)
        if tiers[index] or speeds[index]:
            # A column named speed may also hold tokens per second.
            settings = {"service_tier": tiers[index], "speed": "fast" if speeds[index] == "fast" else None}
            usage = usage._replace(modifiers=usage.modifiers or read_usage(settings).modifiers)
        call = TraceCall(time, model, usage, sellers[index], compacted=compacted)
        if call.input is None:
            trace.remarks["rows without input tokens left out"] += 1
            continue
        if leaves_cache_out and not usages[index]:
            call.usage = usage._replace(input=call.input + cache_tokens(call))
        _check(call, names, f"{log.file}, {places[index]}")
        request = request_ids[index]
        if request or time is not None:
            call.key = hash((request, conversation, time, call.input, call.cached, call.output))
        if request and call.key in requests:
            trace.remarks["rows that repeat a request counted once"] += 1
            continue
        requests.add(call.key or 0)
        trace.calls.append(call)
    if not any(trace.calls for trace in traces.values()):
        raise InputError(f"{log.file} has no row with a number under {names['input']}.")
    for trace in traces.values():
        if "conversation" not in names:
            trace.remarks[_NO_CONVERSATIONS] = len(trace.calls)
        trace.calls, trace.has_text = _in_order(trace.calls), False
        yield trace


def _columns(log: Log) -> tuple[list[str], dict[str, list[Any]]]:
    """Return where each row is in the file, and the cells by column. Rows of totals are left out."""
    places: list[str] = []
    columns: dict[str, list[Any]] = {}
    names: dict[str, str] = {}
    for number, row in enumerate(log.records(), 1):
        place = f"line {row.pop('_line')}" if "_line" in row else f"row {number}"
        opening = next(iter(row.values()), None)
        if isinstance(opening, str) and (opening.strip(" :").lower().replace(" ", "_") in _TOTALS or _is_note(row)):
            continue
        if (usage := read_usage(first(row, "usage", "usage_metadata"))).input is not None:
            row = row | {"input_tokens": usage.input, _USAGE: usage}
        for key, cell in row.items():
            cells = columns.setdefault(names.get(key) or names.setdefault(key, column_name(key)), [])
            if len(cells) <= len(places):
                cells += [None] * (len(places) - len(cells))
                cells.append(None if isinstance(cell, dict | list) else cell)
        places.append(place)
    for cells in columns.values():
        cells += [None] * (len(places) - len(cells))
    return places, columns


def _is_note(row: Json) -> bool:
    """Whether a row is one cell of words, such as a footer."""
    return len(row) == 1 and any(map(str.isalpha, str(*row.values())))


def _names(columns: dict[str, list[Any]], log: Log) -> dict[str, str]:
    """Return the table's name for each of the columns that can be used."""
    plain = {name.removesuffix("_utc"): name for name in columns}
    found = {
        field: next((plain[one] for one in spellings(keys) if one in plain), "") for field, keys in _COLUMNS.items()
    }
    names = {field: name for field, name in found.items() if name}
    if "input" not in names:
        raise InputError(f"{log.file} has no row with a number under input_tokens.")
    unknown = [name for name in columns if name not in names.values() and ("cach" in name or "thought" in name)]
    if unknown:
        log.warn(f"{log.file}: the column {unknown[0]:.40} is not read. Those that are: {', '.join(names.values())}.")
    return names


def _refuse_sums(calls: TableColumn) -> None:
    """A provider's daily export has the same columns. As one call, a day would get long-context prices."""
    for index, count in enumerate(token_counts([calls])[0]):
        if count and count > 1:
            raise calls.refusal(index, "shows that the row sums several calls; give a row for each call")


def _check(call: TraceCall, names: dict[str, str], place: str) -> None:
    if cache_tokens(call) > (call.input or 0):
        raise InputError(
            f"{place}: {cache_tokens(call):,} tokens read and written are more than the {call.input:,} under "
            f"{names['input']}. If that column leaves the cache out, name it uncached_input_tokens."
        )
    if (call.written_1h or 0) > (call.written or 0):
        raise InputError(f"{place}: {names['written_1h']} is more than written_tokens, of which it must be a part.")


def _in_order(calls: Sequence[TraceCall]) -> list[TraceCall]:
    """Sort by time. Calls of the same second keep their order, which is reversed in a table with the newest first."""
    moments = [call.time for call in calls if call.time is not None]
    if not moments or len(moments) < len(calls):
        return list(calls)
    newest_first = moments[0] > moments[-1] and all(one >= other for one, other in pairwise(moments))
    return sorted(reversed(calls) if newest_first else calls, key=lambda call: call.time or 0)


FORMAT = Format("usage-table", _recognises, _read, Rank.NO_MESSAGES)
