"""What a store holds besides records: the spend of attempts that have no record yet, and each run's claims.

Every file has one writer. An attempt's file goes once its record is stored and a run's file when the run ends,
so a store that no run was killed on has no journal left.
"""

from collections.abc import Container, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import TypeAdapter, ValidationError

from cachebench.records.costs import spent_on
from cachebench.records.schema import Evidence, Record
from cachebench.records.store import Store

_SPEND_SUFFIX, _CLAIMS_SUFFIX = ".cachebench-spend", ".cachebench-claims"
# An entry is overwritten in place. Padding each to one size keeps the end of a longer entry from staying behind.
_PADDED_BYTES = 1024


class TrialKey(NamedTuple):
    """One strategy on one seed of a cell. `source` tells an edited strategy from its earlier version."""

    cell: str
    strategy: str
    source: str | None
    seed: int


@dataclass(frozen=True, slots=True)
class Spend:
    """What one attempt at a trial has been billed, over its `calls` answered calls."""

    attempt: str
    run: str
    cell: str
    evidence: Evidence
    strategy: str
    source: str | None
    seed: int
    calls: int = 0
    usd: float = 0.0

    @classmethod
    def of(cls, record: Record) -> Self:
        return cls(
            attempt=record.attempt,
            run=record.run,
            cell=record.cell.id,
            evidence=record.cell.evidence,
            strategy=record.strategy,
            source=record.strategy_source,
            seed=record.seed,
            calls=sum(call.input is not None for call in record.calls),
            usd=spent_on(record.calls, record.prices),
        )

    @property
    def trial(self) -> TrialKey:
        return TrialKey(self.cell, self.strategy, self.source, self.seed)


@dataclass(frozen=True)
class Claims:
    """The trials that one launch of a run is buying, the money it holds for them, and any order to stop.

    `renewed` is a Unix time.
    """

    launch: str
    run: str
    evidence: tuple[Evidence, ...]
    renewed: float
    trials: tuple[TrialKey, ...]
    held_usd: float
    stop_reason: str | None
    interrupted: bool


_SPEND, _CLAIMS = TypeAdapter(Spend), TypeAdapter(Claims)


class Journal:
    """The journal of one store."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._folder = store.beside("journal")

    def write_spend(self, spend: Spend) -> None:
        content = _SPEND.dump_json(spend).ljust(_PADDED_BYTES)
        self._store.overwrite(self._spend_path(spend.attempt), content, durable=spend.evidence == "live")

    def remove_spend(self, attempt: str) -> None:
        self._remove(self._spend_path(attempt))

    def write_claims(self, claims: Claims) -> None:
        self._store.put(self._claims_path(claims.launch), _CLAIMS.dump_json(claims), durable=False)

    def remove_claims(self, launch: str) -> None:
        self._remove(self._claims_path(launch))
        if self._store.is_local:
            with suppress(OSError):  # The folder still has files.
                Path(self._folder).rmdir()

    def claims_of(self, launch: str) -> Claims | None:
        self._store.files.invalidate_cache()
        return next(iter(_parse(self._store, [self._claims_path(launch)], _CLAIMS_SUFFIX, _CLAIMS)), None)

    def read(self, *, without: Container[str] = ()) -> tuple[list[Spend], list[Claims]]:
        """Read every entry but those of the attempts and launches in `without`."""
        paths = [path for path in self._store.listing(self._folder) if Path(path).stem not in without]
        return _parse(self._store, paths, _SPEND_SUFFIX, _SPEND), _parse(self._store, paths, _CLAIMS_SUFFIX, _CLAIMS)

    def _spend_path(self, attempt: str) -> str:
        return f"{self._folder}/{attempt}{_SPEND_SUFFIX}"

    def _claims_path(self, launch: str) -> str:
        return f"{self._folder}/{launch}{_CLAIMS_SUFFIX}"

    def _remove(self, path: str) -> None:
        # A file that stays behind does no harm: an attempt counts once, and claims lapse.
        with suppress(Exception):
            self._store.files.rm_file(path)


def read_journals(locations: Iterable[str]) -> list[Spend]:
    """Return the journalled spend of every store at or under `locations`. A record of the same attempt replaces it."""
    spends = []
    for store in map(Store, locations):
        with store.reading():
            paths = store.files.find(store.beside("journal") if store.is_one_file else store.path)
            spends += [spend for spend in _parse(store, paths, _SPEND_SUFFIX, _SPEND) if spend.usd]
    return spends


def _parse[T](store: Store, paths: Iterable[str], suffix: str, kind: TypeAdapter[T]) -> list[T]:
    entries = []
    for path in paths:
        if path.endswith(suffix):
            # Another process may have just removed this entry's file, or created it and not yet written to it.
            with suppress(FileNotFoundError, ValidationError):
                entries.append(kind.validate_json(store.files.cat_file(path)))
    return entries
