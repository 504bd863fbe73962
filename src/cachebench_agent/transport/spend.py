"""What the calls so far cost, and what they would have cost without compaction."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

from cachebench_agent.conversation import Message, Request, Usage
from cachebench_agent.transport.compaction import Compacted


@dataclass
class SpendTotals:
    calls: int = 0
    unpriced_calls: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    usd: float = 0.0
    cuts: int = 0
    removed_tokens: int = 0
    saved_usd: float = 0.0
    _lock: threading.Lock = field(default_factory=threading.Lock, repr=False)

    def add(self, usage: Usage, usd: float | None, *, is_cut: bool, removed_tokens: int, saved_usd: float) -> None:
        with self._lock:
            self.calls += 1
            self.unpriced_calls += usd is None
            self.input_tokens += usage.input or 0
            self.cached_tokens += usage.cached or 0
            self.usd += usd or 0
            self.cuts += is_cut
            self.removed_tokens += removed_tokens
            self.saved_usd += saved_usd

    def summary(self, *, compacts: bool) -> str:
        if not self.calls:
            return "No model call was answered."
        is_priced = self.unpriced_calls < self.calls
        cached = self.cached_tokens / (self.input_tokens or 1)
        lines = [
            f"{_counted(self.calls, 'call')} sent {self.input_tokens:,} input tokens, {cached:.0%} of them cached."
        ]
        if is_priced:
            lines[0] += f" Spent: {_dollars(self.usd)}."
        if self.unpriced_calls:
            lines[0] += f" {_counted(self.unpriced_calls, 'call')} had no usage or no known price."
        if compacts and not self.removed_tokens:
            lines.append("Digest had no reason to cut.")
        elif compacts:
            lines.append(f"Digest made {_counted(self.cuts, 'cut')} and left out about {self.removed_tokens:,} tokens.")
            if is_priced:
                outcome = "Saved" if self.saved_usd >= 0 else "Extra cost so far"
                lines[1] += f" {outcome}: about {_dollars(abs(self.saved_usd))}, against the same calls sent whole."
        return "\n".join(lines)


def usage_if_sent_whole(usage: Usage, request: Request, compacted: Compacted) -> Usage:
    """Estimate what the call would have been billed without compaction."""
    if not usage.input or compacted.compaction.removed_tokens <= 0:
        return usage
    whole = usage.input + compacted.compaction.removed_tokens
    new = whole * _characters(_since_last_call(request)) // _characters(request.messages)
    cached, reason = usage.cached or 0, compacted.compaction.reason
    if reason in ("forced", "paying"):
        # The cut broke a cache that would have held all but what is new.
        cached = max(whole - new, 0)
    elif reason is None and cached > (usage.input - new) / 2:
        cached += whole - usage.input
    written = whole - cached if usage.written else usage.written
    return usage._replace(input=whole, cached=cached, written=written, written_1h=written if usage.written_1h else None)


def _since_last_call(request: Request) -> list[Message]:
    """Return the last reply, and what followed it."""
    new: list[Message] = []
    for message in reversed(request.messages):
        if new and new[-1].role == "assistant" and message.role != "assistant":
            break
        new.append(message)
    return new


def _characters(messages: Sequence[Message]) -> int:
    texts = sum([len(message.text) for message in messages])
    return len(messages) + texts + sum([len(call.arguments) for message in messages for call in message.calls])


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _dollars(usd: float) -> str:
    return f"${usd:,.2f}" if usd >= 1 else f"${usd:.4f}"
