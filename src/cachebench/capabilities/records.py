"""Run a scenario and make its record, which is never mixed with the benchmark's."""

import asyncio
import json
import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from cachebench.capabilities.media import EXCLUDED, run_media
from cachebench.capabilities.outcome import Outcome
from cachebench.capabilities.results import run_result
from cachebench.capabilities.storage import EXPECTED, run_storage
from cachebench.errors import InputError
from cachebench.settings.capabilities import CapabilitySettings

type CapabilityRecord = dict[str, Any]


def run_scenario(scenario: str, options: CapabilitySettings) -> CapabilityRecord:
    run = run_storage if scenario in EXPECTED else run_media if scenario in EXCLUDED else run_result
    try:
        outcome, error = asyncio.run(run(scenario, options)), None
    except Exception as raised:  # A scenario that breaks is a result too.
        outcome, error = Outcome({}, {}, {}), f"{type(raised).__name__}: {raised}"
    asked = options.model_dump(exclude={"scenario", "output"})
    packages = {name: version(name) for name in ("cachebench", "maf-compaction", "agent-framework-core")}
    return {
        "record_type": "cachebench_capability",
        "schema": 1,
        "evidence": "offline_simulated",
        "scenario": scenario,
        "configuration": {"fixture_version": 1, **asked, "compaction": {}, **outcome.configuration},
        "observations": outcome.observations,
        "checks": outcome.checks,
        "package_versions": {**packages, "python": platform.python_version()},
        "error": error,
        "passed": error is None and bool(outcome.checks) and all(outcome.checks.values()),
    }


def problems_of(record: CapabilityRecord) -> str:
    return record["error"] or ", ".join(name for name, passed in record["checks"].items() if not passed)


def tally(records: Sequence[CapabilityRecord]) -> str:
    failed = [f"{record['scenario']} ({problems_of(record)})" for record in records if not record["passed"]]
    passed = f"{len(records) - len(failed)} of {len(records)} scenarios passed"
    return f"{passed}. Failed: {'; '.join(failed)}." if failed else f"{passed}."


def as_lines(records: Sequence[CapabilityRecord]) -> str:
    return "".join(json.dumps(record) + "\n" for record in records)


@contextmanager
def collecting(output: str | None) -> Iterator[list[CapabilityRecord]]:
    """Claim `output` now, and write to it the records that the block gathers."""
    records: list[CapabilityRecord] = []
    if output is None:
        yield records
        return
    path = Path(output)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(exist_ok=False)
    except OSError as error:
        raise InputError(f"{output} cannot be created ({error.strerror}): give --output a new file.") from None
    try:
        yield records
    finally:
        if records:
            path.write_text(as_lines(records), encoding="utf-8")
        else:
            path.unlink()
