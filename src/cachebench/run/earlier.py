"""Find trials that an earlier version paid a real summarizer for, so that an upgrade does not buy them again.

Their cell's id hashes a simulator and a scorer that are gone, so it cannot be worked out. The cell is recognised by
what it measured instead. No trial is added to it, since old and new measurements must not pool.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from cachebench.records.reading import AnyRecord
from cachebench.records.schema import Cell, Record
from cachebench.run.billing import is_result
from cachebench.secrets import mask
from cachebench.settings.experiment import CellSettings
from cachebench.trial.setup import Setup
from cachebench.workloads.script_sizes import billed_steps, history_of


@dataclass(frozen=True)
class EarlierCell:
    """`records` are its results."""

    records: tuple[Record, ...]

    @property
    def cell(self) -> Cell:
        return self.records[0].cell

    def trials(self, *, paid: bool = False) -> set[tuple[str, str | None, int]]:
        """Return the strategy, its version and the seed of each result, or of each that was `paid` for."""
        chosen = (record for record in self.records if _was_paid_for(record) or not paid)
        return {(record.strategy, record.strategy_source, record.seed) for record in chosen}


def earlier_cell(setup: Setup, stored: Iterable[AnyRecord], chosen: Collection[str]) -> EarlierCell | None:
    """Return the newest cell in which an earlier version paid for what `setup` measures, unless today's has begun.

    `chosen` names the settings that the user left to the recordings, which each version chooses in its own way.
    """
    cells: dict[str, list[Record]] = {}
    for record in stored:
        if not isinstance(record, Record) or not is_result(record):
            continue
        if record.cell.id == setup.cell.id and _was_paid_for(record):
            return None
        if _revisions(record.cell) != _revisions(setup.cell) and _has_same_settings(record.cell, setup.cell, chosen):
            cells.setdefault(record.cell.id, []).append(record)
    matching = [
        records
        for records in cells.values()
        if any(map(_was_paid_for, records)) and all(_has_same_conversation(record, setup) for record in records)
    ]
    return EarlierCell(tuple(max(matching, key=lambda records: records[0].started))) if matching else None


def _was_paid_for(record: Record) -> bool:
    return any(call.role == "summarizer" for call in record.calls)


def _revisions(cell: Cell) -> tuple[object, ...]:
    return cell.scorer, cell.workload.get("revision"), (cell.simulator or {}).get("revision")


def _has_same_settings(old: Cell, new: Cell, chosen: Collection[str]) -> bool:
    def compared(cell: Cell) -> list[object]:
        defaults = {name: field.default for name, field in CellSettings.model_fields.items() if name not in chosen}
        settings = [cell.settings.get(name, default) for name, default in defaults.items()]
        model = None if "provider" in chosen else cell.model
        workload = cell.workload["kind"], cell.workload.get("conversations")
        return [cell.provider, model, cell.summarizer, cell.origin.flags, *workload, *settings]

    return compared(old) == compared(new)


def _has_same_conversation(record: Record, setup: Setup) -> bool:
    """A record keeps little of a recording: its number of calls and its facts must both agree."""
    if setup.cell.workload["kind"] != "trace":
        return True
    workload = setup.source.workload(record.seed)
    calls = sum(call.role == "agent" and call.outcome == "ok" for call in record.calls)
    if record.status == "completed" and calls != len(list(billed_steps(workload))):
        return False
    if not record.facts:
        return _files(record.cell) == _files(setup.cell)
    said = "\n".join([workload.instructions, *(message.rendered() for message in history_of(workload.turns))])
    texts = said.lower(), mask(said).lower()
    # A fact may be spelled otherwise in the text, as inside JSON, so most of them are enough.
    return 2 * sum(any(fact.lower() in text for text in texts) for fact in record.facts.values()) > len(record.facts)


def _files(cell: Cell) -> tuple[str, ...]:
    command = cell.origin.command
    return command[: next((place for place, word in enumerate(command) if word.startswith("--")), len(command))]
