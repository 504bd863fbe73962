"""Compare cachebench's predictions with the bills of real sessions.

Usage: make bench-bills SESSIONS=FOLDER [PARTS="cache_rules replay"]

FOLDER holds usage.csv, a table of calls without text, and a folder of logs for each client. docs/evidence/bills.md
says where ours came from. Every other session of each group fits the cache rules; the rest measure them.
"""

import json
import statistics
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.replay import replay_errors
from cachebench.auditing.calls import AuditedCall, audit_calls
from cachebench.auditing.models import Models
from cachebench.auditing.prediction import UsageRules
from cachebench.settings.audit import AuditSettings
from cachebench.simulator.cache_rules import ONE_HOUR, CacheRules, rules_of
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
PLAIN_TIMER = {"half_life": 0.0, "miss_share": 0.0, "pause_edit_share": 0.0, "opening_interval": None}


def is_cold(call: AuditedCall) -> bool:
    return not call.previous or not call.rules.hit_chance(call.idle)


def should_hit(call: AuditedCall) -> bool:
    return bool(call.previous) and not call.edited and call.idle <= (call.rules.lifetime or call.idle)


def is_late(call: AuditedCall) -> bool:
    return call.idle > (call.rules.lifetime or call.idle)


# The models, a parameter, the calls that it governs, and its values from the cheapest to the dearest.
# It is fitted so that those calls are predicted to cost what they did.
FITTED = (
    ("gpt", "opening_interval", is_cold, 50, 20_000),
    ("gpt", "miss_share", should_hit, 0, 0.5),
    ("gpt-5.4", "half_life", is_late, 20_000, 10),
    ("gpt-5.5", "half_life", is_late, 20_000, 10),
    ("claude", "opening_interval", is_cold, 50, 20_000),
    ("claude", "pause_edit_share", should_hit, 0, 0.5),
    ("gemini", "miss_share", should_hit, 0, 0.5),
)


def family_of(trace: Trace) -> tuple[str, bool] | None:
    recorded = RecordedModel.of(trace)
    rules = rules_of(recorded.name or "")
    return (rules.family, recorded.one_hour_cache) if rules else None


def models_with(differences: dict[str, float | None], lifetime: float | None = None) -> Models:
    def changed(model: str) -> CacheRules | None:
        rules = rules_of(model)
        return rules and UsageRules.of(rules).model_copy(update=differences)

    return Models(AuditSettings(sim_cache_lifetime=lifetime), changed)


def fit(traces: Sequence[Trace], name: str, governs: Callable[[AuditedCall], bool], cheap: float, dear: float) -> float:
    """Claude's two caches share their parameters, and count the same however many sessions each has."""
    groups = [[one for one in traces if family_of(one) == key] for key in set(map(family_of, traces))]
    for _ in range(14):
        middle, error = (cheap + dear) / 2, 0.0
        models = models_with({name: middle})
        for members in groups:
            calls = [call for trace in members for call in audit_calls(trace, models)]
            excess = sum((call.predicted_usd or 0) - call.usd for call in calls if governs(call))
            error += excess / sum(call.usd for call in calls)
        cheap, dear = (cheap, middle) if error > 0 else (middle, dear)
    return float(f"{(cheap + dear) / 2:.2g}")


def without_cache_counts(trace: Trace) -> Trace:
    calls = [replace(call, usage=Usage(call.input, output=call.output), compacted=False) for call in trace.calls]
    return replace(trace, calls=calls)


def bills(traces: Iterable[Trace], models: Models) -> list[float]:
    return [sum(call.usd for call in audit_calls(trace, models)) for trace in traces]


def errors(traces: Sequence[Trace], *, one_hour: bool) -> dict[str, float]:
    lifetime, blind = ONE_HOUR if one_hour else None, list(map(without_cache_counts, traces))
    real, predicted = bills(traces, models_with({})), bills(blind, models_with({}, lifetime))
    timer = bills(blind, models_with(PLAIN_TIMER, lifetime))
    each = sorted(abs(ours / billed - 1) for ours, billed in zip(predicted, real, strict=True))
    return {
        "sessions": len(traces),
        "calls": sum(len(trace.calls) for trace in traces),
        "usd": round(sum(real), 2),
        "error_pct": round(100 * (sum(predicted) / sum(real) - 1), 1),
        "median_session_error_pct": round(100 * statistics.median(each), 1),
        "worst_session_error_pct": round(100 * each[-1], 1),
        "plain_timer_error_pct": round(100 * (sum(timer) / sum(real) - 1), 1),
    }


def cache_rule_errors(table: Path) -> dict[str, object]:
    traces = sorted(read_traces([table], print, text=False), key=lambda trace: trace.id)
    groups = {key: members for key in GROUPS if (members := [one for one in traces if family_of(one) == key])}
    fitting = [(trace, RecordedModel.of(trace).name or "") for members in groups.values() for trace in members[::2]]
    parameters = [
        {
            "models": models,
            "parameter": name,
            "fitted": fit([trace for trace, _ in chosen], name, *how),
            "shipped": getattr(models_with({}).rules(chosen[0][1], None), name),
        }
        for models, name, *how in FITTED
        if (chosen := [(trace, model) for trace, model in fitting if models in model])
    ]
    halves = {
        half: {
            GROUPS[key]: errors(chosen, one_hour=key[1]) for key, members in groups.items() if (chosen := members[part])
        }
        for half, part in (("fitted_on", slice(0, None, 2)), ("held_out", slice(1, None, 2)), ("all", slice(None)))
    }
    return {"parameters": parameters, **halves}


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
