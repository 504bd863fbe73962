"""Traces as a workload source: each conversation is one seed."""

import hashlib
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import Any

from cachebench.pricing.lists import listed_window
from cachebench.pricing.rates import Rates
from cachebench.records.costs import cost_of_all
from cachebench.records.schema import Bill, Call
from cachebench.traces.calibration import first_compaction
from cachebench.traces.recorded_model import RecordedModel
from cachebench.traces.replay import Replay
from cachebench.workloads.model import Workload
from cachebench_agent.conversation import Message

_REVISION = 3
_BUDGET_SHARE = 0.75
_LEAST_BUDGET_SHARE = 0.25
_SMALLEST_BUDGET = 64
# For a model that the log does not name, or whose window nobody lists.
_USUAL_WINDOW = 200_000


@dataclass(frozen=True)
class Conversation:
    """A replay, and the simulated `provider` and cache that bill it.

    `billed` is the recorded usage of the replayed calls. It is empty if the log has none, or if the replay has another
    model or cache and so should not match it. `unreplayed` is that of the other calls.
    """

    replay: Replay
    recorded: RecordedModel
    provider: str
    one_hour_cache: bool
    marks_opening: bool
    billed: tuple[Call, ...]
    unreplayed: tuple[Call, ...]

    @property
    def bills_writes(self) -> bool:
        return not self.billed or any(call.written for call in self.billed)

    @property
    def window(self) -> int | None:
        """The context window of the model that it is replayed on, if that is known."""
        model = self.provider.partition(":")[2] or self.recorded.name
        return self.recorded.context_window if model == self.recorded.name else listed_window(model or "")

    def bill(self, rates: Rates) -> Bill | None:
        if not self.billed:
            return None
        usd = cost_of_all([*self.billed, *self.unreplayed], rates).total
        if (calls := first_compaction(self.replay.calls)) is None:
            return Bill(usd=usd)
        return Bill(usd=usd, comparable_calls=calls, comparable_usd=cost_of_all(self.billed[:calls], rates).total)


@dataclass(frozen=True)
class TraceSource:
    """`own_facts` are those that the user named."""

    conversations: tuple[Conversation, ...]
    own_facts: tuple[str, ...]
    seeds_are_alike = False

    @property
    def replays(self) -> list[Replay]:
        return [conversation.replay for conversation in self.conversations]

    @property
    def largest_prompt_tokens(self) -> int:
        return max(replay.peak_tokens for replay in self.replays)

    def workload(self, seed: int) -> Workload:
        return self.conversations[seed - 1].replay.workload

    def description(self) -> dict[str, Any]:
        providers = sorted({conversation.provider for conversation in self.conversations})
        fits = {one.recorded.fits(one.replay.peak_tokens) for one in self.conversations}
        steps = [step for replay in self.replays for turn in replay.workload.turns for step in turn.script]
        return {
            "kind": "trace",
            "revision": _REVISION,
            "conversations": len(self.conversations),
            "digest": self._digest,
            "models": [provider.partition(":")[2] or provider for provider in providers],
            "clients": sorted({one.recorded.client for one in self.conversations}),
            "formats": sorted({one.recorded.format for one in self.conversations}),
            "own_prices": len(providers) > 1,
            "peak_tokens": self.largest_prompt_tokens,
            "mostly_tool_calls": 2 * sum(bool(step.reply.calls) for step in steps) > len(steps),
            # Until revision 3, a window that the user left open was made so small that the conversations outgrew it.
            "squeezed": False,
            "fitted_recorded_window": False if False in fits else None if None in fits else True,
        }

    def model_window(self) -> int:
        """Return the smallest of the models' windows that holds every prompt that was billed.

        A log proves that its prompts fitted, so if no listed window holds them, the user had a larger one.
        """
        largest = max(call.input or 0 for replay in self.replays for call in replay.calls)
        windows = [one.window or _USUAL_WINDOW for one in self.conversations]
        proven = [window for window in windows if window > largest]
        on_another_model = all(one.provider not in (f"sim:{one.recorded.name}", "sim") for one in self.conversations)
        if proven or on_another_model:
            return min(proven or windows)
        return 1_000_000 * math.ceil((largest + 1) / 1_000_000)

    def suggested_budget(self) -> int:
        """Return a size that the typical conversation outgrows, and that holds every fixed prefix."""
        sizes = [(replay.prefix_tokens, replay.peak_tokens - replay.prefix_tokens) for replay in self.replays]
        typical = median(prefix + _BUDGET_SHARE * rest for prefix, rest in sizes)
        least = max(prefix for prefix, _ in sizes) + _LEAST_BUDGET_SHARE * median(rest for _, rest in sizes)
        tokens = max(typical, least, _SMALLEST_BUDGET)
        # The prefix is fixed, so only the room beside it is known too roughly for more digits.
        room = max(tokens - median(prefix for prefix, _ in sizes), _SMALLEST_BUDGET)
        return int(round(tokens, 2 - math.ceil(math.log10(room))))

    def room(self, window: int) -> int:
        """Return what `window` leaves for a typical conversation's messages and reply."""
        return max(round(window - median(replay.prefix_tokens for replay in self.replays)), window // 20)

    def suggested_reserve(self, window: int) -> int:
        """Return the part of `window` to keep free for the longest reply."""
        return max(min(max(replay.longest_reply_tokens for replay in self.replays), self.room(window) // 3), 1)

    @cached_property
    def _digest(self) -> str:
        digest = hashlib.sha256(json.dumps(self.own_facts).encode())
        for one in self.conversations:
            for part in _identity(one):
                digest.update(json.dumps(part, sort_keys=True, default=str).encode())
        return digest.hexdigest()[:16]


def _identity(conversation: Conversation) -> Iterator[object]:
    """Yield what was recorded, as plain values, so that a new class name or field renames no cell.

    What is scored follows from these and the scorer's revision. Prices are no part of any cell's identity.
    """

    def said(message: Message | None) -> object:
        return message and [message.role, message.text, [list(call[:3]) for call in message.calls]]

    workload = conversation.replay.workload
    yield [
        conversation.provider,
        conversation.one_hour_cache,
        conversation.bills_writes,
        conversation.replay.token_scale,
    ]
    yield [conversation.marks_opening, workload.instructions, [tool[:3] for tool in workload.tools]]
    yield [[call.input, call.cached, call.output] for call in conversation.unreplayed]
    for turn in workload.turns:
        yield list(map(said, turn.messages))
        for step in turn.script:
            yield [list(map(said, step.messages)), step.billing, step.gap, step.output_tokens, step.recorded_read]
            yield [step.instructions, step.tools and [tool[:3] for tool in step.tools]]
            yield [[edit.place, said(edit.message), edit.replaces] for edit in step.edits]
