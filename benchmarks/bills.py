"""Compare cachebench's predictions with the bills of real sessions.

Usage: make bench-bills SESSIONS=FOLDER [PARTS="cache_rules replay"]

FOLDER holds usage.csv, a table of calls without text, and a folder of logs for each client. docs/evidence/bills.md
says where ours came from. The sessions of a group's first month fit the cache rules, and later ones measure them.
"""

import json
import statistics
import sys
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.replay import replay_errors
from cachebench.auditing.calls import AuditedCall, audit_calls
from cachebench.auditing.models import Models
from cachebench.settings.audit import AuditSettings
from cachebench.simulator.cache_rules import FAMILIES, ONE_HOUR, rules_of
from cachebench.traces.model import Trace
from cachebench.traces.reading import read_traces
from cachebench.traces.recorded_model import RecordedModel
from cachebench_agent.conversation import Usage

RESULTS = Path(__file__).resolve().parent / "results/bills.json"
GROUPS = {
    ("openai-earlier", False): "GPT-5.3 to 5.5",
    ("anthropic", False): "Claude, five minutes",
    ("anthropic", True): "Claude, one hour",
    ("gemini", False): "Gemini",
}


def group_of(trace: Trace) -> tuple[str, bool] | None:
    recorded = RecordedModel.of(trace)
    rules = rules_of(recorded.name or "")
    return (rules.family, recorded.one_hour_cache) if rules else None


def month_of(trace: Trace) -> str:
    return datetime.fromtimestamp(trace.calls[0].time, UTC).strftime("%Y-%m")


def without_cache_counts(trace: Trace) -> Trace:
    calls = [replace(call, usage=Usage(call.input, output=call.output), compacted=False) for call in trace.calls]
    return replace(trace, calls=calls)


def timer_usd(call: AuditedCall) -> float:
    """Price a call that reads all of the previous prompt if the pause was within the lifetime, and else nothing."""
    rules = call.rules
    read = rules.cacheable(min(call.previous, call.input)) * (call.idle <= (rules.lifetime or call.idle))
    written = rules.cacheable(call.input) - read
    input_usd = call.tier.input_usd(call.input, read, written, written * rules.one_hour_writes)
    return call.usd - call.input_usd + input_usd


def errors(traces: Sequence[Trace], *, one_hour: bool) -> dict[str, object]:
    told, plain = Models(AuditSettings(sim_cache_lifetime=ONE_HOUR if one_hour else None)), Models(AuditSettings())
    real = [sum(call.usd for call in audit_calls(trace, plain)) for trace in traces]
    blind = [audit_calls(without_cache_counts(trace), told) for trace in traces]
    predicted = [sum(call.usd for call in calls) for calls in blind]
    timer = sum(timer_usd(call) for calls in blind for call in calls)
    each = [abs(ours / billed - 1) for ours, billed in zip(predicted, real, strict=True)]
    return {
        "months": sorted(set(map(month_of, traces))),
        "sessions": len(traces),
        "usd": round(sum(real), 2),
        "error_pct": round(100 * (sum(predicted) / sum(real) - 1), 1),
        "median_session_error_pct": round(100 * statistics.median(each), 1),
        "worst_session_error_pct": round(100 * max(each), 1),
        "plain_timer_error_pct": round(100 * (timer / sum(real) - 1), 1),
    }


def miss_share(traces: Sequence[Trace]) -> float:
    """Return the share of a prompt that the next call did not read, where that call only added to it."""
    calls = [call for trace in traces for call in audit_calls(trace, Models(AuditSettings()))]
    grown = [call for call in calls if 0 < call.previous <= call.input]
    return round(1 - sum(call.cached for call in grown) / sum(call.rules.cacheable(call.previous) for call in grown), 2)


def cache_rule_errors(table: Path) -> dict[str, object]:
    traces = list(read_traces([table], print, text=False))
    figures: dict[str, dict] = {"first_month": {}, "later_months": {}}
    for (family, one_hour), name in GROUPS.items():
        members = [trace for trace in traces if group_of(trace) == (family, one_hour)]
        first = min(map(month_of, members), default=None)
        early = [trace for trace in members if month_of(trace) == first]
        for period, chosen in zip(figures, (early, [one for one in members if month_of(one) != first]), strict=False):
            if chosen:
                figures[period][name] = errors(chosen, one_hour=one_hour)
        if early and FAMILIES[family].miss_share:
            figures["miss_share"] = {"group": name, "fitted": miss_share(early), "shipped": FAMILIES[family].miss_share}
    return figures


PARTS = {"cache_rules": lambda folder: cache_rule_errors(folder / "usage.csv"), "replay": replay_errors}


def main(folder: Path, parts: Sequence[str]) -> None:
    for part in parts or PARTS:
        figures = PARTS[part](folder)
        print(json.dumps({part: figures}, indent=1), flush=True)
        stored = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
        RESULTS.write_text(json.dumps(stored | {part: figures}, indent=1) + "\n")


if __name__ == "__main__":
    if len(sys.argv) < 2 or set(sys.argv[2:]) - set(PARTS):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2:])
