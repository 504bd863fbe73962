"""Settings of an audit."""

import math
import re
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, model_validator

from cachebench.settings.base import Group, Positive, Seconds, flag, setting
from cachebench.settings.prices import PriceSettings
from cachebench.settings.simulator import CacheFamily
from cachebench.settings.verdict import Percent

_SECONDS_IN = {"h": 3600, "d": 86_400, "w": 7 * 86_400}


def _as_text(value: Any) -> Any:
    """Python callers pass dates and paths."""
    return value if value is None else str(value).strip()


_Text = Annotated[str | None, BeforeValidator(_as_text)]


class ModelPrice(NamedTuple):
    """One model's prices, in USD per million tokens."""

    model: str
    input: float
    cached: float
    output: float
    write: float | None = None

    @classmethod
    def parse(cls, given: str) -> Self:
        model, _, listed = given.rpartition("=")
        with suppress(ValueError):
            prices = [float(price.strip().removeprefix("$")) for price in listed.split(",")]
            if (
                model.strip()
                and "=" not in model
                and len(prices) in (3, 4)
                and all(0 <= usd < math.inf for usd in prices)
            ):
                return cls(model.strip(), *prices)
        raise ValueError(
            "--model-price takes MODEL=INPUT,CACHED,OUTPUT in USD per million tokens, and then the price of a cache "
            f"write if there is one, such as my-model=2,0.2,8. Put ; between models. It was given {given!r:.80}."
        )


class AssumedCache(Group):
    """Cache rules."""

    sim_cache: CacheFamily = setting("model", "Whose cache rules to follow. Default: each model's provider's.")
    sim_cache_lifetime: Seconds | None = setting(
        None, "The cache's lifetime in seconds, where the log does not show it: 3600 for Claude's one-hour cache."
    )


class BillSettings(AssumedCache, PriceSettings):
    """All that changes what a call is taken to cost."""


class Auditing(Group):
    """Audit."""

    since: _Text = setting(
        None, "Only calls from this date or time on, in UTC, or of this age: 2026-09-01, 24h, 7d.", common=True
    )
    until: _Text = setting(None, "Only calls up to the end of this date, or before this time or age.", common=True)
    baseline: _Text = setting(None, "Earlier logs, or an earlier audit's JSON, to compare with.", common=True)
    max_increase_pct: float | None = setting(
        None, "Exit 1 if a conversation costs this much more than in the baseline.", common=True
    )
    max_lost_pct: Percent | None = setting(None, "Exit 1 if the findings cost more than this share of the bill.")
    model_price: _Text = setting(
        None, "Price one model, and leave the rest as listed: MODEL=INPUT,CACHED,OUTPUT[,WRITE]. Put ; between models."
    )
    conversations_per_month: Positive | None = setting(
        None,
        "Your volume, for monthly figures. Default: the rate in the logs, if they span a week or more.",
        common=True,
    )

    @property
    def model_prices(self) -> list[ModelPrice]:
        return [ModelPrice.parse(entry) for entry in (self.model_price or "").split(";") if entry.strip()]

    @property
    def period(self) -> tuple[float, float]:
        """The first moment that counts, and the first that no longer does, in Unix seconds."""
        start = _moment("since", self.since) if self.since else -math.inf
        return start, _moment("until", self.until) if self.until else math.inf

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        start, end = self.period
        models = [one.model.lower() for one in self.model_prices]
        if len(set(models)) < len(models):
            raise ValueError("--model-price names a model twice: give each once.")
        if start >= end:
            raise ValueError(f"--since {self.since} is not before --until {self.until}.")
        if self.max_increase_pct is not None and not self.baseline:
            raise ValueError("--max-increase-pct needs a --baseline to compare with.")
        return self


class AuditSettings(Auditing, BillSettings):
    """All that changes an audit's figures."""


def _moment(name: str, text: str) -> float:
    if age := re.fullmatch(r"(\d{1,5}) ?([hdw])", text.lower()):
        return time.time() - int(age[1]) * _SECONDS_IN[age[2]]
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(
            f"{flag(name)} takes a date such as 2026-09-01, a time such as 2026-09-01T14:00, "
            f"or an age such as 7d, not {text!r:.60}."
        ) from None
    whole_day = name == "until" and len(text) <= len("2026-09-01")
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() + whole_day * _SECONDS_IN["d"]
