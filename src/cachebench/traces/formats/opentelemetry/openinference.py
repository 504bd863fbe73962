"""The OpenInference conventions, which Arize Phoenix uses."""

from cachebench.traces.fields import Json, first, label, object_at, objects, parsed, token_count
from cachebench.traces.formats.opentelemetry.attributes import listed
from cachebench.traces.logs import Log
from cachebench.traces.model import TraceCall
from cachebench.traces.requests import LoggedRequest
from cachebench.traces.span_trees import Kind, Span
from cachebench_agent.conversation import Usage

_KINDS: dict[str, Kind] = {"LLM": "model", "AGENT": "agent", "TOOL": "tool"}


def describe(span: Span, attributes: Json, log: Log) -> None:
    span.kind = _KINDS.get(str(attributes["openinference.span.kind"]).upper(), "other")
    span.conversation = label(attributes.get("session.id"))
    span.agent = label(attributes.get("agent.name"))
    if span.kind != "model":
        return

    counts = ("prompt", "prompt_details.cache_read", "prompt_details.cache_write", "completion")
    prompt, cached, written, output = (token_count(attributes.get(f"llm.token_count.{name}")) for name in counts)
    model, seller = label(attributes.get("llm.model_name")), label(attributes.get("llm.provider"))
    call = TraceCall(None, model, Usage(prompt, cached, written, output=output), seller)
    tools = log.pool.tools([parsed(tool.get("tool.json_schema")) for tool in listed(attributes, "llm.tools")])
    span.request = LoggedRequest(log.file, "openinference", call, tools=tools)
    settings = object_at(parsed(attributes.get("llm.invocation_parameters")))
    span.request.follows = label(settings.get("previous_response_id"))
    span.request.response_id = label(object_at(parsed(attributes.get("output.value"))).get("id"))
    sent = _messages(attributes, "llm.input_messages")
    # An SDK keeps 128 attributes of a span by default, so a long prompt is whole only in `input.value`.
    whole = objects(object_at(parsed(attributes.get("input.value"))).get("messages"))
    log.pool.fill(span.request, whole if len(whole) > len(sent) else sent, _messages(attributes, "llm.output_messages"))


def _messages(attributes: Json, name: str) -> list[Json]:
    return [
        {
            "role": one.get("message.role"),
            "content": one.get("message.content") or list(map(_part, listed(one, "message.contents"))),
            "tool_call_id": one.get("message.tool_call_id"),
            "tool_calls": list(map(_tool_call, listed(one, "message.tool_calls"))),
        }
        for one in listed(attributes, name)
    ]


def _part(part: Json) -> Json:
    text = part.get("message_content.text")
    return {"type": first(part, "message_content.type") or "text", "text": text}


def _tool_call(call: Json) -> Json:
    return {
        "id": call.get("tool_call.id"),
        "name": call.get("tool_call.function.name"),
        "arguments": call.get("tool_call.function.arguments"),
    }
