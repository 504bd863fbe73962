"""OpenTelemetry spans, as OTLP JSON or as an SDK's console exporter prints them.

Their attributes follow the GenAI conventions, as Agent Framework's do, or OpenInference's. One file may have both.
"""

from collections.abc import Iterator

from cachebench.traces.fields import Json, Keys, first, label, object_at, objects, seconds
from cachebench.traces.formats import Format, Found
from cachebench.traces.formats.opentelemetry import genai, openinference
from cachebench.traces.formats.opentelemetry.attributes import dotted
from cachebench.traces.logs import Log
from cachebench.traces.span_trees import Span, requests_in

_ENVELOPES = ("resource_spans", "batches", "scope_spans", "instrumentation_library_spans", "spans", "data")
_SPAN = Keys(
    id="span_id spanID context.span_id",
    run="trace_id traceID context.trace_id",
    parent="parent_span_id parent_id",
    context="context",
    parent_context="parentSpanContext",
    references="references",
    attributes="attributes tags",
    events="events span_events",
    nanoseconds="start_time_unix_nano",
    start="start_time timestamp",
    status="status status_code",
    # A log record has the id of the span that it was written in.
    log_record="severity_number severity_text body",
)


def _recognises(record: Json) -> bool:
    return next(_spans_in(record), None) is not None or isinstance(first(record, "resource_spans"), list)


def _read(log: Log) -> Iterator[Found]:
    return requests_in((_span(span, log) for record in log.records() for span in _spans_in(record)), log.file)


def _spans_in(record: Json) -> Iterator[Json]:
    """Yield the facts of each span, under the names of `_SPAN`."""
    span = _SPAN(record)
    if "context" in span:
        span = _SPAN(object_at(span, "context")) | span
    if "id" in span and "attributes" not in span:
        # A table of spans has a column for each attribute.
        columns = {key.removeprefix("attributes."): record[key] for key in record if key.startswith("attributes.")}
        span |= {"attributes": columns} if columns else {}
    if "id" in span and "attributes" in span and "log_record" not in span:
        yield span
    else:
        for key in _ENVELOPES:
            for one in objects(inside) if isinstance(inside := first(record, key), list) else ():
                yield from _spans_in(one)


def _span(facts: Json, log: Log) -> Span:
    parent = facts.get("parent")
    if "parent_context" in facts or "references" in facts:
        link = object_at(facts, "parent_context") or next(iter(objects(facts.get("references"))), {})
        parent = parent or first(link, "span_id", "spanID")
    span = Span(label(facts.get("run")), label(facts["id"]), label(parent))
    attributes = dotted(facts["attributes"])
    if "openinference.span.kind" in attributes:
        openinference.describe(span, attributes, log)
    else:
        events = objects(facts["events"]) if "events" in facts else ()
        named = [(label(first(one, "name", "event_name")), dotted(one.get("attributes"))) for one in events]
        genai.describe(span, attributes, named, log)
    if request := span.request:
        request.call.time = _start(facts)
        if request.call.input is None and request.reply is None and _failed(facts.get("status")):
            span.request = None  # A request that failed was not billed.
    return span


def _failed(status: object) -> bool:
    code = str(first(status, "code", "status_code") if isinstance(status, dict) else status)
    return code == "2" or "ERROR" in code


def _start(facts: Json) -> float | None:
    if (nanoseconds := str(facts.get("nanoseconds"))).isdecimal():
        return seconds(f"{nanoseconds[:-9]}.{nanoseconds[-9:]:0>9}")
    start = facts.get("start")
    # JavaScript's SDK writes seconds and nanoseconds.
    return seconds(start[0] if isinstance(start, list) and start else start)


FORMAT = Format("opentelemetry", _recognises, _read)
