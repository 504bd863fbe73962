"""Price each call of a conversation, and find what it failed to read from the cache, and why."""

from dataclasses import dataclass
from typing import Literal, get_args

from cachebench.auditing.models import Models
from cachebench.auditing.prediction import predicted_read, shared_opening
from cachebench.pricing.rates import Rates, Tier
from cachebench.simulator.cache_rules import FIVE_MINUTES, CacheRules
from cachebench.traces.model import Trace, TraceCall

type Cause = Literal["expiry", "compaction", "model_switch", "prefix_change", "unexplained"]
CAUSES: tuple[Cause, ...] = get_args(Cause.__value__)

# Enough to tell a miss where the provider is unknown: the commonest minimum and block.
_USUAL_RULES = CacheRules(family="unknown", minimum=1024, block=128)
# A hit may fall short of the previous prompt by its closing tokens, or by a block.
_MISS_TOLERANCE = 256


@dataclass(slots=True)
class AuditedCall:
    """A call with a known price. Where the log has no cache reads, `cached` and `written` are predicted."""

    number: int
    time: float | None
    model: str
    rules: CacheRules
    rates: Rates
    tier: Tier
    input: int
    cached: float
    written: float
    written_1h: float
    output: int
    previous: int
    """The size of the prompt that this one follows."""
    idle: float
    """Seconds since that prompt was sent."""
    compacted: bool
    edited: bool
    """Whether the cache would have missed even without a pause."""
    input_usd: float
    predicted_usd: float | None
    cause: Cause | None = None
    missed: float = 0.0
    maybe_changed: bool = False
    """Whether a changed prefix caused the miss, or is the likeliest cause of an unexplained one."""

    @property
    def usd(self) -> float:
        return self.input_usd + self.tier.output_usd(self.output)

    @property
    def miss_premium(self) -> float:
        """What a token that was not read cost, over the price of reading it."""
        read_rate, unread = self.tier.cached / 1e6, self.input - self.cached
        return (self.input_usd - self.cached * read_rate) / unread - read_rate if unread else 0.0

    @property
    def lost_usd(self) -> float:
        return self.missed * self.miss_premium


def reports_reads(trace: Trace) -> bool:
    """Some servers leave out a zero, so one reported count shows that the missing ones are zeros."""
    return any(call.cached is not None for call in trace.calls)


def audit_calls(trace: Trace, models: Models) -> list[AuditedCall]:
    """Return the calls that have usage and a price, and either recorded reads or rules to predict them by."""
    recorded = reports_reads(trace)
    cache_used = not recorded or any(call.cached or call.written for call in trace.calls)
    one_hour = next((shown for call in trace.calls if (shown := _shows_one_hour(call)) is not None), None)
    audited: list[AuditedCall] = []
    last_of: dict[str, TraceCall] = {}
    last: TraceCall | None = None
    opening, compacted = 0, False
    for number, call in enumerate(trace.calls, 1):
        compacted = compacted or call.compacted
        if not (tokens := call.input):
            continue
        model, opening = call.model or "", opening or shared_opening(tokens)
        own = last_of.get(model)
        # After a small side call to another model, the conversation goes on from its own model's last prompt.
        before = own if own is not None and last is not None and (own.input or 0) >= (last.input or 0) else last
        # What this call can read has the lifetime of the writes before it. What it writes may have another.
        rules = models.rules(model, one_hour)
        one_hour = one_hour if (shown := _shows_one_hour(call)) is None else shown
        rates = models.rates(model, call.time)
        if rates is not None and (recorded or rules is not None):
            stored, stored_idle = (own.input or 0, _idle(own, call)) if own else (0, 0.0)
            read = None if rules is None else predicted_read(rules, tokens, stored, stored_idle, opening)
            one = _priced(number, call, tokens, rates, rules or _USUAL_RULES, read, recorded=recorded)
            if before is not None:
                one.previous, one.idle, one.compacted = before.input or 0, _idle(before, call), compacted
                _find_miss(one, switched=before is not own, changed=call.prefix_changed, cache_used=cache_used)
            audited.append(one)
        last = last_of[model] = call
        compacted = False
    return audited


def _priced(
    number: int, call: TraceCall, tokens: int, rates: Rates, rules: CacheRules, read: float | None, *, recorded: bool
) -> AuditedCall:
    tier, output, one_hour = rates.tier(tokens), call.output or 0, rules.one_hour_writes
    predicted = None
    if read is not None:
        stored = max(rules.cacheable(tokens) - read, 0.0)
        predicted = tier.input_usd(tokens, read, stored, stored * one_hour) + tier.output_usd(output)
    if recorded or read is None:
        cached: float = min(call.cached or 0, tokens)
        written = tokens - cached if call.written is None else min(call.written, tokens - cached)
        written_1h = written * one_hour if call.written_1h is None else min(call.written_1h, written)
    else:
        cached, written, written_1h = read, stored, stored * one_hour
    if tier.write is None:
        written = written_1h = 0
    usd = tier.input_usd(tokens, cached, written, written_1h)
    return AuditedCall(
        number, call.time, call.model or "", rules, rates, tier, tokens, cached, written, written_1h, output,
        previous=0, idle=0.0, compacted=False, edited=False, input_usd=usd, predicted_usd=predicted,
    )  # fmt: skip


def _find_miss(call: AuditedCall, *, switched: bool, changed: bool | None, cache_used: bool) -> None:
    """A miss is the part of the previous prompt that could have been read, and was paid for again."""
    hidden = changed is None
    # Where the log does not say, a prompt that shrank must have been changed.
    changed = call.input < call.previous if changed is None else changed
    call.edited = call.compacted or switched or changed
    missed = call.rules.cacheable(min(call.previous, call.input)) - call.cached
    if missed <= _MISS_TOLERANCE:
        return
    call.missed = missed
    if call.compacted:
        call.cause = "compaction"
    elif switched:
        call.cause = "model_switch"
    elif cache_used and call.idle > (call.rules.lifetime or FIVE_MINUTES):
        call.cause = "expiry"
    else:
        call.cause = "prefix_change" if changed else "unexplained"
        call.maybe_changed = changed or (hidden and not call.rules.miss_share)


def _shows_one_hour(call: TraceCall) -> bool | None:
    """Return whether most of the call's writes were for an hour, or None if it does not show."""
    return None if not call.written or call.written_1h is None else 2 * call.written_1h > call.written


def _idle(earlier: TraceCall, call: TraceCall) -> float:
    return 0.0 if earlier.time is None or call.time is None else max(call.time - earlier.time, 0.0)
