"""What a strategy is built from. Specs import this module for `--help`, so it does not load the framework."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from cachebench.prompts.tokens import get_tokenizer
from cachebench.settings.base import Group

if TYPE_CHECKING:
    from agent_framework import SupportsChatGetResponse, TokenizerProtocol

    from cachebench.pricing.rates import Rates
    from cachebench.settings.experiment import CellSettings


@dataclass(frozen=True)
class StrategyContext:
    """What a plug-in's `build` is given.

    `tokenizer` counts as the agent's model does. `summarizer` is metered: what it spends is charged to the
    strategy. `clock` gives seconds, including the pauses that the simulator skips. `cache_lifetime` is
    the pause in seconds after which the provider's cache has expired, or None if that is unknown.
    """

    max_input_tokens: int
    tokenizer: "TokenizerProtocol"
    summarizer: "SupportsChatGetResponse[Any]"
    clock: Callable[[], float] = time.time
    cache_lifetime: float | None = None


@dataclass(frozen=True, kw_only=True)
class BuildContext(StrategyContext):
    """What a built-in strategy is given. `prices` are the agent's, and None outside a benchmark run.

    `prefix_tokens` is what was taken off the window for the instructions and tool schemas, which most
    strategies do not count.
    """

    settings: "CellSettings"
    prices: "Rates | None" = None
    prefix_tokens: int = 0
    can_pin_tools: bool = True

    @classmethod
    def of(
        cls,
        settings: "CellSettings",
        summarizer: "SupportsChatGetResponse[Any]",
        token_scale: float = 1.0,
        **others: Any,
    ) -> Self:
        tokenizer = get_tokenizer(settings.tokenizer, token_scale)
        return cls(settings.input_budget, tokenizer, summarizer, settings=settings, **others).counting_media()

    def options[G: Group](self, group: type[G]) -> G:
        return self.settings.only(group)

    def make[**P, T](self, kind: Callable[P, T], /, *arguments: P.args, **keywords: P.kwargs) -> T:
        """Call `kind`. Builders make every object this way, so that the very same calls can be printed as code."""
        return kind(*arguments, **keywords)

    def counting_media(self) -> Self:
        """With --media-profile, return this context with a tokenizer that also counts attachments."""
        if self.settings.media_profile == "none":
            return self
        from cachebench.strategies.maf.media import media_tokenizer

        return replace(self, tokenizer=media_tokenizer(self))
