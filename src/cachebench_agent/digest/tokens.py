"""Estimate the size of a prompt without a tokenizer, and correct the estimate from what the provider bills."""

import string
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from cachebench_agent.conversation import Message, ToolSpec, arguments_text

# Text that has not been billed yet may prove this many times as large as its estimate.
_MARGIN = 1.2

_KINDS = {"a": string.ascii_lowercase, "A": string.ascii_uppercase, "0": string.digits, " ": " \t", "\n": "\n\r"}
# Turns each ASCII character into its kind. Punctuation becomes a dot.
_TO_KIND = bytes(ord(next((kind for kind, own in _KINDS.items() if chr(code) in own), ".")) for code in range(256))
# The tokens that each run of kinds adds, fitted to o200k_base on prose, code, logs, JSON, hashes and base64.
# A change of kind usually starts a token, which is why ids cost so much more for their length than words do.
_RUN_TOKENS = {
    b"a": 0.23,
    b"a" * 12: 2.4,
    b"aA": 0.75,
    b"AA": 0.95,
    b".": 0.55,
    b"....": 0.35,
    b"\n": 0.35,
    b"\na": 0.5,
    b"0": 0.15,
    b"0000": 0.6,
    b"0a": 1.5,
    b"a0": 0.45,
    b"A0": 0.9,
    b".0": 1.1,
    b" 0": 2.2,
    b"\n0": 0.9,
}
# These letters are rare in the words that a tokenizer knows whole, so they tell of text that it must spell out.
_RARE_LETTERS, _RARE_LETTER_TOKENS = b"jqxzJQXZ", 1.7
# Tenths of a token for a character beyond ASCII, by the block of 256 code points from which each rate holds.
# They are the rates of random text in that script, less the margin. Real prose costs a third to a half of this.
_SCRIPT_TENTHS = {
    0x00: 0,
    0x01: 12,
    0x03: 8,
    0x07: 20,
    0x09: 13,
    0x0E: 17,
    0x10: 11,
    0x11: 25,
    0x1E: 11,
    0x21: 25,
    0x30: 10,
    0x31: 25,
    0x4E: 16,
    0xA0: 25,
    0xAC: 19,
    0xD8: 17,
    0xE0: 25,
}
_TO_TENTHS = bytes(_SCRIPT_TENTHS[max(start for start in _SCRIPT_TENTHS if start <= block)] for block in range(256))
# Python cannot switch threads inside one call on a string, so a long text is counted in pieces.
_PIECE_CHARACTERS = 100_000

_MEDIA_TOKENS = 1_600
_FRAME_TOKENS = 5
_REMEMBERED_COUNTS = 100_000
# How many tokens of evidence the first call's ratio counts for. That call is mostly instructions and schemas.
_PRIOR_TOKENS = 1_000
_SCALE_RANGE = (0.25, 3.0)


def estimate_tokens(text: str) -> int:
    if len(text) > _PIECE_CHARACTERS:
        starts = range(0, len(text), _PIECE_CHARACTERS)
        return sum(estimate_tokens(text[start : start + _PIECE_CHARACTERS]) for start in starts)
    plain = text.encode("ascii", "ignore")
    kinds = plain.translate(_TO_KIND)
    tokens = sum([kinds.count(run) * each for run, each in _RUN_TOKENS.items()])
    tokens += (len(plain) - len(plain.translate(None, _RARE_LETTERS))) * _RARE_LETTER_TOKENS
    # A ruled line is one or two tokens, however long it is.
    tokens -= 2.4 * (plain.count(b"----") + plain.count(b"===="))
    # No word is less than a token, even a single letter, and a run of blanks is not free.
    tokens = max(tokens, kinds.count(b" a") + kinds.count(b" A") + kinds.count(b" ."), len(plain) / 8)
    if len(plain) < len(text):
        blocks = text.encode("utf-16-be", "replace")[::2]
        tokens += sum(blocks.translate(_TO_TENTHS)) / 10 + blocks.count(0) - len(plain)
    return round(tokens) or bool(text)


class TokenCounter:
    """Counts texts and messages. It remembers the counts, since every call sees the same history again."""

    def __init__(self, count: Callable[[str], int] = estimate_tokens) -> None:
        self._count = count
        self._counts: dict[int, int] = {}

    def text(self, text: str) -> int:
        tokens = self._counts.get(key := hash(text))
        if tokens is None:
            if len(self._counts) >= _REMEMBERED_COUNTS:
                self._counts.clear()
            tokens = self._counts[key] = self._count(text)
        return tokens

    def messages(self, messages: Iterable[Message]) -> int:
        tokens = 0
        for message in messages:
            tokens += _FRAME_TOKENS + self.text(message.text)
            for call in message.calls:
                tokens += 2 * _FRAME_TOKENS + self.text(call.name) + self.text(call.arguments)
            for attachment in message.attachments:
                tokens += _MEDIA_TOKENS if attachment.kind == "media" else self.text(attachment.data)
        return tokens

    def tools(self, tools: Iterable[ToolSpec]) -> int:
        return sum(self.text(f"{tool.name} {tool.description} {arguments_text(tool.parameters)}") for tool in tools)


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

    @property
    def safe_scale(self) -> float:
        """The scale for text of any kind. That Russian was billed at half its count says nothing of the next JSON."""
        return max(self.scale, 1.0)

    @property
    def margin(self) -> float:
        """A scale well above 1 that rests on little text may be higher still, so it needs a wider margin."""
        return _MARGIN + (self.safe_scale - 1) / 2 * _PRIOR_TOKENS / max(self.counted_growth, _PRIOR_TOKENS)

    def billed_for(self, counted: float, margin: float = 1.0) -> float:
        """Return the bill to expect for a prompt. `margin` multiplies what it has gained since the last bill."""
        growth = counted - self.counted
        return max(self.billed + growth * (self.safe_scale * margin if growth > 0 else self.scale), 0)

    def observe(self, counted: int, billed: int) -> None:
        if not self.billed:
            self.counted_growth, self.billed_growth = _PRIOR_TOKENS, _PRIOR_TOKENS * billed / max(counted, 1)
            self.billed_growth = self.scale * _PRIOR_TOKENS
        elif counted > self.counted and billed > self.billed:
            self.counted_growth += counted - self.counted
            self.billed_growth += billed - self.billed
        self.counted, self.billed = counted, billed
