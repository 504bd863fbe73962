"""`cachebench check`: hold one strategy to the eligibility rule, to limits, and to a baseline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from cachebench.analysis.comparison import conditions_of
from cachebench.analysis.eligibility import Bar
from cachebench.analysis.reasons import NOTHING_TO_GAIN, Why
from cachebench.analysis.report import CellReport, Report, build_report
from cachebench.analysis.row import Row
from cachebench.analysis.statistics import ROUNDING, CostRatio, Estimate, Interval
from cachebench.english import dollars
from cachebench.errors import InputError
from cachebench.records.reading import Warn
from cachebench.records.store import read_all
from cachebench.reports.escaping import for_terminal
from cachebench.reports.reading import read_report
from cachebench.reports.reasons import reason_text
from cachebench.reports.wording import titles_of
from cachebench.settings.base import flag
from cachebench.settings.experiment import strategy_name
from cachebench.settings.gate import CheckOptions, Gate

# For each limit's setting: the figure that it limits, and the words for both.
_LIMITS = {
    "min_facts_pct": ("facts_pct", "keeps {:.1f}% of the facts; the minimum is {:g}%"),
    "min_passages_pct": ("passages_pct", "keeps {:.1f}% of the passages; the minimum is {:g}%"),
    "max_seed_usd": ("seed_usd", "costs ${:.4f} a conversation; the maximum is ${:g}"),
    "min_hit_pct": ("seed_hit_pct", "reads {:.1f}% from cache; the minimum is {:g}%"),
}


@dataclass(frozen=True)
class Condition:
    """One condition in one cell. `name` is a limit's setting, a reason such as `over_window`, or a comparison.

    A `doubtful` one passes, but deserves a look. `value` was measured, and is held against `limit`.
    """

    name: str
    passed: bool
    text: str
    doubtful: bool = False
    value: float | None = None
    limit: float | None = None
    cell: str = ""

    def __str__(self) -> str:
        return f"{'WARN' if self.doubtful else 'ok  ' if self.passed else 'FAIL'}  {self.text}"


@dataclass(frozen=True)
class CheckResult:
    """`str` gives what the command prints."""

    strategy: str
    findings: list[Condition]

    @property
    def passed(self) -> bool:
        return all(finding.passed for finding in self.findings)

    def __bool__(self) -> bool:
        """A failed check is false, so that `assert check(...)` cannot pass by mistake."""
        return self.passed

    def __str__(self) -> str:
        return "".join(f"{for_terminal(str(finding))}\n" for finding in self.findings)


def check(paths: Sequence[str], options: CheckOptions, warn: Warn) -> CheckResult:
    warn_once = cache(warn)
    return check_report(read_report(paths, options, warn_once), options, warn_once)


def check_report(report: Report, gate: Gate, warn: Warn) -> CheckResult:
    """Check the strategy in every cell that has it."""
    name = strategy_name(gate.strategy or "")
    for setting in _LIMITS:
        if setting.endswith("_pct") and 0 < (limit := getattr(gate, setting) or 0) < 1:
            warn(
                f"{flag(setting)} is a percentage, so {limit:g} means {limit:g}%; "
                f"for {limit:.0%}, give {100 * limit:g}."
            )
    cells = [cell.held_to(_bar(cell, gate)) for cell in report.cells if cell.row_named(name)]
    if not cells:
        present = sorted({row.strategy for cell in report.cells for row in cell.rows})
        problem = f"The results have no strategy {name!r}" if name else "No strategy is named"
        raise InputError(f"{problem}: give --strategy one of {', '.join(present)}.")
    titles, findings = titles_of(cell.cell for cell in cells), []
    for cell in cells:
        row = cell.row_named(name)
        assert row is not None
        where = " ".join(titles[cell.cell.id].split()) if len(cells) > 1 else cell.cell.evidence
        for finding in _findings(cell, row, gate, warn):
            findings.append(replace(finding, cell=cell.cell.id, text=f"{name} ({where}) {finding.text}"))
    return CheckResult(name, findings)


def _bar(cell: CellReport, gate: Gate) -> Bar:
    """A limit on facts, or a baseline, says how much may be forgotten, and so replaces the bar on acc1."""
    correctness = gate.min_correctness
    if correctness is None:
        correctness = cell.bar.correctness if gate.min_facts_pct is None and not gate.baseline else 0.0
    passages_pct = cell.bar.passages_pct if gate.min_passages_pct is None else gate.min_passages_pct
    return Bar(correctness, passages_pct, gate.min_facts_pct)


def _findings(cell: CellReport, row: Row, gate: Gate, warn: Warn) -> Iterator[Condition]:
    # A limit that was asked for is reported under its flag, met or not.
    reported = {Why.LOW_FACTS, Why.TOO_FEW_SEEDS} | ({Why.LOW_PASSAGES} if gate.min_passages_pct else set())
    yield _completeness(cell, row)
    if row.eligible:
        yield Condition("eligible", True, "is eligible: it fits the window, clears the bar and ran soundly")
    for reason in row.reasons:
        if reason.why not in reported:
            harmless, text = reason.why in NOTHING_TO_GAIN, reason_text(cell, reason)
            yield Condition(reason.why.name.lower(), harmless, text, harmless, reason.value, reason.limit)
    if row.by_seed:
        yield from _limits(row, gate)
    if row.by_seed and gate.baseline:
        yield from _changes(cell, row, _baseline_row(cell, row, gate, warn), gate.tolerance_pct)


def _completeness(cell: CellReport, row: Row) -> Condition:
    """A check vouches for the whole run, so it needs every seed."""
    done, missing = len(row.results), len(cell.missing_seeds(row))
    gaps = [f"{len(row.failures)} that failed"] * bool(row.failures) + [f"{missing} not finished"] * bool(missing)
    text = f"has a result on {done} of {len(cell.seeds)} {cell.unit}s"
    return Condition(
        "complete", bool(done) and not gaps, ", and ".join([text, *gaps]), value=done, limit=len(cell.seeds)
    )


def _limits(row: Row, gate: Gate) -> Iterator[Condition]:
    for setting, (figure, wording) in _LIMITS.items():
        value, limit = getattr(row.mean, figure), getattr(gate, setting)
        if limit is None:
            continue
        if value is None:
            met, text = False, f"cannot meet {flag(setting)}: the records do not have that figure"
        else:
            met = (limit - value if setting.startswith("max") else value - limit) > -ROUNDING
            text = f"{wording.format(value, limit)} ({flag(setting)})"
        yield Condition(setting, met, text, value=value, limit=limit)


def _baseline_row(cell: CellReport, row: Row, gate: Gate, warn: Warn) -> Row:
    """Find the row in the baseline. It is priced at today's rates, so that a change of price list is no regression."""
    earlier = build_report(lambda: read_all([gate.baseline or ""], warn, for_measuring=True), priced_like=cell).cells
    same = [
        one for one in earlier if conditions_of(one.cell) == conditions_of(cell.cell) and one.row_named(row.strategy)
    ]
    closest = [one for one in same if one.cell.settings == cell.cell.settings] or same
    before = closest[0].row_named(row.strategy) if len(closest) == 1 and cell.paired else None
    if before is None:
        rescored = not same and all(one.cell.scorer != cell.cell.scorer for one in earlier) and earlier
        fix = "it was scored by another revision of the scorer, so measure a new baseline"
        raise InputError(
            f"{gate.baseline} has {len(closest)} cells with {row.strategy} on this model and workload: "
            f"{fix if rescored else 'give --baseline the cachebench records of exactly one'}."
        )
    return before


