"""What an audit says to a reader, in order, before the terminal or the page lays it out."""

from collections import Counter
from typing import TYPE_CHECKING, NamedTuple

from cachebench.auditing.calls import Cause
from cachebench.auditing.conversation import lost_by_cause
from cachebench.auditing.totals import Timeline, Totals
from cachebench.auditing.wording import CAUSES, PARTS, dollars, duration, namer, percent
from cachebench.english import counted
from cachebench.pricing.rates import FROM_FLAGS

if TYPE_CHECKING:
    from cachebench.reports.audit.result import Audit, WhatIf

_WORST_CALLS = 10


class Share(NamedTuple):
    """A part of the bill. `key` is its name in the JSON."""

    key: str
    label: str
    cost: str
    percent: str
    fraction: float
    detail: str = ""


class Saving(NamedTuple):
    change: str
    amount: str
    percent: str
    monthly: str
    reach: str
    fraction: float
    assumes: str


class WorstConversation(NamedTuple):
    name: str
    lost: str
    cost: str
    mostly: str
    timeline: Timeline


class WorstCall(NamedTuple):
    conversation: str
    call: str
    lost: str
    tokens: str
    why: str


class Outline(NamedTuple):
    """`monthly` says whether savings have a figure for a month."""

    headline: str
    scope: str
    parts: list[Share]
    losses: list[Share]
    conversations: list[WorstConversation]
    calls: list[WorstCall]
    savings: list[Saving]
    monthly: bool
    notes: list[str]
    next_step: str | None
    next_command: str | None


def outline_of(audit: "Audit", totals: Totals) -> Outline:
    bill, name = totals.bill, namer(audit.conversations)
    usd, misses = bill.usd, Counter(miss.cause for miss in audit.misses)

    def share(key: str, label: str, amount: float, detail: str = "") -> Share:
        return Share(key, label, dollars(amount, usd), percent(amount, usd), amount / usd, detail)

    lost = sorted(bill.lost_usd.items(), key=lambda item: -item[1])
    return Outline(
        headline=_headline(audit, usd, sum(bill.lost_usd.values())),
        scope=_scope(audit),
        parts=[share(part, PARTS[part], amount) for part, amount in bill.spent_usd.items() if amount > 0],
        losses=[
            share(cause, CAUSES[cause], amount, counted(misses[cause], "call") if misses else "")
            for cause, amount in lost
            if amount > 0
        ],
        conversations=[
            WorstConversation(
                name(one.conversation.file, one.conversation.id),
                dollars(one.lost_usd, usd),
                dollars(one.usd, usd),
                _mostly(one),
                one,
            )
            for one in bill.worst
        ],
        calls=[
            WorstCall(
                name(miss.file, miss.conversation),
                str(miss.call),
                dollars(miss.lost_usd, usd),
                f"{miss.tokens:,}",
                why(miss.cause, miss.idle_seconds),
            )
            for miss in audit.misses[:_WORST_CALLS]
            if miss.lost_usd > 0
        ],
        savings=[_saving(what_if, usd, audit.monthly_usd, bill.conversations) for what_if in audit.what_if if usd],
        monthly=audit.monthly_usd is not None,
        notes=audit.notes,
        next_step=audit.next_step,
        next_command=audit.next_command,
    )


def why(cause: Cause, idle: float) -> str:
    return f"a pause of {duration(idle)}" if cause == "expiry" else CAUSES[cause]


def _headline(audit: "Audit", usd: float, lost: float) -> str:
    if audit.basis is None:
        return "What these logs cost is unknown."
    partial = any(one.usd is None or one.unpriced_calls for one in audit.conversations if one.calls)
    if audit.basis == "predicted":
        cost = f"These logs have no cache counts. Predicted from their sizes and times, they cost {dollars(usd)}"
    else:
        cost = f"These logs cost {'at least ' * partial}{dollars(usd)}"
    missed = f"{dollars(lost, usd)} of it ({percent(lost, usd)})" if lost > 0 else "none of it"
    return f"{cost}, and {missed} was lost to cache misses."


def _scope(audit: "Audit") -> str:
    all_ = audit.conversations
    text = f"{counted(sum(one.calls for one in all_), 'call')} in {counted(len(all_), 'conversation')}"
    if subagents := sum(one.subagent for one in all_):
        text += f" ({subagents:,} by sub-agents)"
    if audit.days:
        text += f" over {duration(audit.days * 86_400)}"
    if sent := sum(one.input_tokens or 0 for one in all_):
        text += f": {sent:,} tokens in, {sum(one.output_tokens or 0 for one in all_):,} out"
    sentences = [f"{text}."]
    if audit.basis:
        sentences.append("Priced by your flags." if FROM_FLAGS in audit.price_sources else "Priced at API list prices.")
        if audit.monthly_usd is None:
            sentences.append("For a month's figures, add --conversations-per-month N.")
        else:
            sentences.append(f"A month would cost {dollars(audit.monthly_usd)}, taken as {audit.month_is}.")
    return " ".join(sentences)


def _mostly(timeline: Timeline) -> str:
    lost = lost_by_cause(timeline.calls)
    return CAUSES[max(lost, key=lost.__getitem__)] if timeline.lost_usd > 0 else ""


def _saving(what_if: "WhatIf", usd: float, monthly_usd: float | None, conversations: int) -> Saving:
    saving = what_if.saving_usd
    verb = "adds" if saving < 0 else "may save" if what_if.optimistic else "saves"
    monthly = what_if.monthly_saving_usd
    return Saving(
        change=what_if.change,
        amount=f"{verb} {dollars(abs(saving), usd)}",
        percent=percent(abs(saving), usd),
        monthly="" if monthly is None else dollars(abs(monthly), monthly_usd),
        reach="" if what_if.conversations == conversations else f"in {what_if.conversations:,} of {conversations:,}",
        fraction=saving / usd,
        assumes=what_if.assumes[0].lower() + what_if.assumes[1:],
    )
