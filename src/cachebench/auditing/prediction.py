"""Predict cache reads from prompt sizes and times alone, by the simulator's rules."""

from cachebench.simulator.cache_rules import CacheRules

# Sizes do not show where a prompt was edited. These shares stand in for that, and describe coding agents.
_KEPT_BY_AN_EDIT = 0.4
# A prompt that hardly shrank has mostly lost the reasoning of its last turn, which is near its end.
_KEPT_BY_A_SMALL_EDIT = 0.8
_SMALL_EDIT = 0.03


def predicted_read(rules: CacheRules, tokens: int, stored: int, idle: float) -> float:
    """Predict for a prompt of `tokens`, sent `idle` seconds after one of `stored` tokens."""
    # A prompt that grew is taken to repeat the one before. One that shrank was edited.
    if tokens < stored:
        small = stored - tokens < stored * _SMALL_EDIT
        stored = round(tokens * (_KEPT_BY_A_SMALL_EDIT if small else _KEPT_BY_AN_EDIT))
    return rules.cacheable(stored) * rules.hit_chance(idle)
