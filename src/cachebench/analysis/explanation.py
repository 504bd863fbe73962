"""One trial, taken apart: what each call cost, why the cache broke, and when each fact left."""

from collections import Counter
from dataclasses import dataclass

from cachebench.analysis.breaks import Break, breaks_in, conversation_calls
from cachebench.pricing.rates import Prices
from cachebench.records.costs import cost_of
from cachebench.records.schema import Call, Record

PARTS = {
    "cached": "cache reads",
    "new": "input sent for the first time",
    "edit": "input billed again after the strategy's edits",
    "expiry": "input billed again after the cache expired",
    "tool_choice": "input billed again because the strategy pinned its recall tool",
    "provider": "input billed again because the provider lost the cache",
    "output": "the agent's output, records included",
    "summaries": "summaries during the conversation",
    "failed": "requests that failed but were billed",
    "probes": "the probes",
}


@dataclass(frozen=True)
class ExplainedBreak:
    """`extra_usd` is the cost over a cache read, with the summary or record that the edit needed."""

    number: int
    found: Break
    extra_usd: float | None
    paid_back_at_turn: int | None


@dataclass(frozen=True)
class LostFact:
    """`number` is the call whose prompt first lacked it for good, or None if it was never fetched."""

    id: str
    value: str
    number: int | None
    missed_by: str


@dataclass(frozen=True)
class Explanation:
    """Calls are numbered from 1, in the order of the record's ledger."""

    record: Record
    prices: Prices
    breaks: list[ExplainedBreak]
    lost: list[LostFact]
    parts: dict[str, float]


def explain(record: Record, prices: Prices) -> Explanation:
    breaks = {id(found.call): found for found in breaks_in(record)}
    explained, preparation = [], 0.0
    parts: Counter[str] = Counter(dict.fromkeys(PARTS, 0))
    for number, call in enumerate(record.calls, 1):
        found = breaks.get(id(call))
        parts.update(_parts(call, found, prices))
        if found:
            explained.append(_with_payback(record, number, found, preparation * (found.cause == "edit"), prices))
            preparation *= found.cause != "edit"
        if call.phase == "conversation" and call.role != "agent":
            preparation += cost_of(call, prices).total
    return Explanation(record, prices, explained, lost_facts(record), dict(parts))


def _parts(call: Call, found: Break | None, prices: Prices) -> dict[str, float]:
    cost = cost_of(call, prices)
    if call.phase == "probe" or call.outcome != "ok" or call.role == "summarizer":
        return {"probes" if call.phase == "probe" else "summaries" if call.outcome == "ok" else "failed": cost.total}
    read = (call.cached or 0) * _read_rate(call, prices)
    again = (found.rebilled or 0) * _fresh_rate(call, prices) if found else 0.0
    return {
        "cached": read,
        found.cause if found else "edit": again,
        "new": cost.input - read - again,
        "output": cost.output,
    }


def _with_payback(record: Record, number: int, found: Break, preparation: float, prices: Prices) -> ExplainedBreak:
    """An edit saves the cache reads of what it removed, on its own call and on each one after."""
    if found.rebilled is None:
        return ExplainedBreak(number, found, None, None)
    extra = found.rebilled * (_fresh_rate(found.call, prices) - _read_rate(found.call, prices)) + preparation
    removed = found.call.removed_tokens * (found.call.input or 0) / max(found.call.prompt_tokens, 1)
    calls, saved = conversation_calls(record), 0.0
    position = next(index for index, call in enumerate(calls) if call is found.call)
    for later in calls[position:] if found.cause == "edit" and removed else ():
        if (saved := saved + removed * _read_rate(later, prices)) >= extra:
            return ExplainedBreak(number, found, extra, later.turn)
    return ExplainedBreak(number, found, extra, None)


def _read_rate(call: Call, prices: Prices) -> float:
    return prices.agent.tier(call.input or 0).cached / 1e6


def _fresh_rate(call: Call, prices: Prices) -> float:
    """The mean price of this call's uncached tokens, some of which may be cache writes."""
    fresh = (call.input or 0) - (call.cached or 0)
    return (cost_of(call, prices).input - (call.cached or 0) * _read_rate(call, prices)) / fresh if fresh else 0.0


def lost_facts(record: Record) -> list[LostFact]:
    """A fact can return in a later summary or reply, so the departure that counts is the last before it was missed."""
    numbered = [(number, call) for number, call in enumerate(record.calls, 1) if call.outcome == "ok"]
    played = [number for number, call in numbered if call.role == "agent" and call.phase == "conversation"]
    first_probe = next((number for number, call in numbered if (call.role, call.phase) == ("agent", "probe")), 0)
    lost: dict[str, LostFact] = {}
    for probe in record.probes:
        scripted_call = probe.question.removeprefix("call ")
        is_call = (
            scripted_call != probe.question and scripted_call.isdecimal() and 0 < int(scripted_call) <= len(played)
        )
        missed_at = played[int(scripted_call) - 1] if is_call else first_probe
        for fact in set(probe.absent) - lost.keys():
            departures = [number for number, call in numbered if fact in call.facts_left]
            left = max((number for number in departures if number <= missed_at), default=min(departures, default=None))
            missed_by = f"call {missed_at}" if is_call else f"the {probe.question} question"
            lost[fact] = LostFact(fact, record.facts.get(fact, ""), left, missed_by)
    return sorted(lost.values(), key=lambda fact: (fact.number or 0, fact.id))
