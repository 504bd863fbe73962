"""OpenAI's Responses API. Each item is a message, so one reply may be several: reasoning, text, and each call."""

from cachebench_agent.conversation import Attachment, Message, ToolCall, arguments_text
from cachebench_agent.digest.providers import SIGNED_THINKING
from cachebench_agent.wire.api import Api, StreamedReply
from cachebench_agent.wire.bodies import once_per_item
from cachebench_agent.wire.chat import is_claudes
from cachebench_agent.wire.content import Json, edited_content, objects, opaque, read_content, string, without

_ADDED_TOOLS = "additional_tools"
# Codex sends the project's instructions and its working folder as if the user had written them.
_CODEX_CONTEXT = ("# AGENTS.md instructions", "<user_instructions>", "<environment_context>")
# These stay in force for the rest of the conversation, as instructions do.
_SETTINGS = (_ADDED_TOOLS, "configuration_update", "mcp_list_tools")
_FROM_THE_CLIENT = ("compaction_trigger", "agent_message")
_QUOTED_CHARACTERS = 200
_ARGUMENT_FIELDS = {"function_call": "arguments", "custom_tool_call": "input"}


class _StreamedResponse(StreamedReply):
    def __init__(self) -> None:
        self._output: list[Json] = []

    def add(self, event: Json) -> None:
        # Some servers repeat the items in their last event, and some give them only there.
        if event.get("type") == "response.output_item.done":
            self._output.append(event["item"])
        elif event.get("type") in Responses.last_events:
            self._output = objects(event["response"].get("output")) or self._output

    def whole(self) -> Json:
        return {"output": self._output}


class Responses(Api):
    name = "responses"
    path = "/responses"
    history_field = "input"
    text_type = "input_text"
    last_events = ("response.completed", "response.incomplete", "response.failed")
    streamed_reply = _StreamedResponse

    def instructions(self, body: Json) -> str:
        return string(body.get("instructions"))

    def tools(self, body: Json) -> list[Json]:
        added = (item for item in _items(body) if item.get("type") == _ADDED_TOOLS)
        return [tool for holder in (body, *added) for tool in objects(holder.get("tools"))]

    def stored_history(self, body: Json) -> str | None:
        conversation = body.get("conversation")
        named = conversation.get("id") if isinstance(conversation, dict) else conversation
        return string(body.get("previous_response_id") or named) or None

    def read_history(self, body: Json) -> list[Message]:
        return [_read(item) for item in _items(body)]

    def read_reply(self, reply: Json) -> list[Message]:
        return [_read(item) for item in objects(reply.get("output"))]

    def new_items(self, message: Message) -> list[Json]:
        if message.role == "tool":
            return [{"type": "function_call_output", "call_id": message.answers_call, "output": message.text}]
        said = [{"type": "message", "role": message.role, "content": message.text}] if message.text else []
        return said + [
            {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
            for call in message.calls
        ]

    def edited_item(self, message: Message) -> Json:
        item: Json = message.original
        if field := _ARGUMENT_FIELDS.get(_type(item)):
            return item | {field: message.calls[0].arguments}
        if _type(item) == "message":
            text_type = "output_text" if item["role"] == "assistant" else self.text_type
            return item | {"content": edited_content(item.get("content"), message, text_type)}
        if message.role == "tool" and _has_plain_output(item):
            return item | {"output": edited_content(item["output"], message, self.text_type) or ""}
        if _is_shell_output(item):
            return item | {"output": [item["output"][-1] | {"stdout": message.text, "stderr": ""}]}
        return item


def _items(body: Json) -> list[Json]:
    given = body.get("input")
    return [{"role": "user", "content": given}] if isinstance(given, str) else objects(given)


def _type(item: Json) -> str:
    return string(item.get("type")) or ("message" if "role" in item else "item_reference")


def _has_plain_output(item: Json) -> bool:
    """Whether a result is text or content parts. A shell's or a screenshot's is neither."""
    output = item.get("output")
    return isinstance(output, str) or (isinstance(output, list) and all("type" in part for part in objects(output)))


@once_per_item
def _read(item: Json) -> Message:
    kind = _type(item)
    if kind == "message":
        text, attachments = read_content(item.get("content"))
        role = "developer" if item["role"] == "user" and text.startswith(_CODEX_CONTEXT) else string(item["role"])
        return Message(role, text, attachments=attachments, original=item)
    if kind == "reasoning":
        label = SIGNED_THINKING if is_claudes(item) else "openai"
        words = "\n".join(string(part.get("text")) for part in objects(item.get("summary") or item.get("content")))
        return Message("assistant", "", attachments=(Attachment("thinking", label, words),), original=item)
    if kind.endswith(("call_output", "_approval_response")) or (kind.endswith("_output") and item.get("call_id")):
        return _read_result(item)
    if item.get("call_id") or kind == "mcp_approval_request":
        return _read_call(item, kind)
    if kind in _SETTINGS:
        # Added tools are among the request's tools, and would otherwise be counted twice.
        names = {"tools": [tool.get("name") for tool in objects(item.get("tools"))]} if kind == _ADDED_TOOLS else {}
        return Message("developer", "", attachments=(opaque(item | names),), original=item)
    role = string(item.get("role")) or ("user" if kind in _FROM_THE_CLIENT else "assistant")
    return Message(role, "", attachments=(opaque(item | {"type": kind}),), original=item)


def _read_call(item: Json, kind: str) -> Message:
    if kind == "custom_tool_call":
        arguments = string(item.get("input"))
    else:
        arguments = arguments_text(item.get("arguments", without(item, "type", "id", "call_id", "status", "name")))
    attachments: tuple[Attachment, ...] = ()
    if kind not in _ARGUMENT_FIELDS and len(arguments) > _QUOTED_CHARACTERS:
        # A built-in tool's call has a shape of its own, which clipping could make invalid. As an attachment it is
        # counted whole, and then sent whole or not at all.
        arguments, attachments = arguments_text({"start": arguments[:_QUOTED_CHARACTERS]}), (opaque(item),)
    name = string(item.get("name")) or kind.removesuffix("_call")
    call = ToolCall(string(item.get("call_id") or item.get("id")), name, arguments)
    return Message("assistant", "", (call,), attachments=attachments, original=item)


def _is_shell_output(item: Json) -> bool:
    return item.get("type") == "shell_call_output" and bool(objects(item.get("output")))


def _read_result(item: Json) -> Message:
    """Only what `edited_item` can write back is given as text, since Digest counts on its clipping of that."""
    output, failed = item.get("output"), item.get("status") == "failed"
    if _has_plain_output(item):
        text, attachments = read_content(output)
    elif _is_shell_output(item):
        printed = (string(command.get(name)) for command in objects(output) for name in ("stdout", "stderr"))
        text, attachments = "\n".join(filter(None, printed)), ()
        failed |= any((command.get("outcome") or {}).get("exit_code", 1) for command in objects(output))
    else:
        screenshot = read_content([output])[1] if isinstance(output, dict) else ()
        text, attachments = "", screenshot or (opaque(item),)
    answers = string(item.get("call_id") or item.get("approval_request_id") or item.get("id"))
    return Message("tool", text, answers_call=answers, failed=failed, attachments=attachments, original=item)
