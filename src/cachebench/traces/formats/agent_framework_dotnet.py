"""The state of a durable agent in Agent Framework for .NET: requests, and responses that each hold a whole run."""

from collections.abc import Iterator

from cachebench.traces.fields import Json, object_at, objects, time_of
from cachebench.traces.formats import Format, Found
from cachebench.traces.logs import Log
from cachebench.traces.model import TraceCall
from cachebench.traces.usage import call_of, fill_in


def _history(record: Json) -> list[Json]:
    return objects((object_at(record, "data") or record).get("conversationHistory"))


def _recognises(record: Json) -> bool:
    return any(entry.get("$type") in ("request", "response") for entry in _history(record))


def _read(log: Log) -> Iterator[Found]:
    for number, record in enumerate(log.records(), 1):
        builder = log.builder(None if len(log.opening) == 1 else f"{log.file}#{number}")
        for entry in _history(record):
            calls = []
            for message in objects(entry.get("messages")):
                is_reply = entry.get("$type") == "response" and message.get("role") == "assistant"
                calls += [TraceCall(time_of(message, builder.remarks))] if is_reply else []
                builder.add(message, calls[-1] if is_reply else None)
            run = call_of(entry, builder.remarks)
            if len(calls) == 1:
                fill_in(calls[0], run)
            elif run.input:
                builder.remarks["input tokens left out, being logged only as the sum of several calls"] += run.input
        yield builder.trace


FORMAT = Format("agent-framework-dotnet", _recognises, _read)
