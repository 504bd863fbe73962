"""What a strategy is built from."""

from dataclasses import dataclass
from typing import Any

from agent_framework import SupportsChatGetResponse, TokenizerProtocol

from cachebench.settings.experiment import CellSettings


@dataclass(frozen=True)
class StrategyContext:
    """`summarizer` is metered: what it spends is charged to the strategy."""

    settings: CellSettings
    tokenizer: TokenizerProtocol
    summarizer: SupportsChatGetResponse[Any]

    @property
    def max_input_tokens(self) -> int:
        """The context window, less the part kept for the reply."""
        return self.settings.input_budget
