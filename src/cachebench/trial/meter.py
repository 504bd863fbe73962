"""The one way out to a provider: salt the request, send it, resend it, and log every attempt.

The meter sits below compaction, so it sees exactly what is sent, and a resend repeats the same
bytes without running the strategy again.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from agent_framework import ChatResponse
from agent_framework import Message as FrameworkMessage
from agent_framework.exceptions import ChatClientException

from cachebench.errors import CachebenchError, SeedFailed, TransientFailure
from cachebench.prompts.prompt import Prompt, flatten
from cachebench.providers.answers import ModelAnswer
from cachebench.providers.connection import NO_USAGE, Attempt, Connection
from cachebench.providers.endings import Ending
from cachebench.providers.faults import Fault
from cachebench.providers.routes import SIM
from cachebench.records.schema import Call, Outcome, Role, Unfinished
from cachebench.simulator.client import PROMPT, READ_BETWEEN
from cachebench.trial.backoff import LONGEST_RETRY_AFTER, Backoff
from cachebench.trial.ledger import Ledger, Overflow
from cachebench.trial.salt import salted, salted_prompt
from cachebench.trial.tracker import PromptDiff
from cachebench.workloads.model import Step
from cachebench_agent.conversation import Message

_OUTCOMES: dict[str, Outcome] = {
    "throttled": "throttled",
    "failed": "failed",
    "unreachable": "failed",
    "overflow": "overflow",
    "rejected": "rejected",
    "fatal": "rejected",
}
_UNFINISHED: dict[str | None, Unfinished] = {"filtered": "filtered", "refused": "refused", "other": "other"}


@dataclass(frozen=True)
class ModelRequest:
    """A call to make.

    `keep` names options that are the strategy's own, and so may not be dropped. An `overhead` call
    serves the measurement, not the conversation, and is counted with the probes. A `discarded` answer is
    never read, so it does not matter how it ends. `step` is the scripted step that it is for. A `prompt` stands in for
    the messages, instructions and tools, which only the simulator in this process allows.
    """

    role: Role
    messages: Sequence[FrameworkMessage]
    options: Mapping[str, Any]
    stream: bool = False
    keep: Sequence[str] = ()
    overhead: bool = False
    discarded: bool = False
    step: Step | None = None
    prompt: Prompt | None = None


class Meter:
    def __init__(self, connection: Connection, ledger: Ledger, *, salt: str, retry_scale: float, window: int) -> None:
        self.connection = connection
        self._ledger = ledger
        self._salt = salt
        self._retry_scale = retry_scale
        self._window = window
        self._largest_answered = 0
        self._held_by_server: dict[str | None, tuple[Message, ...]] = {}

    async def call(self, request: ModelRequest) -> ChatResponse:
        self._ledger.check()
        try:
            return await self._call(request)
        except CachebenchError as error:
            raise self._ledger.end(error) from None

    async def _call(self, request: ModelRequest) -> ChatResponse:
        messages, options = salted(self._salt, request.messages, request.options)
        if request.prompt:
            prompt = salted_prompt(self._salt, request.prompt)
        else:
            prompt = Prompt.of(messages, options, self._held_by_server.get(options.get("conversation_id"), ()))
        diff = self._compare(request.role, prompt)
        if self.connection.target.provider == SIM:
            options = {**options, PROMPT: diff.prompt}
            if request.step and (recorded := request.step.recorded_read):
                options[READ_BETWEEN] = recorded.bounds(diff.tokens, diff.reusable_tokens)
        backoff, wait = Backoff(self._retry_scale), 0.0
        while True:
            waited = await self._ledger.controller.wait(wait)
            start, attempt = self._ledger.now, None
            try:
                attempt = await self.connection.send(
                    messages, options, stream=request.stream, keep=request.keep, tokens=diff.tokens
                )
            finally:
                # Without an attempt, a strategy's time limit or an interrupt cancelled the request.
                self._log_call(request, diff, attempt, start=start, waited=waited)
            if isinstance(attempt.outcome, ModelAnswer):
                return self._accept(request.role, diff, attempt.outcome.response)
            fault = attempt.outcome
            if fault.kind == "rejected" and self.connection.adjust(fault, options, keep=request.keep):
                wait = 0.0
            elif fault.kind in ("rejected", "overflow"):
                raise self._refusal(request.role, fault, diff.tokens)
            else:
                wait = self._wait_after(fault, backoff)

    def _compare(self, role: Role, prompt: Prompt) -> PromptDiff:
        diff = self._ledger.tracker.compare(prompt, of_agent=role != "summarizer")
        if diff.has_unpaired_calls:
            self._ledger.counters["unpaired_tool_calls"] += 1
        return diff

    def _accept(self, role: Role, diff: PromptDiff, response: ChatResponse) -> ChatResponse:
        ledger = self._ledger
        self._largest_answered = max(self._largest_answered, diff.tokens)
        ledger.controller.answered()
        ledger.tracker.answered(diff, continues_conversation=role != "summarizer" and ledger.phase != "probe")
        if role != "summarizer":
            ledger.last_diff = diff
        elif not flatten(response.messages) or not (diff.prompt.tools or response.text.strip()):
            ledger.counters["summaries_refused"] += 1
        if held := response.conversation_id:
            said = (message for message in diff.prompt.messages if message.role != "system")
            self._held_by_server[held] = (*said, *flatten(response.messages))
        return response

    def _wait_after(self, fault: Fault, backoff: Backoff) -> float:
        """Return how long to wait before resending, or raise."""
        controller, name = self._ledger.controller, self.connection.target.name
        if fault.kind == "fatal":
            raise controller.stop(f"{name}: {fault.message}")
        if (fault.retry_after or 0) > LONGEST_RETRY_AFTER:
            raise controller.stop(f"{name} asks for a wait of {fault.retry_after:,.0f} s ({fault.message})")
        wait = backoff.next_wait(fault)
        if wait is None and fault.kind == "unreachable":
            raise controller.stop(f"{name} cannot be reached ({fault.message})")
        if wait is None:
            controller.gave_up(self._ledger.trial, fault.message)
            raise TransientFailure(f"{name} kept failing ({fault.message})")
        if fault.kind == "throttled":
            controller.pause(wait)
        return wait

    def _refusal(self, role: Role, fault: Fault, tokens: int) -> Exception:
        if role == "agent":
            # No list of wordings is complete. A prompt over the window that is refused for the first time overflowed.
            too_long = tokens > max(self._window, self._largest_answered)
            return (Overflow if fault.kind == "overflow" or too_long else SeedFailed)(fault.message)
        if role == "summarizer":
            self._ledger.counters["summaries_refused"] += 1
        # How a strategy copes with a refused summary or record is part of what is measured.
        # The library asks for its record in words once an error names `tool_choice`, in just that spelling.
        return ChatClientException(re.sub(r"(?i)tool.?choice", "tool_choice", fault.message))

    def _ending(self, request: ModelRequest, answer: ModelAnswer) -> Ending:
        if request.discarded:
            return "finished"
        is_probe = request.role == "agent" and self._ledger.phase == "probe"
        # Silence in answer to a question says nothing of what the model remembers.
        is_silent = is_probe and not any(
            reply.text.strip() or reply.calls for reply in flatten(answer.response.messages)
        )
        return "other" if is_silent and answer.ending == "finished" else answer.ending

    def _log_call(
        self, request: ModelRequest, diff: PromptDiff, attempt: Attempt | None, *, start: float, waited: float
    ) -> None:
        ledger = self._ledger
        usage, outcome = (attempt.usage, attempt.outcome) if attempt else (NO_USAGE, None)
        fault = outcome if isinstance(outcome, Fault) else None
        ending = self._ending(request, outcome) if isinstance(outcome, ModelAnswer) else None
        ledger.add(
            Call(
                phase="probe" if request.overhead else ledger.phase,
                role=request.role,
                turn=ledger.turn,
                outcome=_OUTCOMES[fault.kind] if fault else "ok" if attempt else "cancelled",
                start=round(start, 3),
                latency=round(ledger.now - start, 3),
                waited=round(waited, 3),
                input=usage.input,
                cached=usage.cached,
                written=usage.written,
                written_1h=usage.written_1h,
                output=usage.output,
                estimated=usage.estimated,
                charged_usd=usage.charged_usd,
                price_factor=request.step.price_factor if request.step else 1.0,
                prompt_tokens=diff.tokens,
                reusable_tokens=diff.reusable_tokens,
                unchanged_tokens=diff.unchanged_tokens,
                carried_tokens=diff.carried_tokens,
                removed_tokens=diff.removed_tokens,
                messages=len(diff.prompt.messages),
                changed_at=diff.changed_at,
                changed=diff.changed,
                recorded_change=diff.recorded_change,
                removed=diff.removed,
                added=diff.added,
                facts_left=diff.facts_left,
                cut=ending == "cut",
                unfinished=_UNFINISHED.get(ending),
                upstream=attempt.upstream if attempt else None,
                error=fault.message if fault else None,
            )
        )
