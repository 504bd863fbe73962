"""A notice board beside the records, on which the processes of a run post their spend and any stop."""

import json
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from cachebench.records.store import Store
from cachebench.trial.controller import RunController

_SYNC_SECONDS = 0.25


class Board:
    def __init__(self, results: str, launch_id: str, controller: RunController) -> None:
        self._store = Store(results)
        self._folder = self._store.beside(f"running-{launch_id}")
        self._own = f"{self._folder}/{uuid.uuid4().hex}.json"
        self._supervisor = controller
        self._posted: object = (0.0, None, False)
        self._lock = threading.Lock()

    def sync(self) -> None:
        """Post what is new here, and take in what the others posted."""
        controller = self._supervisor
        # A store that is down must not end a trial: saving its record will say so.
        with self._lock, suppress(Exception):
            notice = (controller.spent_here, controller.stop_reason, controller.interrupted)
            if notice != self._posted:
                self._store.put(self._own, json.dumps(notice).encode())
                self._posted = notice
            self._store.files.invalidate_cache()
            paths = [path for path in self._store.files.find(self._folder) if path.endswith(".json")]
            others = [json.loads(self._store.files.cat_file(path)) for path in paths if path != self._own]
            controller.spent_elsewhere = max(controller.spent_elsewhere, sum(spent for spent, _, _ in others))
            for _, reason, interrupted in others:
                if reason is not None:
                    controller.stop(reason, interrupt=interrupted)

    @contextmanager
    def attended(self) -> Iterator[None]:
        """Keep in step with the other processes for the length of the block."""
        leaving = threading.Event()

        def attend() -> None:
            while not leaving.wait(_SYNC_SECONDS):
                self.sync()

        self.sync()
        thread = threading.Thread(target=attend, daemon=True)
        thread.start()
        try:
            yield
        finally:
            leaving.set()
            thread.join()
            self.sync()

    def take_down(self) -> None:
        with suppress(Exception):
            self._store.files.rm(self._folder, recursive=True)
