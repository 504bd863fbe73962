"""How each provider caches prompts, by its documentation. Only Gemini's `miss_share` is fitted, to real bills."""

import re
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

FIVE_MINUTES, ONE_HOUR = 300.0, 3600.0


class CacheRules(BaseModel):
    """With a `look_back`, a hit must end where an earlier request ended; without, any prefix hits."""

    model_config = ConfigDict(frozen=True)

    family: str
    minimum: int
    block: int = 1
    look_back: int = 0
    lifetime: float | None = None
    miss_share: float = 0.0
    """The share of a stored prefix that is not read even without a pause."""
    tool_choice_breaks_cache: bool = False
    reports_writes: bool = False
    bills_writes: bool = True
    """Some gateways, and a request that asks for no cache, pay the plain input rate where others pay for a write."""
    caches_opening: bool = False
    """Whether the tools and instructions end in a breakpoint of their own."""

    @property
    def sells_one_hour(self) -> bool:
        """Whether a request can choose between five minutes and an hour, at two prices."""
        return self.family == "anthropic"

    @property
    def one_hour_writes(self) -> bool:
        return self.sells_one_hour and self.lifetime is not None and self.lifetime > FIVE_MINUTES

    def lasting(self, lifetime: float | None) -> Self:
        """Return these rules with another lifetime, if one is given."""
        return self if lifetime in (None, self.lifetime) else self.model_copy(update={"lifetime": lifetime})

    def hit_chance(self, idle: float) -> float:
        """Return the chance that a prefix is read, `idle` seconds after its last use."""
        return 1 - self.miss_share if self.lifetime is None or idle <= self.lifetime else 0.0

    def cacheable(self, tokens: int) -> int:
        """Return how much of a prefix of `tokens` can be stored."""
        rounded = tokens - tokens % self.block
        return rounded if rounded >= self.minimum else 0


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
            caches_opening=True,
        ),
        CacheRules(family="mistral", minimum=64, block=64),
        CacheRules(family="gemini", minimum=4096, miss_share=0.13),
        CacheRules(family="deepseek", minimum=64, look_back=1_000_000),
        CacheRules(family="vllm", minimum=16, block=16),
        CacheRules(family="llama.cpp", minimum=1),
    )
}

# The first pattern found in a model's name gives its family, and what differs from the family's rules.
_MODELS: tuple[tuple[str, str, dict[str, Any]], ...] = (
    (r"gpt-(5\.[6-9]|[6-9])", "openai", {}),
    (r"gpt-|(^|/)o\d", "openai-earlier", {}),
    (r"claude-(haiku-4.5|opus-4.[56])", "anthropic", {"minimum": 4096}),
    (r"claude-opus-4.7", "anthropic", {"minimum": 2048}),
    (r"claude-(opus-5|fable|(sonnet|haiku)-5[.-]5(?!\d))", "anthropic", {"minimum": 512}),
    (r"claude", "anthropic", {}),
    (r"stral", "mistral", {}),
    (r"gemini-(2\.5|3-pro)", "gemini", {"minimum": 2048}),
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
