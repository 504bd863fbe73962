"""What it cost to carry each part of a prompt: to send it once, and again with every later call."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

from msgspec import Struct

from cachebench.auditing.calls import AuditedCall
from cachebench.auditing.opening_breaks import Opening, definition_of
from cachebench.auditing.steps import USUAL_TOKENS_PER_CHARACTER, AuditedStep
from cachebench.traces.model import ToolResult, Trace

INSTRUCTIONS = "the instructions"

_DEAREST_KEPT = 5
# A prompt's growth shows the size of a result only if the result is most of that growth.
_LARGE_RESULT = 2000
_TOKENS_PER_CHARACTER = (1 / 6, 1 / 1.5)


class CarriedResult(Struct, gc=False):
    """What one tool result cost to carry. `call` is the first that was sent the result."""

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
        tokens, previous, read_rate, premium = call.input, call.previous, call.tier.cached / 1e6, call.miss_premium
        arrived = 0.0
        if results:
            # The results cannot be larger than what the prompt gained.
            room = tokens - previous if tokens > previous else tokens - opening
            characters = results[0].characters if len(results) == 1 else sum(one.characters for one in results)
            each = scale if scale * characters <= room else room / characters
            arrived = characters * each
            # Even a new result is read from the cache if another conversation has sent the same prompt.
            first = read_rate + premium * min((tokens - call.cached) / (arrived or 1), 1.0)
            for one in results:
                size = one.characters * each
                carried.append(CarriedResult(size * (first + later), size, call.number, one))
        history = min(previous, tokens - arrived) - opening
        if history < 1 or (call.compacted and tokens < previous / 2):
            later = 0.0
        else:
            unread = min(call.missed / history, 1.0) if call.missed else 0.0
            later = (read_rate + unread * premium + later) * history / (previous - opening)
    return carried


def _tokens_per_character(calls: Sequence[AuditedCall], arrivals: Sequence[Sequence[ToolResult]]) -> float:
    tokens = characters = 0
    for before, call, results in zip(calls, calls[1:], arrivals[1:], strict=False):
        if len(results) == 1 and (size := results[0].characters) >= _LARGE_RESULT and call.input > before.input:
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
            for one in heapq.nlargest(_DEAREST_KEPT, results, key=attrgetter("usd"))
        ]
        self.dearest = heapq.nlargest(_DEAREST_KEPT, self.dearest + dearest, key=attrgetter("usd"))

    def add_opening(self, trace: Trace, steps: Sequence[AuditedStep]) -> None:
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
    read_usd = tokens * call.tier.cached / 1e6
    return read_usd + (tokens - call.cached) * call.miss_premium if tokens > call.cached else read_usd
