"""When to cut, and how much a cut may leave."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from cachebench_agent.digest.state import State

# A conversation with much that is worth keeping may keep up to this many times `keep_tokens`.
MOST_KEPT_TIMES = 2
# A cut that is not forced must remove at least this share of the messages, since every cut loses something.
LEAST_REMOVED_SHARE = 0.2
# Of the room for messages, a cut leaves at most this share, so that cuts stay rare.
_KEPT_SHARE = 0.6
# Without prices: a cached token costs a tenth of a plain one, and writing it to the cache a quarter more.
_USUAL_PRICES = (0.1, 1.25)

type Reason = Literal["forced", "free", "paying"]


@dataclass(frozen=True)
class Policy:
    """The settings that every door to Digest takes. The middleware's docstring explains them."""

    max_input_tokens: int
    _: KW_ONLY
    keep_tokens: int = 24_000
    read_price: float | None = None
    write_price: float | None = None
    cache_lifetime: float = 3600
    price_line: int | None = None

    def __post_init__(self) -> None:
        for name in ("max_input_tokens", "keep_tokens", "cache_lifetime", "price_line"):
            value = getattr(self, name)
            if not (value is None and name == "price_line") and not value > 0:
                raise ValueError(f"{name} must be above zero, not {value}")
        if (self.read_price is None) != (self.write_price is None):
            raise ValueError("Give both read_price and write_price, or neither")
        read, write = self.prices
        if not 0 <= read <= write < math.inf:
            raise ValueError(f"read_price must be from zero up to write_price, not {read} against {write}")

    @property
    def prices(self) -> tuple[float, float]:
        """Of a token that is read from the cache, and of one that is written to it."""
        if self.read_price is None or self.write_price is None:
            return _USUAL_PRICES
        return self.read_price, self.write_price


@dataclass(frozen=True)
class Limits:
    """A policy's limits for one call. They are in billed tokens, and these are in tokens as we count them.

    `fixed_tokens` are the instructions and tools, which no cut can shorten. All other sizes leave them out.
    """

    policy: Policy
    state: State
    fixed_tokens: int

    def room(self) -> float:
        """Return the most that a cut may leave, if it is to be within the budget whatever the text."""
        calibration = self.state.calibration
        return self._room_below(self.policy.max_input_tokens) / calibration.safe_scale / calibration.margin

    def kept(self, times: float = 1) -> float:
        """Return how much a cut should leave."""
        calibration = self.state.calibration
        wanted = min(times * self.policy.keep_tokens, self._room_below(self._soft_limit()) * _KEPT_SHARE)
        return max(min(wanted / calibration.scale, self.room()), 0)

    def removable(self, tokens: int) -> float:
        # The next cut will find at least as much worth keeping as the last did.
        last = min(self.state.left_by_cut if self.state.cut else 0, self.kept(MOST_KEPT_TIMES))
        return max(tokens - max(self.kept(), last), 0)

    def reason_to_cut(self, tokens: int, *, unseen: int, cache_is_cold: bool, loses_fixed_part: bool) -> Reason | None:
        """`unseen` are billed tokens that the prompt has gained and we cannot count."""
        calibration = self.state.calibration
        if calibration.billed_for(self.fixed_tokens + tokens, calibration.margin) + unseen > self._soft_limit() * 0.99:
            return "forced"
        removable = self.removable(tokens)
        if removable < tokens * LEAST_REMOVED_SHARE:
            return None
        if cache_is_cold:
            return "free"
        # The rule for renting against buying: cut once the reads that a cut would have saved equal its price.
        read, write = self.policy.prices
        rewritten = tokens - removable + self.fixed_tokens * loses_fixed_part
        return "paying" if self.state.avoidable_cost > rewritten * (write - read) else None

    def _room_below(self, limit: int) -> float:
        return limit - self.state.calibration.billed_for(self.fixed_tokens)

    def _soft_limit(self) -> int:
        """Return the price line, if it is below the budget and leaves the conversation room to work in."""
        budget = self.policy.max_input_tokens
        line = min(self.policy.price_line or budget, budget)
        return line if self._room_below(line) > line / 4 else budget
