"""One reading of an answer, whatever the route and whether or not it was streamed."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from agent_framework import ChatResponse, Content, FinishReason, Message, ResponseInvalidatedException

from cachebench.providers.chat_messages import contents_of, keep_extra_fields, message_in
from cachebench.providers.endings import Ending, ending_of
from cachebench.providers.faults import Fault, fault_in, redact
from cachebench.providers.response_recorder import HttpExchange

_SURROGATE = re.compile("[\ud800-\udfff]")
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


@dataclass(frozen=True)
class ModelAnswer:
    response: ChatResponse
    ending: Ending


def read_answer(exchange: HttpExchange, response: ChatResponse | None, error: Exception | None) -> ModelAnswer | Fault:
    """Judge by the wire. `response` and `error` are what the framework's client made of it."""
    if fault := fault_in(exchange):
        return fault
    ending, message = ending_of(exchange), message_in(exchange)
    if ending == "overflow":
        return Fault("overflow", "the answer stopped because the context window was full")
    if ending is None and exchange.stopped_short:
        return Fault("failed", "the stream stopped before its finish reason")
    if message is not None:
        if response is None or not any(map(_has_text_or_call, response.messages)):
            # The answer is paid for, so a usage object or a date that the client trips over must not lose it.
            response = ChatResponse(messages=[Message("assistant", contents_of(message))])
        keep_extra_fields(response, message)
    elif isinstance(error, ResponseInvalidatedException) and ending is not None:
        # Claude's tool call did not finish, so the client has thrown the whole answer away.
        response, ending = ChatResponse(messages=[]), "other" if ending == "finished" else ending
    if response is None:
        return Fault("failed", redact(f"the response could not be read: {error}"))
    if ending is None and not response.messages:
        return Fault("failed", "the response held no reply")
    if ending == "cut":
        response.finish_reason = FinishReason("length")
    for reply in response.messages:
        for content in reply.contents:
            _replace_lone_surrogates(content)
    return ModelAnswer(response, ending or "finished")


def _has_text_or_call(message: Message) -> bool:
    return any(content.type in ("text", "function_call") for content in message.contents)


def _replace_lone_surrogates(content: Content) -> None:
    """Half of a character cannot be encoded, so it would fail the next request and the record."""
    content.text = _encodable(content.text)
    content.additional_properties = _encodable(content.additional_properties)
    content.arguments = _encodable(content.arguments)
    if isinstance(content.arguments, str) and _ESCAPED_SURROGATE.search(content.arguments):
        with suppress(ValueError):
            if (mended := _encodable(parsed := json.loads(content.arguments))) != parsed:
                content.arguments = json.dumps(mended)


def _encodable(value: Any) -> Any:
    if isinstance(value, str) and _SURROGATE.search(value):
        # This also joins the halves of a character that a stream sent apart.
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {_encodable(name): _encodable(item) for name, item in value.items()}
    return list(map(_encodable, value)) if isinstance(value, list) else value
