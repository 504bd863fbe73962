"""The one way out to a provider: salt the request, send it, resend it, and book every attempt.

The meter sits below compaction, so it sees exactly what is sent, and a resend repeats the same
bytes without running the strategy again.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from agent_framework import ChatResponse, Message
from agent_framework.exceptions import ChatClientException

from cachebench.errors import CachebenchError, SeedFailed, TransientFailure
from cachebench.prompt import Prompt, PromptMessage, flatten, unpaired_calls
from cachebench.providers.connection import Attempt, Connection
from cachebench.providers.faults import Fault
from cachebench.providers.usage import Usage
from cachebench.records.schema import Call, Outcome, Role
from cachebench.trial.backoff import LONGEST_RETRY_AFTER, Backoff
from cachebench.trial.ledger import Ledger, Overflow
from cachebench.trial.salt import salted
from cachebench.trial.watch import Sighting

_OUTCOMES: dict[str, Outcome] = {
    "throttled": "throttled",
    "failed": "failed",
    "unreachable": "failed",
    "overflow": "overflow",
    "rejected": "rejected",
    "fatal": "rejected",
}


@dataclass(frozen=True)
class Order:
    """A call to make.

    `keep` names options that are the strategy's own, and so may not be dropped. An `overhead` call
    serves the measurement, not the conversation, and is booked with the probes.
    """

    role: Role
    messages: Sequence[Message]
    options: Mapping[str, Any]
    stream: bool = False
    keep: Sequence[str] = ()
    overhead: bool = False


class Meter:
    def __init__(self, connection: Connection, ledger: Ledger, *, salt: str, retry_scale: float) -> None:
        self.connection = connection
        self._ledger = ledger
        self._salt = salt
        self._retry_scale = retry_scale
        self._held_by_server: dict[str | None, tuple[PromptMessage, ...]] = {}

    async def call(self, order: Order) -> ChatResponse:
        self._ledger.check()
        try:
            return await self._call(order)
        except CachebenchError as error:
            raise self._ledger.end(error) from None

    async def _call(self, order: Order) -> ChatResponse:
        messages, options = salted(self._salt, order.messages, order.options)
        sighting = self._look(
            order.role, Prompt.of(messages, options, self._held_by_server.get(options.get("conversation_id"), ()))
        )
        backoff, wait = Backoff(self._retry_scale), 0.0
        while True:
            waited = await self._ledger.supervisor.wait(wait)
            start, attempt = self._ledger.now, None
            try:
                attempt = await self.connection.send(messages, options, stream=order.stream)
            finally:
                # Without an attempt, a strategy's time limit or an interrupt cancelled the request.
                self._book(order, sighting, attempt, start=start, waited=waited)
            if attempt.fault is None:
                return self._accept(order.role, sighting, attempt)
            wait = self._after_fault(order, options, attempt.fault, backoff)

    def _look(self, role: Role, prompt: Prompt) -> Sighting:
        if role != "summarizer" and unpaired_calls(prompt.messages):
            self._ledger.counters["unpaired_tool_calls"] += 1
        return self._ledger.watch.look(prompt, of_agent=role != "summarizer")

    def _accept(self, role: Role, sighting: Sighting, attempt: Attempt) -> ChatResponse:
        if attempt.response is None or not attempt.usage.input or attempt.usage.impossible:
            usage = attempt.usage.impossible or "no token usage"
            raise SeedFailed(f"{self.connection.target.name} reported {usage}, so its cost cannot be known")
        ledger = self._ledger
        ledger.supervisor.answered()
        ledger.watch.answered(sighting, continues_conversation=role != "summarizer" and ledger.phase != "probe")
        if role != "summarizer":
            ledger.last_sighting = sighting
        elif not flatten(attempt.response.messages) or not (sighting.prompt.tools or attempt.response.text.strip()):
            ledger.counters["summaries_refused"] += 1
        if held := attempt.response.conversation_id:
            said = (message for message in sighting.prompt.messages if message.role != "system")
            self._held_by_server[held] = (*said, *flatten(attempt.response.messages))
        return attempt.response

    def _after_fault(self, order: Order, options: Mapping[str, Any], fault: Fault, backoff: Backoff) -> float:
        """Return how long to wait before resending, or raise."""
        supervisor, name = self._ledger.supervisor, self.connection.target.name
        if fault.kind == "fatal":
            raise supervisor.stop(f"{name}: {fault.message}")
        if fault.kind == "rejected" and self.connection.drop_rejected_option(fault, options, keep=order.keep):
            return 0.0
        if fault.kind in ("rejected", "overflow"):
            raise self._refusal(order.role, fault)
        if (fault.retry_after or 0) > LONGEST_RETRY_AFTER:
            raise supervisor.stop(f"{name} asks for a wait of {fault.retry_after:,.0f} s ({fault.message})")
        wait = backoff.next_wait(fault)
        if wait is None and fault.kind == "unreachable":
            raise supervisor.stop(f"{name} cannot be reached ({fault.message})")
        if wait is None:
            supervisor.gave_up(self._ledger.trial, fault.message)
            raise TransientFailure(f"{name} kept failing ({fault.message})")
        if fault.kind == "throttled":
            supervisor.pause(wait)
        return wait

    def _refusal(self, role: Role, fault: Fault) -> Exception:
        if role == "agent":
            return (Overflow if fault.kind == "overflow" else SeedFailed)(fault.message)
        if role == "summarizer":
            self._ledger.counters["summaries_refused"] += 1
        # How a strategy copes with a refused summary or record is part of what is measured.
        return ChatClientException(fault.message)

    def _book(self, order: Order, sighting: Sighting, attempt: Attempt | None, *, start: float, waited: float) -> None:
        ledger = self._ledger
        usage, fault = (attempt.usage, attempt.fault) if attempt else (Usage(), None)
        ledger.add(
            Call(
                phase="probe" if order.overhead else ledger.phase,
                role=order.role,
                turn=ledger.turn,
                outcome=_OUTCOMES[fault.kind] if fault else "ok" if attempt else "cancelled",
                start=round(start, 3),
                latency=round(ledger.now - start, 3),
                waited=round(waited, 3),
                input=usage.input,
                cached=usage.cached,
                written=usage.written,
                output=usage.output,
                charged_usd=usage.charged_usd,
                prompt_tokens=sighting.tokens,
                reusable_tokens=sighting.reusable_tokens,
                unchanged_tokens=sighting.unchanged_tokens,
                carried_tokens=sighting.carried_tokens,
                removed_tokens=sighting.removed_tokens,
                messages=len(sighting.prompt.messages),
                changed_at=sighting.changed_at,
                changed=sighting.changed,
                facts_left=sighting.facts_left,
                cut=bool(attempt and attempt.response and attempt.response.finish_reason == "length"),
                upstream=attempt.upstream if attempt else None,
                error=fault.message if fault else None,
            )
        )
