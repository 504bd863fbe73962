"""Predict cache reads from prompt sizes and times alone, by the simulator's rules."""

from typing import Self

from cachebench.simulator.cache_rules import FIVE_MINUTES, CacheRules

# Sizes do not show where one conversation's text parts from another's, or where a prompt was edited.
# These shares stand in for that. They describe coding agents, not providers.
_SHARED_OPENING_SHARE = 0.4
_KEPT_BY_AN_EDIT = 0.4
# A prompt that hardly shrank has mostly lost the reasoning of its last turn, which is near its end.
_KEPT_BY_A_SMALL_EDIT = 0.8
_SMALL_EDIT = 0.03
# Fitted by benchmarks/bills.py. Other providers' own misses hide these edits.
_CLAUDE_PAUSE_EDIT_SHARE = 0.11


class UsageRules(CacheRules):
    """A provider's rules for prompts whose text is unknown. The simulator has the text, and does without these."""

    pause_edit_share: float = 0.0
    """The share of prefixes that the client changes in a pause. It grows evenly over the first five minutes."""

    @classmethod
    def of(cls, rules: CacheRules) -> Self:
        return cls(**{"pause_edit_share": _CLAUDE_PAUSE_EDIT_SHARE * rules.sells_one_hour} | rules.model_dump())

    def hit_chance(self, idle: float) -> float:
        edited = self.pause_edit_share * (idle / FIVE_MINUTES if idle < FIVE_MINUTES else 1.0)
        return CacheRules.hit_chance(self, idle) * (1 - edited)


def shared_opening(first_prompt: int) -> int:
    """Estimate the tokens of instructions and tools that other conversations begin with too."""
    return round(first_prompt * _SHARED_OPENING_SHARE)


class Predictor:
    """The expected reads of one conversation under one provider's rules."""

    def __init__(self, rules: CacheRules, opening: int) -> None:
        self._rules = rules
        self._shared = rules.cacheable(opening)
        self._warm = rules.opening_chance

    def read(self, tokens: int, stored: int, idle: float) -> float:
        """Predict for a prompt of `tokens`, sent `idle` seconds after one of `stored` tokens."""
        # A prompt that grew is taken to repeat the one before. One that shrank was edited.
        if tokens < stored:
            small = stored - tokens < stored * _SMALL_EDIT
            stored = round(tokens * (_KEPT_BY_A_SMALL_EDIT if small else _KEPT_BY_AN_EDIT))
        own, shared = self._rules.cacheable(stored), self._shared if self._shared < tokens else 0
        from_others = shared * self._warm
        own_gain = own - from_others if own > shared else own * (1 - self._warm)
        return from_others + own_gain * self._rules.hit_chance(idle)
