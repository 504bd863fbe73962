"""What chat middleware can learn about a call: its request, its response and its usage."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib import metadata
from typing import Any

from agent_framework import ChatContext, ChatResponse, FunctionTool, ResponseStream, included_messages
from agent_framework import Message as FrameworkMessage

from cachebench_agent.agent_framework.messages import read_messages
from cachebench_agent.conversation import Message, Request, ToolSpec, Usage

SENT_KEY = "cachebench_sent"
# Up to this release, the Anthropic client's input count leaves out cache reads and writes.
_LAST_UNCACHED_ONLY = "1.0.0b261022"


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
    """The framework gives each count one name, but passes on Anthropic's and Bedrock's input, which omits the cache."""
    details: Mapping[str, Any] = response.usage_details or {}
    sent, output = details.get("input_token_count"), details.get("output_token_count")
    cached, written = details.get("cache_read_input_token_count"), details.get("cache_creation_input_token_count")
    in_cache = (cached or 0) + (written or 0)
    if sent is not None and in_cache:
        total = details.get("total_token_count")
        if any(name.startswith("anthropic.") for name in details):
            is_apart = _anthropic_counts_uncached_only()
        else:
            is_apart = getattr(context.client, "OTEL_PROVIDER_NAME", None) == "aws.bedrock"
        if is_apart or sent < in_cache or total == sent + in_cache + (output or 0):
            sent += in_cache
    return Usage(input=sent, cached=cached, written=written, output=output)


def _tools_of(options: Mapping[str, Any]) -> tuple[ToolSpec, ...]:
    tools = options.get("tools") or []
    listed = tools if isinstance(tools, list | tuple) else [tools]
    schemas = [tool.to_json_schema_spec() if isinstance(tool, FunctionTool) else tool for tool in listed]
    functions = [schema.get("function", schema) for schema in schemas if isinstance(schema, Mapping)]
    return tuple(
        # A tool that the provider runs has a type and its settings, in place of a name and parameters.
        ToolSpec(one.get("name") or one.get("type", ""), one.get("description") or "", one.get("parameters", one))
        for one in functions
    )


@cache
def _anthropic_counts_uncached_only() -> bool:
    try:
        version = metadata.version("agent-framework-anthropic")
    except metadata.PackageNotFoundError:
        return False
    return version.startswith("1.0.0b") and version <= _LAST_UNCACHED_ONLY
