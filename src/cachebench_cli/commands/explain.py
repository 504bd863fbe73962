"""cachebench explain"""

from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from cachebench.errors import InputError
from cachebench.settings.base import Count, Group, setting
from cachebench.settings.experiment import strategy_name
from cachebench.settings.output import Output
from cachebench.settings.prices import PriceSettings
from cachebench_cli.console import warn
from cachebench_cli.flags import takes_settings

if TYPE_CHECKING:
    from cachebench.records.schema import Record


class Which(Group):
    """Trial."""

    strategy: str | None = setting(None, "The strategy to explain.")
    seed: Count | None = setting(None, "Its seed, or for traces its conversation. Default: the first.")
    cell: str | None = setting(None, "The start of a cell's id, if the records hold several.")


class ExplainOptions(Which, PriceSettings, Output):
    pass


@takes_settings(ExplainOptions, without=set(Output.model_fields) - {"format"})
def command(path: Annotated[str, Parameter(help="A file or folder of records.")], /, **flags: Any) -> int:
    """Walk one trial call by call: its cache breaks, its lost facts, and where the money went."""
    from cachebench.analysis.explanation import explain
    from cachebench.reports.explained import heading_of, tables_of
    from cachebench_cli.output import print_tables

    options = ExplainOptions.parse(flags)
    record = _find(path, options)
    explanation = explain(record, record.prices.overridden_by(options))
    trial = {"evidence": record.cell.evidence, "cell": record.cell.id, "strategy": record.strategy, "seed": record.seed}
    data = {**trial, "status": record.status, "run_usd": sum(explanation.parts.values())}
    print_tables(tables_of(explanation), options.format, opening=heading_of(explanation), data=data)
    return 0


def _find(path: str, which: Which) -> "Record":
    from cachebench.records.schema import Record
    from cachebench.records.store import read_all
    from cachebench.reports.outline import title_of

    name, names, found = strategy_name(which.strategy or ""), set(), []
    for record in read_all([path], warn):
        if isinstance(record, Record) and record.cell.id.startswith(which.cell or ""):
            names.add(record.strategy)
            found += [record] if record.strategy == name else []
    if not names:
        raise InputError(f"{path} has no such records with calls to explain; imported records hold only totals.")
    if not found:
        raise InputError(f"Give --strategy one of {', '.join(sorted(names))}.")
    if len(cells := {record.cell.id: title_of(record.cell) for record in found}) > 1:
        listed = "; ".join(f"{id} ({title})" for id, title in cells.items())
        raise InputError(f"{path} holds several cells: add --cell with one of {listed}.")
    seeds = sorted({record.seed for record in found})
    if which.seed is not None and which.seed not in seeds:
        raise InputError(f"{name} has no seed {which.seed}: give --seed one of {', '.join(map(str, seeds))}.")
    attempts = (record for record in found if record.seed == (seeds[0] if which.seed is None else which.seed))
    return max(attempts, key=lambda record: (record.done, record.started))
