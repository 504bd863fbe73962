"""Where a bill went: by model, day, project and tool, and by what the prompts held."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from cachebench.auditing.bill import DAY, AuditedBill
from cachebench.auditing.carrying import INSTRUCTIONS, DearResult
from cachebench.secrets import mask, masked

UNKNOWN = "unknown"


@dataclass(frozen=True)
class Share:
    name: str
    usd: float
    share_pct: float


@dataclass(frozen=True)
class PromptCosts:
    """What carrying the parts of the prompts cost.

    `opening` has the instructions and each tool's definition, where the log shows them. Those and the tools' results
    explain `explained_pct` of the bill. `hidden_opening_usd` is for the first prompts of the other logs.
    """

    explained_pct: float
    opening: list[Share]
    tools_never_called: list[str]
    hidden_opening_usd: float
    dearest_results: list[DearResult]


def shares_by(bill: AuditedBill) -> dict[str, list[Share]]:
    """Each list is dearest first."""
    return {
        "model": _shares(bill.by_model.items(), bill),
        "day": _shares(((None if day is None else _date(day), usd) for day, usd in bill.by_day.items()), bill),
        "project": _shares(bill.by_project.items(), bill),
        "tool": _shares(bill.carrying.results_usd.items(), bill),
    }


def prompt_costs(bill: AuditedBill) -> PromptCosts:
    carrying = bill.carrying
    explained = sum(carrying.results_usd.values()) + sum(carrying.opening_usd.values())
    never_called = carrying.opening_usd.keys() - {INSTRUCTIONS, *carrying.called, *carrying.results_usd}
    return PromptCosts(
        explained_pct=100 * explained / (bill.usd or 1),
        opening=_shares(carrying.opening_usd.items(), bill),
        tools_never_called=sorted(map(mask, never_called)),
        hidden_opening_usd=carrying.hidden_opening_usd,
        dearest_results=masked(carrying.dearest),
    )


def _shares(costs: Iterable[tuple[str | None, float]], bill: AuditedBill) -> list[Share]:
    named = defaultdict[str, float](float)
    for name, usd in costs:
        named[mask(name) if name else UNKNOWN] += usd
    shares = (Share(name, usd, 100 * usd / (bill.usd or 1)) for name, usd in named.items())
    return sorted(shares, key=lambda share: -share.usd)


def _date(day: float) -> str:
    return datetime.fromtimestamp(day * DAY, UTC).date().isoformat()
