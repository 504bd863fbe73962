"""The groups of settings, put together."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, field_validator

from cachebench.settings.agent import AgentSettings
from cachebench.settings.base import Count, Group, Positive, Seconds, groups_of, normal_name, setting
from cachebench.settings.prices import Reading
from cachebench.settings.simulator import SimulatorSettings
from cachebench.settings.strategies import option_groups, refuse_duplicates
from cachebench.settings.workload import LifecycleSettings, SizeSettings, Window, WorkloadSettings

CONTROL = "none"
# They read the workload's labels, as no real strategy can, and so are never recommended.
CEILINGS = ("append_only", "managed")
DEFAULT_STRATEGIES = (
    CONTROL,
    "truncation",
    "sliding_window",
    "tool_result",
    "selective_tool_call",
    "context_window",
    "context_window_aggressive",
    "token_budget_fallback",
    "token_budget_tools_first",
    "token_budget_truncate_first",
    "token_budget_window_first",
)

Runner = Literal["auto", "threads", "processes", "dask"]
Repeats = Annotated[int, Field(gt=0, le=10_000)]
Concurrency = Annotated[int, Field(gt=0, le=1000)]
SpendCap = Annotated[float, Field(gt=0)]


def strategy_name(given: str) -> str:
    """A plug-in's path is kept as it was written."""
    return given.strip() if ":" in given else normal_name(given)


class Run(Group):
    """Run."""

    provider: str = setting("sim", "PROVIDER or PROVIDER:MODEL. sim is the offline simulator.", common=True)
    strategies: tuple[str, ...] = setting(
        DEFAULT_STRATEGIES,
        "Names from `cachebench strategies` or file.py:build, with commas between; or all.",
        common=True,
    )
    repeats: Repeats = setting(3, "Seeds for each strategy.", common=True)
    results: str | None = setting(None, "A .jsonl file, a folder or an fsspec URL. Default: under runs/.", common=True)
    max_spend: SpendCap | None = setting(
        None,
        "Cap in USD on all that is billed into the results; a trial starts only if it can finish under it.",
        common=True,
    )
    concurrency: Concurrency = setting(4, "Trials at once.", common=True)
    runner: Runner = setting("auto", "Where trials run. auto is processes for a large run on sim, else threads.")

    @field_validator("strategies", mode="before")
    @classmethod
    def _split_names(cls, given: Any) -> Any:
        entries = [given] if isinstance(given, str) else given
        if not isinstance(entries, list | tuple) or not all(isinstance(entry, str) for entry in entries):
            raise ValueError("--strategies takes names with commas between, such as none,truncation.")
        names = [strategy_name(name) for entry in entries for name in entry.split(",") if name.strip()]
        if not names:
            raise ValueError("--strategies names no strategy: see `cachebench strategies`, or give all.")
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"--strategies names {twice[0]} twice: give each once.")
        return tuple(names)


class Operation(Group):
    """Operation."""

    seed_offset: Count = setting(0, "Seeds are numbered from this plus one.")
    fresh: bool = setting(False, "Measure again, whatever the results already hold.", common=True)
    request_timeout: Seconds = setting(300.0, "Seconds that one request may take.")
    retry_delay: Seconds = setting(1.0, "Seconds before the first resend; all other backoffs scale with it.")
    trial_attempts: Positive = setting(3, "Attempts at a trial that fails for a passing reason.")
    concurrency_limit: str | None = setting(None, "A Prefect global concurrency limit; each trial takes a slot.")
    dask_address: str | None = setting(None, "A Dask scheduler, for --runner dask. Default: a local cluster.")


if TYPE_CHECKING:

    class StrategyOptions(Group): ...

else:

    class StrategyOptions(*option_groups()):
        """The options of every built-in strategy. Read them with `settings.only(group)`."""


class Method(AgentSettings, SizeSettings, WorkloadSettings, StrategyOptions, LifecycleSettings):
    """How a trial is run, whatever the window."""


class CellSettings(Window, Method):
    """The settings that belong to a cell's identity."""

    @property
    def input_budget(self) -> int:
        """The most tokens that a strategy may send: the budget, or else what the window leaves beside a reply."""
        room = self.context_window - self.max_output_tokens
        return min(self.budget or room, room)


class Settings(Method, SimulatorSettings, Reading, Operation):
    """Everything else. Each has a flag of the same name on `cachebench live`."""


class Experiment(Run, CellSettings, Settings):
    """Everything that one run of one cell is told."""

    @property
    def cell_settings(self) -> CellSettings:
        # A cell names its summarizer in full, so spelling out the default changes nothing.
        return self.only(CellSettings).model_copy(update={"summarizer_provider": None})


# Without this, a strategy's option would silently share its value with another setting of that name.
refuse_duplicates("setting", [name for names in groups_of(Experiment).values() for name in names])
