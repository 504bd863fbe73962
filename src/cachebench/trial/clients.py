"""The chat client that the agent is given. It plays scripted replies, and sends the rest through the meter."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from agent_framework import (
    ChatMiddlewareLayer,
    ChatResponse,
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
from cachebench.trial.replies import normalise_reply
from cachebench.trial.script import ScriptedTurnMiddleware
from cachebench.workloads.model import Step, Workload

# Enough for a record, a lookup and their retries. The framework's 40 would let a looping model run up a bill.
_CALLS_PER_TURN = 8


@dataclass
class TrialContext:
    """What an agent's client works with. It outlives the agent, which a restart rebuilds.

    `record_writer` is a real model that writes the records of a conversation that is otherwise played back.
    `needs_met` gives, for each scripted call that needed facts, its number and the facts that it lacked.
    """

    workload: Workload
    meter: Meter
    script: ScriptedTurnMiddleware
    ledger: Ledger
    record_writer: Callable[[], Meter] | None = None
    needs_met: dict[int, tuple[str, ...]] = field(default_factory=dict)
    steps_played: int = 0


class AgentClient(FunctionInvocationLayer[Any], ChatMiddlewareLayer[Any], BufferedClient):
    def __init__(self, stage: TrialContext, asking_for_record: Callable[[], bool]) -> None:
        longest_script = max(len(turn.script) for turn in stage.workload.turns)
        limits = FunctionInvocationConfiguration(max_iterations=_CALLS_PER_TURN + 3 * longest_script)
        super().__init__(function_invocation_configuration=limits)
        self._stage = stage
        self._asking_for_record = asking_for_record

    async def respond(self, messages: Sequence[Message], options: Mapping[str, Any], stream: bool) -> ChatResponse:
        for_recall = self._asking_for_record()
        request = ModelRequest(
            "agent", messages, self._stage.script.for_the_wire(options, for_recall=for_recall), stream
        )
        if for_recall:
            # The library has its own answer to a rejected pin.
            response = await self._recall(replace(request, role="recall", keep=["tool_choice", "tools"]))
        elif step := self._stage.script.next_step():
            response = await self._play(step, request)
        else:
            response = await self._stage.meter.call(request)
        for message in response.messages:
            normalise_reply(message, place=f"{self._stage.ledger.turn}/{len(messages)}")
        return response

    async def _recall(self, request: ModelRequest) -> ChatResponse:
        if self._stage.record_writer is not None:
            # Paid for, but kept out of the conversation's cost: the simulator bills the same call in its place.
            written = await self._stage.record_writer().call(replace(request, role="summarizer", overhead=True))
            replies = flatten(written.messages)
            request = replace(request, options={**request.options, SCRIPTED_REPLY: replies[-1] if replies else None})
        return await self._stage.meter.call(request)

    async def _play(self, step: Step, request: ModelRequest) -> ChatResponse:
        stage = self._stage
        if step.billing != "none":
            stage.steps_played += 1
            is_played = step.billing == "script" and stage.meter.connection.target.provider == SIM
            played = {SCRIPTED_REPLY: step.reply, SCRIPTED_OUTPUT_TOKENS: step.output_tokens, "max_tokens": None}
            ignored = {"max_tokens": stage.workload.discarded_reply_tokens}
            options = {**request.options, **(played if is_played else ignored)}
            await stage.meter.call(replace(request, options=options, discarded=not is_played))
            if step.needs:
                present = stage.ledger.last_diff.facts
                stage.needs_met[stage.steps_played] = tuple(fact for fact in step.needs if fact not in present)
        reply = [as_message(step.reply)] if step.reply.text or step.reply.calls else []
        return ChatResponse(messages=reply, finish_reason="tool_calls" if step.reply.calls else "stop")
