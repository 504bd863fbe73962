"""Settings that only affect how records are read: prices and the accuracy bar."""

from typing import Self

from pydantic import model_validator

from cachebench.settings.base import Group, Positive, Usd, flag, setting
from cachebench.settings.verdict import VerdictSettings


class PriceSettings(Group):
    """Prices, in USD per million tokens."""

    price_input: Usd | None = setting(
        None, "USD per million uncached input tokens. Any price flag replaces all the listed prices.", common=True
    )
    price_cached: Usd | None = setting(None, "The price of cache reads. Default: the input price.", common=True)
    price_output: Usd | None = setting(None, "The price of output. Default: the input price.", common=True)
    price_cache_write: Usd | None = setting(
        None, "The price of cache writes, where they cost more than input.", common=True
    )
    long_context_threshold: Positive | None = setting(None, "A call with more input is billed at long rates.")
    price_long_input: Usd | None = setting(None, "Long-context input.")
    price_long_cached: Usd | None = setting(None, "Long-context cache reads. Default: long input.")
    price_long_output: Usd | None = setting(None, "Long-context output. Default: output.")
    price_long_cache_write: Usd | None = setting(None, "Long-context cache writes.")
    summarizer_price_input: Usd | None = setting(None, "Uncached input, for another model as summarizer.")
    summarizer_price_cached: Usd | None = setting(None, "Its cache reads. Default: its input price.")
    summarizer_price_output: Usd | None = setting(None, "Its output. Default: its input price.")
    summarizer_price_cache_write: Usd | None = setting(None, "Its cache writes.")

    @model_validator(mode="after")
    def _lists_are_complete(self) -> Self:
        given = [name for name in PriceSettings.model_fields if getattr(self, name) is not None]
        for name in given:
            if name.startswith("summarizer"):
                needs = ["summarizer_price_input"]
            elif "long" in name:
                needs = ["price_input", "long_context_threshold", "price_long_input"]
            else:
                needs = ["price_input"]
            if missing := [flag(need) for need in needs if need not in given]:
                raise ValueError(f"{flag(name)} needs {' and '.join(missing)} too: price lists are not mixed.")
        return self


class Reading(PriceSettings, VerdictSettings):
    """How records are turned into a table."""
