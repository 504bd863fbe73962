"""What chat middleware can learn about a call: its request, its response and its usage."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib import metadata
from typing import Any

from agent_framework import ChatContext, ChatResponse, FunctionTool, ResponseStream, included_messages
from agent_framework import Message as FrameworkMessage

from cachebench_agent.agent_framework.messages import read_messages
from cachebench_agent.conversation import Message, Request, ToolSpec, Usage, provider_tool
from cachebench_agent.wire.usage import read_usage, response_usage

SENT_KEY = "cachebench_sent"
# Up to this release, the Anthropic client's input count leaves out cache reads and writes.
_LAST_UNCACHED_ONLY = "1.0.0b261022"
_BILLING_FIELDS = {"usage", "usage_metadata", "service_tier"}
# The framework's counts under the names of Chat Completions, where thinking may show only in the total.
_COUNTS = {
    "input_token_count": "prompt_tokens",
    "cache_read_input_token_count": "cached_tokens",
    "cache_creation_input_token_count": "cache_write_tokens",
    "output_token_count": "completion_tokens",
    "total_token_count": "total_tokens",
}


def request_of(context: ChatContext, messages: Sequence[FrameworkMessage]) -> Request:
    """Return the call with these messages. If its options have instructions, they are the first message."""
    options = context.options or {}
    instructions = options.get("instructions") or ""
    if not isinstance(instructions, str):
        # The Anthropic client also takes a list of text blocks.
        blocks = (block.get("text", "") if isinstance(block, Mapping) else str(block) for block in instructions)
        instructions = "\n".join(blocks)
    opening = (Message("system", instructions),) if instructions else ()
    model = options.get("model") or getattr(context.client, "model", None)
    return Request(_tools_of(options), (*opening, *read_messages(messages)), model)


def messages_sent(context: ChatContext) -> list[FrameworkMessage]:
    """Once a call is answered, return its messages as compaction left them."""
    return included_messages(context.metadata.get(SENT_KEY) or list(context.messages))


def on_response(context: ChatContext, observe: Callable[[ChatResponse[Any]], Any]) -> None:
    """After `call_next`, pass the whole response to `observe`: now, or when its stream has ended."""
    if isinstance(context.result, ResponseStream):
        context.result.with_result_hook(observe)
    elif isinstance(context.result, ChatResponse):
        observe(context.result)


def usage_of(context: ChatContext, response: ChatResponse[Any]) -> Usage:
    """Read the provider's own usage where the client keeps it, since the framework's leaves out tiers and lifetimes."""
    raw = response.raw_representation
    dump = getattr(raw, "model_dump", None)
    usage = response_usage(dump(include=_BILLING_FIELDS, warnings=False) if dump else raw)
    if usage.input is not None:
        return usage
    # The framework gives each count one name, but passes on Anthropic's and Bedrock's input, which omits the cache.
    details: Mapping[str, Any] = response.usage_details or {}
    if any(name.startswith("anthropic.") for name in details):
        is_apart = _anthropic_counts_uncached_only()
    else:
        is_apart = getattr(context.client, "OTEL_PROVIDER_NAME", None) == "aws.bedrock"
    usage = read_usage({ours: details.get(name) for name, ours in _COUNTS.items()}, cache_apart=is_apart)
    # A stream has no raw response, so there the request tells how long the writes last.
    lifetimes = {marker.get("ttl") for marker in cache_markers(context.options or {})}
    return usage._replace(written_1h=usage.written) if lifetimes == {"1h"} else usage


def cache_markers(options: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Return each `cache_control` in a call's options, its extra body and its blocks of instructions."""
    blocks = options.get("instructions")
    parts = [options, options.get("extra_body"), *(blocks if isinstance(blocks, list) else ())]
    return [part["cache_control"] for part in parts if isinstance(part, Mapping) and part.get("cache_control")]


def _tools_of(options: Mapping[str, Any]) -> tuple[ToolSpec, ...]:
    tools = options.get("tools") or []
    listed = tools if isinstance(tools, list | tuple) else [tools]
    schemas = [tool.to_json_schema_spec() if isinstance(tool, FunctionTool) else tool for tool in listed]
    functions = [schema.get("function", schema) for schema in schemas if isinstance(schema, Mapping)]
    return tuple(
        ToolSpec(one.get("name", ""), one.get("description") or "", one["parameters"])
        if "parameters" in one
        else provider_tool(one)
        for one in functions
    )


@cache
def _anthropic_counts_uncached_only() -> bool:
    try:
        version = metadata.version("agent-framework-anthropic")
    except metadata.PackageNotFoundError:
        return False
    return version.startswith("1.0.0b") and version <= _LAST_UNCACHED_ONLY
