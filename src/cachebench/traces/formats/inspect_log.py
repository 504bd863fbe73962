"""Inspect's JSON logs. A sample has its messages, and each call's time, usage and tools in its events."""

from collections.abc import Iterator

from cachebench.traces.dialects import read_tools
from cachebench.traces.fields import Json, label, object_at, objects, time_of
from cachebench.traces.formats import Format, Found
from cachebench.traces.layouts import replies_in
from cachebench.traces.logs import Log
from cachebench.traces.model import TraceCall
from cachebench_agent.wire.usage import read_usage


def _calls_of(sample: Json) -> list[Json]:
    return [
        event for event in objects(sample.get("events")) if event.get("event") == "model" and not event.get("error")
    ]


def _recognises(record: Json) -> bool:
    if "samples" in record:
        return "eval" in record or "plan" in record or any(map(_calls_of, objects(record["samples"])))
    return "messages" in record and bool(_calls_of(record))


def _read(log: Log) -> Iterator[Found]:
    samples = ((record, one) for record in log.records() for one in objects(record.get("samples")) or [record])
    for number, (record, sample) in enumerate(samples, 1):
        builder = log.builder(f"{log.file}#{number}")
        messages, events = objects(sample.get("messages")), _calls_of(sample)
        replies = [place for place, message in enumerate(messages) if message.get("role") == "assistant"]
        by_id = {label(one.get("id")): event for event in events for one in replies_in(object_at(event, "output"))}
        by_id.pop(None, None)
        matched = {place: by_id[key] for place in replies if (key := label(messages[place].get("id"))) in by_id}
        if not matched and len(events) == len(replies):
            matched = dict(zip(replies, events, strict=True))
        builder.remarks["model events left out that match no reply, such as a scorer's"] += len(events) - len(matched)
        builder.trace.tools = read_tools(next(iter(matched.values() or events), {}).get("tools"))
        for place, message in enumerate(messages):
            call: TraceCall | None = None
            if message.get("role") == "assistant":
                event = matched.get(place, {})
                model = label(event.get("model") or message.get("model") or object_at(record, "eval").get("model"))
                usage = read_usage(object_at(event, "output").get("usage"))
                call = TraceCall(time_of(event, builder.remarks), model, usage)
            builder.add(message, call)
        yield builder.trace


FORMAT = Format("inspect", _recognises, _read)
