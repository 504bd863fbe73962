"""The OpenTelemetry GenAI conventions: messages as JSON in attributes, and the older events and indexed attributes."""

from collections import Counter

from cachebench.traces.fields import Json, first, label, object_at, objects, parsed, token_count
from cachebench.traces.formats.opentelemetry.indexed import listed
from cachebench.traces.logs import Log
from cachebench.traces.model import TraceCall
from cachebench.traces.requests import Request
from cachebench.traces.span_trees import Kind, Span

type Event = tuple[str | None, Json]

_KINDS: dict[str | None, Kind] = {
    **dict.fromkeys(("chat", "text_completion", "generate_content", "completion"), "model"),
    "invoke_agent": "agent",
    "execute_tool": "tool",
}
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}


def describe(span: Span, attributes: Json, events: list[Event], log: Log) -> None:
    for name, details in events:
        attributes = details | attributes if name == "gen_ai.client.inference.operation.details" else attributes
    call = _call(attributes)
    operation = label(first(attributes, "gen_ai.operation.name", "llm.request.type", "traceloop.span.kind"))
    # Before there were operation names, only model calls had usage.
    span.kind = _KINDS.get(operation, "model" if operation is None and call.input is not None else "other")
    span.conversation = label(first(attributes, "gen_ai.conversation.id", "session.id", "langfuse.session.id"))
    span.agent = label(first(attributes, "gen_ai.agent.name", "gen_ai.agent.id"))
    system = parsed(attributes.get("gen_ai.system_instructions"))
    span.instructions = log.pool.instructions(system)
    span.tools = log.pool.tools(
        attributes.get("gen_ai.tool.definitions") or listed(attributes, "llm.request.functions")
    )
    if span.kind == "model":
        span.request = Request(log.file, log.file, "otel-genai", call)
        span.request.response_id = label(attributes.get("gen_ai.response.id"))
        log.pool.fill(
            span.request, *_messages(attributes, events, span.request.remarks if log.text else Counter()), system
        )


def _call(attributes: Json) -> TraceCall:
    def count(*names: str) -> int | None:
        return token_count(first(attributes, *(f"gen_ai.usage.{name}" for name in names)))

    return TraceCall(
        model=label(first(attributes, "gen_ai.response.model", "gen_ai.request.model")),
        input=count("input_tokens", "prompt_tokens"),
        cached=count(
            *("cache_read.input_tokens", "cache_read_input_tokens", "input_tokens.cached", "cached_tokens"),
            *("cached_input_tokens", "details.cache_read_tokens"),
        ),
        written=count(
            *("cache_creation.input_tokens", "cache_write.input_tokens", "cache_creation_input_tokens"),
            *("cache_write_input_tokens", "details.cache_write_tokens"),
        ),
        output=count("output_tokens", "completion_tokens"),
    )


def _messages(attributes: Json, events: list[Event], remarks: Counter[str]) -> tuple[list[Json], list[Json]]:
    """Return what was sent, and the reply."""
    given = parsed(first(attributes, "gen_ai.input.messages", "ai.prompt.messages"))
    if isinstance(given, str):
        remarks["prompts left out, being cut short: raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"] += 1
    sent = objects(given) or _indexed(attributes, "gen_ai.prompt")
    replies = objects(attributes.get("gen_ai.output.messages")) or _indexed(attributes, "gen_ai.completion")[:1]
    choice = next((place for place, (name, _) in enumerate(events) if name == "gen_ai.choice"), len(events))
    sent = sent or [
        {
            "role": _MESSAGE_EVENTS[name],
            "tool_call_id": body.get("id"),
            **body,
            "content": _content(body.get("content")),
        }
        for name, body in events[:choice]
        if name in _MESSAGE_EVENTS
    ]
    for _, body in () if replies else events[choice : choice + 1]:
        message = parsed(body.get("message"))
        replies = [{"role": "assistant", **(object_at(message) or {"content": message})}]
    return sent, replies


def _indexed(attributes: Json, name: str) -> list[Json]:
    return [
        {"role": "assistant", **one, "content": _content(one.get("content")), "tool_calls": listed(one, "tool_calls")}
        for one in listed(attributes, name)
    ]


def _content(given: object) -> object:
    """Return the parts that `given` holds as JSON text, or else `given`: a tool's JSON is to stay as it is."""
    parts = objects(given)
    is_parts = parts and all(part.keys() & {"type", "text", "toolUse", "toolResult"} for part in parts)
    return parts if is_parts else given
