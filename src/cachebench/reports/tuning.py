"""Word what `tune` found: the table, each choice, its Python, and the command that confirms it."""

from dataclasses import asdict, dataclass, field
from typing import Any

from cachebench.analysis.decision import nearest_miss
from cachebench.analysis.reasons import TUNABLE
from cachebench.analysis.tuning import Candidate, Choice, Tuning, Winner
from cachebench.command_lines import as_flags
from cachebench.english import counted, dollars, listed, share
from cachebench.reports.caveats import caveats_of, cell_caveats
from cachebench.reports.commands import ANY_PROVIDER, command_for, spend_cap, sweeps_for
from cachebench.reports.data import tables_as_data
from cachebench.reports.document import Block, Code, Command
from cachebench.reports.flags import flags_of
from cachebench.reports.layout import as_text
from cachebench.reports.markdown import as_markdown
from cachebench.reports.outline import how_to_ship
from cachebench.reports.reasons import labels_of, reasons_of
from cachebench.reports.table import Table
from cachebench.reports.verdict import SIMULATED_SUMMARIES, nearest_miss_of, performance, what_to_sweep


@dataclass(frozen=True)
class Advice:
    """One choice in words. `text` ends with the `caveats`. With no `strategy`, nothing qualified."""

    text: str
    strategy: str | None = None
    settings: dict[str, str] | None = None
    checked: bool = False
    python: str | None = None
    command: str | None = None
    forecast_usd: float | None = None
    flags: list[str] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)


def advice_of(tuning: Tuning) -> list[Advice]:
    return [_advice(choice, tuning.max_loss_pct) for choice in tuning.choices]


def tuning_data(tuning: Tuning) -> dict[str, Any]:
    """Return everything that `--format json` prints."""
    choices = [asdict(advice) for advice in advice_of(tuning)]
    data = {"evidence": tuning.report.cells[0].cell.evidence, "spent_usd": tuning.spent_usd, "choices": choices}
    return data | tables_as_data([candidates_table(tuning)])


def render_tuning(tuning: Tuning, *, markdown: bool = False, code_file: str | None = None) -> str:
    """With a `code_file`, the terminal names it in place of the code."""
    table, blocks = candidates_table(tuning), sections_of(tuning)
    if markdown:
        return as_markdown([table, *blocks])
    if code_file and sum(bool(choice.winner) for choice in tuning.choices) == 1:
        blocks = [how_to_ship(code_file) if isinstance(block, Code) else block for block in blocks]
    return as_text([table, *blocks])


def candidates_table(tuning: Tuning) -> Table:
    """Programs get every candidate, by cost. People get the winner first, and each distinct setting once."""
    first = tuning.report.cells[0]
    title = (
        f"{first.cell.evidence.upper()}  Means of {counted(len(first.seeds), 'conversation')}. To qualify, a setting "
        f"must fit the window and lose at most {tuning.max_loss_pct:g}% of the facts."
    )
    distinct: dict[str, Candidate] = {}
    for candidate in sorted(tuning.candidates, key=lambda one: _status(tuning, one)):
        distinct.setdefault(_name(candidate), candidate)
    shown = [
        {
            "strategy": one.row.strategy,
            "cost per conversation": dollars(one.row.cost, like=first.rows[0].cost) if one.row.by_seed else None,
            "facts kept": share(one.row.mean.facts_pct),
            "settings": " ".join(as_flags(one.settings)),
        }
        for one in distinct.values()
    ]
    captions = [_status(tuning, one)[1] for one in distinct.values()]
    return Table("candidates", title, list(map(_figures, tuning.candidates)), shown=shown, captions=captions)


def sections_of(tuning: Tuning) -> list[Block]:
    """Return each choice, with the code that ships it and the command that confirms it."""
    blocks: list[Block] = []
    for advice, choice in zip(advice_of(tuning), tuning.choices, strict=True):
        blocks.append(advice.text)
        if choice.winner and advice.command:
            where = "further conversations" if choice.winner.confirmation.provider else "a real model"
            price = dollars(choice.winner.confirmation.forecast_usd)
            blocks.append(Code("To ship it:", choice.winner.python))
            blocks.append(Command(f"To confirm it on {where}, for about {price} at these rates:", advice.command))
    return blocks


