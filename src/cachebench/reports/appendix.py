"""A further table that follows a report, in whichever format that has."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cachebench.analysis.commands import as_flags
from cachebench.analysis.comparison import Comparison, comparisons
from cachebench.analysis.report import CellReport, Report
from cachebench.reports.columns import UNKNOWN

_MISSING_SHOWN = 3


@dataclass(frozen=True)
class Appendix:
    """JSON lists `rows` under `key`. People see `shown` if given, with `patterns` formatting the figures."""

    key: str
    title: str
    rows: Sequence[Mapping[str, Any]]
    patterns: Mapping[str, str] = field(default_factory=dict)
    shown: Sequence[Mapping[str, Any]] | None = None

    @property
    def headings(self) -> list[str]:
        return [name.replace("_pct", "%").replace("_usd", "$").replace("_", " ") for name in self._visible[0]]

    @property
    def cells(self) -> list[list[str]]:
        return [[self._text(name, value) for name, value in row.items()] for row in self._visible]

    @property
    def ends_in_words(self) -> bool:
        return any(isinstance(list(row.values())[-1], str) for row in self._visible)

    @property
    def _visible(self) -> Sequence[Mapping[str, Any]]:
        return self.rows if self.shown is None else self.shown

    def _text(self, name: str, value: Any) -> str:
        if value is None or isinstance(value, str):
            return UNKNOWN if value is None else value
        if isinstance(value, bool):
            return "yes" if value else "no"
        usual = ".4f" if name.endswith("usd") else ",d" if isinstance(value, int) else ",.1f"
        return format(value, self.patterns.get(name, usual))


def appendices_of(report: Report, extra: Sequence[Appendix] = ()) -> list[Appendix]:
    own = [appendix for cell in report.cells for appendix in _of_cell(cell)]
    return [one for one in (*own, *map(_settings_compared, comparisons(report.cells)), *extra) if one.rows]


def _of_cell(report: CellReport) -> Iterator[Appendix]:
    kind = report.cell.workload.get("kind")
    if kind == "memory":
        yield _memory(report)
    elif kind == "trace":
        yield _missing_facts(report)


def _memory(report: CellReport) -> Appendix:
    rows = [
        {
            "strategy": line.row.strategy,
            "kept_pct": line.row.mean.checkpoint_kept_pct,
            "stale": line.row.mean.checkpoint_stale,
            "leaked": line.row.mean.checkpoint_leaked,
            "tokens_sent": line.row.mean.checkpoint_tokens,
            "stale_said": line.row.mean.answer_stale,
            "leaks_said": line.row.mean.answer_leaked,
        }
        for line in report.lines
    ]
    title = (
        "Memory, as means over five checkpoints: required facts kept, replaced facts standing without their "
        "correction, forgotten facts still sent, and prompt size; then stale and forgotten facts in the answers."
    )
    return Appendix("memory", title, rows, {"tokens_sent": ",.0f"})


def _missing_facts(report: CellReport) -> Appendix:
    rows, shown = [], []
    for line in report.lines:
        missing = [(seed, fact) for seed, (first, *_) in sorted(line.row.results.items()) for fact in first.missing]
        rows += [
            {"strategy": line.row.strategy, "conversation": seed, "fact": fact.value, "needed_at": fact.missed_by}
            for seed, fact in missing
        ]
        several = len(report.ranking.seeds) > 1
        first = [f"{fact.value} ({f'#{seed}, ' * several}{fact.missed_by})" for seed, fact in missing[:_MISSING_SHOWN]]
        if missing:
            shown.append({"strategy": line.row.strategy, "missing": len(missing), "the_first": ", ".join(first)})
    title = "Facts that were missing when needed. `cachebench explain` lists them all, and numbers the calls."
    return Appendix("missing_facts", title, rows, shown=shown)


def _settings_compared(comparison: Comparison) -> Appendix:
    rows = [
        {
            "strategy": entrant.line.row.strategy,
            entrant.report.ranking.cost_figure: entrant.line.cost,
            "spread_pct": None if entrant.line.cost_spread is None else 100 * entrant.line.cost_spread,
            "facts": entrant.line.row.mean.facts_kept,
            "standing": "BEST" if entrant is comparison.best else "eligible" if entrant.eligible else "out",
            "settings": " ".join([*as_flags(entrant.settings), *["PARTIAL"] * ("PARTIAL" in entrant.line.flags)]),
        }
        for entrant in comparison.entrants
    ]
    cell = comparison.cell
    title = f"Settings compared on one workload ({cell.evidence}, {cell.model}, window {cell.context_window:,}). " + (
        "BEST leads by more than the spreads." if comparison.best else "No eligible row leads by more than the spreads."
    )
    return Appendix("settings_compared", title, rows)
