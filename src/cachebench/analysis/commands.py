"""Write the command line that measures a cell again."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cachebench.pricing.rates import FROM_FLAGS, Prices, Tier
from cachebench.records.schema import Cell
from cachebench.settings.base import flag
from cachebench.settings.experiment import CellSettings

LIVE_WORKLOADS = ("planted", "memory")


def command_for(
    cell: Cell,
    strategies: Sequence[str],
    *,
    prices: Prices | None,
    provider: str | None = None,
    **extra: object,
) -> str:
    """With another `provider`, the cell's simulator settings are left out."""
    settings = changed_settings(cell.settings)
    if provider is None:
        settings |= {"summarizer_provider": cell.summarizer, **cell.origin.flags}
    if prices and prices.agent.source == FROM_FLAGS:
        settings |= _price_flags("price_", prices.agent.base)
        if prices.agent.long:
            settings |= {
                "long_context_threshold": prices.agent.long_above,
                **_price_flags("price_long_", prices.agent.long),
            }
    if prices and prices.summarizer and prices.summarizer.source == FROM_FLAGS:
        settings |= _price_flags("summarizer_price_", prices.summarizer.base)
    words = cell.origin.command or [
        "live",
        provider or cell.origin.provider or f"{cell.provider}:{cell.model}",
    ]
    flags = as_flags({"strategies": ",".join(strategies), **settings, **extra})
    return shlex.join(["cachebench", *map(str, words), *flags])


def changed_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    fields = CellSettings.model_fields
    return {name: value for name, value in settings.items() if name in fields and value != fields[name].default}


def as_flags(settings: Mapping[str, object]) -> Iterator[str]:
    for name, value in settings.items():
        if isinstance(value, bool):
            yield flag(name if value else f"no_{name}")
        elif value is not None:
            text = f"{value:.10g}" if isinstance(value, float) else str(value)
            yield from [f"{flag(name)}={text}"] if text.startswith("-") else [flag(name), text]


def _price_flags(prefix: str, tier: Tier) -> dict[str, float | None]:
    names = ("input", "cached", "output", "cache_write")
    return {prefix + name: price for name, price in zip(names, tier.model_dump().values(), strict=True)}
