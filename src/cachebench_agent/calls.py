"""What chat middleware can learn about a call: the fixed part of its prompt, its response and its usage."""

from collections.abc import Callable, Mapping
from functools import cache
from importlib import metadata
from typing import Any

from agent_framework import ChatContext, ChatResponse, FunctionTool, Message, ResponseStream, included_messages

SENT_KEY = "cachebench_sent"
# Up to this release, the Anthropic client's input count leaves out cache reads and writes.
_LAST_UNCACHED_ONLY = "1.0.0b261022"


def instructions_of(options: Mapping[str, Any]) -> str:
    """Return the instructions, which the Anthropic client also takes as a list of text blocks."""
    instructions = options.get("instructions") or ""
    if isinstance(instructions, str):
        return instructions
    return "\n".join(block.get("text", "") if isinstance(block, Mapping) else str(block) for block in instructions)


def tools_of(options: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Return each tool's schema. For a function, that is its name, description and parameters."""
    tools = options.get("tools") or []
    listed = tools if isinstance(tools, list | tuple) else [tools]
    schemas = [tool.to_json_schema_spec() if isinstance(tool, FunctionTool) else tool for tool in listed]
    return [schema.get("function", schema) for schema in schemas if isinstance(schema, Mapping)]


def model_of(context: ChatContext) -> str | None:
    return (context.options or {}).get("model") or getattr(context.client, "model", None)


def messages_sent(context: ChatContext) -> list[Message]:
    """Once a call is answered, return its messages as compaction left them."""
    return included_messages(context.metadata.get(SENT_KEY) or list(context.messages))


def on_response(context: ChatContext, observe: Callable[[ChatResponse[Any]], None]) -> None:
    """After `call_next`, pass the whole response to `observe`: now, or when its stream has ended."""
    if isinstance(context.result, ResponseStream):
        context.result.with_result_hook(observe)
    elif isinstance(context.result, ChatResponse):
        observe(context.result)


def input_tokens(response: ChatResponse[Any]) -> int | None:
    """Return the size of the whole prompt, with cache reads and writes, if the provider reported it."""
    usage: Mapping[str, Any] = response.usage_details or {}
    reported: int | None = usage.get("input_token_count")
    if reported is None:
        return None
    read, written = (usage.get(f"anthropic.cache_{kind}_input_tokens") or 0 for kind in ("read", "creation"))
    if read + written and (reported < read + written or _anthropic_counts_uncached_only()):
        return reported + read + written
    return reported


@cache
def _anthropic_counts_uncached_only() -> bool:
    try:
        version = metadata.version("agent-framework-anthropic")
    except metadata.PackageNotFoundError:
        return False
    return version.startswith("1.0.0b") and version <= _LAST_UNCACHED_ONLY
