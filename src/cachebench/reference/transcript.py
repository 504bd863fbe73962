"""The replay transcript: a scripted conversation in five sizes, for measuring cache reuse."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from cachebench.prompts.tokens import get_tokenizer
from cachebench.reference.scripted import tool_exchange
from cachebench.workloads.codes import codes
from cachebench.workloads.filler import Writer
from cachebench.workloads.model import Fact, Step, Turn, Workload
from cachebench_agent.conversation import Message

_REVISION = 1
_SYSTEM_TOKENS = 1200
_LARGE_USER_TOKENS = 1000
_TOOL_EVERY = 3
_TOOL_SHARE_OF_GROWTH = 0.8
_SMALLEST_WINDOW = 4096


class _TurnSize(NamedTuple):
    user: int
    result: int
    reply: int


def _even(turns: int, result: int) -> list[_TurnSize]:
    return [_TurnSize(60, 0 if number % _TOOL_EVERY else result, 120) for number in range(1, turns + 1)]


def _reaching(*thousands: float) -> list[_TurnSize]:
    """Size each turn so that the successive prompts have these sizes, in thousands of tokens."""
    growth = [round((after - before) * 1000) for before, after in pairwise(thousands)]
    results = [0, *(0 if n % _TOOL_EVERY else round(g * _TOOL_SHARE_OF_GROWTH) for n, g in enumerate(growth, 2))]
    replies = [*(g - _LARGE_USER_TOKENS - result for g, result in zip(growth, results[1:], strict=True)), 120]
    users = [round(thousands[0] * 1000) - _SYSTEM_TOKENS, *[_LARGE_USER_TOKENS] * len(growth)]
    return [_TurnSize(*sizes) for sizes in zip(users, results, replies, strict=True)]


SIZES = {
    "small": _even(6, 250),
    "mid": _even(20, 350),
    "large": _even(100, 600),
    "xl": _reaching(50, 62.5, 75, 87.5, 100, 133.333, 166.667, 200),
    "xxl": _reaching(50, 90, 130, 170, 210, 250, 290, 320, 350),
}


@dataclass(frozen=True)
class TranscriptSource:
    """The workload of `replay` and `advise`. A strategy is recommended only if it saves the share `min_saving`."""

    size: str
    tokenizer: str
    response_max_tokens: int
    min_saving: float = 0.0
    seeds_are_alike = True

    @property
    def largest_prompt_tokens(self) -> int:
        turns = SIZES[self.size]
        return _SYSTEM_TOKENS + sum(map(sum, turns)) - turns[-1].reply

    def window(self, output_reserve: int) -> int:
        """Return a window at which every strategy has to act."""
        return max(round(0.6 * self.largest_prompt_tokens), _SMALLEST_WINDOW, 2 * output_reserve)

    def description(self) -> dict[str, Any]:
        shape = {"size": self.size, "response_max_tokens": self.response_max_tokens, "min_saving": self.min_saving}
        return {"kind": "replay", "revision": _REVISION, "window_is_limit": False, **shape}

    def workload(self, seed: int) -> Workload:
        """The opening turn and each tool result hold a code. The last call is scored on having them all."""
        writer, values = Writer(f"replay:{seed}", get_tokenizer(self.tokenizer)), codes("RP", seed)
        sizes, facts, turns = SIZES[self.size], [], []

        def with_code(name: str, tokens: int) -> str:
            facts.append(Fact(name, next(values)))
            return f"{writer.document(tokens - 5)}\ncode={facts[-1].value}"

        for number, size in enumerate(sizes, 1):
            text = with_code("opening", size.user) if number == 1 else writer.document(size.user)
            before = (Message("system", writer.document(_SYSTEM_TOKENS)),) if number == 1 else ()
            after = tool_exchange(number, "read_log", with_code(f"turn.{number}", size.result)) if size.result else ()
            needs = tuple(fact.id for fact in facts) if number == len(sizes) else ()
            step = Step(Message("assistant", writer.document(size.reply)), "model", needs=needs)
            turns.append(Turn(text, before=before, after=after, script=(step,)))
        return Workload("", tuple(turns), tuple(facts), discarded_reply_tokens=self.response_max_tokens)
