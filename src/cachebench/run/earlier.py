"""Find the trials that an earlier version paid for, so that an upgrade does not buy them again.

A cell on a real model goes on as it was, since its old id can be worked out. A simulated cell with a real summarizer
cannot: its id hashes a simulator and a scorer that are gone. It is recognised by what it measured instead, and no trial
is added to it, since old and new measurements must not pool.
"""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

from cachebench.errors import InputError
from cachebench.providers.routes import SIM, parse_target, token_scale
from cachebench.records.schema import Cell, Record
from cachebench.records.store import Store
from cachebench.run.billing import is_result
from cachebench.run.cell import DEFAULT_FOLDER, CellPlan, identified, results_location, set_up
from cachebench.secrets import mask
from cachebench.settings.experiment import CellSettings, Experiment
from cachebench.trial.setup import Setup
from cachebench.workloads.model import WorkloadSource
from cachebench.workloads.script_sizes import billed_steps, history_of
from cachebench.workloads.sources import source_for


@dataclass(frozen=True)
class _EarlierCell:
    """The results of one cell that an earlier version measured."""

    records: tuple[Record, ...]

    @property
    def cell(self) -> Cell:
        return self.records[0].cell

    def trials(self, *, paid: bool = False) -> set[tuple[str, str | None, int]]:
        """Return the strategy, its version and the seed of each result, or of each that was `paid` for."""
        chosen = (record for record in self.records if _was_paid_for(record) or not paid)
        return {(record.strategy, record.strategy_source, record.seed) for record in chosen}


def set_up_or_resume(experiment: Experiment, source: WorkloadSource | None, run_id: str, offline: bool) -> Setup:
    """A paid cell that an earlier release began goes on as it was, so that an upgrade buys nothing again."""
    agent, settings = parse_target(experiment.provider), experiment.cell_settings

    def set_up_with(scale: float) -> Setup:
        return set_up(experiment, source or source_for(settings, scale), run_id, offline=offline)

    def has_records(setup: Setup) -> bool:
        found = Store(results_location(experiment, setup.cell)).own_records()
        return any(one.cell.id == setup.cell.id and (one.run == run_id or not experiment.fresh) for one in found)

    scale = token_scale(agent, experiment)
    if agent.provider == SIM or not Store(experiment.results or DEFAULT_FOLDER).exists():
        return set_up_with(scale)
    unscaled = set_up_with(1.0)
    if unscaled.cell.evidence != "live":
        return set_up_with(scale)
    candidates = [_as_first_release(unscaled)]
    with suppress(InputError):  # The workload may not fit its window once it is scaled.
        current = unscaled if scale == 1 else set_up_with(scale)
        candidates = [current, _as_second_release(current), *candidates]
    return next(filter(has_records, candidates), None) or set_up_with(scale)


def without_earlier_purchases(plan: CellPlan, experiment: Experiment, chosen: Collection[str]) -> CellPlan:
    """Show an earlier version's cell if it has every trial of `plan`. Otherwise leave out the rows that it paid for."""
    store = Store(experiment.results or DEFAULT_FOLDER)
    earlier = _earlier_cell(plan.setup, store.own_records(), chosen) if store.exists() else None
    if earlier is None:
        return plan
    cell, results = earlier.cell, results_location(experiment, earlier.cell)
    wanted = {(entry.name, entry.fingerprint, seed) for entry in plan.entries for seed in plan.seeds}
    advice = "To pay for a new measurement with today's simulator and scorer, add --fresh."
    if wanted <= earlier.trials():
        known = {name: value for name, value in cell.settings.items() if name in CellSettings.model_fields}
        setup = replace(plan.setup, cell=cell, settings=CellSettings.parse(known), prices=earlier.records[0].prices)
        note = f"An earlier version paid for these trials, so its results are shown, at its settings. {advice}"
        return replace(plan, setup=setup, results=results, left_out=(*plan.left_out, note))
    paid = sorted({strategy for strategy, _, _ in wanted & earlier.trials(paid=True)})
    notes = (
        f"{name} is left out, since an earlier version paid for it: see `cachebench report {mask(results)}`. {advice}"
        for name in paid
    )
    entries = tuple(entry for entry in plan.entries if entry.name not in paid)
    return replace(plan, entries=entries, left_out=(*plan.left_out, *notes))


def _as_first_release(setup: Setup) -> Setup:
    """Return the cell that cachebench 0.1 made of the same settings: it had the first scorer and no token scale."""
    cell = setup.cell.model_copy(update={"scorer": None, "token_scale": None})
    return replace(setup, cell=identified(cell, setup.settings), token_scale=1.0)


def _as_second_release(setup: Setup) -> Setup:
    """Return the cell as it was named before steps, the plan and misleading prompts were scored."""
    return replace(setup, cell=identified(setup.cell.model_copy(update={"scorer": 2}), setup.settings))


def _earlier_cell(setup: Setup, stored: Iterable[Record], chosen: Collection[str]) -> _EarlierCell | None:
    """Return the newest cell in which an earlier version paid for what `setup` measures, unless today's has begun.

    `chosen` names the settings that the user left to the recordings, which each version chooses in its own way.
    """
    cells: dict[str, list[Record]] = {}
    for record in filter(is_result, stored):
        if record.cell.id == setup.cell.id and _was_paid_for(record):
            return None
        if _revisions(record.cell) != _revisions(setup.cell) and _has_same_settings(record.cell, setup.cell, chosen):
            cells.setdefault(record.cell.id, []).append(record)
    matching = [
        records
        for records in cells.values()
        if any(map(_was_paid_for, records)) and all(_has_same_conversation(record, setup) for record in records)
    ]
    return _EarlierCell(tuple(max(matching, key=lambda records: records[0].started))) if matching else None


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
