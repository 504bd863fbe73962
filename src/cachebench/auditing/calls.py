"""Price each call of a conversation, and find what it failed to read from the cache, and why."""

from itertools import pairwise
from typing import Literal, get_args

from msgspec import Struct

from cachebench.auditing.models import Models
from cachebench.auditing.prediction import predicted_read
from cachebench.pricing.calls import CallPrice
from cachebench.pricing.rates import Rates, Tier
from cachebench.simulator.cache_rules import FIVE_MINUTES, CacheRules
from cachebench.traces.model import Trace, TraceCall

type Cause = Literal["expiry", "compaction", "model_switch", "prefix_change", "unexplained"]
CAUSES: tuple[Cause, ...] = get_args(Cause.__value__)

# Enough to tell a miss where the provider is unknown: the commonest minimum and block.
_USUAL_RULES = CacheRules(family="unknown", minimum=1024, block=128)
# A hit may fall short of the previous prompt by its closing tokens, or by a block.
MISS_TOLERANCE = 256


class AuditedCall(Struct, gc=False):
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
    input_usd: float
    usd: float
    predicted_usd: float | None
    unpriced: tuple[str, ...] = ()
    """What may have changed its price, and has no known price."""
    aside: bool = False
    """Whether it is billed without being a step of the conversation, as an advisor's call is."""
    previous: int = 0
    """The size of the prompt that this one follows."""
    idle: float = 0.0
    """Seconds since that prompt was sent."""
    compacted: bool = False
    cause: Cause | None = None
    missed: float = 0.0
    edited: bool = False
    """Whether the miss would have happened even without a pause."""
    maybe_changed: bool = False
    """Whether a changed prefix caused the miss, or is the likeliest cause of an unexplained one."""
    repaid: float = 0.0
    """The share of the miss that its cause made up for, as a cut does by shortening the later prompts."""

    @property
    def miss_premium(self) -> float:
        """What a token that was not read cost, over the price of reading it."""
        read_rate, unread = self.tier.cached / 1e6, self.input - self.cached
        return (self.input_usd - self.cached * read_rate) / unread - read_rate if unread else 0.0

    @property
    def lost_usd(self) -> float:
        return self.missed * self.miss_premium * (1 - self.repaid)

    def input_usd_of(self, tokens: float, cached: float) -> float:
        """Price another prompt as this one was priced: the same share of what it does not read is written."""
        unread = self.input - self.cached
        scale = (tokens - cached) / unread if unread else 0.0
        written = self.written * scale if unread else None
        return self.rates.tier(tokens).input_usd(tokens, cached, written, self.written_1h * scale)


def _priced(
    number: int, call: TraceCall, price: CallPrice, rules: CacheRules | None, stored: int, idle: float, recorded: bool
) -> AuditedCall | None:
    """`stored` is the size of this model's last prompt, which was sent `idle` seconds ago."""
    if rules is None and not recorded:
        return None
    rates, usage = price.rates, call.usage
    tokens, output = usage.input or 0, usage.output or 0
    tier, predicted = rates.tier(tokens), None
    output_usd, one_hour = tier.output_usd(output) + price.extra_output_usd, rules is not None and rules.one_hour_writes
    if rules is not None:
        cached = predicted_read(rules, tokens, stored, idle)
        written = rules.cacheable(tokens) - cached
        written_1h = written if one_hour else 0
        input_usd = tier.input_usd(tokens, cached, written, written_1h) + price.extra_input_usd
        predicted = input_usd + output_usd
    if recorded:
        cached = usage.cached or 0
        written = tokens - cached if usage.written is None else usage.written
        written_1h = written * one_hour if usage.written_1h is None else usage.written_1h
        input_usd = tier.input_usd(tokens, cached, written, written_1h) + price.extra_input_usd
    if tier.write is None:
        written = written_1h = 0
    return AuditedCall(
        number, call.time, call.model or "", rules or _USUAL_RULES, rates, tier, tokens, cached, written, written_1h,
        output, input_usd, input_usd + output_usd, predicted, price.unpriced, call.aside,
    )  # fmt: skip


def reports_reads(trace: Trace) -> bool:
    """Some servers leave out a zero, so one reported count shows that the missing ones are zeros."""
    return any(call.cached is not None for call in trace.calls)


def audit_calls(trace: Trace, models: Models) -> list[AuditedCall]:
    """Return the calls that have usage and a price, and either recorded reads or rules to predict them by."""
    recorded = reports_reads(trace)
    cache_used = not recorded or any(call.cached or call.written for call in trace.calls)
    only_pauses = all(_idle(*pair) > FIVE_MINUTES for pair in pairwise(trace.calls))
    # What a call can read has the lifetime of the writes before it.
    one_hour = next(
        (_wrote_for_an_hour(call) for call in trace.calls if call.written and call.written_1h is not None), None
    )
    audited: list[AuditedCall] = []
    last, compacted = trace.resumes, False
    last_of = {last.model or "": last} if last else {}
    for number, call in enumerate(trace.calls, 1):
        compacted = compacted or call.compacted
        if not call.input:
            continue
        model = call.model or ""
        own, price = last_of.get(model), models.price(call)
        if call.aside:
            if price and (one := _priced(number, call, price, models.rules(model, None), 0, 0.0, recorded)):
                audited.append(one)
            continue
        stored, idle = (0, 0.0) if own is None else (own.input or 0, _idle(own, call))
        if price and (one := _priced(number, call, price, models.rules(model, one_hour), stored, idle, recorded)):
            audited.append(one)
            if last is not None:
                # After a small side call to another model, the conversation goes on from its own last prompt.
                switched = stored < (last.input or 0)
                one.previous, one.idle = (last.input or 0, _idle(last, call)) if switched else (stored, idle)
                one.compacted = compacted
                if one.previous - one.cached > MISS_TOLERANCE:
                    # Only Claude's cache must be asked for. Another that never hit may just have always expired.
                    works = cache_used or (only_pauses and not one.rules.sells_one_hour)
                    _find_miss(one, switched=switched, changed=call.prefix_changed, cache_works=works)
        if call.written and call.written_1h is not None:
            one_hour = _wrote_for_an_hour(call)
        last = last_of[model] = call
        compacted = False
    return audited


def _find_miss(call: AuditedCall, *, switched: bool, changed: bool | None, cache_works: bool) -> None:
    """A miss is the part of the previous prompt that could have been read, and was paid for again."""
    missed = call.rules.cacheable(min(call.previous, call.input)) - call.cached
    if missed <= MISS_TOLERANCE:
        return
    hidden = changed is None
    # Where the log does not say, a prompt that shrank must have been changed.
    changed = call.input < call.previous if changed is None else changed
    call.missed, call.edited = missed, call.compacted or switched or changed
    if call.compacted:
        call.cause = "compaction"
    elif switched:
        call.cause = "model_switch"
    elif cache_works and call.idle > (call.rules.lifetime or FIVE_MINUTES):
        call.cause = "expiry"
    else:
        call.cause = "prefix_change" if changed else "unexplained"
        call.maybe_changed = changed or (hidden and not (cache_works and call.rules.miss_share))


def _wrote_for_an_hour(call: TraceCall) -> bool:
    return 2 * (call.written_1h or 0) > (call.written or 0)


def _idle(earlier: TraceCall, call: TraceCall) -> float:
    return 0.0 if earlier.time is None or call.time is None or call.time < earlier.time else call.time - earlier.time
