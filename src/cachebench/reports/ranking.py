"""A cell's table of strategies, with the words that a newcomer needs to read it."""

from collections.abc import Iterator

from cachebench.analysis.report import CellReport, Report
from cachebench.analysis.row import Row
from cachebench.english import counted
from cachebench.reports.columns import shown_columns
from cachebench.reports.flags import FLAGS, flag_for, flag_name, flags_of
from cachebench.reports.reasons import labels_of
from cachebench.reports.table import UNKNOWN, Table
from cachebench.reports.wording import listed, name_of, titles_of, usd


def headings_of(report: Report) -> list[str]:
    """Return the heading of each cell, in order."""
    titles = titles_of(cell.cell for cell in report.cells)
    return [f"{titles[cell.cell.id]}, {counted(len(cell.seeds), cell.unit)}" for cell in report.cells]


def terms_of(report: CellReport) -> str:
    """Explain the words of the heading, and the control."""
    return " ".join(_terms(report))


def bar_of(report: CellReport) -> str:
    """State what a row must do to be eligible."""
    bar = report.bar
    needs = ["fit the window"]
    if bar.correctness:
        accuracy = report.eligibility.control_accuracy
        share = f", which is {100 * bar.correctness:g}% of the control's" * (accuracy < 1)
        needs.append(f"reach {round(100 * bar.correctness * accuracy, 1):g}% accuracy (acc1){share}")
    kept = {"facts": bar.facts_pct, "passages": bar.passages_pct}
    needs += [f"keep {share:g}% of the {name}" for name, share in kept.items() if share]
    return f"The bar: a strategy must {listed(needs)}. The cheapest one wins."


def status_of(report: CellReport, row: Row) -> str:
    if row is report.decision.winner:
        return "winner" if report.decision.supported else "winner, not supported"
    return labels_of(row) or "eligible"


def figures_table(report: CellReport, *, wide: bool) -> Table:
    """Return the figures and flags of each row, captioned with its status."""
    columns = shown_columns(report, wide=wide)
    rows = [
        {
            "strategy": row.strategy,
            **{column.heading: column.show(report, row) for column in columns},
            "flags": " ".join(shown_flags(report, row, wide=wide)),
        }
        for row in report.rows
    ]
    captions = [f"{'not eligible: ' * (not row.eligible)}{status_of(report, row)}" for row in report.rows]
    return Table("rows", "", rows, captions=captions)


def ranking_table(report: CellReport) -> Table:
    """Return the fewest columns that tell the result, for a narrow panel."""
    rows = [
        {
            "strategy": row.strategy,
            "status": status_of(report, row),
            "cost": usd(row.cost) if row.by_seed else UNKNOWN,
            "facts": UNKNOWN if row.mean.facts_pct is None else f"{row.mean.facts_pct:.0f}%",
        }
        for row in report.rows
    ]
    return Table("rows", "", rows)


def shown_flags(report: CellReport, row: Row, *, wide: bool) -> list[str]:
    return [shown for shown in flags_of(report, row) if wide or not flag_for(shown).detail]


def column_legend(report: CellReport, *, wide: bool) -> dict[str, str]:
    legend = {column.heading: column.meaning for column in shown_columns(report, wide=wide)}
    if "bill" in legend and report.reference:
        legend["bill"] = f"The total bill, against that of {name_of(report.reference)}."
    totals = (row.mean.facts_total for row in (report.control, *report.rows) if row)
    if not wide and (total := next(filter(None, totals), None)):
        legend["facts"] = f"Of {round(total, 1):g} facts, those still in the prompt, with their meaning, when needed."
    if report.scored_during_the_work:
        legend["seed$"] = "Dollars for one conversation, with its summaries."
        legend["acc1"] = "Accuracy: the share of the facts that were in the prompt of the call that used them."
    return legend


def flag_legend(report: CellReport, *, wide: bool) -> dict[str, str]:
    shown = {flag_name(flag) for row in report.rows for flag in shown_flags(report, row, wide=wide)}
    known = [name for name in FLAGS if name in shown]
    return {name: flag_for(name).meaning for name in (*known, *sorted(shown - FLAGS.keys()))}


def _terms(report: CellReport) -> Iterator[str]:
    yield "The window is the largest prompt allowed."
    if report.cell.fill:
        yield "The fill is the uncompacted conversation's size over it."
    if not report.seeds_are_alike:
        yield "Each recorded conversation is replayed under every strategy, and counts as one seed."
    else:
        yield f"A seed is one generated conversation{', the same in every row' * report.paired}."
    yield "The control, none, never compacts."
