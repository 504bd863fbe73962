"""One request to a provider, and all that is known of how it went."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from agent_framework import ChatResponse, Message

from cachebench.providers.clients import ClientConfig, build_client
from cachebench.providers.faults import Fault, fault_of
from cachebench.providers.usage import Usage, upstream_of, usage_of
from cachebench.simulator.server import IDENTITY_HEADER

# Options that a trial can do without, and the names that providers reject them by.
_OPTIONAL = {
    "temperature": r"temperature",
    "prompt_cache_key": r"prompt_cache_key",
    "tool_choice": r"tool.choice",
    "max_tokens": r"max_(completion_|output_)?tokens",
    "tools": r"not support (tools|tool use|function)",
}


@dataclass(frozen=True)
class Attempt:
    response: ChatResponse | None
    usage: Usage
    fault: Fault | None
    upstream: str | None


class Connection:
    def __init__(self, config: ClientConfig) -> None:
        self.target = config.target
        self.dropped: list[str] = []
        self._timeout = config.timeout
        self._client = build_client(config)

    async def send(self, messages: Sequence[Message], options: Mapping[str, Any], *, stream: bool) -> Attempt:
        """Send once. What goes wrong is returned, not raised."""
        tap = self._client.tap
        tap.last, response, error = None, None, None
        try:
            async with asyncio.timeout(self._timeout):
                response = await self._ask(messages, self._on_the_wire(options), stream)
        except Exception as raised:
            error = raised
        usage = usage_of(response, tap.last, self.target.route)
        fault = fault_of(tap.last, error)
        if fault is None and response is not None and stream and not (response.finish_reason and usage.input):
            fault = Fault("failed", "the stream stopped before its finish reason and usage")
        if fault is None and tap.last and not stream and any(one.get("choices") == [] for one in tap.last.payloads):
            fault = Fault("failed", "the response held no reply")
        if tap.last and IDENTITY_HEADER in tap.last.headers and not self.target.simulator:
            fault = Fault("fatal", "this endpoint is sim-server, but did not say so at the start; use its own address")
        return Attempt(response, usage, fault, upstream_of(tap.last))

    def drop_rejected_option(self, fault: Fault, options: Mapping[str, Any], *, keep: Sequence[str]) -> bool:
        """Stop sending the option that `fault` names, if there is one to spare."""
        sent = self._on_the_wire(options)
        for name, pattern in _OPTIONAL.items():
            if name in sent and name not in keep and re.search(pattern, fault.message, re.IGNORECASE):
                self.dropped.append(name)
                return True
        return False

    def _on_the_wire(self, options: Mapping[str, Any]) -> dict[str, Any]:
        merged = {**self._client.options, **options}
        if "tools" in self.dropped:
            merged.pop("tool_choice", None)
        return {name: value for name, value in merged.items() if value is not None and name not in self.dropped}

    async def _ask(self, messages: Sequence[Message], options: Any, stream: bool) -> ChatResponse[Any]:
        if stream:
            return await self._client.chat.get_response(messages, options=options, stream=True).get_final_response()
        return await self._client.chat.get_response(messages, options=options)
