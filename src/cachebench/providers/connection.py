"""One request to a provider, and all that is known of how it went."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from agent_framework import ChatResponse, Message

from cachebench.prompts.prompt import flatten
from cachebench.prompts.tokens import get_tokenizer
from cachebench.providers.adjustments import Adjustments
from cachebench.providers.answers import ModelAnswer, read_answer
from cachebench.providers.clients import ClientConfig, build_client
from cachebench.providers.faults import Fault, fault_from
from cachebench.providers.response_recorder import HttpExchange
from cachebench.providers.routes import token_scale
from cachebench.simulator.client import WRITTEN_1H
from cachebench.simulator.server import IDENTITY_HEADER
from cachebench_agent.conversation import Usage
from cachebench_agent.wire.usage import stream_usage

NO_USAGE = Usage()


@dataclass(frozen=True)
class Attempt:
    """A request that ends in a fault may be billed all the same."""

    outcome: ModelAnswer | Fault
    usage: Usage = NO_USAGE
    upstream: str | None = None


class Connection:
    def __init__(self, config: ClientConfig) -> None:
        self.target = config.target
        self.settings = config.settings
        self._timeout = config.timeout
        self._client = build_client(config)
        self._adjustments = Adjustments(self.target, self._client)

    @property
    def dropped(self) -> list[str]:
        """The options that had to be dropped or changed."""
        return self._adjustments.dropped

    async def send(
        self, messages: Sequence[Message], options: Mapping[str, Any], *, stream: bool, keep: Sequence[str], tokens: int
    ) -> Attempt:
        """Send once. What goes wrong is returned, not raised. `tokens` is our own count of the prompt."""
        messages, options = self._adjustments.request(messages, options, keep)
        recorder = self._client.recorder
        recorder.last, response, error = None, None, None
        try:
            async with asyncio.timeout(self._timeout):
                response = await self._ask(messages, options, stream)
        except Exception as raised:
            error = raised
        if recorder.last is not None:
            attempt = self._read(recorder.last, response, error, tokens)
            if isinstance(attempt.outcome, ModelAnswer):
                self._adjustments.answered(attempt.outcome.response)
            return attempt
        if response is None:
            assert error is not None
            return Attempt(fault_from(error))
        return Attempt(
            ModelAnswer(response, "cut" if response.finish_reason == "length" else "finished"),
            _simulated_usage(response),
        )

    def adjust(self, fault: Fault, options: Mapping[str, Any], *, keep: Sequence[str]) -> bool:
        """Change what `fault` objects to, if it can be spared. Return whether a resend would differ."""
        return self._adjustments.adjust(fault.message, options, keep)

    def _read(
        self, exchange: HttpExchange, response: ChatResponse | None, error: Exception | None, tokens: int
    ) -> Attempt:
        if IDENTITY_HEADER in exchange.headers and not self.target.simulator:
            cause = "this endpoint is sim-server, but did not say so at the start; use its own address"
            return Attempt(Fault("fatal", cause))
        if exchange.is_foreign:
            variable = self.target.route.url_variable
            return Attempt(
                Fault("unreachable", f"it answered with {exchange.summary}, not as an API: check {variable}")
            )
        outcome = read_answer(exchange, response, error)
        usage = self._usage(exchange)
        if isinstance(outcome, ModelAnswer) and (usage.input is None or usage.output is None):
            usage = self._estimated(usage, outcome.response, tokens)
        # A gateway such as OpenRouter names the upstream that it used.
        upstreams = (payload.get("provider") for payload in exchange.payloads)
        return Attempt(outcome, usage, next((name for name in upstreams if isinstance(name, str)), None))

    def _usage(self, exchange: HttpExchange) -> Usage:
        """Read the usage from the wire: the clients drop fields, and add up a stream's running totals."""
        route = self.target.route
        usage = stream_usage(exchange.payloads, cache_apart=route.input_leaves_cache_out)
        charged = usage.charged_usd if route.reports_charges else None
        if not usage.input or usage.estimated:
            return Usage(output=usage.output or None, charged_usd=charged)
        for_an_hour = usage.written_1h
        if for_an_hour is None and self.settings.cache_lifetime == "1h" and self.target.has_cache_lifetime:
            for_an_hour = usage.written  # A gateway does not split writes by lifetime.
        return usage._replace(written_1h=for_an_hour or None, charged_usd=charged)

    def _estimated(self, usage: Usage, response: ChatResponse, tokens: int) -> Usage:
        """An answer is billed whether or not it says so, and must count as spent."""
        tokenizer = get_tokenizer(self.settings.tokenizer, token_scale(self.target, self.settings))
        output = sum(tokenizer.count_tokens(reply.rendered()) for reply in flatten(response.messages))
        return usage._replace(input=usage.input or tokens, output=usage.output or output, estimated=True)

    async def _ask(self, messages: Sequence[Message], options: Any, stream: bool) -> ChatResponse[Any]:
        if stream:
            return await self._client.chat.get_response(messages, options=options, stream=True).get_final_response()
        return await self._client.chat.get_response(messages, options=options)


def _simulated_usage(response: ChatResponse) -> Usage:
    """Read the usage of the simulator in this process, which has no wire."""
    details: Mapping[str, Any] = response.usage_details or {}
    return Usage(
        input=details.get("input_token_count"),
        cached=details.get("cache_read_input_token_count"),
        written=details.get("cache_creation_input_token_count"),
        written_1h=details.get(WRITTEN_1H),
        output=details.get("output_token_count"),
    )
