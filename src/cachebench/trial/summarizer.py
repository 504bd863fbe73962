"""The chat client that strategies summarise with. It goes through the meter."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from agent_framework import ChatResponse, Message

from cachebench.buffered_client import BufferedClient
from cachebench.trial.meter import Meter, ModelRequest


class SummarizerClient(BufferedClient):
    """`meter` is called on first use, since most strategies never summarise."""

    def __init__(self, meter: Callable[[], Meter], temperature: float | None, max_tokens: int) -> None:
        super().__init__()
        self._meter = meter
        self._defaults = {"temperature": temperature, "max_tokens": max_tokens}

    async def respond(self, messages: Sequence[Message], options: Mapping[str, Any], stream: bool) -> ChatResponse:
        request = ModelRequest("summarizer", messages, {**self._defaults, **options}, stream, keep=list(options))
        return await self._meter().call(request)
