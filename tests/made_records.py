"""Records with chosen costs and scores, for testing what is made of them."""

import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import cachebench
from cachebench.pricing.rates import Prices, Rates, Tier
from cachebench.records.schema import Call, Cell, Record, Scores

# A dollar for each million tokens of any kind, so that a cost can be dialled in.
FLAT = Prices(agent=Rates(source="a test", base=Tier(input=1, cached=0.1, output=1)))
WINDOW = 1000


def call(**fields):
    return Call(**{"phase": "conversation", "role": "agent", "turn": 1, "outcome": "ok", "cached": 0} | fields)


def cell(**fields):
    usual = {"id": "cell", "evidence": "live", "provider": "openai", "model": "m", "context_window": WINDOW}
    return Cell(**usual | {"fill": 0.5, "settings": {}, "workload": {"kind": "planted"}, "versions": {}} | fields)


def record(strategy="none", seed=1, *, usd=1.0, acc=1.0, fits=True, nofetch=0, scored=None, **fields):
    size = 10 if fits else WINDOW + 1
    only = call(input=size, output=round(usd * 1e6) - size, changed_at=None if strategy == "none" else 1)
    figures = {
        "facts_total": 50,
        "facts_kept": 50 * acc,
        "nofetch": nofetch,
        "ignored": 0,
        "acc1": (acc,),
        "acc2": (acc,),
    }
    scores = Scores(**figures | (scored or {}))
    usual = {
        "record_type": "cachebench_trial",
        "format": 2,
        "attempt": uuid.uuid4().hex,
        "run": "run",
        "started": datetime(2026, 1, 1, tzinfo=UTC),
        "cachebench_version": "0",
        "cell": cell(),
        "strategy": strategy,
        "seed": seed,
        "status": "completed",
        "prices": FLAT,
        "min_correctness": 0.9,
        "turns_done": 1,
        "turns_total": 1,
        "lookups_done": 0,
        "calls": (only,),
        "scores": scores if fields.get("status", "completed") == "completed" else None,
    }
    return Record(**usual | fields)


def row(strategy, *costs, **fields):
    return [record(strategy, seed, usd=usd, **fields) for seed, usd in enumerate(costs, 1)]


def write(path, *many):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(one.to_line() + "\n" for one in many), encoding="utf-8")
    return path


@dataclass
class Judged:
    """The one cell that some records make."""

    data: dict
    text: str

    @property
    def cell(self):
        (only,) = self.data["cells"]
        return only

    @property
    def rows(self):
        return {one["strategy"]: one for one in self.cell["rows"]}

    @property
    def verdict(self):
        return self.cell["verdict"]["text"]

    @property
    def outcome(self):
        return self.cell["verdict"]["strategy"], self.cell["verdict"]["supported"]


def judge(*rows, **settings):
    """Store lists of records in r.jsonl, and read them back as `report` would."""
    results = cachebench.read_results(write("r.jsonl", *(one for many in rows for one in many)), **settings)
    return Judged(results.to_dict(), str(results))
