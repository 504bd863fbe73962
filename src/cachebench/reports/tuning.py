"""Word what `tune` found: the table, each choice, its Python, and the command that confirms it."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

from cachebench.analysis.decision import nearest_miss
from cachebench.analysis.reasons import TUNABLE
from cachebench.analysis.tuning import Candidate, Choice, Tuning, Winner
from cachebench.english import counted
from cachebench.reports.caveats import caveats_of, cell_caveats
from cachebench.reports.commands import ANY_PROVIDER, as_flags, command_for, spend_cap, sweeps_for
from cachebench.reports.data import as_csv, tables_as_data
from cachebench.reports.escaping import as_markdown_code, for_markdown, for_terminal
from cachebench.reports.flags import flags_of
from cachebench.reports.layout import command, paragraph, table_as_text
from cachebench.reports.markdown import table_as_markdown
from cachebench.reports.reasons import labels_of, reasons_of
from cachebench.reports.table import Table
from cachebench.reports.text import how_to_ship
from cachebench.reports.verdict import nearest_miss_of
from cachebench.reports.wording import listed, usd
from cachebench.settings.verdict import DEFAULT_BAR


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


class Section(NamedTuple):
    """`code` is a command, unless it `is_python`."""

    text: str
    code: str = ""
    is_python: bool = False


def advice_of(tuning: Tuning) -> list[Advice]:
    return [_advice(choice, tuning.max_loss_pct) for choice in tuning.choices]


def tuning_data(tuning: Tuning) -> dict[str, Any]:
    """Return everything that `--format json` prints."""
    choices = [asdict(advice) for advice in advice_of(tuning)]
    data = {"evidence": tuning.report.cells[0].cell.evidence, "spent_usd": tuning.spent_usd, "choices": choices}
    return data | tables_as_data([candidates_table(tuning)])


def tuning_csv(tuning: Tuning) -> str:
    rows = candidates_table(tuning).rows
    return as_csv({**row, "reasons": "; ".join(row["reasons"]), "flags": " ".join(row["flags"])} for row in rows)


def render_tuning(tuning: Tuning, *, markdown: bool = False, code_file: str | None = None) -> str:
    """With a `code_file`, the terminal names it in place of the code, which is long."""
    table = candidates_table(tuning)
    if markdown:
        blocks = [table_as_markdown(table)]
        for text, code, _ in sections_of(tuning):
            blocks += [for_markdown(text), "\n".join(map(as_markdown_code, code.splitlines()))]
    else:
        one_winner = sum(bool(choice.winner) for choice in tuning.choices) == 1
        blocks = [table_as_text(_captioned(table))]
        blocks += (_for_terminal(section, code_file if one_winner else None) for section in sections_of(tuning))
    return "\n\n".join(filter(None, blocks)) + "\n"


def candidates_table(tuning: Tuning) -> Table:
    """Programs get every candidate, by cost. People get the winner first, and each distinct setting once."""
    title = (
        f"{tuning.report.cells[0].cell.evidence.upper()}  To qualify, a setting must fit and lose at most "
        f"{tuning.max_loss_pct:g}% of the facts. seed$ is the cost of one conversation, as a mean of "
        f"{len(tuning.report.cells[0].seeds)}. The control, none, never compacts."
    )
    shown: dict[str, dict[str, Any]] = {}
    for candidate in sorted(tuning.candidates, key=lambda one: _status(tuning, one)):
        figures = {name: _figures(candidate)[name] for name in ("strategy", "seed_usd", "lost_pct")}
        words = {"status": _status(tuning, candidate)[1], "settings": " ".join(as_flags(candidate.settings))}
        shown.setdefault(_name(candidate), figures | words)
    return Table("candidates", title, list(map(_figures, tuning.candidates)), shown=list(shown.values()))


def sections_of(tuning: Tuning) -> list[Section]:
    sections = []
    for advice, choice in zip(advice_of(tuning), tuning.choices, strict=True):
        sections.append(Section(advice.text))
        if choice.winner and advice.command:
            where = "further seeds" if choice.winner.confirmation.provider else "a real model"
            price = usd(choice.winner.confirmation.forecast_usd)
            sections.append(
                Section("To wire it in, with one agent for each session:", choice.winner.python, is_python=True)
            )
            sections.append(Section(f"To confirm it on {where}, for about {price} at these rates:", advice.command))
    return sections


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
    return (1, "eligible") if candidate.row.eligible else (3, f"not eligible: {labels_of(candidate.row)}")


def _captioned(table: Table) -> Table:
    """A terminal has room for one column of words, so there the status heads its rows."""
    rows = [{name: value for name, value in row.items() if name != "status"} for row in table.visible]
    return replace(table, shown=rows, captions=[row["status"] for row in table.visible])


def _for_terminal(section: Section, code_file: str | None) -> str:
    text, code, is_python = section
    if not is_python:
        return command(text, code) if code else paragraph(text)
    return how_to_ship(code_file) if code_file else "\n".join([text, "", *map(for_terminal, code.splitlines())])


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
    window = report.cell.context_window
    scope = f"That holds for a window of {window:,} tokens, which the code assumes; --context-window sets it."
    caveats = [*caveats_of(report, row), *cell_caveats(report)]
    opening = f"Use {_name(chosen)}: it {_performance(chosen)}."
    return Advice(
        text=" ".join([*given, opening, _check(winner), *rejected, scope, *caveats]),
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
    found, *what_to_sweep = nearest_miss_of(best.report)
    swept_already = sweeps_for(best.row).keys() <= best.point.keys()
    return [found, *where, *([] if swept_already else what_to_sweep)]


def _check(winner: Winner) -> str:
    unit = f"further {winner.candidate.report.unit}"
    if winner.checked is None:
        return f"It is unchecked, since there was no {unit} to check it on."
    seeds = counted(len(winner.checked.report.seeds), unit)
    other_sizes = "" if winner.candidate.report.seeds_are_alike else " Their sizes differ, so compare only the losses."
    return f"On {seeds} that did not choose it, it {_performance(winner.checked)}.{other_sizes}"


def _name(candidate: Candidate) -> str:
    return " ".join([candidate.row.strategy, *as_flags(candidate.settings)])


def _performance(candidate: Candidate) -> str:
    loss = "had no facts to lose" if candidate.loss_pct is None else f"loses {candidate.loss_pct:.1f}% of the facts"
    if (passages := candidate.row.mean.passages_pct) is not None:
        loss += f" and {100 - passages:.0f}% of the passages"
    return f"costs {usd(candidate.row.cost)} a conversation and {loss}"


def _confirming_command(winner: Winner) -> str:
    run, bar = winner.confirmation, winner.candidate.report.bar
    return command_for(
        run.cell,
        run.strategies,
        prices=run.prices,
        provider=run.provider or ANY_PROVIDER,
        summarizer_provider=run.cell.summarizer if run.provider else None,
        seed_offset=run.seed_offset or None,
        min_correctness=None if bar.correctness == DEFAULT_BAR else bar.correctness,
        min_passages_pct=bar.passages_pct,
        max_spend=spend_cap(run.forecast_usd),
    )
