"""Price lists, and the price of one call."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field

from cachebench.settings.base import Positive, Usd
from cachebench.settings.prices import PriceSettings

FROM_FLAGS = "the price flags"


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Tier(_Frozen):
    """USD per million tokens. `write_1h` is given only where it is not the usual twice the input rate."""

    input: Usd
    cached: Usd
    output: Usd
    write: Usd | None = None
    write_1h: Usd | None = Field(default=None, exclude_if=lambda rate: rate is None)

    def write_rate(self, *, one_hour: bool = False) -> float:
        """Return the rate of a token that goes into the cache. Without a write fee, that is the input rate."""
        if self.write is None:
            return self.input
        if not one_hour:
            return self.write
        if self.write_1h is not None:
            return self.write_1h
        usual = 2 * self.input
        return usual if usual > self.write else self.write

    def input_usd(self, tokens: float, cached: float, written: float | None, written_1h: float = 0) -> float:
        """Price a prompt of `tokens`, which include its cache reads and writes. `written` includes `written_1h`.

        Where writes have a price and none are reported, all uncached input counts as written.
        """
        fresh, write = tokens - cached, self.write
        if write is None:
            return (fresh * self.input + cached * self.cached) / 1e6
        written = fresh if written is None or written > fresh else written
        usd = (fresh - written) * self.input + written * write + cached * self.cached
        if written_1h:
            usd += (written if written_1h > written else written_1h) * (self.write_rate(one_hour=True) - write)
        return usd / 1e6

    def output_usd(self, tokens: float) -> float:
        return tokens * self.output / 1e6


class Rates(_Frozen):
    """One model's price list."""

    source: str
    base: Tier
    long: Tier | None = None
    long_above: Positive | None = None

    def tier(self, input_tokens: float) -> Tier:
        """A call above the line is billed whole at the long rates."""
        if self.long is not None and self.long_above is not None and input_tokens > self.long_above:
            return self.long
        return self.base

    def times(self, factor: float, why: str) -> Self:
        """Return these rates with a surcharge on every kind of token."""
        tiers = {
            name: Tier(**{kind: usd * factor for kind, usd in tier if usd is not None})
            for name, tier in (("base", self.base), ("long", self.long))
            if tier is not None
        }
        return self.model_copy(update={"source": f"{self.source}, {why}", **tiers})

    @classmethod
    def from_flags(cls, flags: PriceSettings) -> Self | None:
        if flags.price_input is None:
            return None
        base = tier_of(flags.price_input, flags.price_cached, flags.price_output, flags.price_cache_write)
        long = None
        if flags.price_long_input is not None:
            output = base.output if flags.price_long_output is None else flags.price_long_output
            long = tier_of(flags.price_long_input, flags.price_long_cached, output, flags.price_long_cache_write)
        return cls(source=FROM_FLAGS, base=base, long=long, long_above=flags.long_context_threshold)

    @classmethod
    def from_summarizer_flags(cls, flags: PriceSettings) -> Self | None:
        if flags.summarizer_price_input is None:
            return None
        base = tier_of(
            flags.summarizer_price_input,
            flags.summarizer_price_cached,
            flags.summarizer_price_output,
            flags.summarizer_price_cache_write,
        )
        return cls(source=FROM_FLAGS, base=base)


class Prices(_Frozen):
    """The agent's rates, and the summarizer's if it is another model."""

    agent: Rates
    summarizer: Rates | None = None

    def for_role(self, role: str) -> Rates:
        return self.summarizer if role == "summarizer" and self.summarizer else self.agent

    def overridden_by(self, flags: PriceSettings) -> "Prices":
        return Prices(
            agent=Rates.from_flags(flags) or self.agent,
            summarizer=Rates.from_summarizer_flags(flags) or self.summarizer,
        )

    def warnings(self) -> list[str]:
        """Say where a missing cached rate makes cache reads cost as much as fresh input."""
        tiers = [
            ("agent's", self.agent, self.agent.base, "--price-cached"),
            ("agent's long-context", self.agent, self.agent.long, "--price-long-cached"),
        ]
        if self.summarizer:
            tiers.append(("summarizer's", self.summarizer, self.summarizer.base, "--summarizer-price-cached"))
        return [
            f"The {name} rates from {rates.source} give cache reads no discount, so keeping the cache "
            f"earns nothing {'here' if tier is rates.base else f'above {rates.long_above:,} tokens'}. "
            f"If the provider gives one, pass the price flags with {fix}."
            for name, rates, tier, fix in tiers
            if tier is not None and 0 < tier.input <= tier.cached
        ]


def tier_of(
    input: float, cached: float | None, output: float | None, write: float | None, write_1h: float | None = None
) -> Tier:
    """Build a tier in which a missing cached or output price is the input price."""
    return Tier(
        input=input,
        cached=input if cached is None else cached,
        output=input if output is None else output,
        write=write,
        # Leaving out the usual rate keeps a tier equal to the one in records that have no one-hour rate.
        write_1h=None if write_1h == 2 * input else write_1h,
    )
