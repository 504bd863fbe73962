"""The OpenTelemetry GenAI conventions: messages as JSON in attributes, and the older events and indexed attributes."""

from collections import Counter

from cachebench.traces.fields import Json, first, label, object_at, objects, parsed, token_count
from cachebench.traces.formats.opentelemetry.indexed import listed
from cachebench.traces.logs import Log
from cachebench.traces.model import TraceCall
from cachebench.traces.requests import Request
from cachebench.traces.span_trees import Kind, Span
from cachebench.traces.usage import cache_tokens
from cachebench_agent.conversation import InnerCall, Usage
from cachebench_agent.wire.usage import read_usage

type Event = tuple[str | None, Json]

_KINDS: dict[str | None, Kind] = {
    **dict.fromkeys(("chat", "text_completion", "generate_content", "completion"), "model"),
    **dict.fromkeys(("llm_request", "ai.generateText.doGenerate", "ai.streamText.doStream"), "model"),
    **dict.fromkeys(("ai.generateObject.doGenerate", "ai.streamObject.doStream"), "model"),
    **dict.fromkeys(("invoke_agent", "ai.generateText", "ai.streamText"), "agent"),
    **dict.fromkeys(("execute_tool", "tool", "ai.toolCall"), "tool"),
}
_OPERATION_KEYS = ("gen_ai.operation.name", "llm.request.type", "traceloop.span.kind", "span.type", "ai.operationId")
# The attributes that may hold each fact, the most trusted first. Those without `gen_ai` are vendors' own: Claude
# Code's have bare names, and the Vercel AI SDK's start with `ai`. A name that starts with a dot follows `gen_ai.usage`.
_NAMES = {
    "model": "gen_ai.response.model gen_ai.request.model ai.response.model ai.model.id model",
    "seller": "gen_ai.provider.name gen_ai.system ai.model.provider",
    "input": ".input_tokens .prompt_tokens ai.usage.inputTokens ai.usage.promptTokens input_tokens",
    "cached": """.cache_read.input_tokens .cache_read_input_tokens .input_tokens.cached .cached_tokens
        .cached_input_tokens .details.cache_read_tokens .cache_read_tokens ai.usage.inputTokenDetails.cacheReadTokens
        ai.usage.cachedInputTokens cache_read_tokens""",
    "written": """.cache_creation.input_tokens .cache_write.input_tokens .cache_creation_input_tokens
        .cache_write_input_tokens .input_tokens.cache_write .details.cache_write_tokens .cache_write_tokens
        ai.usage.inputTokenDetails.cacheWriteTokens cache_creation_tokens""",
    "written_1h": ".cache_creation.ephemeral_1h_input_tokens anthropic.usage.cache_creation.ephemeral_1h_input_tokens",
    "output": ".output_tokens .completion_tokens ai.usage.outputTokens ai.usage.completionTokens output_tokens",
    "compaction_input": "anthropic.usage.compaction.input_tokens",
    "compaction_output": "anthropic.usage.compaction.output_tokens",
    "service_tier": "openai.response.service_tier gen_ai.openai.response.service_tier anthropic.response.service_tier",
    "speed": "speed",
}
_MEANINGS = {
    f"gen_ai.usage{name}" if name.startswith(".") else name: (meaning, rank)
    for meaning, names in _NAMES.items()
    for rank, name in enumerate(names.split())
}
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}


def describe(span: Span, attributes: Json, events: list[Event], log: Log) -> None:
    for name, details in events:
        attributes = details | attributes if name == "gen_ai.client.inference.operation.details" else attributes
    call = _call(attributes)
    operation = label(first(attributes, *_OPERATION_KEYS))
    # Before there were operation names, only model calls had usage. Any span may have a bare `input_tokens`.
    is_call = operation is None and call.input is not None and (call.model or "input_tokens" not in attributes)
    span.kind = _KINDS.get(operation, "model" if is_call else "other")
    if operation == "llm_request" and call.input is not None and "gen_ai.usage.input_tokens" not in attributes:
        call.usage = call.usage._replace(input=call.input + cache_tokens(call))  # Claude Code's count leaves it out.
    span.conversation = label(first(attributes, "gen_ai.conversation.id", "session.id", "langfuse.session.id"))
    span.agent = label(first(attributes, "gen_ai.agent.name", "gen_ai.agent.id", "agent_id"))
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
    """Whether the input includes the cache is settled later, from a whole conversation's counts."""
    found: Json = {}
    for name in attributes.keys() & _MEANINGS.keys():
        meaning, rank = _MEANINGS[name]
        if attributes[name] is not None and (meaning not in found or rank < found[meaning][0]):
            found[meaning] = rank, attributes[name]
    values = {meaning: value for meaning, (_, value) in found.items()}
    counts: Json = {
        name: token_count(values.get(name)) for name in ("input", "cached", "written", "written_1h", "output")
    }
    usage = Usage(**counts)
    if "service_tier" in values or "speed" in values:
        usage = usage._replace(modifiers=read_usage(values).modifiers)
    if summarized := token_count(values.get("compaction_input")):
        summary = Usage(summarized, written=0, output=token_count(values.get("compaction_output")))
        usage = usage._replace(inner_calls=(InnerCall("compaction", None, summary),))
    return TraceCall(None, label(values.get("model")), usage, label(values.get("seller")))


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
