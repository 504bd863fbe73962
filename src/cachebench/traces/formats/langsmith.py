"""LangSmith's runs, exported or as its SDK posts and patches them. A run of the type `llm` is a call."""

from collections import Counter
from collections.abc import Iterator

from cachebench.traces.dialects import unwrapped
from cachebench.traces.fields import Json, as_list, first, label, object_at, objects, time_of
from cachebench.traces.formats import Format, Found
from cachebench.traces.layouts import request_of
from cachebench.traces.logs import Log
from cachebench.traces.model import TraceCall
from cachebench.traces.span_trees import Span, requests_in
from cachebench_agent.wire.usage import read_usage


def _recognises(record: Json) -> bool:
    return any("run_type" in run and "inputs" in run for run in _runs(record))


def _read(log: Log) -> Iterator[Found]:
    return requests_in(_spans(log), log.file)


def _runs(record: Json) -> Iterator[Json]:
    if "run_type" in record or "dotted_order" in record:
        yield record
    for key in ("post", "patch", "runs", "child_runs"):
        for one in objects(record[key]) if isinstance(record.get(key), list) else ():
            yield from _runs(one)


def _spans(log: Log) -> Iterator[Span]:
    """A run is posted when it starts, and patched with its outputs when it ends."""
    started: dict[str | None, Json] = {}
    for run in (run for record in log.records() for run in _runs(record)):
        whole = started.pop(label(run.get("id")), {}) | {key: value for key, value in run.items() if value}
        if "run_type" in whole and whole.get("outputs"):
            yield _span(whole, log)
        else:
            started[label(run.get("id"))] = whole
    yield from (_span(run, log) for run in started.values())


def _span(run: Json, log: Log) -> Span:
    span = Span(label(run.get("trace_id")), label(run.get("id")), label(run.get("parent_run_id")))
    metadata, settings = object_at(run, "extra", "metadata"), object_at(run, "extra", "invocation_params")
    span.conversation = label(first(metadata, "thread_id", "session_id", "conversation_id"))
    span.kind = "tool" if run.get("run_type") == "tool" else "model" if run.get("run_type") == "llm" else "other"
    body, response = settings | object_at(run, "inputs"), object_at(run, "outputs")
    if span.kind == "model" and response:
        # LangChain sends and receives batches, of one.
        body["messages"] = _only(body.get("messages"))
        for generation in objects(_only(response.get("generations")))[:1]:
            message = unwrapped(object_at(generation, "message"))
            response = response | (message or {"output": generation.get("text")})
        model, seller = label(metadata.get("ls_model_name")), label(metadata.get("ls_provider"))
        counts = metadata.get("usage_metadata") or {key: run[key] for key in run if "token" in key}
        beside = TraceCall(time_of(run, Counter()), model, read_usage(counts), seller)
        span.request = request_of(log, log.file, body, response, beside)
    return span


def _only(batch: object) -> object:
    return next((one for one in as_list(batch)[:1] if isinstance(one, list)), batch)


FORMAT = Format("langsmith", _recognises, _read)
