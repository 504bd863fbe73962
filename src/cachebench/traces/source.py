"""Traces as a workload source: each conversation is one seed."""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import Any

from cachebench.traces.recorded_model import RecordedModel
from cachebench.traces.replay import Replay
from cachebench.workloads.model import Workload

_REVISION = 2
_WINDOW_SHARE = 0.75
_LEAST_WINDOW_SHARE = 0.25
_SMALLEST_WINDOW = 64


@dataclass(frozen=True)
class Conversation:
    """A replay, and the simulated `provider` and cache that bill it."""

    replay: Replay
    recorded: RecordedModel
    provider: str
    one_hour_cache: bool


@dataclass(frozen=True)
class TraceSource:
    """If `squeezed`, the window is one that we chose to set off compaction."""

    conversations: tuple[Conversation, ...]
    squeezed: bool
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
            "own_prices": len(providers) > 1,
            "peak_tokens": self.largest_prompt_tokens,
            "mostly_tool_calls": 2 * sum(bool(step.reply.calls) for step in steps) > len(steps),
            "squeezed": self.squeezed,
            "fitted_recorded_window": False if False in fits else None if None in fits else True,
        }

    def suggested_window(self) -> int:
        """Return a window that the typical conversation outgrows, and that holds every fixed prefix."""
        sizes = [(replay.prefix_tokens, replay.peak_tokens - replay.prefix_tokens) for replay in self.replays]
        typical = median(prefix + _WINDOW_SHARE * rest for prefix, rest in sizes)
        least = max(prefix for prefix, _ in sizes) + _LEAST_WINDOW_SHARE * median(rest for _, rest in sizes)
        tokens = max(typical, least, _SMALLEST_WINDOW)
        # The prefix is fixed, so only the room beside it is known too roughly for more digits.
        room = max(tokens - median(prefix for prefix, _ in sizes), _SMALLEST_WINDOW)
        return int(round(tokens, 2 - math.ceil(math.log10(room))))

    def room(self, window: int) -> int:
        """Return what `window` leaves for a typical conversation's messages and reply."""
        return max(round(window - median(replay.prefix_tokens for replay in self.replays)), window // 20)

    def suggested_reserve(self, window: int) -> int:
        """Return room for the longest reply, since the code that ships a winner caps replies at this."""
        return max(min(max(replay.longest_reply_tokens for replay in self.replays), self.room(window) // 3), 1)

    @cached_property
    def _digest(self) -> str:
        digest = hashlib.sha256()
        for one in self.conversations:
            measured = (
                one.replay.workload,
                one.replay.token_scale,
                one.replay.warm_tokens,
                one.provider,
                one.one_hour_cache,
            )
            digest.update(repr(measured).encode())
        return digest.hexdigest()[:16]
