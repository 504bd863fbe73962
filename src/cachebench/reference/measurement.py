"""Reduce an imported record to the same figures as one of our own."""

from collections import Counter

from cachebench.analysis.diagnostics import Diagnostic
from cachebench.analysis.measurement import Measurement, Metrics, mean_or_none, range_or_none
from cachebench.errors import InputError
from cachebench.pricing.rates import Prices, Rates
from cachebench.records.costs import Cost
from cachebench.reference.records import ImportedRecord


def measure_imported(record: ImportedRecord, prices: Prices) -> Measurement:
    unfinished = record.turns_completed < record.turns_total
    failure = record.error or (
        f"{record.turns_completed} of {record.turns_total} turns were done" if unfinished else None
    )
    # Before schema 22, a count of zero may mean that none was reported.
    cache_known = bool(record.cached_tokens) if record.cache_reported is None else record.cache_reported
    run_usd = _run_usd(record, prices.agent)
    diagnostics = Counter(
        {
            Diagnostic.SUMMARY_FAILURES: record.summarizer_failures,
            Diagnostic.PROBES_DRIFTED: record.context_drift,
            Diagnostic.CACHE_UNREPORTED: int(not cache_known),
            Diagnostic.COST_NOT_SPLIT: int(record.tokens("probe_") is None),
            Diagnostic.ACTED: 1,  # Totals cannot show whether the strategy compacted, so assume it did.
            Diagnostic.WRITES_ASSUMED: int(prices.agent.base.write is not None),
        }
    )
    return Measurement(
        attempt=record.attempt,
        strategy=record.strategy,
        seed=record.seed,
        started=record.started,
        status="failed" if failure else "completed",
        error=failure,
        spent_usd=run_usd,
        disqualified=record.disqualified,
        throttled=record.rate_limit_retries,
        reconnected=record.connection_retries,
        waited_seconds=record.throttled_seconds + record.connection_seconds,
        diagnostics=+diagnostics,
        counters=dict(map(_counted, record.strategy_notes)),
        dropped_options=record.dropped_options,
        metrics=None if failure else _metrics(record, prices.agent, run_usd, cache_known),
    )


def _counted(note: str) -> tuple[str, int]:
    """Split a note such as `FORCED:2`. maf-cachebench stores its counters under the names of their flags."""
    label, _, count = note.partition(":")
    return (label, int(count)) if count.isdecimal() else (note, 1)


def _run_usd(record: ImportedRecord, rates: Rates) -> float:
    """Use the stored cost, unless the price flags ask for other rates."""
    stored = record.prices.agent
    if (rates.base, rates.long, rates.long_above) == (stored.base, stored.long, stored.long_above):
        return record.cost
    if record.summarizer_cost or rates.long_above not in (None, stored.long_above):
        lacks = "its summarizer's tokens" if record.summarizer_cost else "its tokens around that price line"
        raise InputError(
            f"The imported record of {record.strategy} cannot be repriced, since it lacks {lacks}: "
            "leave out the price flags."
        )
    return (_cost(record, "", rates) or Cost(0, 0)).total


def _cost(record: ImportedRecord, part: str, rates: Rates) -> Cost | None:
    whole, long = record.tokens(part), record.tokens(f"{part}long_")
    if whole is None or long is None:
        return None
    short = tuple(every - some for every, some in zip(whole, long, strict=True))
    billed = ((rates.base, short), (rates.long or rates.base, long))
    return Cost(
        sum(tier.input_usd(sent, cached, None) for tier, (sent, cached, _) in billed),
        sum(tier.output_usd(output) for tier, (_, _, output) in billed),
    )


def _metrics(record: ImportedRecord, rates: Rates, run_usd: float, cache_known: bool) -> Metrics:
    run, probes, probed = _cost(record, "", rates), _cost(record, "probe_", rates), record.tokens("probe_")
    return Metrics(
        run_usd=run_usd,
        seed_usd=None if probes is None else run_usd - probes.total,
        seed_input_usd=None if run is None or probes is None else run.input - probes.input,
        probe_usd=None if probes is None else probes.total,
        summarizer_usd=record.summarizer_cost,
        calls=record.calls,
        input_tokens=record.input_tokens,
        cached_tokens=record.cached_tokens if cache_known else None,
        seed_input_tokens=record.input_tokens - probed[0] if probed else None,
        seed_cached_tokens=record.cached_tokens - probed[1] if probed and cache_known else None,
        output_tokens=record.output_tokens,
        messages_left=record.messages_left,
        messages_peak=record.messages_peak,
        tokens_left=record.prompt_tokens_final,
        tokens_peak=record.prompt_tokens_peak,
        snapshot_tokens=record.seed_prompt_tokens,
        facts_total=record.facts_total,
        facts_kept=record.facts_left,
        facts_lost=record.facts_lost,
        nofetch=record.nofetch,
        ignored=mean_or_none(record.ignored_samples),
        acc1=mean_or_none(record.correctness_samples),
        acc2=mean_or_none(record.combined_samples),
        acc1_range=range_or_none(record.correctness_samples),
        acc2_range=range_or_none(record.combined_samples),
    )
