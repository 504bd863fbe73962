"""Predict cache reads from prompt sizes and times alone, by the simulator's rules."""

from cachebench.simulator.cache_rules import CacheRules

# Sizes do not show where one conversation's text parts from another's, or where a prompt was edited.
# These shares stand in for that. They describe coding agents, not providers.
_SHARED_OPENING_SHARE = 0.4
_KEPT_BY_AN_EDIT = 0.4
# A prompt that hardly shrank has mostly lost the reasoning of its last turn, which is near its end.
_KEPT_BY_A_SMALL_EDIT = 0.8
_SMALL_EDIT = 0.03


def shared_opening(first_prompt: int) -> int:
    """Estimate the tokens of instructions and tools that other conversations begin with too."""
    return round(first_prompt * _SHARED_OPENING_SHARE)


def predicted_read(rules: CacheRules, tokens: int, stored: int, idle: float, opening: int) -> float:
    """Return the expected read of a prompt of `tokens`, `idle` seconds after one of `stored` tokens."""
    # A prompt that grew is taken to repeat the one before. One that shrank was edited.
    if tokens < stored:
        stored = round(tokens * (_KEPT_BY_A_SMALL_EDIT if stored - tokens < stored * _SMALL_EDIT else _KEPT_BY_AN_EDIT))
    own = rules.cacheable(stored)
    shared = rules.cacheable(min(opening, tokens))
    chance = rules.hit_chance(idle) if own else 0.0
    if not shared or chance == 1:
        return own * chance
    warm = rules.opening_chance
    return shared * warm + (own - min(own, shared) * warm) * chance
