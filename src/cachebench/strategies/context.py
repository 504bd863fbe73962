"""Make the context that a strategy is built from, out of a cell's settings."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from cachebench.prompts.tokens import get_tokenizer
from cachebench_agent.strategy import StrategyContext

if TYPE_CHECKING:
    from agent_framework import SupportsChatGetResponse

    from cachebench.settings.experiment import CellSettings


def context_for(
    settings: "CellSettings", summarizer: "SupportsChatGetResponse[Any]", token_scale: float = 1.0, **others: Any
) -> StrategyContext:
    """`others` are further fields of the context."""
    tokenizer = get_tokenizer(settings.tokenizer, token_scale)
    others |= {"reply_tokens": settings.max_output_tokens, "settings": dict(settings)}
    return counting_media(StrategyContext(settings.input_budget, tokenizer, summarizer, **others))


def counting_media(context: StrategyContext) -> StrategyContext:
    """With --media-profile, return the context with a tokenizer that also counts attachments."""
    if context.settings["media_profile"] == "none":
        return context
    from cachebench.strategies.maf.media import media_tokenizer

    return replace(context, tokenizer=media_tokenizer(context))
