"""An audit's result, which is also its JSON."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from cachebench.auditing.advice import WhatIf
from cachebench.auditing.baseline import Baseline
from cachebench.auditing.bill import Part, Timeline
from cachebench.auditing.breakdown import PromptCosts, Share
from cachebench.auditing.calls import Cause
from cachebench.auditing.conversation import AuditedConversation, CacheMiss
from cachebench.auditing.findings import Finding
from cachebench.auditing.next_step import NextStep


@dataclass(frozen=True)
class AuditResult:
    """What some logs cost. None is unknown, never zero.

    `usd` is the recorded usage at list prices, and `predicted_usd` the simulator's bill for the same prompt sizes
    and times. `basis` says which of the two the parts, findings and what-ifs explain.
    """

    usd: float | None
    predicted_usd: float | None
    basis: Literal["recorded", "predicted"] | None
    days: float | None
    monthly_usd: float | None
    month_is: str | None
    spent_usd: dict[Part, float | None]
    lost_usd: dict[Cause, float | None]
    do_first: list[Finding | WhatIf]
    findings: list[Finding]
    what_if: list[WhatIf]
    by: dict[str, list[Share]]
    prompt_costs: PromptCosts
    baseline: Baseline | None
    failures: list[str]
    unknown_models: list[str]
    price_sources: list[str]
    notes: list[str]
    next_steps: list[NextStep]
    next_step: str | None
    next_command: str | None
    conversations: list[AuditedConversation]
    misses: list[CacheMiss]
    timelines: list[Timeline] = field(repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Return everything that `--format json` prints."""
        data = asdict(replace(self, timelines=[]))
        del data["timelines"]
        return data | {"do_first": list(map(str, self.do_first))}
