"""The tables of `cachebench replay` and `cachebench recall`, from their records."""

from collections.abc import Iterator, Sequence
from statistics import fmean, median
from typing import Any

from cachebench.analysis.breaks import conversation_calls
from cachebench.records.schema import Record
from cachebench.reports.table import Table
from cachebench.workloads.wording import WITHDRAWN_OPTION

TURN_RECORD_TYPE = "cachebench_replay_turn"

_FACT_KINDS = {
    "req": ("requirement",),
    "corr": ("correction",),
    "tool": ("early", "mid", "late"),
}


def replay_summary(
    records: Sequence[Record], cache_read_ratio: float | None, *, local_only: bool
) -> list[dict[str, Any]]:
    """Return a row for each trial. With `local_only`, all that a provider would report is unknown."""
    rows = []
    for record in records:
        calls = conversation_calls(record)
        sent = sum(call.prompt_tokens for call in calls)
        reuse = 100 * sum(call.unchanged_tokens for call in calls) / sent if sent else None
        billed = None if local_only or not calls else sum(call.input or 0 for call in calls)
        reported = billed is not None and all(call.cached is not None for call in calls)
        cached = sum(call.cached or 0 for call in calls) if reported else None
        hit = 100 * cached / billed if cached is not None and billed else None
        row = {
            **_trial(record, local_only),
            "turns": record.turns_done,
            "sent_tok": sent,
            "in_tok": billed,
            "cached": cached,
            "reuse_pct": reuse,
            "hit_pct": hit,
            "real_pct": 100 * hit / reuse if hit is not None and reuse else None,
            "breaks": sum(call.changed_at is not None for call in calls),
            "facts_pct": 100 * record.scores.facts_kept / record.scores.facts_total if record.scores else None,
            "no_in": None if local_only else sum(call.input is None for call in calls),
            "p50_ms": None if billed is None else round(1000 * median(call.latency for call in calls)),
            "err": None if local_only else sum(call.outcome != "ok" for call in record.calls),
        }
        if cache_read_ratio is not None:
            row["eff_in"] = (
                None if cached is None or billed is None else round(billed - cached + cached * cache_read_ratio)
            )
        rows.append(row)
    return rows


def replay_tables(rows: Sequence[dict[str, Any]], *, dry_run: bool) -> Iterator[Table]:
    """One table for each provider and size, without the columns that its title gives."""
    named = ("evidence", "provider", "size")
    groups: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in named), []).append(row)
    for (evidence, provider, size), group in groups.items():
        shown = [{key: value for key, value in row.items() if key not in named} for row in group]
        yield Table(
            "replay", f"{'DRY RUN' if dry_run else evidence.upper()}  {provider}, size {size}", group, shown=shown
        )


def replay_turns(record: Record, *, local_only: bool) -> Iterator[dict[str, Any]]:
    for call in record.calls:
        reported = {
            "input_tokens": call.input,
            "cached_tokens": call.cached,
            "output_tokens": call.output,
            "latency_ms": round(1000 * call.latency),
            "error": call.error,
        }
        yield {
            "record_type": TURN_RECORD_TYPE,
            **_trial(record, local_only),
            "turn": call.turn,
            "role": call.role,
            "messages": call.messages,
            "sent_tokens": call.prompt_tokens,
            "reused_tokens": call.unchanged_tokens,
            "prefix_broken": call.changed_at is not None,
            **(dict.fromkeys(reported) if local_only else reported),
        }


def recall_table(records: Sequence[Record]) -> Table:
    by_strategy: dict[str, list[dict[str, float]]] = {}
    for record in records:
        if record.scores:
            by_strategy.setdefault(record.strategy, []).append(_recalled(record))
    rows = [
        {"strategy": strategy, **{name: fmean(one[name] for one in many) for name in many[0]}}
        for strategy, many in by_strategy.items()
    ]
    title = (
        "Facts that survived in the prompt, the share of each kind in the answer, and how often the answer "
        "respected the correction."
    )
    return Table("recall", title, rows, dict.fromkeys(rows[0] if rows else (), ".3g"))


def _recalled(record: Record) -> dict[str, float]:
    scores, answer = record.scores, record.probes[0].answer.lower()
    assert scores is not None
    by_kind = {
        f"{name}_pct": 100
        * fmean(value.lower() in answer for id, value in record.facts.items() if id.startswith(starts))
        for name, starts in _FACT_KINDS.items()
    }
    return {
        "survived": scores.facts_kept,
        "lost": scores.facts_total - scores.facts_kept,
        "ignored": scores.ignored,
        **by_kind,
        "correct_pct": 100 * fmean(scores.acc1),
        "retracted_pct": 100.0 * (record.facts["correction.option"] in answer or WITHDRAWN_OPTION not in answer),
    }


def _trial(record: Record, local_only: bool) -> dict[str, Any]:
    cell = record.cell
    evidence = "simulated" if local_only else cell.evidence
    where = {"evidence": evidence, "provider": f"{cell.provider}:{cell.model}", "size": cell.workload["size"]}
    return {**where, "strategy": record.strategy, "seed": record.seed}
