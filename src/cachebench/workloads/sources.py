"""Choose the workload that the settings ask for."""

from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any

from cachebench.settings.experiment import CellSettings
from cachebench.workloads import wording
from cachebench.workloads.agentic.source import AgenticSource
from cachebench.workloads.memory import MemorySource
from cachebench.workloads.model import Workload, WorkloadSource
from cachebench.workloads.planted import planted_workload
from cachebench.workloads.sizing import Solution, solve

# Trials run seed by seed, so a few seeds are all that is in use at once.
_recent_workload = lru_cache(maxsize=8)(planted_workload)


@dataclass(frozen=True)
class PlantedSource:
    settings: CellSettings
    solution: Solution
    seeds_are_alike = True

    def workload(self, seed: int) -> Workload:
        return _recent_workload(self.settings, self.solution.sizes, seed)

    @property
    def largest_prompt_tokens(self) -> int:
        return self.solution.predicted_tokens

    def description(self) -> dict[str, Any]:
        solved = asdict(self.solution)
        return {"kind": "planted", "revision": wording.REVISION, **solved.pop("sizes"), **solved}


@lru_cache(maxsize=16)
def source_for(settings: CellSettings, token_scale: float = 1.0) -> WorkloadSource:
    """Sizes are in the provider's tokens, of which there are `token_scale` for each of ours."""
    settings = settings.model_copy(update={"token_scale": token_scale})
    if settings.workload == "agentic":
        return AgenticSource.sized(settings)
    return MemorySource.solved(settings) if settings.workload == "memory" else PlantedSource(settings, solve(settings))
