"""Estimate the size of a prompt without a tokenizer, and correct the estimate from what the provider bills."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from agent_framework import Content, Message, TokenizerProtocol

from cachebench_agent.contents import MEDIA, arguments_text, other_text, result_text

# Roughly where a byte-pair encoding splits text. Counting characters alone misses ids and hashes by half.
_TOKEN = re.compile(r" ?[A-Z]?[a-z]{1,9}| ?[A-Z]{1,3}|\d{1,3}| ?[!-/:-@\[-`{-~]{1,3}\n?|\s{1,16}|.", re.ASCII)
_MEDIA_TOKENS = 1_600
_FRAME_TOKENS = 5
_REMEMBERED_COUNTS = 100_000
# How many tokens of evidence the first call's ratio counts for. That call is mostly instructions and schemas.
_PRIOR_TOKENS = 1_000
_SCALE_RANGE = (0.5, 3.0)


def estimate_tokens(text: str) -> int:
    return max(_TOKEN.subn("", text)[1], len(text) // 4)


class TokenCounter:
    """Counts texts and messages, and remembers the counts: every call sees the same history again."""

    def __init__(self, tokenizer: TokenizerProtocol | None = None) -> None:
        self.count = tokenizer.count_tokens if tokenizer else estimate_tokens
        self._counts: dict[int, int] = {}

    def text(self, text: str) -> int:
        tokens = self._counts.get(key := hash(text))
        if tokens is None:
            if len(self._counts) >= _REMEMBERED_COUNTS:
                self._counts.clear()
            tokens = self._counts[key] = self.count(text)
        return tokens

    def messages(self, messages: Iterable[Message]) -> int:
        return sum([_FRAME_TOKENS + self._content(content) for message in messages for content in message.contents])

    def _content(self, content: Content) -> int:
        match content.type:
            case "text" | "text_reasoning":
                return self.text(content.text or "")
            case "function_call":
                return _FRAME_TOKENS + self.text(content.name or "") + self.text(arguments_text(content))
            case "function_result":
                media = sum([item.type in MEDIA for item in content.items or ()])
                return self.text(result_text(content)) + media * _MEDIA_TOKENS
        return _MEDIA_TOKENS if content.type in MEDIA else self.text(other_text(content))


@dataclass
class Calibration:
    """How one conversation's counted tokens turn into billed tokens.

    The last bill gives the size of all that was sent, whatever the provider adds. Only the change since then is
    estimated, at the ratio by which earlier growth was billed.
    """

    counted: int = 0
    billed: int = 0
    counted_growth: float = 0.0
    billed_growth: float = 0.0

    @property
    def scale(self) -> float:
        ratio = self.billed_growth / self.counted_growth if self.counted_growth else 1.0
        return min(max(ratio, _SCALE_RANGE[0]), _SCALE_RANGE[1])

    def to_billed(self, counted: float) -> float:
        return self.billed + (counted - self.counted) * self.scale

    def to_counted(self, billed: float) -> float:
        return self.counted + (billed - self.billed) / self.scale

    def observe(self, counted: int, billed: int) -> None:
        if not self.billed:
            self.counted_growth, self.billed_growth = _PRIOR_TOKENS, _PRIOR_TOKENS * billed / max(counted, 1)
            self.billed_growth = self.scale * _PRIOR_TOKENS
        elif counted > self.counted and billed > self.billed:
            self.counted_growth += counted - self.counted
            self.billed_growth += billed - self.billed
        self.counted, self.billed = counted, billed
