"""The prices and cache rules of the models in a log."""

from collections.abc import Callable
from functools import lru_cache

from cachebench.pricing.calls import CallPrice, PriceList
from cachebench.pricing.rates import Rates
from cachebench.settings.audit import AuditSettings
from cachebench.simulator.cache_rules import FAMILIES, FIVE_MINUTES, ONE_HOUR, CacheRules, rules_of
from cachebench.traces.model import TraceCall


class Models:
    """Looks each model up once. `rules_of` lets benchmarks/bills.py try other rules than the shipped ones."""

    def __init__(self, settings: AuditSettings, rules_of: Callable[[str], CacheRules | None] = rules_of) -> None:
        self._settings = settings
        self._rules_of = rules_of
        self._prices = PriceList(settings.model_prices, Rates.from_flags(settings))
        self.rules = lru_cache(maxsize=1024)(self._rules)

    def price(self, call: TraceCall) -> CallPrice | None:
        return self._prices.price(call.model or "", call.seller, call.time, call.usage)

    def _rules(self, model: str, one_hour: bool | None) -> CacheRules | None:
        """`one_hour` is what the log shows of the lifetime. It counts for more than the setting."""
        family = self._settings.sim_cache
        rules = self._rules_of(model) if family == "model" else FAMILIES[family]
        if rules is None:
            return None
        if rules.sells_one_hour and one_hour is not None:
            return rules.lasting(ONE_HOUR if one_hour else FIVE_MINUTES)
        return rules.lasting(self._settings.sim_cache_lifetime)
