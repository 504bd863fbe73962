"""Write the commands with which an audit closes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

from cachebench.auditing.advice import name_of
from cachebench.auditing.bill import AuditedBill
from cachebench.auditing.clients import PROXY_PORT, upstream_for
from cachebench.auditing.totals import Totals
from cachebench.auditing.what_ifs import Change
from cachebench.command_lines import command_line
from cachebench.settings.audit import AuditSettings, BillSettings

# Enough for a supported verdict, and few enough to replay in minutes.
_FILES_REPLAYED = 3
# One of each kind: dropping, summarising and excerpting. All of them would take seven times as long.
_STRATEGIES = "truncation,summarization,digest"


@dataclass(frozen=True)
class NextStep:
    purpose: str
    command: str


def check_step(paths: Sequence[str], bill: AuditedBill, settings: AuditSettings) -> NextStep:
    """Return the audit that will show whether a change saved what was promised."""
    given = _given(settings) | settings.model_dump(exclude_defaults=True, include={"model_price"})
    if len(paths) == 1 and Path(paths[0]).is_file():
        purpose = "After the change, log the calls in a new file, and see what it saved"
        return NextStep(purpose, command_line("audit", ["NEW_LOG"], {"baseline": paths[0]} | given))
    if len(paths) > 1 or bill.last is None or bill.undated:
        purpose = "Keep this audit with --format json > before.json. After the change, compare the new logs with it"
        return NextStep(purpose, command_line("audit", ["NEW_LOGS"], {"baseline": "before.json"} | given))
    since = f"{datetime.fromtimestamp(bill.last + 1, UTC):%Y-%m-%dT%H:%M:%SZ}"
    command = command_line("audit", paths, {"since": since, "baseline": paths[0]} | given)
    return NextStep("After the change, once these logs have new conversations, see what it saved", command)


def record_steps(bill: AuditedBill) -> Iterator[NextStep]:
    """Yield how to record the client that cost most in logs that hide its prompts."""
    if not bill.hiding_prompts:
        return
    client = max(bill.hiding_prompts, key=bill.hiding_prompts.__getitem__)
    model = max(bill.by_model, key=bill.by_model.__getitem__)
    yield NextStep(
        f"These logs hide the prompts that {client.name} sent. To see what is in them and what changes, run this, "
        f"{client.how_to_point(model)}, and audit the recording",
        command_line("proxy", [], {"upstream": upstream_for(model), "port": PROXY_PORT, "record": "calls.jsonl"}),
    )


def trace_step(totals: Totals, settings: AuditSettings) -> NextStep | None:
    """Return the replay that tests the best what-if, or nothing if the logs have no text to replay."""
    given = _given(settings)
    for client, change, effect in totals.bill.options():
        savings = totals.bill.best_files[client, change]
        best = sorted((file for file in savings if savings[file] > 0), key=lambda file: -savings[file])
        if effect.saving_usd > 0 and (tested := _settings_that_test(change)) and (files := _replayable(best, totals)):
            if "cache_lifetime" in tested:
                given.pop("sim_cache_lifetime", None)
            what = "what three strategies save and forget" if change.kind == "compact" else "what compaction adds"
            return NextStep(f"Test {name_of(change)}, and see {what}", _trace(files, given | tested))
    if files := _replayable((file for file, _ in totals.files_with_text.most_common()), totals):
        return NextStep("See what three compaction strategies would save and forget", _trace(files, given))
    return None


def _given(settings: AuditSettings) -> dict[str, object]:
    return settings.model_dump(exclude_defaults=True, include=set(BillSettings.model_fields))


def _settings_that_test(change: Change) -> dict[str, object] | None:
    """A replay cannot send keep-alive requests, limit a tool's output or undo a change to the prefix."""
    settings: dict[str, dict[str, object]] = {
        "compact": {"budget": change.amount},
        "one_hour": {"cache_lifetime": "1h"},
        "five_minutes": {"cache_lifetime": "5m"},
        "cache_on": {"cache_lifetime": "5m"},
    }
    return settings.get(change.kind)


def _replayable(files: Iterable[str], totals: Totals) -> list[str]:
    # A pipe cannot be read again.
    found = (file for file in files if file in totals.files_with_text and Path(file).is_file())
    return list(islice(found, _FILES_REPLAYED))


def _trace(files: Iterable[str], settings: dict[str, object]) -> str:
    return command_line("trace", files, {"strategies": _STRATEGIES} | settings)
