"""The OpenTelemetry GenAI conventions: messages as JSON in attributes, and the older events and indexed attributes."""

from collections import Counter

from cachebench.traces.fields import Json, Keys, label, object_at, objects, parsed, token_count
from cachebench.traces.formats.opentelemetry.attributes import listed
from cachebench.traces.logs import Log
from cachebench.traces.model import TraceCall
from cachebench.traces.requests import LoggedRequest
from cachebench.traces.span_trees import Kind, Span
from cachebench_agent.conversation import InnerCall, Usage
from cachebench_agent.wire.usage import read_usage

type Event = tuple[str | None, Json]

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("chat", "text_completion", "generate_content", "completion"), "model"),
    **dict.fromkeys(("llm_request", "ai.generateText.doGenerate", "ai.streamText.doStream"), "model"),
    **dict.fromkeys(("ai.generateObject.doGenerate", "ai.streamObject.doStream"), "model"),
    **dict.fromkeys(("invoke_agent", "ai.generateText", "ai.streamText"), "agent"),
    **dict.fromkeys(("execute_tool", "tool", "ai.toolCall"), "tool"),
}
# The attributes that may hold each fact, the most trusted first. Those without `gen_ai` are vendors' own: Claude
# Code's have bare names, and the Vercel AI SDK's start with `ai`.
_FACTS = Keys(
    operation="gen_ai.operation.name llm.request.type traceloop.span.kind span.type ai.operationId",
    conversation="gen_ai.conversation.id session.id langfuse.session.id",
    agent="gen_ai.agent.name gen_ai.agent.id agent_id",
    instructions="gen_ai.system_instructions",
    tools="gen_ai.tool.definitions",
    listed_tools="llm.request.functions llm.request.functions.0.name",
    sent="gen_ai.input.messages ai.prompt.messages",
    replies="gen_ai.output.messages",
    indexed="gen_ai.prompt gen_ai.prompt.0.role gen_ai.prompt.0.content gen_ai.completion.0.content gen_ai.completion",
    response="gen_ai.response.id",
    model="gen_ai.response.model gen_ai.request.model ai.response.model ai.model.id model",
    seller="gen_ai.provider.name gen_ai.system ai.model.provider",
    input="gen_ai.usage.input_tokens gen_ai.usage.prompt_tokens ai.usage.inputTokens ai.usage.promptTokens",
    uncached="input_tokens",
    cached="""gen_ai.usage.cache_read.input_tokens gen_ai.usage.cache_read_input_tokens gen_ai.usage.cached_tokens
        gen_ai.usage.input_tokens.cached gen_ai.usage.cached_input_tokens gen_ai.usage.details.cache_read_tokens
        ai.usage.inputTokenDetails.cacheReadTokens ai.usage.cachedInputTokens cache_read_tokens""",
    written="""gen_ai.usage.cache_creation.input_tokens gen_ai.usage.cache_write.input_tokens
        gen_ai.usage.cache_creation_input_tokens gen_ai.usage.cache_write_input_tokens
        gen_ai.usage.input_tokens.cache_write gen_ai.usage.details.cache_write_tokens
        ai.usage.inputTokenDetails.cacheWriteTokens cache_creation_tokens""",
    written_1h="anthropic.usage.cache_creation.ephemeral_1h_input_tokens",
    output="""gen_ai.usage.output_tokens gen_ai.usage.completion_tokens ai.usage.outputTokens ai.usage.completionTokens
        output_tokens""",
    compaction_input="anthropic.usage.compaction.input_tokens",
    compaction_output="anthropic.usage.compaction.output_tokens",
    service_tier="openai.response.service_tier gen_ai.openai.response.service_tier anthropic.response.service_tier",
    speed="speed",
)
_COUNTS = ("input", "cached", "written", "written_1h", "output")
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}


def describe(span: Span, attributes: Json, events: list[Event], log: Log) -> None:
    for name, details in events:
        attributes = details | attributes if name == "gen_ai.client.inference.operation.details" else attributes
    facts = _FACTS(attributes)
    if "operation" in facts:
        span.kind = _KINDS.get(str(facts["operation"]), "other")
    elif "input" in facts or ("uncached" in facts and "model" in facts):
        span.kind = "model"  # Before there were operation names, only model calls had usage.
    span.conversation, span.agent = label(facts.get("conversation")), label(facts.get("agent"))
    system = parsed(facts["instructions"]) if "instructions" in facts else None
    if system:
        span.instructions = log.pool.instructions(system)
    if "tools" in facts or "listed_tools" in facts:
        span.tools = log.pool.tools(facts.get("tools") or listed(attributes, "llm.request.functions"))
    if span.kind == "model":
        call = TraceCall(None, label(facts.get("model")), _usage(facts), label(facts.get("seller")))
        span.request = LoggedRequest(log.file, "otel-genai", call, response_id=label(facts.get("response")))
        if events or system or "sent" in facts or "replies" in facts or "indexed" in facts:
            remarks = log.pool.replay_remarks(span.request)
            log.pool.fill(span.request, *_messages(facts, attributes, events, remarks), system)


def _usage(facts: Json) -> Usage:
    """Whether the conventions' input count includes the cache is settled later, from a whole conversation's counts."""
    sent, cached, written, written_1h, output = map(token_count, map(facts.get, _COUNTS))
    if sent is None and (uncached := token_count(facts.get("uncached"))) is not None:
        sent = uncached + (cached or 0) + (written or 0)
    usage = Usage(sent, cached, written, written_1h, output)
    if "service_tier" in facts or "speed" in facts:
        usage = usage._replace(
            modifiers=read_usage({key: facts.get(key) for key in ("service_tier", "speed")}).modifiers
        )
    if "compaction_input" in facts:
        summary = Usage(
            token_count(facts["compaction_input"]), 0, 0, output=token_count(facts.get("compaction_output"))
        )
        usage = usage._replace(inner_calls=(InnerCall("compaction", None, summary),))
    return usage


def _messages(
    facts: Json, attributes: Json, events: list[Event], remarks: Counter[str]
) -> tuple[list[Json], list[Json]]:
    """Return what was sent, and the reply."""
    given = parsed(facts.get("sent"))
    if isinstance(given, str):
        remarks["prompts left out, being cut short: raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"] += 1
    sent = objects(given) or _indexed(attributes, "gen_ai.prompt")
    replies = objects(facts.get("replies")) or _indexed(attributes, "gen_ai.completion")[:1]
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
