"""What a strategy is built from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from agent_framework import SupportsChatGetResponse, TokenizerProtocol

from cachebench.prompts.tokens import get_tokenizer
from cachebench.settings.experiment import CellSettings
from cachebench.strategies.library import maf


@dataclass(frozen=True)
class StrategyContext:
    """What a plug-in's `build` is given. `summarizer` is metered: what it spends is charged to the strategy."""

    max_input_tokens: int
    tokenizer: TokenizerProtocol
    summarizer: SupportsChatGetResponse[Any]


@dataclass(frozen=True)
class BuildContext(StrategyContext):
    """The built-in strategies also read the settings."""

    settings: CellSettings

    @classmethod
    def of(cls, settings: CellSettings, summarizer: SupportsChatGetResponse[Any], token_scale: float = 1.0) -> Self:
        tokenizer: TokenizerProtocol = get_tokenizer(settings.tokenizer, token_scale)
        if settings.media_profile != "none":
            cost = settings.media_tokens
            tokenizer = maf.MediaTokenEstimator(tokenizer, image_tokens=cost, other_media_tokens=cost)
        return cls(settings.input_budget, tokenizer, summarizer, settings)

    def make[**P, T](self, kind: Callable[P, T], /, *arguments: P.args, **keywords: P.kwargs) -> T:
        """Construct `kind`. Builders go through here, so that `tune` can print the very calls that were measured."""
        return kind(*arguments, **keywords)
