"""Count what happened in one trial that bears on how far its figures can be trusted."""

from collections import Counter
from collections.abc import Mapping
from enum import IntEnum, auto

from cachebench.analysis.breaks import breaks_between
from cachebench.pricing.rates import Prices
from cachebench.records.schema import Call, Record

_CLEAR_SHORTFALL = 0.05
_CLEAR_GROWTH_TOKENS = 100


class Diagnostic(IntEnum):
    ACTED = auto()
    SUMMARIES = auto()
    SUMMARY_FAILURES = auto()
    SUMMARIES_CUT = auto()
    REPLIES_CUT = auto()
    ANSWERS_CUT = auto()
    ANSWERS_UNFINISHED = auto()
    PROBES_DRIFTED = auto()
    CACHE_UNREPORTED = auto()
    USAGE_ESTIMATED = auto()
    CACHE_LOST = auto()
    CACHE_EXPIRED = auto()
    PROMPTS_CLIPPED = auto()
    REROUTED = auto()
    WRITES_ASSUMED = auto()
    COST_NOT_SPLIT = auto()


def diagnostics_of(record: Record, prices: Prices) -> Counter[Diagnostic]:
    answered = [call for call in record.calls if call.outcome == "ok"]
    agent = [call for call in answered if call.role != "summarizer"]
    conversation = [call for call in agent if call.phase == "conversation"]
    summaries = len(answered) - len(agent)
    edited = any(
        ((call.changed_at is not None or call.facts_left) and not call.recorded_change) or call.role == "recall"
        for call in agent
    )
    # A change made before content is first sent breaks no prefix, so only the counters show it.
    edited = edited or any(record.counters.get(name) for name in ("changed_on_arrival", "results_clipped"))
    cut = [(call.role, call.phase) for call in answered if call.cut]
    probes = [probe for probe in record.probes if probe.cut or probe.unfinished or probe.drifted]
    # Format 1 also marked as cut the short answers that a replay discards.
    replies_count = record.format > 1 and record.cell.provider != "sim"
    counts = {
        Diagnostic.ACTED: int(edited or summaries > 0 or not conversation),
        Diagnostic.SUMMARIES: summaries,
        Diagnostic.SUMMARY_FAILURES: _summary_failures(record.counters),
        Diagnostic.SUMMARIES_CUT: [role for role, _ in cut].count("summarizer"),
        Diagnostic.REPLIES_CUT: cut.count(("agent", "conversation")) if replies_count else 0,
        Diagnostic.ANSWERS_CUT: len([probe for probe in probes if probe.cut]),
        Diagnostic.ANSWERS_UNFINISHED: max(
            len([call for call in answered if call.unfinished]), len([probe for probe in probes if probe.unfinished])
        ),
        Diagnostic.PROBES_DRIFTED: len([probe for probe in probes if probe.drifted]),
        Diagnostic.CACHE_UNREPORTED: len([call for call in answered if call.cached is None]),
        Diagnostic.USAGE_ESTIMATED: len([call for call in answered if call.estimated]),
        Diagnostic.PROMPTS_CLIPPED: sum(map(_was_clipped, conversation, conversation[1:])),
        Diagnostic.REROUTED: int(len({call.upstream for call in agent} - {None}) > 1),
        Diagnostic.WRITES_ASSUMED: int(
            prices.agent.base.write is not None and any(call.written is None for call in agent)
        ),
        **_cache_losses(record, conversation),
    }
    return Counter({diagnostic: count for diagnostic, count in counts.items() if count})


def _cache_losses(record: Record, conversation: list[Call]) -> dict[Diagnostic, int]:
    rebilled = {"provider": 0, "expiry": 0}
    for found in breaks_between(conversation, record.cell):
        if found.cause in rebilled:
            rebilled[found.cause] += found.rebilled or 0
    clear_loss = _CLEAR_SHORTFALL * sum(call.input or 0 for call in conversation)
    return {
        Diagnostic.CACHE_LOST: int(rebilled["provider"] > clear_loss),
        Diagnostic.CACHE_EXPIRED: int(rebilled["expiry"] > clear_loss),
    }


def _summary_failures(counters: Mapping[str, int]) -> int:
    """Trust a strategy's own count where it keeps one: it knows of timeouts, and of retries that worked."""
    if "user_summary_failures" in counters:
        return counters["user_summary_failures"] + counters.get("record_summary_failures", 0)
    return counters.get("summaries_refused", 0)


def _was_clipped(before: Call, call: Call) -> bool:
    """Whether the prompt only grew, while the provider's count of it did not."""
    growth = call.prompt_tokens - before.prompt_tokens
    if call.changed_at is not None or growth < _CLEAR_GROWTH_TOKENS or call.estimated or before.estimated:
        return False
    return (call.input or 0) - (before.input or 0) < growth / 10
