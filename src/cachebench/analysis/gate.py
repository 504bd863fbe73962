"""Hold one strategy to limits, and to a baseline."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import fmean

from cachebench.analysis.comparison import conditions_of
from cachebench.analysis.report import CellReport, RankedRow, Report, build_report
from cachebench.analysis.statistics import CostRatio, mean_interval
from cachebench.analysis.verdict import usd
from cachebench.english import counted
from cachebench.errors import InputError
from cachebench.records.reading import Warn
from cachebench.records.store import read_all
from cachebench.settings.experiment import strategy_name
from cachebench.settings.gate import Gate


@dataclass(frozen=True)
class Finding:
    passed: bool
    text: str
    doubtful: bool = False

    def __str__(self) -> str:
        return f"{'WARN' if self.doubtful else 'ok  ' if self.passed else 'FAIL'}  {self.text}"


def check(report: Report, gate: Gate, warn: Warn) -> list[Finding]:
    """Check the strategy in every cell that has it."""
    name = strategy_name(gate.strategy or "")
    for limit, flag in ((gate.min_facts_pct, "--min-facts-pct"), (gate.min_hit_pct, "--min-hit-pct")):
        if limit is not None and 0 < limit < 1:
            warn(f"{flag} is a percentage, so {limit:g} means {limit:g}%; for {limit:.0%}, give {100 * limit:g}.")
    found = [(cell, line) for cell in report.cells if (line := _line_of(cell, name))]
    if not found:
        present = sorted({line.row.strategy for cell in report.cells for line in cell.lines})
        problem = f"The results have no strategy {name!r}" if name else "No strategy is named"
        raise InputError(f"{problem}: give --strategy one of {', '.join(present)}.")
    findings = []
    for cell, line in found:
        where = f"{name} ({cell.cell.evidence}, cell {cell.cell.id})"
        own = [*_fitness(line), *(_limits(line, gate) if line.row.by_seed else ())]
        if gate.baseline and line.row.by_seed:
            own += _against_baseline(cell, line, gate, warn)
        findings += [replace(finding, text=f"{where} {finding.text}") for finding in own]
    return findings


def _line_of(cell: CellReport, name: str) -> RankedRow | None:
    """Of a plug-in's versions, the newest is listed first under its bare name."""
    return next((line for line in cell.lines if line.row.strategy == name), None)


def _fitness(line: RankedRow) -> Iterator[Finding]:
    row = line.row
    if row.failures or not row.results:
        yield Finding(
            False, f"has {counted(len(row.results), 'seed')} with a result, and {len(row.failures)} that failed"
        )
    if row.results:
        yield Finding(not row.disqualified, f"was over the window on {row.dq_share:.0%} of seeds")
    if row.unsound:
        yield Finding(False, f"did not run as designed: {' '.join(line.flags)}")


def _limits(line: RankedRow, gate: Gate) -> Iterator[Finding]:
    mean = line.row.mean
    limits = (
        (gate.min_facts_pct, mean.facts_pct, "keeps {:.1f}% of the facts; the minimum is {:g}%", "--min-facts-pct"),
        (gate.max_seed_usd, mean.seed_usd, "costs ${:.4f} a conversation; the maximum is ${:g}", "--max-seed-usd"),
        (gate.min_hit_pct, mean.seed_hit_pct, "reads {:.1f}% from cache; the minimum is {:g}%", "--min-hit-pct"),
    )
    for limit, value, wording, flag in limits:
        if limit is not None and value is None:
            yield Finding(False, f"cannot meet {flag}: the records do not have that figure")
        elif limit is not None and value is not None:
            margin = limit - value if flag.startswith("--max") else value - limit
            yield Finding(margin > -1e-9, f"{wording.format(value, limit)} ({flag})")


def _against_baseline(cell: CellReport, line: RankedRow, gate: Gate, warn: Warn) -> list[Finding]:
    """Both are priced at today's rates, so that a change of price list is no regression."""
    paths, name = [gate.baseline or ""], line.row.strategy
    earlier = build_report(lambda: read_all(paths, warn), priced_at=cell.prices).cells
    same = [one for one in earlier if conditions_of(one.cell) == conditions_of(cell.cell) and _line_of(one, name)]
    closest = [one for one in same if one.cell.settings == cell.cell.settings] or same
    if len(closest) != 1 or not cell.ranking.paired:
        raise InputError(
            f"{gate.baseline} has {len(closest)} cells with {name} on this model and workload: "
            "give --baseline the cachebench records of exactly one."
        )
    before = next(other.row for other in closest[0].lines if other.row.strategy == name)
    now, then = line.row.each("facts_pct"), before.each("facts_pct")
    ratio = CostRatio.of(line.row.each("seed_usd"), before.each("seed_usd"))
    if ratio is None or ratio.interval is None:
        raise InputError("A regression can only be shown on two seeds or more that both runs have: raise --repeats.")
    low, high = ratio.interval
    cost = f"costs {usd(line.row.mean.seed_usd or 0)}, {ratio.change:+.1%} on the baseline"
    findings = [_regression(f"{cost} (95% interval {low:+.1%} to {high:+.1%})", 100 * ratio.change, 100 * low, gate)]
    changes = [now[seed] - then[seed] for seed in now.keys() & then.keys()]
    if facts := mean_interval(changes):
        kept = f"keeps {line.row.mean.facts_pct:.1f}% of the facts, {fmean(changes):+.1f} points on the baseline"
        bounds = f"(95% interval {max(facts.low, -100):+.1f} to {min(facts.high, 100):+.1f})"
        findings.append(_regression(f"{kept} {bounds}", -fmean(changes), -facts.high, gate))
    return findings


def _regression(text: str, worse_by: float, at_least: float, gate: Gate) -> Finding:
    if at_least <= gate.tolerance_pct < worse_by:
        return Finding(True, f"{text}: worse, but inside the noise; raise --repeats to tell", doubtful=True)
    return Finding(at_least <= gate.tolerance_pct, text)
