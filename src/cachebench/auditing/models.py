"""The prices and cache rules of the models in a log."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache

from cachebench.errors import InputError
from cachebench.pricing.lists import listed_rates
from cachebench.pricing.rates import Rates
from cachebench.settings.audit import AuditSettings
from cachebench.simulator.cache_rules import FAMILIES, FIVE_MINUTES, ONE_HOUR, CacheRules, rules_of

# Prices that depend on the time of day change on a quarter of an hour at the finest.
_PRICE_PERIOD = 900


class Models:
    """Looks each model up once. `rules_of` lets benchmarks/bills.py try other rules than the shipped ones."""

    def __init__(self, settings: AuditSettings, rules_of: Callable[[str], CacheRules | None] = rules_of) -> None:
        self._settings = settings
        self._rules_of = rules_of
        self._given_rates = Rates.from_flags(settings)
        self.rules = lru_cache(maxsize=1024)(self._rules)

    def rates(self, model: str, time: float | None) -> Rates | None:
        """Return the price flags, or else the list prices at `time`."""
        return self._given_rates or _listed(model, None if time is None else int(time // _PRICE_PERIOD))

    def _rules(self, model: str, one_hour: bool | None) -> CacheRules | None:
        """`one_hour` is what the log shows of the lifetime. It counts for more than the setting."""
        family = self._settings.sim_cache
        rules = self._rules_of(model) if family == "model" else FAMILIES[family]
        if rules is None:
            return None
        if rules.sells_one_hour and one_hour is not None:
            return rules.lasting(ONE_HOUR if one_hour else FIVE_MINUTES)
        return rules.lasting(self._settings.sim_cache_lifetime)


@lru_cache(maxsize=256)
def _listed(model: str, period: int | None) -> Rates | None:
    try:
        return listed_rates(
            model, None, None if period is None else datetime.fromtimestamp(period * _PRICE_PERIOD, UTC)
        )
    except InputError:
        # A list that cannot be used makes one model's dollars unknown. The others still count.
        return None
