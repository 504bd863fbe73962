"""What one record shows that a reader should be told. Rows gather these into flags."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import pairwise

from cachebench.analysis.flags import COUNTER_FLAGS
from cachebench.pricing.rates import Prices
from cachebench.records.schema import Call, Record
from cachebench.settings.experiment import CONTROL

SUMMARY_FAILURES = "S"
WRITES_ASSUMED = "WRITES"

# Providers round cache reads down, and cache nothing short.
_ROUNDING_TOKENS = 256
_SHORTEST_CACHED = 1024
_CLEAR_SHORTFALL = 0.05
_CLEAR_GROWTH_TOKENS = 100


def marks_of(record: Record, prices: Prices) -> Counter[str]:
    answered = [call for call in record.calls if call.outcome == "ok"]
    agent = [call for call in answered if call.role != "summarizer"]
    conversation = [call for call in agent if call.phase == "conversation"]
    appended = [(before, call) for before, call in pairwise(conversation) if call.changed_at is None]
    acted = len(agent) < len(answered) or any(call.changed_at is not None or call.facts_left for call in agent)
    marks = Counter(dict(counter_marks(record.counters)))
    marks.update(f"NO:{option}" for option in record.dropped_options)
    marks.update(
        {
            SUMMARY_FAILURES: _summary_failures(record.counters),
            "DRIFT": sum(probe.drifted for probe in record.probes),
            "CUT": sum(probe.cut for probe in record.probes),
            "ACTED": int(record.strategy != CONTROL and (acted or any(probe.drifted for probe in record.probes))),
            "NOCACHE": sum(call.cached is None for call in answered),
            "CACHEMISS": int(_shortfall(appended) > _CLEAR_SHORTFALL * sum(call.input or 0 for call in conversation)),
            "CLIPPED": sum(_was_clipped(before, call) for before, call in appended),
            "REROUTED": int(len({call.upstream for call in agent} - {None}) > 1),
            WRITES_ASSUMED: int(prices.agent.base.write is not None and any(call.written is None for call in agent)),
        }
    )
    return +marks


def counter_marks(counters: Mapping[str, int]) -> Iterator[tuple[str, int]]:
    for name, count in counters.items():
        if name in COUNTER_FLAGS:
            yield COUNTER_FLAGS[name], count
        elif name.startswith("pin_disabled:"):
            yield f"RECALLMODE:{name.partition(':')[2]}", count


def _summary_failures(counters: Mapping[str, int]) -> int:
    """Trust a strategy's own count where it keeps one: it knows of timeouts, and of retries that worked."""
    if "user_summary_failures" in counters:
        return counters["user_summary_failures"] + counters.get("record_summary_failures", 0)
    return counters.get("summaries_refused", 0)


def _shortfall(appended: list[tuple[Call, Call]]) -> int:
    """Count tokens billed afresh although the prompt only added to the one before, which any cache serves."""
    return sum(
        max(before.input - _ROUNDING_TOKENS - call.cached, 0)
        for before, call in appended
        if call.cached is not None and before.input is not None and before.input >= _SHORTEST_CACHED
    )


def _was_clipped(before: Call, call: Call) -> bool:
    """Whether the prompt grew while the provider's count of it did not."""
    growth = call.prompt_tokens - before.prompt_tokens
    return growth >= _CLEAR_GROWTH_TOKENS and (call.input or 0) - (before.input or 0) < growth / 10
