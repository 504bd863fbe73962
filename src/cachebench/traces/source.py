"""Recordings as a workload source: each conversation is one seed."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from statistics import median
from typing import Any

from cachebench.errors import InputError
from cachebench.prompts.prompt import Prompt, PromptMessage
from cachebench.prompts.tokens import Tokenizer, get_tokenizer
from cachebench.records.reading import Warn
from cachebench.traces.mining import mine
from cachebench.traces.model import RecordedUsage, Recording
from cachebench.traces.playback import RecordedTurn, tools_of, turns_of
from cachebench.workloads.filler import Writer
from cachebench.workloads.model import Step, Turn, Workload

_REVISION = 1
_WINDOW_SHARE = 0.75
_SMALLEST_WINDOW = 64


@dataclass(frozen=True)
class Trace:
    """`usage` has what each call was really billed, where the recording says."""

    name: str
    workload: Workload
    usage: tuple[RecordedUsage | None, ...]
    model: str | None
    peak_tokens: int
    reserve_tokens: int


@dataclass(frozen=True)
class TraceSource:
    traces: tuple[Trace, ...]
    seeds_are_alike = False

    @classmethod
    def of(
        cls, recordings: Sequence[Recording], facts: Sequence[str], *, tokenizer: str, reply_tokens: int, warn: Warn
    ) -> "TraceSource":
        traces = []
        for recording in recordings:
            trace = _trace(recording, facts, get_tokenizer(tokenizer), reply_tokens)
            remarks = "; ".join(f"{remark} ({number})" for remark, number in (+recording.remarks).items())
            if remarks or trace is None:
                warn(f"{recording.name}: {remarks if trace else 'left out, since it has no call to replay'}.")
            traces += [trace] if trace else []
        if not traces:
            raise InputError("No conversation has a user message to replay.")
        found = {fact.id for trace in traces for fact in trace.workload.facts}
        if unseen := [value for value in facts if value not in found]:
            raise InputError(f"The fact {unseen[0]!r} is in no prompt of these conversations: check its spelling.")
        return cls(tuple(traces))

    @property
    def largest_prompt_tokens(self) -> int:
        return max(trace.peak_tokens for trace in self.traces)

    def workload(self, seed: int) -> Workload:
        return self.traces[seed - 1].workload

    def description(self) -> dict[str, Any]:
        return {"kind": "trace", "revision": _REVISION, "conversations": len(self.traces), "digest": self._digest}

    def suggested_window(self) -> int:
        """Return a window that the typical conversation outgrows."""
        tokens = max(_WINDOW_SHARE * median(trace.peak_tokens for trace in self.traces), _SMALLEST_WINDOW)
        return int(round(tokens, 2 - math.ceil(math.log10(tokens))))

    def suggested_reserve(self, window: int) -> int:
        """Strategies count only messages, so the reserve must cover the tool schemas as well as a reply."""
        return max(min(max(trace.reserve_tokens for trace in self.traces), window // 3), 1)

    @cached_property
    def _digest(self) -> str:
        return hashlib.sha256(repr([trace.workload for trace in self.traces]).encode()).hexdigest()[:16]


def _trace(recording: Recording, own_facts: Sequence[str], tokenizer: Tokenizer, reply_tokens: int) -> Trace | None:
    recorded = turns_of(recording, Writer("stand-in replies", tokenizer), reply_tokens)
    if not recorded:
        return None
    facts, needs = mine(recorded, own_facts)
    tools, turns = tools_of(recording, recorded), _scripted(recorded, needs)
    steps = [step for turn in turns for step in turn.script]
    said = [message for turn in recorded for message in turn.said]
    said += [
        message
        for step in steps[:-1]
        for message in (step.reply, *(PromptMessage("tool", text) for text in step.results))
    ]
    longest_reply = max(tokenizer.count_tokens(step.reply.rendered()) for step in steps)
    return Trace(
        name=recording.name,
        workload=Workload("", turns, tuple(facts), tools=tools),
        usage=tuple(call.usage for turn in recorded for call in turn.calls),
        model=recording.model,
        peak_tokens=Prompt(tools, tuple(said)).tokens(tokenizer),
        reserve_tokens=Prompt(tools, ()).tokens(tokenizer) + longest_reply,
    )


def _scripted(recorded: Sequence[RecordedTurn], needs: Sequence[tuple[str, ...]]) -> tuple[Turn, ...]:
    ids, needed, turns = count(1), iter(needs), []
    previous_time: float | None = None
    for turn in recorded:
        steps = []
        for call in turn.calls:
            tools = tuple(tool._replace(id=f"call{next(ids):05d}") for tool in call.calls)
            results = tuple(call.results.get(index, "") for index in range(len(tools)))
            gap = None if call.time is None or previous_time is None else max(call.time - previous_time, 0.0)
            steps.append(Step(PromptMessage("assistant", call.text, tools), "script", results, next(needed), gap))
            previous_time = call.time
        last = max(index for index, message in enumerate(turn.said) if message.role == "user")
        before, after = tuple(turn.said[:last]), tuple(turn.said[last + 1 :])
        turns.append(Turn(turn.said[last].text, before=before, after=after, script=tuple(steps)))
    return tuple(turns)
