"""What a trial is told. All of it can be pickled, and none of it is secret."""

from dataclasses import dataclass

from cachebench.pricing.rates import Prices
from cachebench.providers.routes import Target
from cachebench.records.schema import Cell
from cachebench.settings.experiment import CellSettings, Operation
from cachebench.workloads.model import WorkloadSource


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

    @property
    def scripts_tools(self) -> bool:
        return self.settings.scripted_tools or self.agent.needs_steady_tool_choice

    @property
    def uses_server_history(self) -> bool:
        return self.settings.server_history and self.agent.route.stores_history

    @property
    def temperature(self) -> float | None:
        return None if self.settings.no_temperature else self.settings.temperature
