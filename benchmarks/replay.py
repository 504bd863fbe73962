"""How near the replay without compaction comes to what real sessions were billed."""

import uuid
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from cachebench.errors import InputError
from cachebench.run.tracing import Traces
from cachebench.settings.experiment import Experiment
from cachebench.settings.traces import TraceSettings
from cachebench.trial.controller import RunController
from cachebench.trial.trial import run_trial

# A handful of calls cannot tell a hidden prefix from a token scale.
FEWEST_CALLS = 5


def replay_errors(folder: Path) -> dict[str, object]:
    """Return the errors, in percent, over the sessions that have usage and were never compacted."""
    sessions = [row for path in sorted(folder.rglob("*.json*")) for row in _sessions(path, folder)]
    summary = {
        name: {"median": round(median(errors), 2), "worst": round(max(errors), 2)}
        for name in ("input_pct", "call_input_pct", "input_usd_pct")
        if (errors := [abs(row[name]) for row in sessions if row[name] is not None])
    }
    return {"count": len(sessions), **summary, "sessions": sessions}


def _sessions(path: Path, folder: Path) -> Iterator[dict]:
    experiment = Experiment.parse({"strategies": "none", "context_window": 10_000_000})
    try:
        traces = Traces.read([str(path)], experiment, TraceSettings(), given={"context_window"}, warn=lambda _: None)
    except InputError:
        return
    plan = traces.plan(traces.experiment, uuid.uuid4().hex)
    for seed, conversation in enumerate(traces.source.conversations, 1):
        replay, recorded = conversation.replay, conversation.recorded
        if not replay.sized_to_usage or recorded.compacted or len(replay.calls) < FEWEST_CALLS:
            continue
        record = run_trial(plan.setup, plan.entries[0], seed, RunController()).record
        pairs = [(theirs, ours) for theirs, ours in zip(replay.calls, record.calls, strict=True) if theirs.input]
        # Output is left out: the replay takes it from the log, and some logs have only a part of it.
        billed, predicted = (sum(_input_usd(pair[side], record.prices.agent) for pair in pairs) for side in (0, 1))
        known = conversation.provider != "sim" and all(theirs.cached is not None for theirs, _ in pairs)
        yield {
            "file": str(path.relative_to(folder)),
            "model": recorded.name,
            "calls": len(pairs),
            "hidden_tokens": replay.hidden_tokens,
            "token_scale": replay.token_scale,
            "input_pct": _error(sum(ours.input for _, ours in pairs), sum(theirs.input for theirs, _ in pairs)),
            "call_input_pct": round(median(abs(_error(ours.input, theirs.input)) for theirs, ours in pairs), 2),
            "input_usd_pct": _error(predicted, billed) if known else None,
        }


def _input_usd(call, rates) -> float:
    return rates.tier(call.input).input_usd(call.input, call.cached or 0, call.written, call.written_1h or 0)


def _error(predicted: float, real: float) -> float:
    return round(100 * (predicted / real - 1), 2)
