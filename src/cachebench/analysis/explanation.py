"""One trial, taken apart: what each call cost, why the cache broke, and when each fact left."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal, get_args

from cachebench.analysis.breaks import Break, Cause, breaks_between, conversation_calls
from cachebench.pricing.rates import Prices
from cachebench.records.costs import Cost, cost_of
from cachebench.records.schema import Call, Record
from cachebench.secrets import mask

Part = Literal[
    "cached", "new", "edit", "recorded", "expiry", "tool_choice", "provider", "output", "summaries", "failed", "probes"
]


@dataclass(frozen=True)
class CacheBreak:
    """`extra_usd` is the cost over a cache read, with the summary or record that the edit needed.

    If the edit left a prompt too short to be cached, it and `billed_again` include what later calls paid for that.

    `changed` names the first message that differed. `removed` and `added` are excerpts of what an edit took
    out and put in its place. `paid_back_at_call` and its turn are None if the saving never covered the cost.
    """

    call: int
    cause: Cause
    billed_again: int | None
    extra_usd: float | None
    paid_back_at_call: int | None
    paid_back_at_turn: int | None
    pause_seconds: float
    changed: str | None
    removed: tuple[str, ...]
    added: tuple[str, ...]


@dataclass(frozen=True)
class LostFact:
    """`context` is the fact in its own words. `left_at_call` first lacked it for good; None if it was never fetched.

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
    conversation = conversation_calls(record)
    found = {id(one.call): one for one in breaks_between(conversation, record.cell)}
    costs = [cost_of(call, prices) for call in record.calls]
    payback = _Payback(record, conversation, prices)
    parts: dict[Part, float] = dict.fromkeys(get_args(Part), 0.0)
    charged: list[_Charged] = []
    preparation = 0.0
    for number, (call, cost) in enumerate(zip(record.calls, costs, strict=True), 1):
        cache_break = found.get(id(call))
        for part, amount in _parts(call, cost, cache_break, prices):
            parts[part] += amount
        if cache_break:
            extra = _extra_usd(cache_break, cost, prices)
            if cache_break.after_cut:
                cut = next(one for one in reversed(charged) if one.found.call.changed_at is not None)
                cut.add(cache_break.rebilled or 0, extra or 0.0)
            else:
                if cache_break.cause == "edit":
                    extra, preparation = None if extra is None else extra + preparation, 0.0
                charged.append(_Charged(number, cache_break, extra))
        if call.phase == "conversation" and call.role != "agent":
            preparation += cost.total
    breaks = [_described(one.number, one.found, one.extra_usd, payback.of(one.found, one.extra_usd)) for one in charged]
    return Explanation(record, [cost.total for cost in costs], breaks, lost_facts(record), parts)


@dataclass
class _Charged:
    """A break, with what it has cost so far."""

    number: int
    found: Break
    extra_usd: float | None

    def add(self, tokens: int, usd: float) -> None:
        self.found = self.found._replace(rebilled=(self.found.rebilled or 0) + tokens)
        self.extra_usd = (self.extra_usd or 0.0) + usd


def lost_facts(record: Record) -> list[LostFact]:
    """A fact can return in a later summary or reply, so the departure that counts is the last before it was missed."""
    if not any(probe.absent for probe in record.probes):
        return []
    numbered = [(number, call) for number, call in enumerate(record.calls, 1) if call.outcome == "ok"]
    played = [number for number, call in numbered if call.role == "agent" and call.phase == "conversation"]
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


class _Payback:
    """An edit saves the cache reads of what it removed, on its own call and on each one after."""

    def __init__(self, record: Record, conversation: Sequence[Call], prices: Prices) -> None:
        self._conversation = conversation
        self._numbers = {id(call): number for number, call in enumerate(record.calls, 1)}
        self._positions = {id(call): position for position, call in enumerate(conversation)}
        # What one token costs if every call before this position reads it from cache.
        self._reads_before = [0.0, *accumulate(_read_rate(call, prices) for call in conversation)]

    def of(self, found: Break, extra_usd: float | None) -> tuple[int, int] | None:
        """Return the number and the turn of the call at which the savings reach `extra_usd`."""
        call = found.call
        removed = call.removed_tokens * (call.input or 0) / max(call.prompt_tokens, 1)
        if found.cause != "edit" or extra_usd is None or not removed:
            return None
        start = self._positions[id(call)]
        end = bisect_left(self._reads_before, self._reads_before[start] + extra_usd / removed, lo=start + 1)
        if end > len(self._conversation):
            return None
        repaying = self._conversation[end - 1]
        return self._numbers[id(repaying)], repaying.turn


def _described(number: int, found: Break, extra_usd: float | None, repaid: tuple[int, int] | None) -> CacheBreak:
    call = found.call
    return CacheBreak(
        call=number,
        cause=found.cause,
        billed_again=found.rebilled,
        extra_usd=extra_usd,
        paid_back_at_call=repaid[0] if repaid else None,
        paid_back_at_turn=repaid[1] if repaid else None,
        pause_seconds=call.start - found.before.start,
        changed=call.changed,
        removed=call.removed,
        added=call.added,
    )


def _parts(call: Call, cost: Cost, found: Break | None, prices: Prices) -> Iterator[tuple[Part, float]]:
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


def _extra_usd(found: Break, cost: Cost, prices: Prices) -> float | None:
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
