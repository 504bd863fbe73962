"""OpenHands' event streams: actions and observations. Each repeats the whole response that it came from."""

from collections.abc import Iterator

from cachebench.errors import InputError
from cachebench.traces.builder import TraceBuilder
from cachebench.traces.dialects import read_tools
from cachebench.traces.fields import Json, first, label, object_at, objects, time_of
from cachebench.traces.formats import Format, Found
from cachebench.traces.layouts import replies_in
from cachebench.traces.logs import Log
from cachebench.traces.model import TraceCall
from cachebench.traces.usage import call_of, fill_in
from cachebench_agent.wire.usage import read_usage


def _is_event(record: Json) -> bool:
    has_source = record.get("source") in ("agent", "user", "environment")
    return has_source and ("action" in record or "observation" in record or _is_from_sdk(record))


def _is_from_sdk(event: Json) -> bool:
    return str(event.get("kind")).endswith("Event")


def _recognises(record: Json) -> bool:
    return _is_event(record) or any(map(_is_event, objects(first(record, "history", "events", "trajectory"))[:1]))


def _read(log: Log) -> Iterator[Found]:
    loose = []
    for record in log.records():
        if _is_event(record):
            loose.append(record)
        else:
            yield from _conversation(objects(first(record, "history", "events", "trajectory")), record, log)
    if len(loose) == 1:
        raise InputError(f"{log.file} is one OpenHands event: give the exported trajectory, which has them all.")
    yield from _conversation(loose, {}, log)


def _conversation(events: list[Json], holder: Json, log: Log) -> Iterator[Found]:
    if any(map(_is_from_sdk, events)):
        raise InputError(f"{log.file} has events of the OpenHands SDK, which lack usage: give its completion logs.")
    builder = log.builder(holder.get("instance_id"))
    responses: set[str | None] = set()
    usages = objects(object_at(holder, "metrics").get("token_usages"))
    for event in events:
        metadata = object_at(event, "tool_call_metadata")
        response = object_at(metadata, "model_response")
        if "observation" in event and metadata:
            builder.result(metadata.get("tool_call_id"), event.get("content"))
        elif response and label(response.get("id")) not in responses:
            responses.add(label(response.get("id")))
            call = call_of(response, builder.remarks)
            call.key = hash((label(response.get("id")), call.time, call.input))
            builder.add(next(iter(replies_in(response)), {"role": "assistant"}), call)
        elif not response:
            _other(event, builder)
    _add_usage(builder.trace.calls, usages, responses, builder)
    yield builder.trace


def _other(event: Json, builder: TraceBuilder) -> None:
    action, details = event.get("action"), object_at(event, "args")
    if action == "system":
        builder.trace.tools = read_tools(details.get("tools"))
        builder.add({"role": "system", "content": details.get("content")})
    elif action == "message" and event.get("source") == "agent":
        builder.add(
            {"role": "assistant", "content": details.get("content")}, TraceCall(time_of(event, builder.remarks))
        )
    elif action == "message":
        builder.add({"role": "user", "content": details.get("content")})
    elif action == "condensation":
        builder.compaction()
    elif event.get("observation") == "error":
        builder.add({"role": "user", "content": event.get("content")})
    elif event.get("observation") == "recall":
        builder.note("workspace contexts left out, since the log lacks the text that was sent for them")
    elif event.get("source") == "agent" and action in ("run", "run_ipython", "read", "edit", "write", "browse"):
        raise InputError("these OpenHands events are from before tool calls were logged, so the replies are not known")


def _add_usage(calls: list[TraceCall], usages: list[Json], responses: set[str | None], builder: TraceBuilder) -> None:
    """The metrics also have the calls that made no tool call: plain replies, and those that could not be parsed."""
    others = [usage for usage in usages if label(usage.get("response_id")) not in responses]
    plain = [call for call in calls if call.input is None]
    model = next((call.model for call in calls if call.model), None)
    pairs = iter(plain if len(plain) == len(others) else ())
    known = iter([call for call in calls if call.input is not None])
    previous = None
    for usage in usages:
        if label(usage.get("response_id")) in responses:
            previous = next(known, previous)
            continue
        call = TraceCall(None, model or label(usage.get("model")), read_usage(usage))
        if reply := next(pairs, None):
            previous = fill_in(reply, call)
        elif plain:
            builder.remarks["input tokens left out that only the metrics have"] += call.input or 0
        else:
            call.time = previous.time if previous else None
            calls.insert(next((n + 1 for n, one in enumerate(calls) if one is previous), 0), call)
            previous = call


FORMAT = Format("openhands", _recognises, _read)
