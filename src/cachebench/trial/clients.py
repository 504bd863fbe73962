"""The chat clients that the agent and the strategies are given. Both go through the meter."""

import uuid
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
from cachebench.prompt import flatten
from cachebench.simulator.client import SCRIPTED_REPLY
from cachebench.trial.director import Director
from cachebench.trial.ledger import Ledger
from cachebench.trial.messages import as_message
from cachebench.trial.meter import Meter, Order
from cachebench.workloads.model import Step, Workload

_SUMMARY_MAX_TOKENS = 1024
# Enough for a record, a lookup and their retries. The framework's 40 would let a looping model run up a bill.
_CALLS_PER_TURN = 8


@dataclass
class Stage:
    """What an agent's client works with. It outlives the agent, which a restart rebuilds.

    `record_writer` is a real model that writes the records of a conversation that is otherwise played back.
    `needs_met` gives, for each scripted call that needed facts, its number and the facts that it lacked.
    """

    workload: Workload
    meter: Meter
    director: Director
    ledger: Ledger
    record_writer: Callable[[], Meter] | None = None
    needs_met: dict[int, tuple[str, ...]] = field(default_factory=dict)
    steps_played: int = 0


class AgentClient(FunctionInvocationLayer[Any], ChatMiddlewareLayer[Any], BufferedClient):
    def __init__(self, stage: Stage, asking_for_record: Callable[[], bool]) -> None:
        longest_script = max(len(turn.script) for turn in stage.workload.turns)
        limits = FunctionInvocationConfiguration(max_iterations=_CALLS_PER_TURN + 3 * longest_script)
        super().__init__(function_invocation_configuration=limits)
        self._stage = stage
        self._asking_for_record = asking_for_record

    async def respond(self, messages: Sequence[Message], options: Mapping[str, Any], stream: bool) -> ChatResponse:
        for_recall = self._asking_for_record()
        order = Order("agent", messages, self._stage.director.for_the_wire(options, for_recall=for_recall), stream)
        if for_recall:
            # The library has its own answer to a rejected pin.
            response = await self._recall(replace(order, role="recall", keep=["tool_choice", "tools"]))
        elif step := self._stage.director.next_step():
            response = await self._play(step, order)
        else:
            response = await self._stage.meter.call(order)
        for message in response.messages:
            _settle(message, place=f"{self._stage.ledger.turn}/{len(messages)}")
        return response

    async def _recall(self, order: Order) -> ChatResponse:
        if self._stage.record_writer is not None:
            # Paid for, but kept out of the conversation's cost: the simulator bills the same call in its place.
            written = await self._stage.record_writer().call(replace(order, role="summarizer", overhead=True))
            replies = flatten(written.messages)
            order = replace(order, options={**order.options, SCRIPTED_REPLY: replies[-1] if replies else None})
        return await self._stage.meter.call(order)

    async def _play(self, step: Step, order: Order) -> ChatResponse:
        stage = self._stage
        if step.billing != "none":
            stage.steps_played += 1
            stage.ledger.skipped_seconds += step.gap or 0.0
            played = {SCRIPTED_REPLY: step.reply, "max_tokens": None}
            ignored = {"max_tokens": stage.workload.discarded_reply_tokens}
            options = {**order.options, **(played if step.billing == "script" else ignored)}
            await stage.meter.call(replace(order, options=options))
            if step.needs:
                present = stage.ledger.last_sighting.facts
                stage.needs_met[stage.steps_played] = tuple(fact for fact in step.needs if fact not in present)
        reply = [as_message(step.reply)] if step.reply.text or step.reply.calls else []
        return ChatResponse(messages=reply, finish_reason="tool_calls" if step.reply.calls else "stop")


def _settle(reply: Message, place: str) -> None:
    """Fix what the framework would otherwise fill in later or at random, and so change the measurement."""
    # Left unnamed, a tool call is given the agent's name after its turn. Chat Completions sends that
    # name, so the prefix would break before every tool result, whatever the strategy.
    reply.author_name = ""
    # Strategies count ids as text. A stream's message id is the provider's, and need not even be unique.
    reply.message_id = None
    for index, content in enumerate(reply.contents):
        if content.type == "function_call":
            content.id = f"af-call-{uuid.uuid5(uuid.NAMESPACE_OID, f'{place}/{index}/{content.call_id}').hex}"
            # They count these too, which served only to join a stream's pieces.
            if "tool_call_index" in content.additional_properties:
                content.additional_properties = _without_stream_indexes(content.additional_properties)


def _without_stream_indexes(properties: Mapping[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in properties.items() if key not in ("tool_call_index", "tool_call_choice_index")}
    if nested := _without_stream_indexes(kept.pop("openai")) if "openai" in kept else None:
        kept["openai"] = nested
    return kept


class SummarizerClient(BufferedClient):
    """`meter` is called on first use, since most strategies never summarise."""

    def __init__(self, meter: Callable[[], Meter], temperature: float | None) -> None:
        super().__init__()
        self._meter = meter
        self._defaults = {"temperature": temperature, "max_tokens": _SUMMARY_MAX_TOKENS}

    async def respond(self, messages: Sequence[Message], options: Mapping[str, Any], stream: bool) -> ChatResponse:
        order = Order("summarizer", messages, {**self._defaults, **options}, stream, keep=list(options))
        return await self._meter().call(order)
