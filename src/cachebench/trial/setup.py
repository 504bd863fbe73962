"""What a trial is told. All of it can be pickled, and none of it is secret."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from cachebench.pricing.rates import Prices
from cachebench.prompts.tokens import Tokenizer, get_tokenizer
from cachebench.providers.routes import Target
from cachebench.records.schema import Cell
from cachebench.settings.experiment import CellSettings, Operation
from cachebench.workloads.model import WorkloadSource


@dataclass(frozen=True)
class RecordedModel:
    """The model that one recorded conversation is replayed on."""

    target: Target
    prices: Prices
    token_scale: float


@dataclass(frozen=True)
class Setup:
    """The part that is the same for every trial of a cell."""

    run_id: str
    cell: Cell
    settings: CellSettings
    operation: Operation
    source: WorkloadSource
    agent: Target
    summarizer: Target
    prices: Prices
    min_correctness: float
    token_scale: float = 1.0
    recorded_models: Mapping[int, RecordedModel] = field(default_factory=dict)

    def for_seed(self, seed: int) -> "Setup":
        """Each recorded conversation keeps its own model, prices and token scale."""
        if (model := self.recorded_models.get(seed)) is None:
            return self
        summarizer = model.target if self.summarizer == self.agent else self.summarizer
        return replace(
            self, agent=model.target, summarizer=summarizer, prices=model.prices, token_scale=model.token_scale
        )

    @property
    def tokenizer(self) -> Tokenizer:
        """Counts as the agent's provider is expected to."""
        return get_tokenizer(self.settings.tokenizer, self.token_scale)

    @property
    def scripts_tools(self) -> bool:
        return self.settings.scripted_tools or self.agent.needs_steady_tool_choice

    @property
    def uses_server_history(self) -> bool:
        return self.settings.server_history and self.agent.route.stores_history

    @property
    def temperature(self) -> float | None:
        return None if self.settings.no_temperature else self.settings.temperature
