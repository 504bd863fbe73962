"""Keep the audits of one set of logs, so that each can be compared with the one before."""

import hashlib
import json
from collections.abc import Sequence
from datetime import UTC, datetime

from cachebench.errors import StoreError
from cachebench.records.store import Store, cause_of
from cachebench.reports.audit.rendered import Audit
from cachebench.reports.data import as_json

_SUFFIX = ".json"
# An audit whose cost is unknown is kept too, but nothing can be compared with it.
_UNPRICED_SUFFIX = ".unpriced.json"


class AuditHistory:
    """A folder under `results` for these `logs`. Each audit in it is named after the end of its period."""

    def __init__(self, results: str, logs: Sequence[str]) -> None:
        key = hashlib.sha256(json.dumps(sorted(path.rstrip("/") for path in logs)).encode()).hexdigest()[:12]
        self._folder = f"{results.rstrip('/')}/audits/{key}"
        self._store = Store(self._folder)
        self._store.check_writable()

    def last_before(self, end: float) -> str | None:
        """Return the location of the latest audit whose period ended before `end`."""
        names = (path.rpartition("/")[2] for path in self._store.listing(self._store.path))
        usable = (name for name in names if name.endswith(_SUFFIX) and not name.endswith(_UNPRICED_SUFFIX))
        last = max((name for name in usable if name[0].isdigit() and name < _stem(end)), default=None)
        return last and f"{self._folder}/{last}"

    def add(self, audit: Audit, end: float) -> str:
        """Store `audit` as JSON and as a page, and return the JSON's location. A retry replaces its first attempt's."""
        name = _stem(end) + (_SUFFIX if audit.basis else _UNPRICED_SUFFIX)
        for file, text in ((name, as_json(audit.to_dict())), (f"{_stem(end)}.html", audit.to_html())):
            try:
                self._store.put(f"{self._store.path}/{file}", text.encode())
            except Exception as error:  # Each fsspec backend has its own errors.
                raise StoreError(f"The audit cannot be written to {self._store.name} ({cause_of(error)}).") from None
        return f"{self._folder}/{name}"


def _stem(end: float) -> str:
    return datetime.fromtimestamp(end, UTC).strftime("%Y-%m-%dT%H%M%SZ")