def _changes(cell: CellReport, row: Row, before: Row, tolerance: float) -> Iterator[Condition]:
    """Compare the rows seed by seed: in percent for cost, and in points for what is kept."""

    def judged(figure: str, text: str, change: float, interval: Interval) -> Condition:
        """It fails only if the whole interval is worse than the tolerance."""
        worse_by, at_best = (change, interval.low) if figure == "cost" else (-change, -interval.high)
        doubtful = at_best <= tolerance < worse_by
        text += ": worse, but inside the noise; raise --repeats to tell" * doubtful
        return Condition(f"baseline_{figure}", at_best <= tolerance, text, doubtful, change, tolerance)

    costs = row.each("seed_usd"), before.each("seed_usd")
    ratio = CostRatio.typical(*costs) if cell.seeds_are_alike else CostRatio.of_totals(*costs)
    if ratio is None or ratio.interval is None:
        raise InputError("A regression can only be shown on two seeds or more that both runs have: raise --repeats.")
    change, low, high = (100 * share for share in (ratio.change, *ratio.interval))
    text = f"costs {dollars(row.mean.seed_usd or 0)}, {change:+.1f}% on the baseline"
    yield judged("cost", f"{text} (95% interval {low:+.1f}% to {high:+.1f}%)", change, Interval(low, high))
    for figure in ("facts", "passages"):
        now, then = row.each(f"{figure}_pct"), before.each(f"{figure}_pct")
        points = [now[seed] - then[seed] for seed in now.keys() & then.keys()]
        if points and (interval := (estimate := Estimate.mean_of(points)).interval):
            change, low, high = estimate.value, max(interval.low, -100), min(interval.high, 100)
            kept = getattr(row.mean, f"{figure}_pct")
            text = f"keeps {kept:.1f}% of the {figure}, {change:+.1f} points on the baseline"
            yield judged(figure, f"{text} (95% interval {low:+.1f} to {high:+.1f})", change, Interval(low, high))
