"""Write the `trace` command that tests an audit's best what-if."""

import shlex
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from cachebench.auditing.totals import Totals
from cachebench.auditing.what_ifs import Change
from cachebench.auditing.wording import name_of
from cachebench.secrets import mask
from cachebench.settings.audit import AuditSettings
from cachebench.settings.base import flag

# Enough for a supported verdict, and few enough to replay in minutes.
_FILES_REPLAYED = 3
# One of each kind: dropping, summarising and excerpting. All of them would take seven times as long.
_STRATEGIES = "truncation,summarization,digest"


class NextStep(NamedTuple):
    purpose: str
    command: str


def next_step(totals: Totals, settings: AuditSettings) -> NextStep | None:
    """Return nothing if the logs have no text to replay."""
    given = settings.model_dump(exclude_defaults=True, exclude={"conversations_per_month"})
    for change, effect in totals.bill.what_ifs():
        savings = totals.bill.best_files[change]
        best = sorted((file for file in savings if savings[file] > 0), key=lambda file: -savings[file])
        if effect.saving_usd > 0 and (tested := _settings_that_test(change)) and (files := _replayable(best, totals)):
            if "cache_lifetime" in tested:
                given.pop("sim_cache_lifetime", None)
            what = "what three strategies save and forget" if change.kind == "compact" else "what compaction adds"
            return NextStep(f"Test {name_of(change)}, and see {what}", _command(files, given | tested))
    if files := _replayable((file for file, _ in totals.files_with_text.most_common()), totals):
        return NextStep("See what three compaction strategies would save and forget", _command(files, given))
    return None


def _settings_that_test(change: Change) -> dict[str, object] | None:
    """A replay cannot send keep-alive requests, or undo a change to the prefix."""
    settings: dict[str, dict[str, object]] = {
        "compact": {"context_window": change.amount},
        "one_hour": {"cache_lifetime": "1h"},
        "five_minutes": {"cache_lifetime": "5m"},
        "cache_on": {"cache_lifetime": "5m"},
    }
    return settings.get(change.kind)


def _replayable(files: Iterable[str], totals: Totals) -> list[str]:
    # A pipe cannot be read again.
    found = (file for file in files if file in totals.files_with_text and Path(file).is_file())
    return list(islice(found, _FILES_REPLAYED))


def _command(files: Iterable[str], settings: dict[str, object]) -> str:
    paths = (f"./{file}" if file.startswith("-") else file for file in files)
    flags = (word for name, value in settings.items() for word in (flag(name), str(value).removesuffix(".0")))
    return mask(shlex.join(["cachebench", "trace", *paths, "--strategies", _STRATEGIES, *flags]))
