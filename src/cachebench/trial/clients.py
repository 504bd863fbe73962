"""The chat clients that the agent and the strategies are given. Both go through the meter."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from agent_framework import (
    ChatMiddlewareLayer,
    ChatResponse,
    FunctionInvocationConfiguration,
    FunctionInvocationLayer,
    Message,
)

from cachebench.buffered_client import BufferedClient
from cachebench.trial.director import Director
from cachebench.trial.meter import Meter, Order

_SUMMARY_MAX_TOKENS = 1024
# Enough for a record, a lookup and their retries. The framework's 40 would let a looping model run up a bill.
_CALLS_PER_TURN = 8


class AgentClient(FunctionInvocationLayer[Any], ChatMiddlewareLayer[Any], BufferedClient):
    def __init__(self, meter: Meter, director: Director, asking_for_record: Callable[[], bool]) -> None:
        super().__init__(
            function_invocation_configuration=FunctionInvocationConfiguration(max_iterations=_CALLS_PER_TURN)
        )
        self._meter = meter
        self._director = director
        self._asking_for_record = asking_for_record

    async def respond(self, messages: Sequence[Message], options: Mapping[str, Any], stream: bool) -> ChatResponse:
        response = await self._reply(messages, options, stream)
        for message in response.messages:
            # Left unnamed, a tool call is given the agent's name after its turn. Chat Completions sends
            # that name, so the prefix would break before every tool result, whatever the strategy.
            message.author_name = ""
            # A stream's id is the provider's, which need not be unique, and strategies count it as text.
            message.message_id = None
        return response

    async def _reply(self, messages: Sequence[Message], options: Mapping[str, Any], stream: bool) -> ChatResponse:
        for_recall = self._asking_for_record()
        sent = self._director.for_the_wire(options, for_recall=for_recall)
        if for_recall:
            # The library has its own answer to a rejected pin.
            return await self._meter.call(Order("recall", messages, sent, stream, keep=["tool_choice", "tools"]))
        return self._director.scripted_lookup() or await self._meter.call(Order("agent", messages, sent, stream))


class SummarizerClient(BufferedClient):
    """`meter` is called on first use, since most strategies never summarise."""

    def __init__(self, meter: Callable[[], Meter], temperature: float | None) -> None:
        super().__init__()
        self._meter = meter
        self._defaults = {"temperature": temperature, "max_tokens": _SUMMARY_MAX_TOKENS}

    async def respond(self, messages: Sequence[Message], options: Mapping[str, Any], stream: bool) -> ChatResponse:
        order = Order("summarizer", messages, {**self._defaults, **options}, stream, keep=list(options))
        return await self._meter().call(order)
