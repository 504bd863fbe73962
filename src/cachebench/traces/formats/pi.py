"""The sessions of the pi coding agent: a header, then entries, which in later versions form a tree."""

from collections.abc import Iterator

from cachebench.traces.builder import TraceBuilder, main_line
from cachebench.traces.descriptions import project_of
from cachebench.traces.fields import Json, first, label, object_at, time_of
from cachebench.traces.formats import Format, Found
from cachebench.traces.logs import Log
from cachebench.traces.model import TraceCall
from cachebench.traces.usage import usage_from_parts


def _recognises(record: Json) -> bool:
    if record.get("type") == "session":
        return "cwd" in record and "timestamp" in record
    message = object_at(record, "message")
    return record.get("type") == "message" and (message.get("role") == "toolResult" or "stopReason" in message)


def _read(log: Log) -> Iterator[Found]:
    sessions: list[list[Json]] = [[]]
    for entry in log.records():
        if entry.get("type") == "session" and sessions[-1]:
            sessions.append([])
        sessions[-1].append(entry)
    for entries in filter(None, sessions):
        header = entries[0] if entries[0].get("type") == "session" else {}
        builder = log.builder(header.get("id"))
        builder.trace.project = project_of(header.get("cwd"))
        builder.trace.is_copy = bool(first(header, "parentSession", "branchedFrom"))
        _play(entries, builder)
        yield builder.trace


def _play(entries: list[Json], builder: TraceBuilder) -> None:
    parents = {label(entry.get("id")): label(entry["parentId"]) for entry in entries if "parentId" in entry}
    kept = set(main_line(parents, next(reversed(parents), None)))
    for entry in entries:
        kind, message = entry.get("type"), object_at(entry, "message")
        abandoned = "parentId" in entry and label(entry.get("id")) not in kept
        if kind == "compaction":
            if (call := _call(entry, builder)).input:
                builder.bill(call)
            builder.compaction()
        elif message.get("role") == "assistant":
            call = _call({"timestamp": entry.get("timestamp")} | message, builder)
            if call.input == 0:
                builder.remarks["replies left out that were aborted before any usage"] += 1
            elif abandoned:
                builder.bill(call)
                builder.abandoned()
            else:
                builder.add(message, call)
        elif abandoned or message.get("excludeFromContext"):
            continue
        elif message.get("role") == "bashExecution":
            builder.add({"role": "user", "content": f"Ran `{message.get('command')}`\n{message.get('output')}"})
        elif message.get("role") == "toolResult":
            builder.add(message)
        elif kind in ("message", "custom_message", "branch_summary"):
            builder.add({"role": "user", "content": first(message or entry, "content", "summary")})


def _call(message: Json, builder: TraceBuilder) -> TraceCall:
    counts = object_at(message, "usage")
    parts = map(counts.get, ("input", "cacheRead", "cacheWrite", "output"))
    usage = usage_from_parts(*parts, written_1h_tokens=counts.get("cacheWrite1h"))
    call = TraceCall(
        time_of(message, builder.remarks), label(message.get("model")), usage, label(message.get("provider"))
    )
    call.key = hash((call.time, call.model, call.input, call.output)) if call.time and call.input else None
    return call


FORMAT = Format("pi", _recognises, _read)
