"""Recorder as the framework's middleware. It translates a call, and the log writer does the rest."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from agent_framework import GROUP_ANNOTATION_KEY, SUMMARY_OF_MESSAGE_IDS_KEY, ChatContext, ChatMiddleware, ChatResponse
from agent_framework import Message as FrameworkMessage

from cachebench_agent.agent_framework.calls import cache_markers, messages_sent, on_response, request_of, usage_of
from cachebench_agent.agent_framework.messages import read_messages
from cachebench_agent.agent_framework.stand_ins import originals
from cachebench_agent.conversation import Message
from cachebench_agent.recording.log import LoggedCall, LogWriter


class Recorder(ChatMiddleware):
    """Appends one line of JSON to `path` for each model call: what is new in its prompt, its reply, time and usage.

    Add it as `Agent(..., middleware=[Recorder("calls.jsonl")])`. Keys and passwords are masked, and `redact` can
    remove more from every text. A failure to record is logged once, and never reaches the agent.
    """

    def __init__(self, path: str | os.PathLike[str], *, redact: Callable[[str], str] | None = None) -> None:
        self._redact = redact
        self.path = Path(path)

    @property
    def path(self) -> Path:
        """The log. A program may set another between calls, such as one for each day."""
        return self._log.path

    @path.setter
    def path(self, path: Path) -> None:
        self._log = LogWriter(path, redact=self._redact)

    async def process(self, context: ChatContext, call_next: Callable[[], Awaitable[None]]) -> None:
        # Compaction runs inside `call_next` and may edit the messages, so they are read first.
        given, read = list(context.messages), None
        with self._log.never_failing():
            read = await asyncio.to_thread(_uncompacted, given)
        started = time.time()

        def write(response: ChatResponse[Any], seconds: float) -> None:
            with self._log.never_failing():
                self._log.write(_call(context, _prompt(context, given, read), response, started, seconds))

        async def record(response: ChatResponse[Any]) -> None:
            # Masking a large result takes long enough to hold up every other conversation on the event loop.
            with self._log.never_failing():
                await asyncio.to_thread(write, response, time.time() - started)

        await call_next()
        if isinstance(context.result, ChatResponse):
            await record(context.result)
        else:
            on_response(context, record)


def _uncompacted(messages: Sequence[FrameworkMessage]) -> tuple[Message, ...]:
    """Strategies leave the originals in the list, marked as excluded, and put their summaries beside them."""
    return read_messages([message for message in originals(messages) if not _is_summary(message)])


def _is_summary(message: FrameworkMessage) -> bool:
    return SUMMARY_OF_MESSAGE_IDS_KEY in (message.additional_properties.get(GROUP_ANNOTATION_KEY) or {})


def _prompt(context: ChatContext, given: list[FrameworkMessage], read: tuple[Message, ...] | None) -> Sequence[Message]:
    """Return the prompt as the host built it. Middleware below this one may have loaded history or added context."""
    after = _uncompacted(context.messages)
    if read is None:
        return after
    only_added = len(after) > len(read) and set(map(id, context.messages)).issuperset(map(id, given))
    has_more_replies = sum(one.role == "assistant" for one in after) > sum(one.role == "assistant" for one in read)
    return after if only_added or has_more_replies else read


def _call(
    context: ChatContext, prompt: Sequence[Message], response: ChatResponse[Any], started: float, seconds: float
) -> LoggedCall:
    options: Mapping[str, Any] = context.options or {}
    fixed_part = request_of(context, [])
    # Other clients may carry a marker where it cannot be seen from here, so only Anthropic's is known to have none.
    is_anthropic = getattr(context.client, "OTEL_PROVIDER_NAME", None) == "anthropic"
    service_url = getattr(context.client, "service_url", str)()
    return LoggedCall(
        request=replace(fixed_part, messages=(*fixed_part.messages, *prompt)),
        sent=(*fixed_part.messages, *read_messages(messages_sent(context))),
        reply=read_messages(response.messages),
        usage=usage_of(context, response),
        started=started,
        seconds=seconds,
        model=response.model,
        conversation=context.session.session_id if context.session else None,
        cache_requested=True if cache_markers(options) else False if is_anthropic else None,
        provider=urlsplit(str(service_url)).hostname,
        client="agent-framework",
        follows=options.get("conversation_id"),
        response_id=response.conversation_id,
    )