def _figures(candidate: Candidate) -> dict[str, Any]:
    report, row = candidate.report, candidate.row
    return {
        "strategy": row.strategy,
        "seed_usd": row.cost if row.by_seed else None,
        "lost_pct": candidate.loss_pct,
        "fits": not row.disqualified if row.results else None,
        "qualifies": row.eligible,
        "settings": " ".join(as_flags(candidate.point)),
        "eligible": row.eligible,
        "reasons": reasons_of(report, row),
        "flags": flags_of(report, row),
    }


def _status(tuning: Tuning, candidate: Candidate) -> tuple[int, str]:
    """Return the candidate's place in the table, and its status in words."""
    if any(choice.winner and choice.winner.candidate is candidate for choice in tuning.choices):
        return 0, "winner"
    if any(_name(one) == _name(candidate) for choice in tuning.choices for one in choice.rejected):
        return 2, "failed the check"
    return (1, "qualifies") if candidate.row.eligible else (3, f"ruled out: {labels_of(candidate.row)}")


def _advice(choice: Choice, max_loss_pct: float) -> Advice:
    given = [f"With {' '.join(as_flags(choice.circumstances))}:"] if choice.circumstances else []
    rejected = [
        f"{_name(one)} was cheaper, but failed the check: it {listed(reasons_of(one.report, one.row))}."
        for one in choice.rejected
    ]
    if choice.winner is None:
        nothing = f"No setting fits and loses at most {max_loss_pct:g}% of the facts."
        return Advice(" ".join([*given, nothing, *(rejected or _nearest_miss(choice))]))
    winner, chosen = choice.winner, choice.winner.candidate
    report, row = chosen.report, chosen.row
    budget, window = report.cell.settings.get("budget"), report.cell.context_window
    size = (
        f"a budget of {budget:,} tokens (--budget)" if budget else f"a window of {window:,} tokens (--context-window)"
    )
    scope = f"That holds for {size}, which the code assumes."
    mistakes = [finding["text"] for finding in report.cell.origin.findings[:1]]
    unproven = (
        [f"Confirm it before you ship it: {SIMULATED_SUMMARIES}."] if report.rests_on_simulated_summaries(row) else []
    )
    caveats = [*unproven, *caveats_of(report, row), *cell_caveats(report)]
    opening = f"Use {_name(chosen)}: it {performance(chosen.row)}."
    return Advice(
        text=" ".join([*given, *mistakes, opening, _check(winner), *rejected, scope, *caveats]),
        strategy=row.strategy,
        settings=chosen.settings,
        checked=winner.checked is not None,
        python=winner.python,
        command=_confirming_command(winner),
        forecast_usd=winner.confirmation.forecast_usd,
        flags=flags_of(report, row),
        caveats=caveats,
    )


def _nearest_miss(choice: Choice) -> list[str]:
    """Each cell has a nearest miss. Take the one that fits and keeps the most."""
    misses = [one for one in choice.candidates if one.row is nearest_miss(one.report)]
    if not misses:
        return []
    best = min(misses, key=lambda one: (bool(one.row.whys - TUNABLE), one.row.disqualified, one.loss_pct or 0))
    where = [f"That was with {' '.join(as_flags(best.settings))}."] if best.settings else []
    swept_already = sweeps_for(best.row).keys() <= best.point.keys()
    advice = [] if swept_already else [f"Next, {what_to_sweep(best.row)}."]
    return [nearest_miss_of(best.report, best.row), *where, *advice]


def _check(winner: Winner) -> str:
    unit = "further conversation"
    if winner.checked is None:
        return f"It is unchecked, since there was no {unit} to check it on."
    seeds = counted(len(winner.checked.report.seeds), unit)
    other_sizes = "" if winner.candidate.report.seeds_are_alike else " Their sizes differ, so compare only the losses."
    return f"On {seeds} that did not choose it, it {performance(winner.checked.row)}.{other_sizes}"


def _name(candidate: Candidate) -> str:
    return " ".join([candidate.row.strategy, *as_flags(candidate.settings)])


def _confirming_command(winner: Winner) -> str:
    run, bar = winner.confirmation, winner.candidate.report.bar
    return command_for(
        run.cell,
        run.strategies,
        bar,
        prices=run.prices,
        provider=run.provider or ANY_PROVIDER,
        summarizer_provider=run.cell.summarizer if run.provider else None,
        seed_offset=run.seed_offset or None,
        max_spend=spend_cap(run.forecast_usd),
    )
