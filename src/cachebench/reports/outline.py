"""What a cell's report says, in order, before any format dresses it."""

from dataclasses import dataclass

from cachebench.analysis.flags import FLAGS, flag_name
from cachebench.analysis.report import CellReport, Report
from cachebench.analysis.verdict import usd
from cachebench.english import counted
from cachebench.pricing.rates import Prices, Tier
from cachebench.records.schema import Cell
from cachebench.reports.columns import shown_columns


@dataclass(frozen=True)
class Outline:
    """`sections` pairs a caption, which may be empty, with its rows of cells. The last cell is the flags."""

    title: str
    subtitle: str
    headings: list[str]
    sections: list[tuple[str, list[list[str]]]]
    legend: dict[str, str]


def outline_of(report: CellReport, *, wide: bool) -> Outline:
    columns, ranking = shown_columns(report, wide=wide), report.ranking
    sections: dict[str, list[list[str]]] = {}
    shown: set[str] = set()
    # Four decimals would make a short conversation's rows all read alike.
    tiny_costs = max(map(ranking.cost, ranking.rows), default=0) < 0.005
    for line in report.lines:
        flags = [flag for flag in line.flags if wide or not FLAGS[flag_name(flag)].detail]
        shown.update(map(flag_name, flags))
        if line.row is ranking.control and line.row.disqualified:
            caption = "the control, which does not fit"
        elif not line.row.by_seed:
            caption = "no figures"
        else:
            caption = "" if line.clears_bar else f"below the bar: {ranking.bar:.0%} of the control's acc1"
        cells = [line.row.strategy, *(column.show(line, tiny_costs=tiny_costs) for column in columns), " ".join(flags)]
        sections.setdefault(caption, []).append(cells)
    against = f"vs {report.reference}" if report.reference else "vs"
    return Outline(
        title=f"{title_of(report.cell)}, {counted(len(ranking.seeds), ranking.unit)}",
        subtitle=describe_prices(report.prices),
        headings=[
            "strategy",
            *(against if column.heading == "vs" else column.heading for column in columns),
            "flags",
        ],
        sections=list(sections.items()),
        legend={name: flag.meaning for name, flag in FLAGS.items() if name in shown},
    )


def title_of(cell: Cell) -> str:
    parts = [f"{cell.provider}:{cell.model}", f"window {cell.context_window:,}"]
    if agent := cell.settings.get("agent"):
        parts.insert(1, f"{agent} agent")
    parts.append(f"fill {cell.fill:g}" if cell.fill else f"{cell.workload.get('kind')} workload")
    imported = " (imported)" if "imported" in cell.workload else ""
    return f"{cell.evidence.upper()}{imported}  {', '.join(parts)}"


def describe_prices(prices: Prices) -> str:
    rates = prices.agent
    text = f"USD per million tokens, from {rates.source}: {_tier(rates.base)}"
    if rates.long:
        text += f"; above {rates.long_above:,} tokens: {_tier(rates.long)}"
    if prices.summarizer:
        text += f"; summarizer, from {prices.summarizer.source}: {_tier(prices.summarizer.base)}"
    return text


def spent_sentence(report: Report, *, dry_run: bool = False) -> str:
    """Real and simulated money are never added up for a reader."""
    sentences = []
    for evidence, wording in (
        ("live", "Forecast: {}{}." if dry_run else "Spent {}{}."),
        ("simulated", "Simulated calls would have cost {}{}."),
    ):
        cells = [cell for cell in report.cells if cell.cell.evidence == evidence]
        bound = "at most " if any(line.row.diagnostics["NOCACHE"] for cell in cells for line in cell.lines) else ""
        if cells:
            sentences.append(wording.format(bound, usd(sum(cell.spent_usd for cell in cells))))
    return " ".join(sentences)


def spent_if_priced(report: Report, *, dry_run: bool = False) -> list[str]:
    """A preset may run on a model that has no prices, and a sum without it would mislead."""
    priced = all(cell.prices.agent.base.input for cell in report.cells)
    return [spent_sentence(report, dry_run=dry_run)] if priced else []


def _tier(tier: Tier) -> str:
    write = "" if tier.write is None else f", write {tier.write:g}"
    return f"input {tier.input:g}, cached {tier.cached:g}{write}, output {tier.output:g}"
