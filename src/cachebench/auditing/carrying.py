"""What it cost to carry each part of a prompt: to send it once, and again with every later call."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cachebench.auditing.calls import AuditedCall
from cachebench.auditing.opening_breaks import Opening, definition_of
from cachebench.auditing.steps import USUAL_TOKENS_PER_CHARACTER, Step
from cachebench.traces.model import ToolResult, Trace

INSTRUCTIONS = "the instructions"

_DEAREST_KEPT = 5
# A prompt's growth shows the size of a result only if the result is most of that growth.
_LARGE_RESULT = 2000
_TOKENS_PER_CHARACTER = (1 / 6, 1 / 1.5)


class CarriedResult(NamedTuple):
    """`call` is the first that was sent the result."""

    usd: float
    tokens: float
    call: int
    result: ToolResult


@dataclass(frozen=True)
class DearResult:
    """One tool result. `about` is the path or command that it answers, and `call` the first call that was sent it."""

    tool: str
    about: str
    conversation: str
    call: int
    tokens: int
    usd: float


def carried_results(trace: Trace, calls: Sequence[AuditedCall]) -> list[CarriedResult]:
    """Charge each result with its first sending, and with its share of every later prompt that still held it."""
    arrivals = [trace.calls[call.number - 1].results for call in calls]
    if not any(arrivals):
        return []
    scale, opening = _tokens_per_character(calls, arrivals), min(call.input for call in calls)
    # Going backwards, `later` is what a token that is in this prompt costs in all the later ones.
    carried, later = [], 0.0
    for call, results in zip(reversed(calls), reversed(arrivals), strict=True):
        read_rate = call.tier.cached / 1e6
        unread_rate = read_rate + call.miss_premium
        if results and (characters := sum(result.characters for result in results)):
            room = call.input - call.previous if call.input > call.previous else call.input - opening
            each = min(scale, room / characters)
            carried += [
                CarriedResult(one.characters * each * (unread_rate + later), one.characters * each, call.number, one)
                for one in results
            ]
        history = min(call.previous, call.input) - opening
        if history <= 0 or (call.compacted and call.input < call.previous / 2):
            later = 0.0
        else:
            read = min(max(call.cached - opening, 0) / history, 1.0)
            later = (read * read_rate + (1 - read) * unread_rate + later) * history / (call.previous - opening)
    return carried


def _tokens_per_character(calls: Sequence[AuditedCall], arrivals: Sequence[Sequence[ToolResult]]) -> float:
    tokens = characters = 0
    for before, call, results in zip(calls, calls[1:], arrivals[1:], strict=False):
        if results and (size := sum(one.characters for one in results)) >= _LARGE_RESULT and call.input > before.input:
            tokens, characters = tokens + call.input - before.input - before.output, characters + size
    least, most = _TOKENS_PER_CHARACTER
    return min(max(tokens / characters, least), most) if characters else USUAL_TOKENS_PER_CHARACTER


class Carrying:
    """The cost of carrying, over all conversations. Names are as in the log, and not yet masked."""

    def __init__(self) -> None:
        self.results_usd: dict[str, float] = defaultdict(float)
        self.opening_usd: dict[str, float] = defaultdict(float)
        """By tool, for its definition, and under `INSTRUCTIONS`."""
        self.hidden_opening_usd = 0.0
        """For the first prompts of logs that do not show what those hold."""
        self.called = Counter[str]()
        self.dearest: list[DearResult] = []

    def add_results(self, conversation: str, results: Sequence[CarriedResult]) -> None:
        for one in results:
            self.results_usd[one.result.tool] += one.usd
        dearest = [
            DearResult(one.result.tool, one.result.about, conversation, one.call, round(one.tokens), one.usd)
            for one in heapq.nlargest(_DEAREST_KEPT, results)
        ]
        self.dearest = heapq.nlargest(_DEAREST_KEPT, self.dearest + dearest, key=lambda one: one.usd)

    def add_opening(self, trace: Trace, steps: Sequence[Step]) -> None:
        """Share out what the tools and instructions cost, by their sizes in the first call."""
        self.called.update(call.name for message in trace.messages for call in message.calls)
        opening = Opening.of(trace, trace.calls[steps[0].call.number - 1])
        sizes = {tool.name: len(definition_of(tool)) for tool in opening.tools}
        sizes[INSTRUCTIONS] = len(opening.instructions)
        usd, whole = sum(_first_tokens_usd(step.call, step.opening_tokens) for step in steps), sum(sizes.values())
        for name, size in sizes.items():
            if size:
                self.opening_usd[name] += usd * size / whole

    def add_hidden_opening(self, calls: Sequence[AuditedCall]) -> None:
        tokens = min(call.input for call in calls)
        self.hidden_opening_usd += sum(_first_tokens_usd(call, tokens) for call in calls)


def _first_tokens_usd(call: AuditedCall, tokens: float) -> float:
    tokens = min(tokens, call.input)
    return tokens * call.tier.cached / 1e6 + (tokens - call.cached) * call.miss_premium * (tokens > call.cached)
