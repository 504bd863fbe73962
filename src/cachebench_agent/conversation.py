"""A request to a model and its usage, as small values that belong to no framework and no wire format."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: str
    """JSON text, or free text for a tool that takes that."""


class ToolSpec(NamedTuple):
    name: str
    description: str
    parameters: Mapping[str, Any]


def provider_tool(settings: Mapping[str, Any]) -> ToolSpec:
    """Describe a tool that has settings in place of a schema. Those of an MCP server hold its credentials."""
    private = ("authorization", "authorization_token", "headers", "server_url", "url")
    shown = {key: value for key, value in settings.items() if key not in ("type", "name", "description", *private)}
    return ToolSpec(
        str(settings.get("name") or settings.get("type") or ""), str(settings.get("description") or ""), shown
    )


class Attachment(NamedTuple):
    """Content that is neither text nor a tool call. It is sent as it came, or left out whole.

    `thinking` is the model's reasoning. `media` is an image, a sound or a file. `other` is anything that we do not
    understand, such as the record of a tool that the provider ran itself.
    """

    kind: Literal["thinking", "media", "other"]
    label: str = ""
    """A media type, or the provider's name for the content."""
    data: str = ""
    """The content as text: the words of a thought, the address or encoded bytes of media, or else its JSON."""


class Message(NamedTuple):
    """One message. Each tool result is a message of its own, in the role `tool`, whatever carried it."""

    role: str
    """`system`, `developer`, `user`, `assistant` or `tool`."""
    text: str
    calls: tuple[ToolCall, ...] = ()
    answers_call: str = ""
    """For a tool result, the id of its call."""
    failed: bool = False
    """Whether a tool result is marked as an error, in a format that has such a mark."""
    attachments: tuple[Attachment, ...] = ()
    transient: bool = False
    """Whether the host added it to this call alone, as it does with retrieved text, where a door can tell."""
    original: Any = None
    """What it was read from, so that a request can be written again with the fields that are not kept here."""

    def rendered(self) -> str:
        """Return the text by which a prompt's tokens are counted and its prefix is compared."""
        calls = "".join(f"\n{call.name}({call.arguments})" for call in self.calls)
        return f"<{self.role}>\n{self.text}{calls}\n"


@dataclass(frozen=True)
class Request:
    """Tool schemas, then messages: the order in which providers cache them. Instructions are `system` messages."""

    tools: tuple[ToolSpec, ...]
    messages: tuple[Message, ...]
    model: str | None = None


class Usage(NamedTuple):
    """What one call was billed for. None means that the provider did not report it, and is not zero."""

    input: int | None = None
    """The whole prompt, with cache reads and writes."""
    cached: int | None = None
    written: int | None = None
    written_1h: int | None = None
    """The part of `written` that went to the one-hour cache."""
    output: int | None = None
    """With reasoning tokens."""
    charged_usd: float | None = None
    estimated: bool = False
    written_12h: int | None = None
    """The part of `written` that went to OpenAI's twelve-hour cache."""
    modifiers: tuple[tuple[str, str], ...] = ()
    """Settings that change the price, where they are not the standard one, such as `("speed", "fast")`."""
    other_counts: tuple[tuple[str, int], ...] = ()
    """Counts that have no field here and may have a price of their own, such as `("web_searches", 2)`."""
    inner_calls: tuple["InnerCall", ...] = ()
    """Earlier model calls that the provider made for this request. They are billed on top of the counts above."""


class InnerCall(NamedTuple):
    """A model call that the provider made while serving a request, before the one that wrote the reply."""

    kind: str
    """The provider's name for it: `message` (a step of a server-side tool loop), `compaction` or `advisor_message`."""
    model: str | None
    """None if it is the request's own."""
    usage: Usage


def arguments_text(arguments: object) -> str:
    """Return a tool call's arguments as JSON text, whether they came as text or as an object."""
    if isinstance(arguments, str):
        return arguments or "{}"
    return json.dumps(arguments or {}, ensure_ascii=False, default=str)
