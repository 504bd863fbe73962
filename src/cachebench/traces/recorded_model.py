"""What a trace says about the model that it ran on, and the client that called it."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

from cachebench.pricing.lists import listed_window
from cachebench.traces.model import Trace


@dataclass(frozen=True)
class RecordedModel:
    """`name` is the model that took most of the input. `compacted` says whether the client ever compacted."""

    name: str | None
    one_hour_cache: bool
    context_window: int | None
    compacted: bool
    client: str
    format: str

    @classmethod
    def of(cls, trace: Trace) -> Self:
        shares: Counter[str] = Counter()
        for call in trace.calls:
            shares.update({call.model: call.input or 1} if call.model else {})
        name = shares.most_common(1)[0][0] if shares else None
        written = sum(call.written or 0 for call in trace.calls)
        return cls(
            name=name,
            one_hour_cache=sum(call.written_1h or 0 for call in trace.calls) > written / 2,
            context_window=trace.context_window or (listed_window(name) if name else None),
            compacted=any(call.compacted for call in trace.calls),
            client=trace.client or trace.format,
            format=trace.format,
        )

    def fits(self, tokens: int) -> bool | None:
        """Whether a conversation of `tokens` ran whole on this model, or None if that is not known."""
        if self.compacted:
            return False
        return None if self.context_window is None else tokens <= self.context_window
