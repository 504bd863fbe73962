"""What a wire format must provide, and the parts that the formats share."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from cachebench.prompts.prompt import ToolSpec
from cachebench.simulator.engine import Completion, Request

type Json = dict[str, Any]

_CHUNK_CHARACTERS = 400


def _server_sent_event(event: Json) -> str:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


@dataclass(frozen=True)
class Dialect:
    """`read` parses a request body; `whole` and `stream` answer it, given a completion and the model's name."""

    read: Callable[[Json], Request]
    whole: Callable[[Completion, str], Json]
    stream: Callable[[Completion, str], Iterator[Json]]
    frame: Callable[[Json], str] = _server_sent_event
    stream_end: str = ""
    stream_type: str = "text/event-stream"


def text_of(content: Any) -> str:
    """Return the text of content given as a string, as parts, or not at all."""
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if "text" in part)
    return str(content or "")


def role_of(message: Mapping[str, Any]) -> str:
    return "system" if message["role"] == "developer" else str(message["role"])


def tools_of(body: Json) -> tuple[ToolSpec, ...]:
    specs = (tool.get("function", tool) for tool in body.get("tools") or ())
    return tuple(
        ToolSpec(
            spec["name"],
            spec.get("description", ""),
            spec.get("parameters") or spec.get("input_schema") or {},
        )
        for spec in specs
    )


def tool_choice_of(body: Json) -> str:
    choice = body.get("tool_choice") or "auto"
    if isinstance(choice, dict):
        choice = choice.get("function", choice).get("name") or choice["type"]
    return "required" if choice == "any" else str(choice)


def chunks(text: str) -> Iterator[str]:
    return (text[start : start + _CHUNK_CHARACTERS] for start in range(0, len(text), _CHUNK_CHARACTERS))


def cache_details(completion: Completion) -> Json:
    written = {} if completion.written_tokens is None else {"cache_write_tokens": completion.written_tokens}
    return {"cached_tokens": completion.cached_tokens, **written}


def object_arguments(arguments: str) -> Any:
    """Parse arguments for formats that send an object. Cut JSON becomes an empty one."""
    try:
        return json.loads(arguments)
    except ValueError:
        return {}
