"""Langfuse's traces and observations, as its API and its exports give them. A generation is a call."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from cachebench.traces.dialects import is_message
from cachebench.traces.fields import Json, first, label, object_at, objects, parsed, time_of, token_count
from cachebench.traces.formats import Format, Found
from cachebench.traces.layouts import replies_in
from cachebench.traces.logs import Log
from cachebench.traces.model import TraceCall
from cachebench.traces.requests import LoggedRequest
from cachebench.traces.span_trees import Kind, Span, requests_in
from cachebench_agent.conversation import Usage

_KINDS: dict[str, Kind] = {"GENERATION": "model", "AGENT": "agent", "TOOL": "tool"}
_TYPES = (*_KINDS, "SPAN", "EVENT", "CHAIN", "RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL")


def _recognises(record: Json) -> bool:
    return next(_observations(record, None), None) is not None


def _read(log: Log) -> Iterator[Found]:
    found = (one for record in log.records() for one in _observations(record, None))
    return requests_in((_span(observation, session, log) for observation, session in found), log.file)


def _observations(record: Json, session: object) -> Iterator[tuple[Json, object]]:
    """Yield each observation with the id of its session, which only its trace may have."""
    session = first(record, "session_id") or first(object_at(record, "trace"), "session_id") or session
    if record.get("type") in _TYPES and first(record, "trace_id"):
        yield record, session
        return
    for key in ("observations", "traces", "data"):
        for one in objects(record[key]) if isinstance(record.get(key), list) else ():
            yield from _observations(one, session)


def _span(observation: Json, session: object, log: Log) -> Span:
    run, parent = label(first(observation, "trace_id")), label(first(observation, "parent_observation_id"))
    span = Span(run, label(observation.get("id")), parent, _KINDS.get(observation["type"], "other"))
    attributes = object_at(_value(observation.get("metadata")), "attributes")
    span.conversation = label(session or attributes.get("gen_ai.conversation.id"))
    span.instructions = log.pool.instructions(_value(attributes.get("gen_ai.system_instructions")))
    span.tools = log.pool.tools(attributes.get("gen_ai.tool.definitions"))
    if span.kind != "model":
        return span
    remarks = Counter[str]()
    model = label(first(observation, "model", "provided_model_name"))
    call = TraceCall(time_of(observation, remarks), model, _usage(observation))
    given, output = _value(observation.get("input")), _value(observation.get("output"))
    if observation.get("level") == "ERROR" and not call.input:
        return span
    body = object_at(given)
    sent = [{"role": "user", "content": given}] if isinstance(given, str) else objects(body.get("messages", given))
    # The LangChain integration lists each tool's schema as a message.
    schemas = [one["content"] for one in sent if one.get("role") == "tool" and "function" in object_at(one, "content")]
    sent = [one for one in sent if one.get("content") not in schemas]
    replies = [one for one in objects(output) if is_message(one)] or replies_in(object_at(output))
    if output and not replies:
        replies = [{"role": "assistant", "content": output}]
    span.request = LoggedRequest(log.file, log.format, call, remarks=remarks)
    span.request.response_id = label(attributes.get("gen_ai.response.id"))
    span.request.tools = log.pool.tools(body.get("tools") or schemas)
    log.pool.fill(span.request, sent, replies, first(body, "system", "instructions"))
    return span


def _usage(observation: Json) -> Usage:
    """Langfuse keeps kinds of token apart: every kind with "input" in its name adds to the input, and so on."""
    details = object_at(_value(first(observation, "usage_details")))
    details = (
        details or object_at(observation, "usage") or {"input": first(observation, "prompt_tokens", "input_usage")}
    )
    counts = {key.lower(): count for key, value in details.items() if (count := token_count(value)) is not None}

    def total(*words: str) -> int | None:
        found = [count for key, count in counts.items() if any(word in key for word in words)]
        return sum(found) if found else None

    sent = total("input", "cache") or None
    cached, written = total("cache_read", "cached"), total("cache_creation", "cache_write")
    output = total("output") if "output" in counts else token_count(first(observation, "completion_tokens"))
    if sent and counts.get("total") == counts.get("input", 0) + counts.get("output", 0):
        # Older SDKs also count the details within `input` and `output`.
        sent, output = max(counts.get("input", 0), (cached or 0) + (written or 0)), counts.get("output", output)
    return Usage(sent, cached, written, total("1h"), output)


def _value(given: Any) -> Any:
    """An export holds JSON as text, sometimes twice over."""
    if isinstance(given, str) and given.startswith('"') and isinstance(unquoted := parsed(f"[{given}]"), list):
        given = unquoted[0]
    return parsed(given)


FORMAT = Format("langfuse", _recognises, _read)
