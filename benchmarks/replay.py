"""How near the replay without compaction comes to what real sessions were billed."""

import uuid
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from cachebench.analysis.bill_check import BillCheck
from cachebench.errors import InputError
from cachebench.run.tracing import Traces
from cachebench.settings.experiment import Experiment
from cachebench.settings.traces import TraceSettings
from cachebench.trial.controller import RunController
from cachebench.trial.trial import run_trial

# A handful of calls cannot tell a hidden prefix from a token scale.
FEWEST_CALLS = 5


def replay_errors(folder: Path) -> dict[str, object]:
    """Return the errors, in percent, over the sessions that have a bill. A compacted one counts up to its first cut."""
    sessions = [row for path in sorted(folder.rglob("*.json*")) for row in _sessions(path, folder)]
    summary = {
        name: {"median": round(median(errors), 2), "worst": round(max(errors), 2)}
        for name in ("usd_pct", "call_input_pct")
        if (errors := [abs(row[name]) for row in sessions])
    }
    return {"count": len(sessions), **summary, "sessions": sessions}


def _sessions(path: Path, folder: Path) -> Iterator[dict]:
    experiment = Experiment.parse({"strategies": "none"})
    try:
        traces = Traces.read([str(path)], experiment, TraceSettings(), given=(), warn=lambda _: None)
    except InputError:
        return
    plan = traces.plan(traces.experiment, uuid.uuid4().hex)
    for seed, conversation in enumerate(traces.source.conversations, 1):
        replay = conversation.replay
        if not conversation.billed or conversation.provider == "sim" or len(replay.calls) < FEWEST_CALLS:
            continue
        record = run_trial(plan.setup, plan.entries[0], seed, RunController()).record
        check = BillCheck.of(record)
        pairs = list(zip(replay.calls, record.calls, strict=True))[: record.bill.comparable_calls]
        yield {
            "file": str(path.relative_to(folder)),
            "model": conversation.recorded.name,
            "calls": len(pairs),
            "compacted": bool(check.compacted),
            "billed_usd": round(check.billed_usd, 4),
            "replayed_usd": round(check.replayed_usd, 4),
            "usd_pct": round(100 * check.error, 2),
            "call_input_pct": round(
                median(100 * abs(ours.input / its.input - 1) for its, ours in pairs if its.input), 2
            ),
        }
