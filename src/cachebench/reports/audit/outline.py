"""What an audit says to a reader, in order. Every format lays out these same sections."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cachebench.auditing.advice import ALSO_FINDINGS, MAY_FORGET, WhatIf, has_many_mistakes
from cachebench.auditing.baseline import FEWEST_FOR_AN_INTERVAL
from cachebench.auditing.bill import DAY
from cachebench.auditing.breakdown import UNKNOWN, Share
from cachebench.auditing.conversation import AuditedConversation
from cachebench.auditing.findings import Finding
from cachebench.auditing.next_step import NextStep
from cachebench.auditing.result import AuditResult
from cachebench.english import counted, dollars, duration, listed, share_of
from cachebench.pricing.rates import FROM_FLAGS

_PARTS = {"reads": "cache reads", "writes": "cache writes", "fresh": "fresh input", "output": "output"}
_TOOLS_NAMED = 8
_ABOUT_LENGTH = 32


class Statement(NamedTuple):
    """A few sentences, with the text of a prompt before and after a change."""

    text: str
    before: str = ""
    after: str = ""


class CostLine(NamedTuple):
    """One line of a table of costs.

    `fraction` of the bill is the length of its bar. `assumes` is shown where there is room.
    """

    label: str
    cost: str
    share: str
    fraction: float
    detail: str = ""
    assumes: str = ""


class Section(NamedTuple):
    """A format may show only the first of the `rows` of a section that is `ranked`."""

    id: str
    title: str
    entries: Sequence[Statement] = ()
    rows: Sequence[CostLine] = ()
    steps: Sequence[NextStep] = ()
    remark: str = ""
    ranked: bool = False
    column: str = ""
    """A heading for the rows' labels, where a table is too wide to have its title there."""


class Outline(NamedTuple):
    headline: str
    scope: str
    advice: list[Section]
    dearest: dict[str, CostLine]
    """The model, day, project, conversation and tool that cost most, where the logs say."""
    breakdowns: list[Section]
    closing: list[Section]


def outline_of(audit: AuditResult) -> Outline:
    usd = _bill(audit)
    first = [_entry(one, f"{number}. ") for number, one in enumerate(audit.do_first, 1)]
    others = [_entry(one) for one in audit.findings if one not in audit.do_first]
    advice = [
        Section("failures", "Failed", [Statement(failure) for failure in audit.failures]),
        Section("baseline", "Against the baseline", list(_comparison(audit))),
        Section("first", "Do first", first),
        Section("findings", "What else broke the cache" if first else "What broke the cache", others, ranked=True),
    ]
    closing = [
        *_what_ifs(audit.what_if if usd and not has_many_mistakes(audit.findings) else [], usd),
        Section("notes", "Notes", [Statement(note) for note in audit.notes]),
        Section("next", "Next", steps=audit.next_steps),
    ]
    every = breakdowns_of(audit) if usd else []
    dearest = {
        one.id: one.rows[0]
        for one in every
        if one.id in (*audit.by, "conversation") and one.rows and one.rows[0].label != UNKNOWN
    }
    # Where the rows add up to the bill, a single one would only repeat the total.
    breakdowns = [one for one in every if len(one.rows) > (one.id not in ("tool", "results", "opening"))]
    return Outline(_headline(audit, usd), _scope(audit), _filled(advice), dearest, breakdowns, _filled(closing))


def breakdowns_of(audit: AuditResult) -> list[Section]:
    usd, prompts = _bill(audit), audit.prompt_costs

    def row(label: str, amount: float, detail: str = "") -> CostLine:
        return CostLine(label, dollars(amount, usd), share_of(amount, usd), amount / (usd or 1), detail)

    def ranked(id: str, title: str, shares: Sequence[Share], remark: str = "") -> Section:
        return Section(id, title, rows=[row(one.name, one.usd) for one in shares], remark=remark, ranked=True)

    costs = [(one.usd if audit.basis == "recorded" else one.predicted_usd, one) for one in audit.conversations]
    conversations = [
        CostLine(one.name, UNKNOWN, "", 0.0) if cost is None else row(one.name, cost, _lost(one, usd))
        for cost, one in sorted(costs, key=lambda pair: -(pair[0] or 0))
    ]
    results = [
        row(
            f"{one.tool} {_brief(one.about)}".strip(),
            one.usd,
            f"{one.tokens:,} tokens, at call {one.call} of {one.conversation}",
        )
        for one in prompts.dearest_results
    ]
    return [
        Section("parts", "Paid for", rows=[row(_PARTS[part], cost) for part, cost in audit.spent_usd.items() if cost]),
        *(ranked(key, f"By {key}", audit.by[key]) for key in ("model", "day", "project")),
        Section("conversation", "By conversation", rows=conversations, ranked=True),
        ranked("tool", "Carrying each tool's results", audit.by["tool"], _explained(audit, usd)),
        Section("results", "Dearest single results", rows=results, ranked=True, column="result"),
        ranked("opening", "Carrying instructions and tool definitions", prompts.opening, _never_called(audit, usd)),
    ]


def _lost(conversation: AuditedConversation, usd: float) -> str:
    lost = sum((conversation.lost_usd or {}).values())
    return f"lost {dollars(lost, usd)}" if lost > 0 else ""


def _brief(about: str) -> str:
    """Keep the start of a command, and the end of a path."""
    if len(about) <= _ABOUT_LENGTH:
        return about
    return f"{about[:_ABOUT_LENGTH]}..." if " " in about else f"...{about[-_ABOUT_LENGTH:]}"


