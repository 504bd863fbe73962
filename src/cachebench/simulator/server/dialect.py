"""What a wire format must provide, and the parts that the formats share."""

import base64
import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any
from urllib.parse import unquote

from cachebench.simulator.engine import Completion, CompletionRequest
from cachebench.simulator.server.families import Family, family_of
from cachebench_agent.conversation import Message, ToolSpec

type Json = dict[str, Any]

THOUGHT = "I should answer from what the conversation holds."
UNPAIRED = "A tool call and its result must be sent together."

_CHUNK_CHARACTERS = 400
_SIGNATURE_BYTES = 192
_MOST_BREAKPOINTS = 4
# Bedrock and Gemini take the model, and whether to stream, from the path.
_MODEL_IN_PATH = re.compile(r"/models?/(.+)(?:/converse(?:-stream)?|:(?:streamG|g)enerateContent)$")
_STREAMING_PATHS = ("/converse-stream", ":streamGenerateContent")


@dataclass(frozen=True)
class Incoming:
    """A request as it arrived. Header names are in lower case."""

    path: str
    headers: Mapping[str, str]
    body: Json

    @property
    def model(self) -> str:
        in_path = _MODEL_IN_PATH.search(self.path)
        return unquote(in_path[1]) if in_path else str(self.body.get("model", "sim"))

    @property
    def streams(self) -> bool:
        return bool(self.body.get("stream")) or self.path.endswith(_STREAMING_PATHS)

    @cached_property
    def family(self) -> Family:
        return family_of(self.model)


@dataclass(eq=False)
class Refusal(Exception):
    """A request that the real service would not answer."""

    message: str
    code: str = "invalid_request_error"
    status: int = 400
    param: str | None = None


def openai_error(refusal: Refusal, incoming: Incoming) -> Json:
    return {"error": {"type": refusal.code, "code": refusal.code, "message": refusal.message, "param": refusal.param}}


def server_sent_events(events: list[Json]) -> str:
    names = (f"event: {event['type']}\n" if "type" in event else "" for event in events)
    return "".join(f"{name}data: {json.dumps(event)}\n\n" for name, event in zip(names, events, strict=True))


@dataclass(frozen=True)
class Dialect:
    """`read` parses a request or raises a Refusal, which `error` words. `whole` and `stream` answer it."""

    read: Callable[[Incoming], CompletionRequest]
    thinks: Callable[[Incoming], bool]
    whole: Callable[[Completion, Incoming], Json]
    stream: Callable[[Completion, Incoming], Iterator[Json]]
    error: Callable[[Refusal, Incoming], object] = openai_error
    encode_stream: Callable[[list[Json]], str | bytes] = server_sent_events
    stream_type: str = "text/event-stream"


def sign(*parts: object) -> str:
    """Return an opaque signature. It depends on `parts` alone, so the server can check it without keeping it."""
    return base64.b64encode(hashlib.shake_128(ascii(parts).encode()).digest(_SIGNATURE_BYTES)).decode()


def check_results_follow_calls(messages: Sequence[Message]) -> None:
    """Refuse a history in which the user or the system speaks between a tool call and its result."""
    waiting = 0
    for message in messages:
        if waiting > 0 and message.role not in ("assistant", "tool"):
            raise Refusal(UNPAIRED)
        waiting += len(message.calls) - (message.role == "tool")


def with_claudes_cache(request: CompletionRequest, body: Json) -> CompletionRequest:
    """Claude caches only what `cache_control` asks for: on the request, or on its blocks."""
    system = [message.get("content") for message in body["messages"] if message["role"] == "system"]
    others = [message.get("content") for message in body["messages"] if message["role"] != "system"]
    opening = _markers([body.get("tools"), body.get("system"), *system])
    markers = [*opening, *_markers([*others, [body]])]
    if len(markers) > _MOST_BREAKPOINTS:
        raise Refusal(f"A maximum of {_MOST_BREAKPOINTS} blocks with cache_control may be provided.")
    hourly = [marker.get("ttl") == "1h" for marker in markers]
    if any(later and not earlier for earlier, later in pairwise(hourly)):
        raise Refusal("A ttl='1h' cache_control block must not come after a ttl='5m' cache_control block.")
    return replace(request, use_cache=bool(markers), one_hour_cache=any(hourly), marks_opening=bool(opening))


def _markers(contents: list[Any]) -> list[Json]:
    """Return the cache markers in the order of the prompt. A tool result's own blocks can have them too."""
    markers = []
    for block in (block for content in contents if isinstance(content, list) for block in content):
        markers += _markers([block.get("content")])
        if block.get("cache_control"):
            markers.append(block["cache_control"])
    return markers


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
            spec["name"] if spec.get("type", "function") == "function" else spec.get("name", spec["type"]),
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
