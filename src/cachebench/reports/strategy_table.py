"""A cell's table of strategies: in plain words, or with every column and a legend."""

from collections.abc import Sequence

from cachebench.analysis.report import CellReport, Report
from cachebench.analysis.row import Row
from cachebench.english import counted, dollars, listed, share
from cachebench.reports.columns import shown_columns
from cachebench.reports.flags import FLAGS, flag_for, flag_name, flags_of
from cachebench.reports.reasons import labels_of
from cachebench.reports.table import Table
from cachebench.reports.wording import titles_of


def headings_of(report: Report) -> list[str]:
    """Return the heading of each cell, in order."""
    titles = titles_of(cell.cell for cell in report.cells)
    kinds = {True: "conversation", False: "recorded conversation"}
    return [f"{titles[one.cell.id]}, {counted(len(one.seeds), kinds[one.seeds_are_alike])}" for one in report.cells]


def bar_of(report: CellReport) -> str:
    """State what a row must do to be eligible."""
    bar = report.bar
    needs = ["fit the window"]
    if bar.correctness:
        accuracy = report.eligibility.control_accuracy
        lowest = f"{round(100 * bar.correctness * accuracy, 1):g}%"
        need = f"keep {lowest} of the facts" if report.scored_during_the_work else f"answer {lowest} correctly"
        needs.append(need + f" ({100 * bar.correctness:g}% of the score with no compaction)" * (accuracy < 1))
    kept = {"facts": bar.facts_pct, "passages": bar.passages_pct}
    needs += [f"keep {percent:g}% of the {name}" for name, percent in kept.items() if percent]
    return f"To qualify, a strategy must {listed(needs)}. The cheapest one wins."


def status_of(report: CellReport, row: Row) -> str:
    if row is report.decision.winner:
        status = "winner" if report.decision.supported else "leads, but not proven"
    else:
        status = "qualifies" if row.eligible else f"ruled out: {labels_of(row)}"
    if report.missing_seeds(row):
        return f"incomplete, with {len(row.results)} of {len(report.seeds)} conversations; so far {status}"
    return status


def plain_table(report: CellReport) -> Table:
    """Return what a row costs, what it keeps and whether it fits, under headings that need no legend."""
    rows = report.rows
    columns: dict[str, Sequence[object]] = {
        "strategy": [row.strategy for row in rows],
        "cost per conversation": [_cost(report, row) for row in rows],
        "vs no compaction": [_change(report, row) for row in rows],
        "facts kept": [share(row.mean.facts_pct) for row in rows],
        "answered correctly": [share(None if row.mean.acc1 is None else 100 * row.mean.acc1) for row in rows],
        "passages kept": [share(row.mean.passages_pct) for row in rows],
        "steps kept": [share(row.mean.steps_pct) for row in rows],
        "plan kept": [share(row.mean.plan_pct) for row in rows],
        "misleads": [report.eligibility.misleads(row) for row in rows],
        "fits": [not row.disqualified if row.results else None for row in rows],
    }
    # Where facts are scored in the prompts that used them, nothing is asked, so there are no answers.
    if report.scored_during_the_work:
        del columns["answered correctly"]
    for heading in ("passages kept", "steps kept", "plan kept", "misleads"):
        if not any(columns[heading]):
            del columns[heading]
    by_row = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    return Table("rows", "", by_row, captions=[status_of(report, row) for row in rows])


def rows_as_text(report: CellReport) -> list[dict[str, str]]:
    """Return the plain table's cells by heading, with each row's status among them."""
    table = plain_table(report).with_status_column
    return [dict(zip(table.headings, cells, strict=True)) for cells in table.cells]


def figures_table(report: CellReport, *, wide: bool) -> Table:
    """Return the rows under maf-cachebench's headings, with their flags: every column if `wide`, else the main ones."""
    columns = shown_columns(report, wide=wide)
    rows = [
        {
            "strategy": row.strategy,
            **{column.heading: column.show(report, row) for column in columns},
            "flags": " ".join(flags_of(report, row)),
        }
        for row in report.rows
    ]
    return Table("rows", "", rows, captions=[status_of(report, row) for row in report.rows])


def legend_of(report: CellReport, *, wide: bool) -> dict[str, str]:
    """Explain each heading and flag of `figures_table`."""
    legend = {column.heading: column.meaning for column in shown_columns(report, wide=wide)}
    if report.scored_during_the_work:
        legend["seed$"] = "Dollars for one conversation, with its summaries."
        legend["acc1"] = "Accuracy: the share of the facts that were in the prompt of the call that used them."
    raised = {flag_name(flag) for row in report.rows for flag in flags_of(report, row)}
    names = [*(name for name in FLAGS if name in raised), *sorted(raised - FLAGS.keys())]
    return legend | {name: flag_for(name).meaning for name in names}


def _cost_compares(report: CellReport, row: Row) -> bool:
    """A row that was stopped short of some recordings has a mean that says nothing beside the other rows'."""
    fullest = max(report.rows, key=lambda one: len(one.by_seed))
    return not report.missing_seeds(row) or report.means_compare([row, fullest])


def _cost(report: CellReport, row: Row) -> str | None:
    if not row.by_seed or not _cost_compares(report, row):
        return None
    return f"{'<=' * row.cost_is_upper_bound}{dollars(row.cost, like=report.rows[0].cost)}"


def _change(report: CellReport, row: Row) -> str | None:
    change = report.against_reference[row].bill_change
    return None if change is None or not _cost_compares(report, row) else f"{change:+.1%}"