def _bill(audit: AuditResult) -> float:
    return sum(usd or 0.0 for usd in audit.spent_usd.values())


def _filled(sections: list[Section]) -> list[Section]:
    return [section for section in sections if section.entries or section.rows or section.steps]


def _entry(one: Finding | WhatIf, number: str = "") -> Statement:
    quotes = (one.before, one.after) if isinstance(one, Finding) else ()
    return Statement(f"{number}{one}", *quotes)


def _headline(audit: AuditResult, usd: float) -> str:
    if audit.basis is None:
        return "What these logs cost is unknown."
    partial = any(one.usd is None or one.unpriced_calls for one in audit.conversations if one.calls)
    if audit.basis == "predicted":
        cost = f"These logs have no cache counts. Predicted by the cache's rules, they cost {dollars(usd)}"
    else:
        cost = f"These logs cost {'at least ' * partial}{dollars(usd)}"
    lost = sum(amount or 0.0 for amount in audit.lost_usd.values())
    missed = f"{dollars(lost, usd)} of it ({share_of(lost, usd)})" if lost > 0 else "none of it"
    return f"{cost}, and {missed} was lost to cache misses."


def _scope(audit: AuditResult) -> str:
    all_ = audit.conversations
    text = f"{counted(sum(one.calls for one in all_), 'call')} in {counted(len(all_), 'conversation')}"
    if subagents := sum(one.subagent for one in all_):
        text += f" ({subagents:,} by sub-agents)"
    for key, word in (("model", "on"), ("project", "in"), ("day", "on")):
        if len(shares := audit.by[key]) == 1 and shares[0].name != UNKNOWN:
            text += f", {word} {shares[0].name}"
    if audit.days and len(audit.by["day"]) > 1:
        text += f", over {duration(audit.days * DAY)}"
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


def _comparison(audit: AuditResult) -> Iterator[Statement]:
    def change(unit: str, before: float, after: float, change_pct: float, interval: list[float] | None) -> Statement:
        noise = f" (95% interval {interval[0]:+.0f}% to {interval[1]:+.0f}%)" if interval else ""
        return Statement(
            f"A {unit} costs {dollars(after, before)}, against {dollars(before)}: {change_pct:+.1f}%{noise}."
        )

    if (b := audit.baseline) is None:
        return
    yield change("conversation", b.usd_per_conversation, b.new_usd_per_conversation, b.change_pct, b.interval_pct)
    means = f"Those are means over {counted(b.new_conversations, 'conversation')}, and {b.conversations:,} before."
    if b.new_conversations < len(audit.conversations):
        means += " A sub-agent counts as part of its caller, and a conversation with no known cost is left out."
    yield Statement(means)
    yield change("call", b.usd_per_call, b.new_usd_per_call, b.call_change_pct, b.call_interval_pct)
    if b.interval_pct is None:
        yield Statement(f"To tell that from chance takes {FEWEST_FOR_AN_INTERVAL} conversations or more on each side.")
    yield from (Statement(f"Gone: {one.what}") for one in b.gone_findings)
    yield from (Statement(f"New: {one.what}") for one in b.new_findings)


def _what_ifs(what_ifs: Sequence[WhatIf], usd: float) -> Iterator[Section]:
    shown = [one for one in what_ifs if one.kind not in ALSO_FINDINGS]
    clients = list(dict.fromkeys(one.client for one in shown))
    for client in clients:
        rows = [_what_if(one, usd) for one in shown if one.client == client]
        remark = "Each is one change alone, so they do not add up."
        if any(one.optimistic for one in shown):
            remark += ' "May save" takes it that the agent works as well with less in its prompt.'
        if any(one.kind == "compact" for one in shown):
            remark += f" {MAY_FORGET}"
        yield Section(
            "what-ifs", f"What if, in {client}", rows=rows, remark=remark * (client == clients[-1]), column="change"
        )


def _what_if(one: WhatIf, usd: float) -> CostLine:
    monthly = f" That is {dollars(abs(one.monthly_saving_usd))} a month." if one.monthly_saving_usd else ""
    setting = one.how or f"{one.client} has no setting for this."
    assumes = f"{one.assumes} It applies to {counted(one.conversations, 'conversation')}.{monthly}"
    share = share_of(abs(one.saving_usd), usd)
    return CostLine(one.change, one.effect, share, one.saving_usd / usd, setting * (one.saving_usd > 0), assumes)


def _explained(audit: AuditResult, usd: float) -> str:
    prompts = audit.prompt_costs
    if not audit.by["tool"]:
        return ""
    parts = "Results, instructions and tool definitions" if prompts.opening else "Tool results"
    text = f"{parts}, sent once and again with each later call, explain {prompts.explained_pct:.0f}% of the bill."
    if hidden := prompts.hidden_opening_usd:
        text += f" First prompts, whose contents the logs hide, cost another {share_of(hidden, usd)}."
    return text


def _never_called(audit: AuditResult, usd: float) -> str:
    names = set(audit.prompt_costs.tools_never_called)
    unused = [one for one in audit.prompt_costs.opening if one.name in names]
    if not unused:
        return ""
    cost, named = sum(one.usd for one in unused), listed((one.name for one in unused), most=_TOOLS_NAMED)
    return f"Never called, and sent at a cost of {dollars(cost, usd)}: {named}."
