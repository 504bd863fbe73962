"""The further tables that follow a report."""

from collections.abc import Sequence

from cachebench.analysis.comparison import Comparison, comparisons, differences
from cachebench.analysis.report import CellReport, Report
from cachebench.command_lines import as_flags
from cachebench.reports.explain import needed_by
from cachebench.reports.table import Table
from cachebench.reports.wording import describe_settings
from cachebench.settings.experiment import Experiment

_MISSING_SHOWN = 3


def appendices_of(report: Report, extra: Sequence[Table] = ()) -> list[Table]:
    memory = [_memory(cell) for cell in report.cells if cell.cell.workload.get("kind") == "memory"]
    missing = [_missing_facts(cell) for cell in report.cells if not cell.seeds_are_alike]
    compared = map(_settings_compared, comparisons(report.cells))
    return [table for table in (*memory, *missing, *compared, *extra) if table.rows]


def _memory(report: CellReport) -> Table:
    rows = [
        {
            "strategy": row.strategy,
            "kept_pct": row.mean.checkpoint_kept_pct,
            "stale": row.mean.checkpoint_stale,
            "leaked": row.mean.checkpoint_leaked,
            "tokens_sent": row.mean.checkpoint_tokens,
            "stale_said": row.mean.answer_stale,
            "leaks_said": row.mean.answer_leaked,
        }
        for row in report.rows
    ]
    title = (
        "Memory, as means over five checkpoints: required facts kept, replaced facts standing without their "
        "correction, forgotten facts still sent, and prompt size; then stale and forgotten facts in the answers."
    )
    return Table("memory", title, rows, {"tokens_sent": ",.0f"})


def _missing_facts(report: CellReport) -> Table:
    rows, shown = [], []
    several = len(report.seeds) > 1
    for row in report.rows:
        missing = [(seed, fact) for seed, (first, *_) in sorted(row.results.items()) for fact in first.missing]
        rows += [
            {"strategy": row.strategy, "conversation": seed, "fact": fact.value, "needed_at": needed_by(fact)}
            for seed, fact in missing
        ]
        examples = [
            f"{fact.value} ({f'#{seed}, ' * several}{needed_by(fact)})" for seed, fact in missing[:_MISSING_SHOWN]
        ]
        if missing:
            shown.append({"strategy": row.strategy, "missing": len(missing), "the_first": ", ".join(examples)})
    title = "Facts that were missing when needed. The explain command lists them all, and numbers the calls."
    return Table("missing_facts", title, rows, shown=shown)


def _settings_compared(comparison: Comparison) -> Table:
    differing = differences([report.cell for report in comparison.cells])
    rows = []
    for report, row in comparison.rows:
        spread = row.spread(report.cost_figure)
        rows.append(
            {
                "strategy": row.strategy,
                "seeds": len(row.by_seed),
                report.cost_figure: row.cost,
                "spread_pct": None if spread is None else 100 * spread,
                "facts": row.mean.facts_kept,
                "standing": "BEST" if row is comparison.best else "eligible" if row.eligible else "out",
                "settings": _settings(differing[report.cell.id]) + " PARTIAL" * bool(report.missing_seeds(row)),
            }
        )
    cell = comparison.cells[0].cell
    title = f"Settings compared on one workload ({cell.evidence}, {cell.model}, window {cell.context_window:,}). " + (
        "BEST leads by more than the spreads." if comparison.best else "No eligible row leads by more than the spreads."
    )
    return Table("settings_compared", title, rows)


def _settings(differing: dict[str, object]) -> str:
    """Write as flags those that are flags, and the rest, such as versions, by name."""
    flags = {name: value for name, value in differing.items() if name in Experiment.model_fields and value is not None}
    others = describe_settings({name: value for name, value in differing.items() if name not in flags})
    return " ".join(filter(None, (*as_flags(flags), others)))
