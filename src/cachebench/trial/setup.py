"""What a trial is told. All of it can be pickled, and none of it is secret."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from cachebench.pricing.rates import Prices
from cachebench.prompts.tokens import Tokenizer, get_tokenizer
from cachebench.providers.routes import SIM, Target
from cachebench.records.schema import Bill, Call, Cell
from cachebench.settings.experiment import CellSettings, Operation
from cachebench.workloads.model import WorkloadSource

_MOST_FOR_THE_PREFIX = 0.95


@dataclass(frozen=True)
class SeedModel:
    """The model that one recorded conversation is replayed on, and what its records say of the recorded bill."""

    target: Target
    prices: Prices
    token_scale: float
    prefix_tokens: int
    bill: Bill | None = None
    unreplayed: tuple[Call, ...] = ()
    marks_opening: bool = True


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
    min_passages_pct: float | None = None
    token_scale: float = 1.0
    prefix_tokens: int = 0
    seed_models: Mapping[int, SeedModel] = field(default_factory=dict)

    def for_seed(self, seed: int | None) -> "Setup":
        """Return the setup of one seed. With None, return that of the seed with the largest prefix, for shipped code.

        A recorded conversation keeps its own model, prices and token scale. Strategies count only messages,
        and know one size. So the window that they are told is the budget and a reply, less `prefix_tokens`: the
        workload's instructions and tool schemas.
        """
        largest = max(self.seed_models.values(), key=lambda model: model.prefix_tokens, default=None)
        model = largest if seed is None else self.seed_models.get(seed)
        if model is None:
            return self._without_prefix(self.cell.workload.get("prefix_tokens", 0))
        summarizer = model.target if self.summarizer == self.agent else self.summarizer
        own = replace(
            self, agent=model.target, summarizer=summarizer, prices=model.prices, token_scale=model.token_scale
        )
        return own._without_prefix(model.prefix_tokens)

    def as_recorded(self, seed: int) -> "Setup":
        """Return the control's setup for one seed.

        Shipping a strategy puts a cache breakpoint after Claude's instructions. The control is the agent as it is
        today, which may have none.
        """
        own, model = self.for_seed(seed), self.seed_models.get(seed)
        if model is None or model.marks_opening or (profile := own.agent.simulator) is None:
            return own
        unmarked = profile.model_copy(update={"cache": profile.cache.model_copy(update={"caches_opening": False})})
        return replace(own, agent=replace(own.agent, simulator=unmarked))

    def _without_prefix(self, tokens: int) -> "Setup":
        # Where the prefix alone fills the window, strategies still need a budget with which to overflow it.
        taken = min(tokens, int(self.settings.input_budget * _MOST_FOR_THE_PREFIX))
        window = self.settings.input_budget - taken + self.settings.max_output_tokens
        settings = self.settings.model_copy(update={"context_window": window, "budget": None})
        return replace(self, settings=settings, prefix_tokens=taken)

    @property
    def tokenizer(self) -> Tokenizer:
        """Counts as the agent's provider is expected to."""
        return get_tokenizer(self.settings.tokenizer, self.token_scale)

    @property
    def calls_a_server(self) -> bool:
        """If a trial does not, it is free and bound by the CPU, so threads do not speed it up."""
        return self.agent.provider != SIM or self.summarizer.provider != SIM

    @property
    def scripts_tools(self) -> bool:
        return self.settings.scripted_tools or self.agent.needs_steady_tool_choice

    @property
    def uses_server_history(self) -> bool:
        return self.settings.server_history and self.agent.route.stores_history

    @property
    def temperature(self) -> float | None:
        return None if self.settings.no_temperature else self.settings.temperature
