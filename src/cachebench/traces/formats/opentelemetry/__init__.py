"""OpenTelemetry spans, as OTLP JSON or as an SDK's console exporter prints them.

Their attributes follow the GenAI conventions, as Agent Framework's do, or OpenInference's. One file may have both.
"""

from collections.abc import Iterator
from typing import Any

from cachebench.traces.fields import Json, first, label, object_at, objects, seconds
from cachebench.traces.formats import Format, Found
from cachebench.traces.formats.opentelemetry import genai, openinference
from cachebench.traces.logs import Log
from cachebench.traces.span_trees import Span, requests_in

_ENVELOPES = ("resource_spans", "batches", "scope_spans", "instrumentation_library_spans", "spans", "data")


def _recognises(record: Json) -> bool:
    return next(_spans_in(record), None) is not None or isinstance(first(record, "resource_spans"), list)


def _read(log: Log) -> Iterator[Found]:
    return requests_in((_span(span, log) for record in log.records() for span in _spans_in(record)), log.file)


def _spans_in(record: Json) -> Iterator[Json]:
    has_id = first(record, "span_id", "spanID", "context.span_id") or first(object_at(record, "context"), "span_id")
    # A log record has the id of the span that it was written in.
    is_log_record = first(record, "severity_number", "severity_text") is not None or "body" in record
    if (
        has_id
        and not is_log_record
        and any(key in ("attributes", "tags") or key.startswith("attributes.") for key in record)
    ):
        yield record
    else:
        for key in _ENVELOPES:
            for one in objects(inside) if isinstance(inside := first(record, key), list) else ():
                yield from _spans_in(one)


def _span(record: Json, log: Log) -> Span:
    context = object_at(record, "context") | record
    parent = first(record, "parent_span_id", "parent_id") or first(object_at(record, "parentSpanContext"), "span_id")
    parent = parent or next((link.get("spanID") for link in objects(record.get("references"))), None)
    run, own = (
        first(context, "trace_id", "traceID", "context.trace_id"),
        first(context, "span_id", "spanID", "context.span_id"),
    )
    span = Span(label(run), label(own), label(parent))
    attributes = _attributes(record.get("attributes") or record.get("tags"))
    attributes |= {key.removeprefix("attributes."): value for key, value in record.items() if "attributes." in key}
    if "openinference.span.kind" in attributes:
        openinference.describe(span, attributes, log)
    else:
        events = objects(first(record, "events", "span_events"))
        named = [(label(first(one, "name", "event_name")), _attributes(one.get("attributes"))) for one in events]
        genai.describe(span, attributes, named, log)
    if span.request:
        span.request.call.time = _start(record)
        status = str(first(object_at(record, "status"), "code", "status_code") or record.get("status_code"))
        if (status == "2" or "ERROR" in status) and span.request.call.input is None and span.request.reply is None:
            span.request = None  # A request that failed was not billed.
    return span


def _start(record: Json) -> float | None:
    if isinstance(nanoseconds := first(record, "start_time_unix_nano"), str | int) and str(nanoseconds).isdecimal():
        return seconds(str(nanoseconds)[:-9] + "." + str(nanoseconds)[-9:].zfill(9))
    start = first(record, "start_time", "timestamp")
    # JavaScript's SDK writes seconds and nanoseconds.
    return seconds(start[0] if isinstance(start, list) and start else start)


def _attributes(given: object) -> Json:
    """Return attributes under dotted names, from OTLP's list of typed values or from an object, flat or nested."""
    if isinstance(given, list):
        return {str(one.get("key")): _value(one.get("value")) for one in objects(given)}
    flat: Json = {}
    for key, value in object_at(given).items():
        if isinstance(value, dict):
            flat |= {f"{key}.{name}": one for name, one in _attributes(value).items()}
        flat[key] = value
    return flat


def _value(typed: object) -> Any:
    if not isinstance(typed, dict):
        return typed
    if (array := first(typed, "array_value")) is not None:
        return [_value(one) for one in objects(object_at(array).get("values"))]
    if (pairs := first(typed, "kvlist_value")) is not None:
        return _attributes(objects(object_at(pairs).get("values")))
    return next(iter(typed.values()), None)


FORMAT = Format("opentelemetry", _recognises, _read)
