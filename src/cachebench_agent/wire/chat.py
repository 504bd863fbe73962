"""OpenAI's Chat Completions, which Azure, OpenRouter, Gemini, Mistral, DeepSeek and local servers speak too."""

import json
from collections import defaultdict

from cachebench_agent.conversation import Attachment, Message, ToolCall, arguments_text
from cachebench_agent.digest.providers import SIGNED_THINKING
from cachebench_agent.wire.api import Api, StreamedReply
from cachebench_agent.wire.bodies import once_per_item
from cachebench_agent.wire.content import Json, edited_content, objects, read_content, string, without

# Compatible servers put the model's reasoning beside the content. The lists are OpenRouter's and LiteLLM's.
_REASONING_TEXTS = ("reasoning_content", "reasoning")
_REASONING_LISTS = ("reasoning_details", "thinking_blocks")


class _StreamedChat(StreamedReply):
    def __init__(self) -> None:
        self._texts: defaultdict[str, list[str]] = defaultdict(list)
        self._calls: list[tuple[str, str, list[str]]] = []
        self._arguments_at: dict[object, list[str]] = {}

    def add(self, event: Json) -> None:
        first = (choice for choice in objects(event.get("choices")) if not choice.get("index"))
        delta = next(first, {}).get("delta") or {}
        for name in ("content", *_REASONING_TEXTS):
            if delta.get(name):
                self._texts[name].append(read_content(delta[name])[0])
        for call in objects(delta.get("tool_calls")):
            function = call.get("function") or call.get("custom") or {}
            # Gemini gives each call the same index, or none, so a new id also starts a call.
            is_new = call.get("id") and all(call["id"] != known for known, _, _ in self._calls)
            if is_new or call.get("index") not in self._arguments_at:
                self._calls.append((string(call.get("id")), string(function.get("name")), []))
                self._arguments_at[call.get("index")] = self._calls[-1][2]
            self._arguments_at[call.get("index")].append(string(function.get("arguments") or function.get("input")))

    def whole(self) -> Json:
        calls = [{"id": id, "function": {"name": name, "arguments": "".join(parts)}} for id, name, parts in self._calls]
        texts = {name: "".join(parts) for name, parts in self._texts.items()}
        return {"choices": [{"message": {"role": "assistant", **texts, "tool_calls": calls}}]}


class ChatCompletions(Api):
    name = "chat"
    path = "/chat/completions"
    streamed_reply = _StreamedChat

    def tools(self, body: Json) -> list[Json]:
        return objects(body.get("tools") or body.get("functions"))

    def read_history(self, body: Json) -> list[Message]:
        return [_read(message) for message in objects(body["messages"])]

    def read_reply(self, reply: Json) -> list[Message]:
        return [_read({"role": "assistant"} | choice["message"]) for choice in objects(reply.get("choices"))[:1]]

    def new_items(self, message: Message) -> list[Json]:
        item: Json = {"role": message.role, "content": message.text or (None if message.calls else "")}
        if message.role == "tool":
            item["tool_call_id"] = message.answers_call
        if message.calls:
            item["tool_calls"] = [
                {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
                for call in message.calls
            ]
        return [item]

    def edited_item(self, message: Message) -> Json:
        item: Json = dict(message.original)
        if _reasoning(item) not in message.attachments:
            item = without(item, *_REASONING_TEXTS, *_REASONING_LISTS)
        if item.get("content") or message.text:
            item["content"] = edited_content(item.get("content"), message) or (None if message.calls else "")
        if item.get("tool_calls"):
            item["tool_calls"] = [_edited_call(*pair) for pair in zip(item["tool_calls"], message.calls, strict=True)]
        elif item.get("function_call"):
            item["function_call"] = item["function_call"] | {"arguments": message.calls[0].arguments}
        return item


@once_per_item
def _read(item: Json) -> Message:
    text, attachments = read_content(item.get("content"))
    role = string(item["role"])
    if role in ("tool", "function"):
        answers = string(item.get("tool_call_id") or item.get("name"))
        return Message("tool", text, answers_call=answers, attachments=attachments, original=item)
    calls = tuple(map(_read_call, objects(item.get("tool_calls"))))
    if not calls and (function := item.get("function_call")):
        # In this older form a result names its function, and a call has no id.
        calls = (_read_call({"id": function["name"], "function": function}),)
    if role == "assistant" and (reasoning := _reasoning(item)):
        attachments = (reasoning, *attachments)
    return Message(role, text, calls, attachments=attachments, original=item)


def _read_call(call: Json) -> ToolCall:
    if custom := call.get("custom"):
        return ToolCall(string(call.get("id")), string(custom.get("name")), string(custom.get("input")))
    function = call["function"]
    return ToolCall(string(call.get("id")), string(function.get("name")), arguments_text(function.get("arguments")))


def _edited_call(call: Json, edited: ToolCall) -> Json:
    if _read_call(call) == edited:
        return call
    if call.get("custom"):
        return call | {"custom": call["custom"] | {"input": edited.arguments}}
    return call | {"function": call["function"] | {"arguments": edited.arguments}}


def _reasoning(item: Json) -> Attachment | None:
    words = next((item[name] for name in _REASONING_TEXTS if isinstance(item.get(name), str) and item[name]), "")
    details = [detail for name in _REASONING_LISTS for detail in objects(item.get(name))]
    if not words and not details:
        return None
    label = SIGNED_THINKING if any(map(is_claudes, details)) else "reasoning"
    return Attachment("thinking", label, words or json.dumps(details, ensure_ascii=False))


def is_claudes(reasoning: Json) -> bool:
    """Whether a gateway's piece of reasoning is Claude's. One that names no format is known by its signature."""
    if named := reasoning.get("format"):
        return "anthropic" in str(named)
    return bool(reasoning.get("signature")) or reasoning.get("type") == "redacted_thinking"
