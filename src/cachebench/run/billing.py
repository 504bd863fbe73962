"""What a run's stores say: which of its trials are done, and what has been billed into them."""

import threading
import time
from collections import defaultdict
from collections.abc import Collection, Mapping

from cachebench.english import dollars
from cachebench.records.journal import Spend, TrialKey, read_journals
from cachebench.records.reading import AnyRecord, Warn
from cachebench.records.schema import Evidence, Record
from cachebench.records.store import Store

# Listing a large store is slow, so routine listings are spaced out to take at most this share of the time.
_LISTING_SHARE = 0.02


def is_result(record: Record) -> bool:
    """Whether `record` settles its trial.

    A crash before the first call does not: it cost nothing, and the strategy may only have lacked an import.
    """
    return record.done and bool(record.calls or record.status != "crashed")


class Billing:
    """The spend of a run. It counts each attempt once, from its record or else from the journal, and is thread-safe.

    `trials` maps each planned trial to its store. Every attempt in those stores counts, planned or not, if it has
    the run's kind of `evidence`: simulated dollars never use up a real cap. With `only_run`, only that run's do.
    """

    def __init__(self, trials: Mapping[TrialKey, str], *, evidence: Collection[Evidence], only_run: str | None) -> None:
        self.location_of = trials
        self.stores = {location: Store(location) for location in dict.fromkeys(trials.values())}
        self.evidence = tuple(evidence)
        self.usd = 0.0
        self.done: set[TrialKey] = set()
        self.completed: dict[TrialKey, Spend] = {}
        self.crashes: dict[TrialKey, str] = {}
        self.latest: dict[TrialKey, Spend] = {}
        self._only_run = only_run
        self._by_cell: dict[str, dict[str, Spend]] = defaultdict(dict)
        self._next_listing: dict[str, float] = defaultdict(float)
        self._lock = threading.RLock()

    @property
    def in_words(self) -> str:
        return f"{dollars(self.usd)} {'spent' if 'live' in self.evidence else 'simulated'}"

    def counts(self, run: str, evidence: Collection[Evidence]) -> bool:
        """Whether the spend of `run` goes against this run's cap."""
        return self._only_run in (None, run) and any(kind in self.evidence for kind in evidence)

    def spends(self, cell: str | None = None) -> list[Spend]:
        with self._lock:
            cells = self._by_cell.values() if cell is None else [self._by_cell[cell]]
            return [spend for attempts in cells for spend in attempts.values()]

    def add(self, spend: Spend) -> None:
        """Keep the highest spend seen for each attempt, so that an update that comes late or twice changes nothing."""
        if not self.counts(spend.run, [spend.evidence]):
            return
        with self._lock:
            attempts = self._by_cell[spend.cell]
            known = attempts.get(spend.attempt)
            if known is None or (spend.usd, spend.calls) > (known.usd, known.calls):
                self.usd += spend.usd - (known.usd if known else 0)
                attempts[spend.attempt] = self.latest[spend.trial] = spend

    def add_record(self, record: AnyRecord, location: str) -> None:
        if not isinstance(record, Record) or not self.counts(record.run, [record.cell.evidence]):
            return
        spend = Spend.of(record)
        with self._lock:
            self.add(spend)
            if is_result(record) and self.location_of.get(spend.trial) == location:
                self.done.add(spend.trial)
                if record.status == "completed":
                    self.completed[spend.trial] = spend
                elif record.status == "crashed":
                    self.crashes[spend.trial] = record.error or "no reason was given"

    def read(self, warn: Warn, *, follow: bool) -> None:
        """Read every store whole. `follow` prepares for `read_added`."""
        # The journals come first, because an entry is removed only after its record is stored.
        for spend in read_journals(self.stores):
            self.add(spend)
        for location, store in self.stores.items():
            if store.exists():
                for record in store.follow(warn) if follow else store.read(warn):
                    self.add_record(record, location)

    def read_added(self, location: str, *, urgent: bool) -> None:
        began = time.monotonic()
        if urgent or began >= self._next_listing[location]:
            for record in self.stores[location].read_added():
                self.add_record(record, location)
            self._next_listing[location] = began + (time.monotonic() - began) / _LISTING_SHARE
