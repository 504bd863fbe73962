"""Phrases that every report shares: the names of rows and cells, prices, and what was spent."""

from collections.abc import Iterable, Mapping, Sequence

from cachebench.analysis.comparison import differences
from cachebench.analysis.report import CellReport, Report
from cachebench.analysis.row import Row
from cachebench.english import dollars, listed
from cachebench.pricing.rates import Prices, Tier
from cachebench.records.schema import Cell, Evidence


def name_of(row: Row) -> str:
    """In a sentence, "none costs $1" would be misread."""
    return "no compaction" if row.is_control else row.strategy


def names_of(rows: Sequence[Row]) -> str:
    return listed(map(name_of, rows), most=3)


def title_of(cell: Cell) -> str:
    parts = [f"{cell.provider}:{cell.model}", f"window of {cell.context_window:,} tokens"]
    if cell.settings.get("agent") == "harness":
        parts.insert(1, "harness agent")
    if cell.fill:
        parts[-1] += f" filled to {100 * cell.fill:g}%"
    elif (kind := cell.workload.get("kind")) != "trace":
        parts.append(f"{kind} workload")
    if budget := cell.settings.get("budget"):
        parts.append(f"compacted to {budget:,}")
    imported = " (imported)" if "imported" in cell.workload else ""
    return f"{cell.evidence.upper()}{imported}  {', '.join(parts)}"


def titles_of(cells: Iterable[Cell]) -> dict[str, str]:
    """Return a title for each cell's id. Cells that would share one are told apart by what differs."""
    alike: dict[str, list[Cell]] = {}
    for cell in cells:
        alike.setdefault(title_of(cell), []).append(cell)
    titles = {}
    for title, group in alike.items():
        described = {id: describe_settings(own) for id, own in differences(group).items()}
        for id, own in described.items():
            ambiguous = list(described.values()).count(own) > 1
            titles[id] = ", ".join(filter(None, (title, own, f"cell {id}" * ambiguous)))
    return titles


def describe_settings(settings: Mapping[str, object]) -> str:
    return ", ".join(f"{name.replace('_', '-')}={setting_text(value)}" for name, value in settings.items())


def setting_text(value: object) -> str:
    """Write a setting's value as a person would type it."""
    if value is None or isinstance(value, bool):
        return {None: "unset", True: "true", False: "false"}[value]
    if isinstance(value, Mapping):
        return describe_settings(value)
    if isinstance(value, list | tuple):
        return ", ".join(map(setting_text, value))
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def describe_prices(prices: Prices) -> str:
    rates = prices.agent
    text = f"USD per million tokens, from {rates.source}: {_tier(rates.base)}"
    if rates.long:
        text += f"; above {rates.long_above:,} tokens: {_tier(rates.long)}"
    if prices.summarizer:
        text += f"; summarizer, from {prices.summarizer.source}: {_tier(prices.summarizer.base)}"
    return text


def describe_cell_prices(report: CellReport) -> str:
    lists = {prices.agent.base for prices in report.seed_prices.values()}
    if len(lists) > 1:
        return f"Each conversation is priced at its own model's rates, from {len(lists)} price lists."
    return f"Prices are {describe_prices(report.prices_of(min(report.seeds, default=0)))}."


def spent_sentence(report: Report, *, dry_run: bool = False) -> str:
    """Real and simulated money are never added up for a reader."""
    openings: dict[Evidence, str] = {
        "live": "Forecast:" if dry_run else "Spent",
        "simulated": "Simulated calls would have cost",
    }
    sentences = []
    for evidence, opening in openings.items():
        cells = [cell for cell in report.cells if cell.cell.evidence == evidence]
        other = sum(spend.usd for spend in report.other_spend if spend.evidence == evidence)
        bound = "at most " * any(row.cost_is_upper_bound for cell in cells for row in cell.rows)
        unshown = f", of which {dollars(other)} went on attempts not shown here: killed, or others in the same store"
        if cells or other:
            sentences.append(f"{opening} {bound}{dollars(report.spent_on(evidence))}{unshown * bool(other)}.")
    return " ".join(sentences)


def spent_if_priced(report: Report, *, dry_run: bool = False) -> list[str]:
    """A preset may run on a model that has no prices, and a sum without it would mislead."""
    priced = all(cell.prices.agent.base.input for cell in report.cells)
    return [spent_sentence(report, dry_run=dry_run)] if priced else []


def _tier(tier: Tier) -> str:
    write = "" if tier.write is None else f", write {tier.write:g}"
    return f"input {tier.input:g}, cached {tier.cached:g}{write}, output {tier.output:g}"
