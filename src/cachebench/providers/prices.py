"""Choose one price list for a model: the flags, else the provider's list, else genai-prices."""

from cachebench.errors import UnlistedPrice
from cachebench.pricing.lists import listed_rates, openrouter_rates
from cachebench.pricing.rates import Rates
from cachebench.providers.routes import SIM, Target
from cachebench.simulator.profile import STAND_IN_RATES


def rates_for(target: Target, *, spec: str, flags: str, offline: bool) -> Rates:
    """Look up `target`'s rates. `flags` names the flags that would make this unnecessary."""
    if target.provider == SIM and not spec.partition(":")[2].strip():
        return STAND_IN_RATES
    if target.provider == "openrouter" and not offline and not target.simulator:
        rates = openrouter_rates(target.model, target.route.url, use_proxy=not target.route.is_local)
    else:
        rates = listed_rates(target.model, target.route.vendor)
    if rates is None and target.provider != SIM and target.simulator:
        return STAND_IN_RATES
    if rates is None:
        raise UnlistedPrice(f"No price is listed for {target.name}: pass {flags}, in USD per million tokens.")
    return rates
