"""A host's session storage, which can misbehave in the ways that real storage does."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from cachebench.errors import SeedFailed

_OLD_ENVELOPE = "old_session"
_HOOKED = ("after_save", "save_failure", "after_save_failure")


class StorageFault(SeedFailed):
    """The scenario's own fault. It is never retried."""


class SessionStore:
    """Holds each session as strict JSON, and logs what the current request did to it."""

    def __init__(self, scenario: str = "none") -> None:
        self.scenario = scenario
        self.documents: dict[str, str] = {}
        self.events: list[str] = []
        self.lease_token: object | None = None
        self.token_reached_save = False

    def hooks(self) -> dict[str, Any]:
        """Return the functions that maf-compaction's persistence takes from a host."""
        return {
            "load": self.load,
            "save": self.save,
            "lease": self.lease,
            "after_save": self.after_save if self.scenario in _HOOKED else None,
            "migrate": self.migrate if self.scenario in ("migrate", "invalid_migration") else None,
        }

    def put(self, session_id: str, data: dict[str, Any]) -> None:
        self.documents[session_id] = json.dumps(data, allow_nan=False)

    def get(self, session_id: str) -> dict[str, Any]:
        return dict(json.loads(self.documents[session_id]))

    @asynccontextmanager
    async def lease(self, session_id: str, *, save_as: str | None = None) -> AsyncIterator[object]:
        self.lease_token = object()
        self.events.append("lease_acquired")
        try:
            yield self.lease_token
        finally:
            self.lease_token = None
            self.events.append("lease_released")

    async def load(self, session_id: str) -> dict[str, Any]:
        self.events.append("load")
        outdated = self.scenario in ("migrate", "invalid_migration")
        return self.get(session_id) | ({"type": _OLD_ENVELOPE} if outdated else {})

    def migrate(self, data: dict[str, Any]) -> dict[str, Any]:
        self.events.append("migrate")
        return data | {"type": "session"} if self.scenario == "migrate" else data

    async def save(self, session_id: str, data: dict[str, Any], *, lease: object = None) -> None:
        self.events.append("save_attempt")
        self.token_reached_save = lease is not None and lease is self.lease_token
        if self.scenario == "stale":
            self.lease_token = object()  # Another writer has taken the lease meanwhile.
        if lease is not self.lease_token:
            self.events.append("stale_rejected")
            raise StorageFault("the session store rejected a stale lease")
        if self.scenario == "save_failure":
            raise StorageFault("the session store could not save")
        self.put(session_id, data)
        self.events.append("committed")

    async def after_save(self, session_id: str, data: dict[str, Any]) -> None:
        self.events.append("after_save")
        if self.scenario == "after_save_failure":
            raise StorageFault("the session was saved, but its after-save hook failed")
        self.events.append("notified")
