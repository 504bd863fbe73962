"""The session log of DeepSeek's harness: events, of which three kinds are messages."""

from collections.abc import Iterator

from cachebench.traces.descriptions import project_of
from cachebench.traces.dialects import read_instructions, read_tools
from cachebench.traces.fields import Json, label, object_at, time_of, token_count
from cachebench.traces.formats import Format, Found
from cachebench.traces.logs import Log
from cachebench.traces.model import TraceCall
from cachebench.traces.usage import usage_from_parts

_MESSAGES = ("user/message", "assistant/message", "tool/result")


def _recognises(record: Json) -> bool:
    return record.get("type") in (*_MESSAGES, "turn/start", "request/header") and "data" in record


def _read(log: Log) -> Iterator[Found]:
    builder = log.builder()
    trace = builder.trace
    header: Json = {}
    for event in log.records():
        kind, data = event.get("type"), object_at(event, "data")
        if kind == "session":
            trace.id, trace.project = label(event.get("id")) or trace.id, project_of(event.get("cwd"))
        elif kind == "request/header":
            header = object_at(data, "header")
        elif kind == "request/context":
            trace.context_window = token_count(data.get("contextWindow"))
        elif kind in _MESSAGES and event.get("surfaceOp", "append") != "append":
            # It takes the place of earlier messages: a summary, or a shortened result.
            builder.compaction()
        elif kind == "assistant/message":
            message, usage = object_at(data, "message") or data, object_at(data, "usage")
            counts = map(usage.get, ("inputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens"))
            model = label(object_at(message, "source").get("model") or object_at(header, "config").get("model"))
            call = TraceCall(time_of(event, builder.remarks), model, usage_from_parts(*counts))
            call.key = hash((label(message["id"]), call.input)) if "id" in message else None
            builder.sent_with(call, read_instructions(header.get("system")), read_tools(header.get("tools")))
            builder.add({"role": "assistant", **message}, call)
        elif kind in _MESSAGES:
            builder.add({"role": "user", **(object_at(data, "message") or data)})
    yield trace


FORMAT = Format("deepseek-harness", _recognises, _read)
