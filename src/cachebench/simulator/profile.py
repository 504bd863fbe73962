"""The simulator's parameters: each describes a provider's cache or a model's behaviour."""

from pydantic import BaseModel, ConfigDict

from cachebench.errors import InputError
from cachebench.pricing.rates import Rates, Tier
from cachebench.settings.simulator import SimulatorSettings
from cachebench.simulator.behaviour import ModelBehaviour
from cachebench.simulator.cache_rules import FAMILIES, ONE_HOUR, CacheRules, rules_of

# Raised whenever the same request would get another answer, so that old and new records do not pool.
REVISION = 3

STAND_IN_MODEL = "gpt-5.6-luna"
STAND_IN_RATES = Rates(source="the simulator's defaults", base=Tier(input=0.20, cached=0.02, output=1.20))


class Profile(BaseModel):
    model_config = ConfigDict(frozen=True)

    revision: int = REVISION
    tokenizer: str
    token_scale: float | None = None
    cache: CacheRules
    # This name is stored in records, and is part of a cell's id.
    habits: ModelBehaviour


def profile_for(
    model: str,
    overrides: SimulatorSettings,
    *,
    tokenizer: str,
    reply_tokens: int,
    token_scale: float = 1.0,
    one_hour_cache: bool = False,
) -> Profile:
    rules = rules_of(model) if overrides.sim_cache == "model" else FAMILIES[overrides.sim_cache]
    if rules is None:
        raise InputError(
            f"The simulator does not know how {model} caches: add --sim-cache with one of {', '.join(FAMILIES)}."
        )
    given = {
        name.removeprefix("sim_").removeprefix("cache_"): value
        for name in SimulatorSettings.model_fields
        if (value := getattr(overrides, name)) is not None
    }
    return Profile(
        tokenizer=tokenizer,
        token_scale=None if token_scale == 1 else token_scale,
        cache=CacheRules.model_validate(
            rules.model_dump() | ({"lifetime": ONE_HOUR} if one_hour_cache else {}) | given
        ),
        habits=ModelBehaviour.model_validate({"reply_tokens": reply_tokens} | given),
    )
