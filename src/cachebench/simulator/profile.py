"""The simulator's parameters: each describes a provider's cache or a model's habits."""

import re
from typing import Any

from pydantic import BaseModel, ConfigDict

from cachebench.errors import InputError
from cachebench.pricing.rates import Rates, Tier
from cachebench.settings.simulator import SimulatorSettings

# Raised whenever the same request would get another answer, so that old and new records do not pool.
REVISION = 1

STAND_IN_MODEL = "gpt-5.6-luna"
STAND_IN_RATES = Rates(source="the simulator's defaults", base=Tier(input=0.20, cached=0.02, output=1.20))


class CacheRules(BaseModel):
    """With a `look_back`, a hit must end where an earlier request ended; without, any prefix hits."""

    model_config = ConfigDict(frozen=True)

    family: str
    minimum: int
    block: int = 1
    look_back: int = 0
    lifetime: float | None = None
    tool_choice_breaks_cache: bool = False
    reports_writes: bool = False
    caches_opening: bool = False


class Habits(BaseModel):
    """docs/simulator.md says which published figure each default comes from."""

    model_config = ConfigDict(frozen=True)

    reply_tokens: int
    reply_spread: float = 0.25
    echo_share: float = 0.6
    values_per_sentence: int = 2
    record_share: float = 1.0
    length_share: float = 0.9
    summary_tokens: int = 140


class Profile(BaseModel):
    model_config = ConfigDict(frozen=True)

    revision: int = REVISION
    tokenizer: str
    cache: CacheRules
    habits: Habits


FAMILIES = {
    rules.family: rules
    for rules in (
        CacheRules(
            family="openai",
            minimum=1024,
            look_back=20,
            lifetime=1800,
            reports_writes=True,
            caches_opening=True,
        ),
        CacheRules(family="openai-earlier", minimum=1024, block=128, lifetime=300),
        CacheRules(
            family="anthropic",
            minimum=1024,
            look_back=20,
            lifetime=300,
            tool_choice_breaks_cache=True,
            reports_writes=True,
        ),
        CacheRules(family="mistral", minimum=64, block=64),
        CacheRules(family="gemini", minimum=4096),
        CacheRules(family="deepseek", minimum=64, look_back=1_000_000),
        CacheRules(family="vllm", minimum=16, block=16),
        CacheRules(family="llama.cpp", minimum=1),
    )
}

# The first pattern found in a model's name gives its family, and what differs from the family's rules.
_MODELS: tuple[tuple[str, str, dict[str, Any]], ...] = (
    (r"gpt-(5\.[6-9]|[6-9])", "openai", {}),
    (r"gpt-5\.5", "openai-earlier", {"block": 2048}),
    (r"gpt-|(^|/)o\d", "openai-earlier", {}),
    (r"claude-(haiku-4.5|opus-4.[56])", "anthropic", {"minimum": 4096}),
    (r"claude-opus-4.7", "anthropic", {"minimum": 2048}),
    (r"claude-(opus-5|fable)", "anthropic", {"minimum": 512}),
    (r"claude", "anthropic", {}),
    (r"stral", "mistral", {}),
    (r"gemini-2\.5", "gemini", {"minimum": 2048}),
    (r"gemini", "gemini", {}),
    (r"deepseek", "deepseek", {}),
    (r"vllm", "vllm", {}),
    (r"llama.?cpp", "llama.cpp", {}),
)


def rules_of(model: str) -> CacheRules | None:
    """Return the cache rules of the provider that serves `model`, if its name tells."""
    for pattern, family, differences in _MODELS:
        if re.search(pattern, model.lower()):
            return FAMILIES[family].model_copy(update=differences)
    return None


def profile_for(model: str, overrides: SimulatorSettings, *, tokenizer: str, reply_tokens: int) -> Profile:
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
        cache=CacheRules.model_validate(rules.model_dump() | given),
        habits=Habits.model_validate({"reply_tokens": reply_tokens} | given),
    )
