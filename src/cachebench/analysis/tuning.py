"""What a search for the best setting found."""

from collections.abc import Mapping
from dataclasses import dataclass

from cachebench.analysis.report import CellReport, Report
from cachebench.analysis.row import Row
from cachebench.pricing.rates import Prices
from cachebench.records.schema import Cell
from cachebench.settings.strategies import built_in_specs, option_groups

# One value for each swept setting, as it was typed.
type Point = Mapping[str, str]


@dataclass(frozen=True)
class Candidate:
    """One strategy at one point. `report` is its cell, held to the search's bar."""

    point: Point
    report: CellReport
    row: Row

    @property
    def loss_pct(self) -> float | None:
        kept = self.row.mean.facts_pct
        return None if kept is None else 100 - kept

    @property
    def settings(self) -> dict[str, str]:
        """The point, without the options that only other strategies read."""
        spec = built_in_specs().get(self.row.strategy)
        unread = {
            name for group in option_groups() if spec and group not in spec.options for name in group.model_fields
        }
        return {name: value for name, value in self.point.items() if name not in unread}


@dataclass(frozen=True)
class Confirmation:
    """The run that would confirm a choice on a real model. `provider` is None if the user must name one."""

    cell: Cell
    strategies: tuple[str, ...]
    provider: str | None
    prices: Prices
    seed_offset: int
    forecast_usd: float


@dataclass(frozen=True)
class Winner:
    """The setting that a search chose.

    `checked` is the same candidate on the held-out seeds, if there were any. `python` is the code to ship.
    """

    candidate: Candidate
    checked: Candidate | None
    python: str
    confirmation: Confirmation


@dataclass(frozen=True)
class Choice:
    """The outcome for one set of circumstances. `rejected` were cheaper than the winner, but failed the check."""

    circumstances: Point
    candidates: tuple[Candidate, ...]
    rejected: tuple[Candidate, ...]
    winner: Winner | None


@dataclass(frozen=True)
class Tuning:
    """A whole search.

    `candidates` are in order of cost. `problem` says what went wrong, such as a strategy's crash.

    A search is `incomplete` if running it again would add trials, and then has no choices.
    """

    report: Report
    max_loss_pct: float
    candidates: tuple[Candidate, ...]
    choices: tuple[Choice, ...]
    spent_usd: float
    problem: str | None
    incomplete: bool
