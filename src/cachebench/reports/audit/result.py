"""An audit's result: the public types, which are also its JSON."""

import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal

from cachebench.auditing.calls import CAUSES, Cause
from cachebench.auditing.conversation import AuditedConversation, CacheMiss
from cachebench.auditing.models import Models
from cachebench.auditing.next_step import next_step
from cachebench.auditing.notes import notes_on
from cachebench.auditing.totals import PARTS, Part, Totals, add_up
from cachebench.auditing.wording import assumption_of, is_optimistic, name_of
from cachebench.english import counted
from cachebench.errors import InputError
from cachebench.reports.audit.outline import outline_of
from cachebench.reports.audit.text import render_text
from cachebench.settings.audit import AuditSettings
from cachebench.traces.reading import Progress, read_traces


@dataclass(frozen=True)
class WhatIf:
    """`usd` is the whole bill after a change to some `conversations`. A negative saving is an extra cost.

    An `optimistic` one takes it that the change does the agent no harm, which usage alone cannot show.
    """

    change: str
    usd: float
    saving_usd: float
    monthly_saving_usd: float | None
    optimistic: bool
    conversations: int
    assumes: str


@dataclass(frozen=True)
class Audit:
    """What some logs cost. None is unknown, never zero. `str` gives what the command would print.

    `usd` is the recorded usage at list prices, and `predicted_usd` the simulator's bill for the same prompt sizes
    and times. `basis` says which of the two the parts, losses and what-ifs explain.
    """

    usd: float | None
    predicted_usd: float | None
    basis: Literal["recorded", "predicted"] | None
    days: float | None
    monthly_usd: float | None
    month_is: str | None
    spent_usd: dict[Part, float | None]
    lost_usd: dict[Cause, float | None]
    what_if: list[WhatIf]
    unknown_models: list[str]
    price_sources: list[str]
    notes: list[str]
    next_step: str | None
    next_command: str | None
    conversations: list[AuditedConversation]
    misses: list[CacheMiss]
    _totals: Totals = field(repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Return everything that `--format json` prints."""
        data = {part.name: getattr(self, part.name) for part in fields(self) if part.repr}
        return data | {name: list(map(asdict, data[name])) for name in ("what_if", "conversations", "misses")}

    def to_html(self) -> str:
        """Return the page that `--html` writes."""
        from cachebench.reports.audit.page import render_html

        return render_html(outline_of(self, self._totals))

    def __str__(self) -> str:
        return render_text(outline_of(self, self._totals))


def audit_logs(
    paths: Sequence[str | os.PathLike[str]],
    settings: AuditSettings,
    warn: Callable[[str], None],
    progress: Progress | None = None,
) -> Audit:
    if not paths:
        raise InputError("Give at least one log file or folder to audit.")
    totals = add_up(read_traces(paths, warn, text=False, progress=progress), Models(settings))
    bill, step = totals.bill, next_step(totals, settings)
    known, volume = bool(bill.conversations), settings.conversations_per_month
    per_month = bill.per_month(volume)
    predicted = [one.predicted_usd for one in totals.conversations if one.predicted_usd is not None]
    pace = f"{counted(volume, 'conversation')} like these" if volume else "30 days at the pace of these logs"
    return Audit(
        usd=totals.recorded.usd if totals.recorded.conversations else None,
        predicted_usd=sum(predicted) if predicted else None,
        basis=None if not known else "recorded" if bill is totals.recorded else "predicted",
        days=bill.days,
        monthly_usd=per_month and bill.usd * per_month,
        month_is=pace if per_month else None,
        spent_usd={part: bill.spent_usd[part] if known else None for part in PARTS},
        lost_usd={cause: bill.lost_usd[cause] if known else None for cause in CAUSES},
        what_if=[
            WhatIf(
                change=name_of(change),
                usd=bill.usd - effect.saving_usd,
                saving_usd=effect.saving_usd,
                monthly_saving_usd=per_month and effect.saving_usd * per_month,
                optimistic=is_optimistic(change),
                conversations=effect.conversations,
                assumes=assumption_of(change, effect),
            )
            for change, effect in bill.what_ifs()
        ],
        unknown_models=sorted(filter(None, totals.without_price)),
        price_sources=sorted(totals.rates),
        notes=list(notes_on(totals, settings)),
        next_step=step.purpose if step else None,
        next_command=step.command if step else None,
        conversations=totals.conversations,
        misses=totals.misses,
        _totals=totals,
    )
