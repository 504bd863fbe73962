"""One trial, taken apart: what each call cost, why the cache broke, and when each fact left."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Literal, get_args

from cachebench.analysis.breaks import Cause, Rebilling, breaks_between, conversation_calls, reply_numbers
from cachebench.pricing.rates import Prices
from cachebench.records.costs import Cost, cost_of
from cachebench.records.schema import Call, Record
from cachebench.secrets import mask, masked

Part = Literal[
    "cached", "new", "edit", "recorded", "expiry", "tool_choice", "provider", "output", "summaries", "failed", "probes"
]


@dataclass(frozen=True)
class CacheBreak:
    """A call that lost its cache, and what that cost.

    `extra_usd` is the cost over a cache read, with the summary or record that the edit needed.

    If the edit left a prompt too short to be cached, it and `billed_again` include what later calls paid for that.

    `changed` names the first message that differed. `removed` and `added` are excerpts of what an edit took
    out and put in its place. `paid_back_at_call` and its turn are None if the saving never covered the cost.
    """

    call: int
    cause: Cause
    billed_again: int | None
    extra_usd: float | None
    pause_seconds: float
    changed: str | None
    removed: tuple[str, ...]
    added: tuple[str, ...]
    paid_back_at_call: int | None = None
    paid_back_at_turn: int | None = None


@dataclass(frozen=True)
class LostFact:
    """A fact that was missing when it was needed.

    `context` is the fact in its own words. `left_at_call` first lacked it for good; None if it was never fetched.

    It was needed by a recorded call, `needed_at_call`, or else by a closing `question`.
    """

    id: str
    value: str
    context: str | None
    left_at_call: int | None
    needed_at_call: int | None
    question: str


@dataclass(frozen=True)
class Explanation:
    """Calls are numbered from 1, in the order of the record. `costs` has one for each."""

    record: Record
    costs: list[float]
    breaks: list[CacheBreak]
    lost: list[LostFact]
    parts: dict[Part, float]


def explain_trial(record: Record, prices: Prices) -> Explanation:
    # Format 1 was written before secrets were masked.
    record = masked(record) if record.format == 1 else record
    conversation = conversation_calls(record)
    rebillings = {id(one.call): one for one in breaks_between(conversation, record.cell)}
    costs = [cost_of(call, prices) for call in record.calls]
    parts: dict[Part, float] = dict.fromkeys(get_args(Part), 0.0)
    breaks: dict[int, CacheBreak] = {}
    preparation, last_change = 0.0, 0
    for number, (call, cost) in enumerate(zip(record.calls, costs, strict=True), 1):
        found = rebillings.get(id(call))
        for part, amount in _parts(call, cost, found, prices):
            parts[part] += amount
        if found and found.after_cut:
            cut = breaks[last_change]
            breaks[last_change] = replace(
                cut,
                billed_again=(cut.billed_again or 0) + (found.rebilled or 0),
                extra_usd=(cut.extra_usd or 0.0) + (_extra_usd(found, cost, prices) or 0.0),
            )
        elif found:
            extra = _extra_usd(found, cost, prices)
            if found.cause == "edit":
                extra, preparation = None if extra is None else extra + preparation, 0.0
            pause = call.start - found.before.start
            breaks[number] = CacheBreak(
                number, found.cause, found.rebilled, extra, pause, call.changed, call.removed, call.added
            )
            last_change = last_change if call.changed_at is None else number
        if call.phase == "conversation" and call.role != "agent":
            preparation += cost.total
    repaid = list(_with_paybacks(breaks.values(), record, prices))
    return Explanation(record, [cost.total for cost in costs], repaid, lost_facts(record), parts)


def lost_facts(record: Record) -> list[LostFact]:
    """A fact can return in a later summary or reply, so the departure that counts is the last before it was missed."""
    if not any(probe.absent for probe in record.probes):
        return []
    numbered = [(number, call) for number, call in enumerate(record.calls, 1) if call.outcome == "ok"]
    played = reply_numbers(record)
    first_probe = next((number for number, call in numbered if (call.role, call.phase) == ("agent", "probe")), 0)
    departures: dict[str, list[int]] = {}
    for number, call in numbered:
        for fact in call.facts_left:
            departures.setdefault(fact, []).append(number)
    lost: dict[str, LostFact] = {}
    for probe in record.probes:
        needed_at = _recorded_call(probe.question, played)
        for fact in set(probe.absent) - lost.keys():
            left = departures.get(fact, [])
            left_at = max((one for one in left if one <= (needed_at or first_probe)), default=min(left, default=None))
            value, context = record.facts.get(fact, ""), record.fact_contexts.get(fact)
            # Format 2 is masked when it is written.
            value = mask(value) if record.format == 1 else value
            lost[fact] = LostFact(fact, value, context, left_at, needed_at, probe.question)
    return sorted(lost.values(), key=lambda fact: (fact.left_at_call or 0, fact.id))


def _with_paybacks(breaks: Iterable[CacheBreak], record: Record, prices: Prices) -> Iterator[CacheBreak]:
    """An edit saves the cache reads of what it removed, on its own call and on each one after."""
    conversation = conversation_calls(record)
    number_of = {id(call): number for number, call in enumerate(record.calls, 1)}
    numbers = [number_of[id(call)] for call in conversation]
    # What one token costs if every call before this position reads it from cache.
    reads_before = [0.0, *accumulate(_read_rate(call, prices) for call in conversation)]
    for one in breaks:
        start = bisect_left(numbers, one.call)
        call, end = conversation[start], len(reads_before)
        removed = call.removed_tokens * (call.input or 0) / max(call.prompt_tokens, 1)
        if one.cause == "edit" and one.extra_usd is not None and removed:
            end = bisect_left(reads_before, reads_before[start] + one.extra_usd / removed, lo=start + 1)
        if end < len(reads_before):
            yield replace(one, paid_back_at_call=numbers[end - 1], paid_back_at_turn=conversation[end - 1].turn)
        else:
            yield one


def _parts(call: Call, cost: Cost, found: Rebilling | None, prices: Prices) -> Iterator[tuple[Part, float]]:
    if call.phase == "probe" or call.outcome != "ok" or call.role == "summarizer":
        yield "probes" if call.phase == "probe" else "summaries" if call.outcome == "ok" else "failed", cost.total
        return
    read, again = (call.cached or 0) * _read_rate(call, prices), 0.0
    if found:
        again = (found.rebilled or 0) * _fresh_rate(call, cost, prices)
        yield found.cause, again
    yield "cached", read
    yield "new", cost.input - read - again
    yield "output", cost.output


def _extra_usd(found: Rebilling, cost: Cost, prices: Prices) -> float | None:
    if found.rebilled is None:
        return None
    return found.rebilled * (_fresh_rate(found.call, cost, prices) - _read_rate(found.call, prices))


def _read_rate(call: Call, prices: Prices) -> float:
    return call.price_factor * prices.agent.tier(call.input or 0).cached / 1e6


def _fresh_rate(call: Call, cost: Cost, prices: Prices) -> float:
    """The mean price of this call's uncached tokens, some of which may be cache writes."""
    fresh = (call.input or 0) - (call.cached or 0)
    return (cost.input - (call.cached or 0) * _read_rate(call, prices)) / fresh if fresh else 0.0


def _recorded_call(question: str, played: Sequence[int]) -> int | None:
    """A replay's probes are named "call N", after the Nth recorded reply. Return that call's number here."""
    digits = question.removeprefix("call ")
    is_call = digits != question and digits.isdecimal() and 0 < int(digits) <= len(played)
    return played[int(digits) - 1] if is_call else None
