"""What one record shows that a reader should be told. Rows gather these into flags."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import pairwise

from cachebench.analysis.breaks import breaks_in, conversation_calls
from cachebench.analysis.flags import COUNTER_FLAGS
from cachebench.pricing.rates import Prices
from cachebench.records.schema import Call, Record

SUMMARY_FAILURES = "S"
WRITES_ASSUMED = "WRITES"

_CLEAR_SHORTFALL = 0.05
_CLEAR_GROWTH_TOKENS = 100


def diagnostics_of(record: Record, prices: Prices) -> Counter[str]:
    answered = [call for call in record.calls if call.outcome == "ok"]
    agent = [call for call in answered if call.role != "summarizer"]
    summaries, conversation = len(answered) - len(agent), conversation_calls(record)
    rebilled: Counter[str] = Counter()
    for found in breaks_in(record):
        rebilled[found.cause] += found.rebilled or 0
    clear_loss = _CLEAR_SHORTFALL * sum(call.input or 0 for call in conversation)
    edited = any(call.changed_at is not None or call.facts_left or call.role == "recall" for call in agent)
    marks = Counter(dict(_counter_marks(record.counters)))
    marks.update(f"NO:{option}" for option in record.dropped_options)
    marks.update(
        {
            SUMMARY_FAILURES: _summary_failures(record.counters),
            "DRIFT": sum(probe.drifted for probe in record.probes),
            "CUT": sum(probe.cut for probe in record.probes),
            "ACTED": int(edited or summaries > 0 or not conversation),
            "SUMMARISED": summaries,
            "NOCACHE": sum(call.cached is None for call in answered),
            "CACHEMISS": int(rebilled["provider"] > clear_loss),
            "EXPIRED": int(rebilled["expiry"] > clear_loss),
            "CLIPPED": sum(_was_clipped(before, call) for before, call in pairwise(conversation)),
            "REROUTED": int(len({call.upstream for call in agent} - {None}) > 1),
            WRITES_ASSUMED: int(prices.agent.base.write is not None and any(call.written is None for call in agent)),
        }
    )
    return +marks


def _counter_marks(counters: Mapping[str, int]) -> Iterator[tuple[str, int]]:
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


def _was_clipped(before: Call, call: Call) -> bool:
    """Whether the prompt only grew, while the provider's count of it did not."""
    growth = call.prompt_tokens - before.prompt_tokens
    billed_growth = (call.input or 0) - (before.input or 0)
    return call.changed_at is None and growth >= _CLEAR_GROWTH_TOKENS and billed_growth < growth / 10
