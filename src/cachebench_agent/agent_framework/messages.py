"""Translate between the framework's messages and ours."""

import copy
import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from agent_framework import GROUP_ANNOTATION_KEY, Content
from agent_framework import Message as FrameworkMessage

from cachebench_agent.conversation import Attachment, Message, ToolCall, arguments_text
from cachebench_agent.digest.providers import SIGNED_THINKING

ATTRIBUTION_KEY = "_attribution"

_MEDIA = frozenset({"data", "uri", "hosted_file"})
# The framework keeps these for itself, and no model sees them.
_BOOKKEEPING = frozenset({"usage", "function_approval_request", "function_approval_response"})


class _Origin(NamedTuple):
    """Where one of our messages came from. Each tool result is ours on its own, and a run of other contents."""

    place: int
    message: FrameworkMessage
    contents: Sequence[Content]


def provider_of(message: FrameworkMessage) -> str | None:
    """Return the id of the history or context provider that loaded the message, or None for a run's own."""
    attribution = message.additional_properties.get(ATTRIBUTION_KEY)
    return attribution.get("source_id") if attribution else None


def read_messages(messages: Sequence[FrameworkMessage]) -> tuple[Message, ...]:
    """A message is transient if it comes from a context provider that is not the history."""
    history = _history_providers(messages)
    read: list[Message] = []
    for index, message in enumerate(messages):
        transient = provider_of(message) not in history and message.role not in ("system", "developer")
        run: list[Content] = []
        for content in message.contents:
            if content.type != "function_result":
                run.append(content)
                continue
            if run:
                read.append(_said(_Origin(index, message, run), transient))
                run = []
            read.append(_result(_Origin(index, message, (content,)), transient))
        if run or not message.contents:
            read.append(_said(_Origin(index, message, run), transient))
    return tuple(read)


def write_messages(prompt: Sequence[Message], read: Sequence[Message]) -> list[FrameworkMessage]:
    """Return the framework's form of a prompt that was made from the messages `read`. Originals are not changed."""
    unchanged = set(map(id, read))
    written = []
    for _, group in groupby(prompt, lambda message: message.original.place if message.original else object()):
        parts = list(group)
        if parts[0].original is None:
            written.append(_new(parts[0]))
            continue
        original = parts[0].original.message
        is_whole = sum(len(part.original.contents) for part in parts) == len(original.contents)
        if is_whole and unchanged.issuperset(map(id, parts)):
            written.append(original)
            continue
        changed = copy.copy(original)
        changed.contents = [
            content
            for part in parts
            for content in (part.original.contents if id(part) in unchanged else _edited(part))
        ]
        # The framework's annotations describe the original, so the copy goes without them.
        changed.additional_properties = dict(original.additional_properties)
        changed.additional_properties.pop(GROUP_ANNOTATION_KEY, None)
        written.append(changed)
    return written


def _history_providers(messages: Sequence[FrameworkMessage]) -> set[str | None]:
    """A message names only its provider's class. If none is named for history, those that load replies are taken."""
    loaded = [(message, message.additional_properties.get(ATTRIBUTION_KEY) or {}) for message in messages]
    named = {source.get("source_id") for _, source in loaded if "History" in source.get("source_type", "")}
    return {None} | (named or {source.get("source_id") for message, source in loaded if message.role == "assistant"})


def _result(source: _Origin, transient: bool) -> Message:
    """Clients send a result's items when there are any, and its `result` only otherwise."""
    (result,) = source.contents
    items = result.items or ()
    text = _text(items) if items else "" if result.result is None else str(result.result)
    media = tuple(_attachments(item for item in items if item.type in _MEDIA)) if items else ()
    return Message("tool", text, (), result.call_id or "", result.exception is not None, media, transient, source)


def _said(source: _Origin, transient: bool) -> Message:
    calls, others = [], []
    for content in source.contents:
        if content.type == "function_call":
            calls.append(ToolCall(content.call_id or "", content.name or "", arguments_text(content.arguments)))
        elif content.type != "text" and content.type not in _BOOKKEEPING:
            others.append(content)
    attachments = tuple(_attachments(others)) if others else ()
    role, text = str(source.message.role), _text(source.contents)
    return Message(role, text, tuple(calls), attachments=attachments, transient=transient, original=source)


def _text(contents: Iterable[Content]) -> str:
    return "\n".join([content.text or "" for content in contents if content.type == "text"])


def _attachments(contents: Iterable[Content]) -> Iterator[Attachment]:
    for content in contents:
        if content.type == "text_reasoning":
            # OpenAI's reasoning has an id of this form, and must stay with its call. Bedrock's client makes up others.
            is_signed = bool(content.protected_data) and not (content.id or "").startswith("rs_")
            yield Attachment("thinking", SIGNED_THINKING if is_signed else "", content.text or "")
        elif content.type in _MEDIA:
            yield Attachment("media", content.media_type or "", content.uri or content.file_id or "")
        else:
            yield Attachment("other", content.type, json.dumps(content.to_dict(), ensure_ascii=False, default=str))


def _edited(message: Message) -> list[Content]:
    """Return the original contents with the message's text and arguments, and without thinking that it has lost."""
    contents = message.original.contents
    if message.role == "tool" and contents[0].type == "function_result":
        result = copy.copy(contents[0])
        result.result = message.text
        result.items = [Content.from_text(message.text), *(item for item in result.items or () if item.type != "text")]
        return [result]
    keeps_thinking = any(attachment.kind == "thinking" for attachment in message.attachments)
    new_texts = None if message.text == _text(contents) else [Content.from_text(message.text)]
    calls, edited = iter(message.calls), []
    for content in contents:
        if content.type == "text" and new_texts is not None:
            edited += new_texts
            new_texts = []
        elif content.type == "function_call" and (new := next(calls).arguments) != arguments_text(content.arguments):
            edited.append(call := copy.copy(content))
            # Gemini's client would send the raw part, with the whole arguments, in place of these.
            call.arguments, call.raw_representation = new, None
        elif keeps_thinking or content.type != "text_reasoning":
            edited.append(content)
    return edited


def _new(message: Message) -> FrameworkMessage:
    if message.role == "tool":
        contents = [Content.from_function_result(message.answers_call, result=message.text)]
    else:
        contents = [Content.from_text(message.text)] if message.text else []
        contents += [Content.from_function_call(call.id, call.name, arguments=call.arguments) for call in message.calls]
    return FrameworkMessage(message.role, contents, message_id="digest-notes" if message.role == "tool" else None)
