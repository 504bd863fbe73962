"""The chat client that the agent is given. It plays scripted replies, and sends the rest through the meter."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from agent_framework import (
    ChatMiddlewareLayer,
    ChatResponse,
    FinishReason,
    FunctionInvocationConfiguration,
    FunctionInvocationLayer,
    Message,
)

from cachebench.buffered_client import BufferedClient
from cachebench.prompts.prompt import flatten
from cachebench.providers.routes import SIM
from cachebench.simulator.client import SCRIPTED_OUTPUT_TOKENS, SCRIPTED_REPLY
from cachebench.trial.ledger import Ledger
from cachebench.trial.messages import as_message
from cachebench.trial.meter import Meter, ModelRequest
from cachebench.trial.script import ScriptedTurnMiddleware
from cachebench.workloads.model import Step, Workload

# Enough for a record, a lookup and their retries. The framework's 40 would let a looping model run up a bill.
_CALLS_PER_TURN = 8


@dataclass
class TrialContext:
    """What an agent's client works with. It outlives the agent, which a restart rebuilds.

    `record_writer` is a real model that writes the records of a conversation that is otherwise played back.
    """

    workload: Workload
    meter: Meter
    script: ScriptedTurnMiddleware
    ledger: Ledger
    record_writer: Callable[[], Meter] | None = None


class _BelowMiddleware(BufferedClient):
    """Only here is the history sure to be loaded, and not yet compacted."""

    _context: TrialContext

    def get_response(self, messages: Sequence[Message], **others: Any) -> Any:
        return super().get_response(self._context.script.as_recorded(messages), **others)


class AgentClient(FunctionInvocationLayer[Any], ChatMiddlewareLayer[Any], _BelowMiddleware):  # type: ignore[misc]
    def __init__(self, context: TrialContext, asking_for_record: Callable[[], bool]) -> None:
        longest_script = max(len(turn.script) for turn in context.workload.turns)
        limits = FunctionInvocationConfiguration(max_iterations=_CALLS_PER_TURN + 3 * longest_script)
        super().__init__(function_invocation_configuration=limits)
        self._context = context
        self._was_compacted = False
        self._asking_for_record = asking_for_record

    async def respond(self, messages: Sequence[Message], options: Mapping[str, Any], stream: bool) -> ChatResponse:
        script, for_recall = self._context.script, self._asking_for_record()
        request = ModelRequest("agent", messages, script.for_the_wire(options, for_recall=for_recall), stream)
        if for_recall:
            # The library has its own answer to a rejected pin.
            response = await self._recall(replace(request, role="recall", keep=["tool_choice", "tools"]))
        elif step := script.next_step():
            response = await self.play(step, request)
        else:
            response = await self._send(request)
        for message in response.messages:
            _fix_call_ids(message, place=f"{self._context.ledger.turn}/{len(messages)}")
        for reply in () if for_recall else flatten(response.messages):
            script.live_turn.arrive(reply)
        return response

    async def _send(self, request: ModelRequest) -> ChatResponse:
        response = await self._context.meter.call(request)
        script, sent = self._context.script, self._context.ledger.last_diff
        if lost := script.live_turn.check(sent.prompt.messages, script.instructions):
            calls = self._context.ledger.calls
            calls[-1] = replace(calls[-1], live_turn_lost=lost)
        self._was_compacted |= sent.changed_at is not None and not sent.recorded_change
        return response

    async def _recall(self, request: ModelRequest) -> ChatResponse:
        if self._context.record_writer is not None:
            # Paid for, but kept out of the conversation's cost: the simulator bills the same call in its place.
            written = await self._context.record_writer().call(replace(request, role="summarizer", overhead=True))
            replies = flatten(written.messages)
            request = replace(request, options={**request.options, SCRIPTED_REPLY: replies[-1] if replies else None})
        return await self._send(request)

    async def play(self, step: Step, request: ModelRequest) -> ChatResponse:
        context, usage = self._context, None
        if step.billing != "none":
            is_played = step.billing == "script" and context.meter.connection.target.provider == SIM
            played = {SCRIPTED_REPLY: step.reply, SCRIPTED_OUTPUT_TOKENS: step.output_tokens, "max_tokens": None}
            ignored = {"max_tokens": context.workload.discarded_reply_tokens}
            options = {**request.options, **(played if is_played else ignored)}
            usage = (
                await self._send(replace(request, options=options, discarded=not is_played, step=step))
            ).usage_details
            sent = context.ledger.last_diff
            context.script.needs.check(step, sent.prompt.messages, sent.held, was_compacted=self._was_compacted)
            self._was_compacted = False
        elif step.reply.text or step.reply.calls:
            # The reply stands for a call that was made, and that read what was waiting.
            context.script.live_turn.mark_read()
        reply = [as_message(step.reply)] if step.reply.text or step.reply.calls else []
        finish_reason = FinishReason("tool_calls" if step.reply.calls else "stop")
        return ChatResponse(messages=reply, finish_reason=finish_reason, usage_details=usage)


def _fix_call_ids(reply: Message, place: str) -> None:
    """Strategies count a tool call's id as text, so a random one would change the measurement."""
    for index, content in enumerate(reply.contents):
        if content.type == "function_call":
            content.id = f"af-call-{uuid.uuid5(uuid.NAMESPACE_OID, f'{place}/{index}/{content.call_id}').hex}"
