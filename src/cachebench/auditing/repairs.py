"""Price a conversation again with some of its breaks mended, to find what each one cost."""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cachebench.auditing.breaks import Place
from cachebench.auditing.calls import AuditedCall
from cachebench.auditing.steps import CACHE_OFF, AuditedStep

# A prompt can go back to an earlier form, as shuffled tools do. It is looked for among this many earlier prompts.
_PROMPTS_REMEMBERED = 24


class PlaceCost(NamedTuple):
    """What a place cost in one conversation. It is negative where the change saved more than its misses cost.

    Breaks on the same calls hide each other, so that mending one `alone` saves little. Each is then charged
    with a share of what mending them all saves.
    """

    usd: float
    alone_usd: float


@dataclass(slots=True)
class _Stored:
    """An earlier prompt, as far as the later ones still begin with it."""

    opening: tuple[object, ...]
    end: int
    tokens: float
    time: float


def costs_of(steps: Sequence[AuditedStep]) -> dict[Place, PlaceCost]:
    places = frozenset(one.place for step in steps for one in step.breaks)
    if not places:
        return {}
    unmended = [read for _, read in _prompts(steps, frozenset())]
    savings: dict[frozenset[Place], float] = {frozenset(): 0.0}

    def saving(mended: frozenset[Place]) -> float:
        if mended not in savings:
            savings[mended] = _saving(steps, mended, unmended)
        return savings[mended]

    # A change paid for itself if mending it would add to the bill even with nothing else in the way.
    last = {place: saving(places) - saving(places - {place}) for place in places}
    costs = {place: PlaceCost(usd, usd) for place, usd in last.items() if usd <= 0}
    dear = places.difference(costs)
    alone = {place: saving(frozenset({place})) for place in dear}
    hidden = saving(dear) - sum(alone.values())
    shared = Counter(place for step in steps if len(here := dear & places_of(step)) > 1 for place in here)
    weights = shared or Counter(dear)
    return costs | {
        place: PlaceCost(usd + hidden * weights[place] / weights.total(), usd) for place, usd in alone.items()
    }


def predict_misses(steps: Sequence[AuditedStep]) -> None:
    """Where reads are predicted from sizes, take off what the breaks in the prompts' text must have lost."""
    for step, (_, read) in zip(steps, _prompts(steps, frozenset()), strict=True):
        call = step.call
        if step.breaks and (missed := call.cached - read) > 0:
            more_usd = call.input_usd_of(call.input, read) - call.input_usd
            call.written, call.written_1h = (
                tokens + missed * bool(tokens) for tokens in (call.written, call.written_1h)
            )
            call.cached, call.missed, call.edited = read, call.missed + missed, True
            call.input_usd += more_usd
            call.usd = call.predicted_usd = call.usd + more_usd
            call.cause = call.cause if call.cause == "compaction" else "prefix_change"


def places_of(step: AuditedStep) -> set[Place]:
    return {one.place for one in step.breaks}


def _saving(steps: Sequence[AuditedStep], mended: frozenset[Place], unmended: Sequence[float]) -> float:
    """Start from what each call really read, and change that only where the repair makes a difference."""
    saving = 0.0
    for step, (tokens, read), read_before in zip(steps, _prompts(steps, mended), unmended, strict=True):
        call = step.call
        if not step.breaks:
            # The text that a repair keeps in the prompt is read as the rest of the prompt was.
            read = call.cached + (tokens - call.input) * min(call.cached / (call.previous or call.input), 1.0)
        elif read <= read_before or read < call.cached:
            read = call.cached
        if CACHE_OFF in mended:
            tier = call.rates.tier(tokens)
            written = max(call.rules.cacheable(round(tokens)) - read, 0)
            saving += call.input_usd - tier.input_usd(tokens, read, written)
        elif tokens != call.input or read != call.cached:
            saving += call.input_usd - call.input_usd_of(tokens, read)
    return saving


def _prompts(steps: Sequence[AuditedStep], mended: frozenset[Place]) -> list[tuple[float, float]]:
    """Return the size of each prompt after a repair, and for those with a break, what the cache's rules let it read."""
    states: dict[Place, int] = {}
    for one in (one for step in steps for one in step.breaks):
        if one.message is None and one.place not in mended:
            states.setdefault(one.place, one.states[0])
    stored, carried, prompts = deque[_Stored](maxlen=_PROMPTS_REMEMBERED), 0.0, []
    if (first := steps[0].call).previous:
        stored.append(_Stored((first.model, *states.values()), steps[0].end, first.previous, first.time or 0.0))
    for step in steps:
        call, shared, read = step.call, float("inf"), 0.0
        for one in step.breaks:
            offset = one.offset * step.tokens_per_character
            if one.place in mended:
                carried += one.carried * step.tokens_per_character
            elif one.message is None:
                states[one.place], shared = one.states[1], min(shared, offset)
            else:
                carried *= one.place.kind != "compaction"
                _forget(stored, call, one.message, offset * (1 + carried / max(call.previous, 1)))
        opening, tokens, time = (call.model, *states.values()), call.input + carried, call.time or 0.0
        if step.breaks and call.cause not in ("expiry", "model_switch") and CACHE_OFF not in states:
            read = _readable(step, stored, opening, shared)
        stored.append(_Stored(opening, step.end, tokens, time))
        prompts.append((tokens, min(read, tokens)))
    return prompts


def _forget(stored: deque[_Stored], call: AuditedCall, message: int, tokens: float) -> None:
    """Take out of the cache what follows a message that changed."""
    if not call.rules.look_back:
        for earlier in stored:
            earlier.tokens = min(earlier.tokens, tokens)
        return
    # Such a cache is read only where an earlier prompt ended, so a prompt that holds the change is of no use at all.
    for index, earlier in enumerate(reversed(stored)):
        if earlier.end > message or not index:
            earlier.tokens = 0


def _readable(step: AuditedStep, stored: deque[_Stored], opening: tuple[object, ...], shared: float) -> float:
    """`shared` is how many tokens come before the first change to the opening, if this call has one."""
    rules, now = step.call.rules, step.call.time or 0.0
    alive = [one for one in stored if rules.hit_chance(max(now - one.time, 0.0))]
    same = [one for one in alive if one.opening == opening]
    if not rules.look_back:
        reach = [(one.tokens, one) for one in same] + [(min(shared, one.tokens), one) for one in alive[-1:]]
    else:
        reach = [(one.tokens, one) for one in same if step.end - one.end <= rules.look_back]
        # Claude stores the opening apart only if the request marks it, which the log does not show.
        reach += [(step.opening_tokens, one) for one in same[-1:] if rules.caches_opening and not rules.sells_one_hour]
    return max(
        (rules.cacheable(round(tokens)) * rules.hit_chance(max(now - one.time, 0.0)) for tokens, one in reach),
        default=0.0,
    )
