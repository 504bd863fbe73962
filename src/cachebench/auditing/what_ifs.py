"""What a conversation would have cost after one change. Each figure starts from the recorded bill."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Literal, NamedTuple

from cachebench.auditing.calls import AuditedCall
from cachebench.auditing.carrying import CarriedResult
from cachebench.auditing.clients import KnownClient, OutputLimit
from cachebench.simulator.cache_rules import FIVE_MINUTES, ONE_HOUR

type ChangeKind = Literal[
    "cache_on", "one_hour", "five_minutes", "keep_warm", "stable_prefix", "compact", "limit_output"
]

# A keep-alive request goes out when this share of the lifetime has passed.
REFRESH_AT = 0.9
_REFRESH_LIMITS = (1, 2, 4, 8, 12)

_COMPACTION_SIZES = (4000, 8000, 16_000, 32_000, 64_000, 100_000, 150_000, 250_000, 500_000)
# The median of 73 summaries that Claude Code wrote.
_SUMMARY_TOKENS = 2700
# A conversation is compacted at a size only if that frees a third of it. Else it would compact on most calls.
_MOST_LEFT = 2 / 3
_COMPACTION_SIZES_SHOWN = 3


class Change(NamedTuple):
    """A change to price. `amount` is the most keep-alive requests in one pause, or the prompt size to compact at."""

    kind: ChangeKind
    amount: int = 0
    limit: OutputLimit | None = None


class Effect(NamedTuple):
    """`events` counts keep-alive requests, compactions or results cut, and `conversations` those that it changes."""

    saving_usd: float
    events: int = 0
    conversations: int = 1

    def plus(self, other: "Effect") -> "Effect":
        return Effect(
            self.saving_usd + other.saving_usd, self.events + other.events, self.conversations + other.conversations
        )


def summary_tokens(size: int) -> int:
    return min(_SUMMARY_TOKENS, size // 10)


def recent_tokens(size: int) -> int:
    """Return how much of the latest history a compaction at `size` keeps."""
    return size // 10


def worth_showing(known: Mapping[Change, Effect]) -> list[Change]:
    """Return the best way to keep warm, a few sizes to compact at, and all the other changes."""
    ranked = sorted(known, key=lambda change: -known[change].saving_usd)
    warm = [change for change in ranked if change.kind == "keep_warm" and known[change].events]
    sizes = [change for change in ranked if change.kind == "compact" and known[change].events]
    # Show the best size first, and then the next larger ones, since those forget less.
    sizes = sorted(sizes, key=lambda change: (change.amount < sizes[0].amount, abs(change.amount - sizes[0].amount)))
    return [*warm[:1], *sizes[:_COMPACTION_SIZES_SHOWN], *(change for change in ranked if not change.amount)]


def effects(
    calls: Sequence[AuditedCall], results: Sequence[CarriedResult], client: KnownClient, *, subagent: bool
) -> Iterator[tuple[Change, Effect]]:
    """Yield each change that applies to the conversation. A saving is negative if the change costs more."""
    short, long = _by_lifetime(calls)
    if not (short or long) or any(call.cached or call.written for call in calls):
        if short:
            yield Change("one_hour"), _one_hour(short)
        if long:
            yield Change("five_minutes"), _five_minutes(long)
        yield from _keep_warm(calls, subagent=subagent)
        changed = [call for call in calls if call.maybe_changed and call.lost_usd > 0]
        if changed and not client.is_product:
            yield Change("stable_prefix"), Effect(sum(call.lost_usd * call.rules.hit_chance(0.0) for call in changed))
    elif any(call.missed for call in short + long):
        yield Change("cache_on"), Effect(sum(call.usd - (call.predicted_usd or 0.0) for call in short + long))
    opening = min([calls[0].input, *(call.input for call in calls if call.compacted)])
    peak = max(call.input for call in calls)
    for size in _COMPACTION_SIZES:
        left = opening + summary_tokens(size) + recent_tokens(size)
        if client.smallest_window <= size < peak and left <= size * _MOST_LEFT:
            yield Change("compact", size), _compact_at(size, calls, opening)
    for limit in client.output_limits:
        long_ones = [
            one
            for one in results
            if one.result.characters > limit.characters and one.result.tool.startswith(limit.prefix)
        ]
        if long_ones:
            saving = sum(one.usd * (1 - limit.characters / one.result.characters) for one in long_ones)
            yield Change("limit_output", limit=limit), Effect(saving, len(long_ones))


def _by_lifetime(calls: Sequence[AuditedCall]) -> tuple[list[AuditedCall], list[AuditedCall]]:
    """Return the calls that chose a five-minute cache, and those that chose an hour."""
    short, long = list[AuditedCall](), list[AuditedCall]()
    for rules, run in groupby(calls, key=attrgetter("rules")):
        if rules.sells_one_hour:
            (long if rules.one_hour_writes else short).extend(run)
    return short, long


def _one_hour(calls: Sequence[AuditedCall]) -> Effect:
    rules, saving = calls[0].rules.lasting(ONE_HOUR), 0.0
    for call in calls:
        cached, written = call.cached, call.written
        if call.cause and _only_expired(call):
            regained = call.missed * rules.hit_chance(call.idle)
            cached, written = cached + regained, max(written - regained, 0.0)
        saving += call.input_usd - call.tier.input_usd(call.input, cached, written, written)
    return Effect(saving)


def _five_minutes(calls: Sequence[AuditedCall]) -> Effect:
    saving = 0.0
    for call in calls:
        cached = call.cached if call.previous and call.idle <= FIVE_MINUTES else 0.0
        saving += call.input_usd - call.tier.input_usd(call.input, cached, call.written + call.cached - cached)
    return Effect(saving)


def _keep_warm(calls: Sequence[AuditedCall], *, subagent: bool) -> Iterator[tuple[Change, Effect]]:
    """Nobody knows how long a pause will be, so every pause is paid for, and so is the one after the last call."""
    last = calls[-1]
    paused = [call for call in calls if call.rules.lifetime and call.idle > call.rules.lifetime * REFRESH_AT]
    if last.time is None or last.rules.lifetime is None:
        return
    after_last, in_pauses = _refresh_usd(last, last.input), [_refresh_usd(call, call.previous) for call in paused]
    for limit in _REFRESH_LIMITS:
        # A sub-agent's caller knows when it has finished.
        requests = 0 if subagent else limit
        saving = -requests * after_last
        for call, refresh_usd in zip(paused, in_pauses, strict=True):
            lifetime = call.rules.lifetime or 0.0
            sent = min(int(call.idle / (lifetime * REFRESH_AT)), limit)
            requests += sent
            saving -= sent * refresh_usd
            if _only_expired(call) and call.idle - sent * lifetime * REFRESH_AT <= lifetime:
                saving += call.lost_usd * call.rules.hit_chance(lifetime)
        yield Change("keep_warm", limit), Effect(saving, requests)


def _refresh_usd(call: AuditedCall, tokens: int) -> float:
    tier = call.rates.tier(tokens)
    return tier.input_usd(tokens, call.rules.cacheable(tokens) * call.rules.hit_chance(0.0), 0) + tier.output_usd(1)


def _compact_at(size: int, calls: Sequence[AuditedCall], opening: int) -> Effect:
    """Replay the recorded growth. Whenever the prompt passes `size`, a summary replaces the middle of it."""
    summary = summary_tokens(size)
    left = opening + summary + recent_tokens(size)
    removed, saving, compactions = 0, 0.0, 0
    for call in calls:
        if call.input < call.previous:
            # The recorded client dropped some history itself, so compacting cannot claim that part as a saving.
            removed = max(min(removed - (call.previous - call.input), call.input - left), 0)
        if not removed and call.input <= size:
            continue
        tokens = call.input - removed
        cached = call.cached - removed if call.cached - removed > opening else min(call.cached, opening)
        if tokens > size and call.previous:
            # The summary call reads the whole prompt as this call would have. Then the call goes out on the rest.
            saving -= _usd(call, tokens, cached, summary)
            removed, tokens, cached = call.input - left, left, min(call.cached, opening)
            compactions += 1
        saving += call.usd - _usd(call, tokens, cached, call.output)
    return Effect(saving, compactions)


def _usd(call: AuditedCall, tokens: int, cached: float, output: int) -> float:
    return call.input_usd_of(tokens, cached) + call.rates.tier(tokens).output_usd(output)


def _only_expired(call: AuditedCall) -> bool:
    return call.cause == "expiry" and not call.edited
