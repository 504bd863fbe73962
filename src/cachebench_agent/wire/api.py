"""What each API's codec provides, and the steps of reading and writing a request that they share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from cachebench_agent.conversation import Message, Request, ToolSpec, provider_tool
from cachebench_agent.wire.bodies import once_per_item
from cachebench_agent.wire.content import MARKERS, Json, objects, string, without

_OUTSIDE_THE_HISTORY = object()


class StreamedReply(ABC):
    """Puts a reply together from the events of its stream."""

    @abstractmethod
    def add(self, event: Json) -> None: ...

    @abstractmethod
    def whole(self) -> Json:
        """Return what has arrived, in the shape of a reply that was not streamed."""


class Api(ABC):
    """One API's codec. Reading a malformed body raises, and the doors then send it on as it is."""

    name: ClassVar[str]
    path: ClassVar[str]
    """How the path of a request ends."""
    history_field: ClassVar[str] = "messages"
    text_type: ClassVar[str] = "text"
    """The type of a text part in a request."""
    last_events: ClassVar[tuple[str, ...]] = ()
    """The types of event after which a client stops reading a stream."""
    streamed_reply: ClassVar[type[StreamedReply]]

    def read(self, body: Json) -> Request:
        instructions = self.instructions(body)
        opening = [Message("system", instructions, original=_OUTSIDE_THE_HISTORY)] if instructions else []
        tools = tuple(spec for tool in self.tools(body) for spec in _tool_specs(tool))
        return Request(tools, (*opening, *self.read_history(body)), string(body.get("model")) or None)

    def write(self, body: Json, read: Sequence[Message], sent: Sequence[Message]) -> Json:
        """Return a body that holds `sent` in place of the messages `read` from it. `body` is left as it is."""
        as_read = {id(message.original): message for message in read}
        items = []
        for message in sent:
            if message.original is None:
                items += self.new_items(message)
            elif message.original is _OUTSIDE_THE_HISTORY:
                continue
            elif _content(message) == _content(as_read[id(message.original)]):
                items.append(message.original)
            elif message.role == "tool" or any(_content(message)):
                items.append(self.edited_item(message))
        return body | {self.history_field: self.joined(items)}

    def instructions(self, body: Json) -> str:
        """Return the instructions that stand outside the history."""
        return ""

    def tools(self, body: Json) -> list[Json]:
        return objects(body.get("tools"))

    def stored_history(self, body: Json) -> str | None:
        """Return the id of earlier messages that the server holds, and that the request therefore lacks."""
        return None

    def joined(self, items: list[Any]) -> list[Json]:
        """Return the history's field, given an item for each message."""
        return items

    @abstractmethod
    def read_history(self, body: Json) -> list[Message]: ...

    @abstractmethod
    def read_reply(self, reply: Json) -> list[Message]: ...

    @abstractmethod
    def new_items(self, message: Message) -> list[Any]:
        """Write a message that the client never sent."""

    @abstractmethod
    def edited_item(self, message: Message) -> Any:
        """Return a copy of the message's original, with its clipped text and arguments and its fewer attachments."""


def _content(message: Message) -> tuple[object, ...]:
    return message.text, message.calls, message.attachments


@once_per_item
def _tool_specs(tool: Json) -> list[ToolSpec]:
    if tool.get("type") == "namespace":
        return [spec for inner in objects(tool.get("tools")) for spec in _tool_specs(inner)]
    spec = tool.get("function") or tool.get("custom") or tool
    if "parameters" not in spec and "input_schema" not in spec:
        return [provider_tool(without(spec, *MARKERS))]
    schema = dict(spec.get("parameters") or spec.get("input_schema") or {})
    return [ToolSpec(string(spec.get("name") or spec.get("type")), string(spec.get("description")), schema)]
