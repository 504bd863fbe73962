"""The tables of `cachebench explain`."""

from itertools import groupby

from cachebench.analysis.explanation import PARTS, ExplainedBreak, Explanation
from cachebench.english import counted
from cachebench.records.costs import cost_of
from cachebench.reports.appendix import Appendix
from cachebench.reports.outline import title_of

_DOLLARS = {"usd": ".6f", "extra_usd": ".6f"}


def heading_of(explanation: Explanation) -> list[str]:
    record = explanation.record
    outcome = record.status if record.error is None else f"{record.status}: {record.error}"
    breaks, lost = len(explanation.breaks), len(explanation.lost)
    return [
        title_of(record.cell),
        f"{record.strategy}, seed {record.seed} ({outcome}): {len(record.calls)} calls, "
        f"{counted(breaks, 'cache break')}, {counted(lost, 'fact')} lost.",
    ]


def tables_of(explanation: Explanation) -> list[Appendix]:
    return [_calls(explanation), _breaks(explanation), _lost(explanation), _parts(explanation)]


def _calls(explanation: Explanation) -> Appendix:
    causes = {found.number: f"break: {found.found.cause}" for found in explanation.breaks}
    rows = [
        {
            "call": number,
            "turn": call.turn,
            "phase": call.phase,
            "role": call.role,
            "input": call.input,
            "cached_pct": 100 * call.cached / call.input if call.cached is not None and call.input else None,
            "output": call.output,
            "usd": cost_of(call, explanation.prices).total,
            "note": causes.get(number, "") if call.outcome == "ok" else call.outcome,
        }
        for number, call in enumerate(explanation.record.calls, 1)
    ]
    return Appendix("calls", "Calls.", rows, _DOLLARS)


def _breaks(explanation: Explanation) -> Appendix:
    rows = [
        {
            "call": one.number,
            "cause": one.found.cause,
            "billed_again": one.found.rebilled,
            "extra_usd": one.extra_usd,
            "paid_back": _payback(one),
            "changed_at": one.found.call.changed
            or ("the pin on the recall tool" if one.found.cause == "tool_choice" else None)
            or f"nothing, {one.found.call.start - one.found.before.start:,.0f} s later",
        }
        for one in explanation.breaks
    ]
    title = (
        "Cache breaks. extra$ is the cost over a cache read, with any summary or record that the edit needed. "
        "An edit is paid back once the cache reads that it saves add up to that."
    )
    return Appendix("breaks", title, rows, _DOLLARS)


def _payback(one: ExplainedBreak) -> str | None:
    if one.found.cause != "edit" or one.extra_usd is None:
        return None
    return "never" if one.paid_back_at_turn is None else f"turn {one.paid_back_at_turn}"


def _lost(explanation: Explanation) -> Appendix:
    rows = [
        {"fact": fact.id, "value": fact.value, "left_at_call": fact.number, "missed_by": fact.missed_by}
        for fact in explanation.lost
    ]
    shown = [
        {
            "left_at": "never fetched" if number is None else f"call {number}",
            "missed_by": missed_by,
            "facts": ", ".join(fact.value for fact in facts),
        }
        for (number, missed_by), facts in groupby(explanation.lost, lambda fact: (fact.number, fact.missed_by))
    ]
    return Appendix("lost_facts", "Lost facts, by the first call whose prompt lacked them.", rows, shown=shown)


def _parts(explanation: Explanation) -> Appendix:
    rows: list[dict[str, object]] = [{"part": PARTS[name], "usd": amount} for name, amount in explanation.parts.items()]
    shown = [row for row in rows if row["usd"]]
    shown.append({"part": "the whole trial", "usd": sum(explanation.parts.values())})
    return Appendix("parts", "Where the money went.", rows, _DOLLARS, shown)
