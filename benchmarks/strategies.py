"""Compare digest with the framework's twenty strategies and three rivals, on real sessions.

Usage: make bench-strategies SESSIONS=folder
ARGS=--tune chooses the rivals' settings again. ARGS=--only-digest measures our rows, and keeps the others as stored.

Every other session is for tuning, and the rest are reported. Trials are stored as they finish, so a run resumes.
"""

import argparse
import hashlib
import json
import logging
import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

import cachebench_agent
from benchmarks import rivals
from cachebench.analysis.refetching import refetch_usd
from cachebench.records.costs import cost_of
from cachebench.records.schema import Record
from cachebench.run.tracing import Traces
from cachebench.settings.experiment import Experiment
from cachebench.settings.strategies import StrategySpec, built_in_specs
from cachebench.settings.traces import TraceSettings
from cachebench.strategies.bundle import StrategyBundle
from cachebench.traces.reading import read_traces
from cachebench.trial.controller import RunController
from cachebench.trial.setup import Setup
from cachebench.trial.trial import run_trial

HERE = Path(__file__).parent
RESULTS = HERE / "results/strategies.json"
# The room for messages, as a share of the visible conversation at its peak. With twice that, nothing needs to act.
ROOMS = {"half": 0.5, "all": 2.0}
REPLY_TOKENS = 2_048
# Shorter sessions need no compaction, and longer ones take minutes to replay.
CALLS = range(25, 160)
# A rival's best setting is the one that keeps most among those that save at least this much.
WORTHWHILE_COST = 0.9
# Unlike the row `digest`, these are told neither the prices nor the cache's lifetime.
WITHOUT_PRICES = ({"keep_tokens": 12_000}, {"keep_tokens": 24_000}, {"keep_tokens": 48_000})


@dataclass(frozen=True)
class Row:
    name: str
    settings: str = ""
    """As JSON. Without any, it is the built-in row."""

    def spec(self) -> StrategySpec:
        if self.name in rivals.GRIDS:
            return rivals.rival(self.name, json.loads(self.settings))
        spec = built_in_specs()[self.name]
        if self.settings:
            spec = replace(spec, build=partial(digest_without_prices, json.loads(self.settings)))
        return replace(spec, source_hash=digest_source_hash() + self.settings) if self.name == "digest" else spec


def digest_without_prices(settings: dict, context) -> StrategyBundle:
    budget = context.max_input_tokens + context.prefix_tokens
    return StrategyBundle(None, middleware=[cachebench_agent.Digest(budget, clock=context.clock, **settings)])


def digest_source_hash() -> str:
    sources = sorted(Path(cachebench_agent.__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:10]


def sessions_in(folder: Path) -> list[str]:
    """Return the files whose main conversation has usage, times, and a fitting number of calls."""
    found = []
    for trace in read_traces([folder], lambda _: None, text=False):
        billed = [call for call in trace.calls if call.input and call.time is not None]
        if len(billed) in CALLS and trace.format != "usage-table" and not trace.subagent:
            found.append(trace.file)
    return sorted(file for file in set(found) if found.count(file) == 1 and not file.endswith(".csv"))


@lru_cache(maxsize=1)
def traces_of(file: str) -> Traces:
    traces = Traces.read(
        [file], Experiment.parse({"strategies": "none"}), TraceSettings(), given=(), warn=lambda _: None
    )
    main = max(traces.source.conversations, key=lambda one: len(one.replay.calls))
    return replace(traces, source=replace(traces.source, conversations=(main,)))


def setup_for(file: str, room: str) -> Setup:
    traces = traces_of(file)
    (replay,) = traces.source.replays
    visible = round(ROOMS[room] * (replay.peak_tokens - replay.prefix_tokens))
    sizes = {
        "context_window": replay.prefix_tokens + visible + REPLY_TOKENS,
        "max_output_tokens": REPLY_TOKENS,
        "record_target_tokens": min(Experiment.parse({}).record_target_tokens, visible // 16),
        "repeats": 1,
    }
    return traces.plan(Experiment.parse(traces.experiment.model_dump() | sizes), "strategies", offline=True).setup


def stored_trial(setup: Setup, row: Row, store: Path) -> Record:
    spec = row.spec()
    key = hashlib.sha256(f"{setup.cell.id} {spec.name} {spec.fingerprint}".encode()).hexdigest()[:20]
    path = store / f"{key}.json"
    if path.exists():
        return Record.model_validate_json(path.read_text())
    result = run_trial(setup, spec, 1, RunController())
    if not result.record.done:
        raise RuntimeError(f"{row.name} has no result: {result.error}")
    path.with_suffix(".part").write_text(result.record.to_line())
    path.with_suffix(".part").rename(path)
    return result.record


def figures(record: Record, setup: Setup) -> dict:
    replies = [call for call in record.calls if call.role == "agent"]
    prompts = [call.input or 0 for call in replies]
    scores, counters = record.scores, record.counters
    return {
        "usd": sum(cost_of(call, record.prices).total for call in record.calls),
        "refetch_usd": refetch_usd(scores.refetches, replies, record.prices.agent) if scores else 0.0,
        "overflowed": record.status != "completed" or max(prompts) > setup.settings.context_window,
        "finished": scores is not None,
        "lost_live_turn": any(counters.get(f"{part}_lost") for part in ("instructions", "request", "unread_result")),
        "facts": [scores.facts_kept, scores.facts_total] if scores else [0, 0],
        "passages": [scores.passages_kept, scores.passages_total] if scores else [0, 0],
        "counters": {name: count for name, count in counters.items() if name.startswith(("cuts_", "clips"))},
    }


def floor_usd(control: Record, prefix_tokens: int) -> float:
    """Each token is paid for once, the fixed prefix is read on every call, and the output is as recorded."""
    first, *later = control.calls
    usd, previous = cost_of(first, control.prices).total, first.input
    for call in later:
        new, previous = max(call.input - previous, 0), call.input
        for_an_hour = new if call.written_1h else 0
        ideal = replace(call, input=prefix_tokens + new, cached=prefix_tokens, written=new, written_1h=for_an_hour)
        usd += cost_of(ideal, control.prices).total
    return usd


def measure(file: str, rows: dict[str, list[Row]], store: Path) -> dict:
    """Return one session's figures, by room and row. Without compaction the window makes no difference."""
    (replay,) = traces_of(file).source.replays
    control = stored_trial(setup_for(file, "all"), Row("none"), store)
    measured = {"floor_usd": floor_usd(control, replay.prefix_tokens), "calls": len(replay.calls)}
    for room, wanted in rows.items():
        setup = setup_for(file, room)
        measured[room] = {Row("none"): figures(control, setup)}
        measured[room] |= {row: figures(stored_trial(setup, row, store), setup) for row in wanted}
    return measured


def measure_all(files: list[str], rows: dict[str, list[Row]], store: Path, workers: int) -> list[dict]:
    with ProcessPoolExecutor(workers, initializer=logging.disable) as pool:
        return list(pool.map(measure, files, [rows] * len(files), [store] * len(files)))


def summary(sessions: list[dict], room: str, row: Row) -> dict:
    """Pool the sessions that the row finished. Cost is its total bill over that of no compaction."""
    pairs = [(one[room][row], one[room][Row("none")]) for one in sessions if row in one[room]]
    trials = [trial for trial, _ in pairs]
    finished = [(trial, control) for trial, control in pairs if trial["finished"]] or pairs

    control_usd = sum(control["usd"] for _, control in finished)

    def share(name: str) -> float:
        kept, total = (sum(trial[name][part] for trial in trials) for part in (0, 1))
        return round(100 * kept / total, 1) if total else 100.0

    return {
        "strategy": row.name,
        "settings": json.loads(row.settings or "{}"),
        "sessions": len(trials),
        "cost": round(sum(trial["usd"] for trial, _ in finished) / control_usd, 3),
        "refetch_cost": round(sum(trial["refetch_usd"] for trial, _ in finished) / control_usd, 3),
        "unfinished": sum(not trial["finished"] for trial in trials),
        "facts_pct": share("facts"),
        "passages_pct": share("passages"),
        **{f"{name}_total": sum(trial[name][1] for trial in trials) for name in ("facts", "passages")},
        "overflows": sum(trial["overflowed"] for trial in trials),
        "lost_live_turn": sum(trial["lost_live_turn"] for trial in trials),
    }


def best_settings(files: list[str], store: Path, workers: int) -> dict:
    """Choose for each room and rival: the fewest overflows, then a worthwhile saving, then the most kept."""
    candidates = [Row(name, json.dumps(settings)) for name, settings in rivals.candidates()]
    sessions = measure_all(files, dict.fromkeys(ROOMS, candidates), store, workers)
    tried = {room: [summary(sessions, room, row) for row in candidates] for room in ROOMS}

    def rank(one: dict) -> tuple:
        return one["overflows"], max(one["cost"], WORTHWHILE_COST), -one["facts_pct"] - one["passages_pct"]

    chosen = {
        room: {
            name: min((one for one in rows if one["strategy"] == name), key=rank)["settings"] for name in rivals.GRIDS
        }
        for room, rows in tried.items()
    }
    return {"sessions": len(files), "tried": tried, "chosen": chosen}


def rows_of(room: str, chosen: dict[str, dict], only_digest: bool) -> list[Row]:
    ours = [Row("digest"), *(Row("digest", json.dumps(settings)) for settings in WITHOUT_PRICES if room == "all")]
    names = [name for name, spec in built_in_specs().items() if not spec.baseline and name not in ("none", "digest")]
    others = [*map(Row, names), *(Row(name, json.dumps(settings)) for name, settings in chosen.items())]
    return ours if only_digest else ours + others


def report(folder: Path, files: list[str], sessions: list[dict]) -> dict:
    control_usd = sum(one["all"][Row("none")]["usd"] for one in sessions)
    return {
        "floor": round(sum(one["floor_usd"] for one in sessions) / control_usd, 3),
        "control_usd": round(control_usd, 2),
        "rooms": {room: [summary(sessions, room, row) for row in sessions[0][room]] for room in ROOMS},
        "digest_by_session": [
            {"file": os.path.relpath(file, folder), "calls": one["calls"]}
            | {room: one[room][Row("digest")] | summary([one], room, Row("digest")) for room in ROOMS}
            for file, one in zip(files, sessions, strict=True)
        ],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sessions", type=Path, help="a folder of agents' logs")
    parser.add_argument("--tune", action="store_true", help="choose the rivals' settings again, on the tuning half")
    parser.add_argument("--only-digest", action="store_true", help="keep the stored figures of every other row")
    parser.add_argument("--store", type=Path, default=Path(".cache/bench-strategies"), help="where trials are kept")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    options = parser.parse_args()
    options.store.mkdir(parents=True, exist_ok=True)
    files = sessions_in(options.sessions)
    if len(files) < 2:
        parser.error(f"{options.sessions} has fewer than two sessions with usage and {CALLS.start} or more calls")
    tuning, reported = files[1::2], files[::2]
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    if options.tune or "tuning" not in results:
        results["tuning"] = best_settings(tuning, options.store, options.workers)
        RESULTS.write_text(json.dumps(results, indent=1) + "\n")
    if options.only_digest and "rooms" not in results:
        parser.error("--only-digest needs the results of a whole run")
    rows = {room: rows_of(room, results["tuning"]["chosen"][room], options.only_digest) for room in ROOMS}
    measured = report(options.sessions, reported, measure_all(reported, rows, options.store, options.workers))
    if options.only_digest:
        for room, new in measured["rooms"].items():
            new += (row for row in results["rooms"][room] if row["strategy"] not in ("none", "digest"))
    results |= measured
    ours = measure_all(tuning, {room: [Row("digest")] for room in ROOMS}, options.store, options.workers)
    results["tuning"]["digest"] = {room: summary(ours, room, Row("digest")) for room in ROOMS}
    RESULTS.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
