"""Print what `tune` found: the table, the choice, its Python, and the command that confirms it."""

from dataclasses import asdict, dataclass, replace

from cachebench.analysis.commands import as_flags, command_for
from cachebench.analysis.verdict import spend_cap, usd
from cachebench.english import counted
from cachebench.records.schema import Origin
from cachebench.reports.appendix import Appendix
from cachebench.reports.escaping import as_markdown_code, for_markdown, for_terminal
from cachebench.reports.text import paragraph
from cachebench.run.forecast import forecast
from cachebench.run.plan import plan_cell
from cachebench.run.shipping import code_to_ship
from cachebench.run.tuning import Candidate, Choice, Tuning
from cachebench.settings.experiment import Experiment
from cachebench.settings.output import Output
from cachebench_cli.console import emit
from cachebench_cli.output import draw, print_tables

_CONFIRMING_SEEDS = 3
# The planted conversation needs room for its 53 facts, which a short recording's window may not have.
_SMALLEST_PLANTED_WINDOW = 16_000
_OVERFLOWING_FILL = 1.33


@dataclass(frozen=True)
class Advice:
    text: str
    strategy: str | None = None
    settings: dict[str, str] | None = None
    checked: bool = False
    python: str | None = None
    command: str | None = None
    forecast_usd: float | None = None


def print_tuning(
    tuning: Tuning, experiment: Experiment, output: Output, *, max_loss_pct: float, spent_usd: float
) -> None:
    evidence = tuning.report.cells[0].cell.evidence
    advice = [_advice(choice, experiment, max_loss_pct) for choice in tuning.choices] if not tuning.problem else []
    title = f"{evidence.upper()}  To qualify, a setting must fit and lose at most {max_loss_pct:g}% of the facts."
    table = Appendix("candidates", title, [_row(one, max_loss_pct) for one in tuning.candidates])
    data = {"evidence": evidence, "spent_usd": spent_usd, "choices": [asdict(one) for one in advice]}
    print_tables([table], output.format, data=data)
    sections = [section for one in advice for section in _sections(one)]
    for text, code in sections if output.format in ("table", "markdown") else ():
        words, quoted = (for_markdown, as_markdown_code) if output.format == "markdown" else (paragraph, for_terminal)
        emit("\n".join(["", words(text), *([""] if code else []), *map(quoted, code.splitlines())]) + "\n")
    draw(tuning.report, output, [table], sections)


def _row(candidate: Candidate, max_loss_pct: float) -> dict[str, object]:
    row = candidate.line.row
    return {
        "strategy": row.strategy,
        "seed_usd": candidate.line.cost if row.by_seed else None,
        "lost_pct": candidate.loss_pct,
        "fits": not row.disqualified if row.results else None,
        "qualifies": candidate.qualifies(max_loss_pct),
        "settings": " ".join(as_flags(candidate.point)),
    }


def _sections(advice: Advice) -> list[tuple[str, str]]:
    if advice.python is None or advice.command is None:
        return [(advice.text, "")]
    confirm = f"To confirm it on a real model, for about {usd(advice.forecast_usd or 0)} at these rates:"
    return [
        (advice.text, ""),
        ("To wire it in, with one agent for each session:", advice.python),
        (confirm, advice.command),
    ]


def _advice(choice: Choice, experiment: Experiment, max_loss_pct: float) -> Advice:
    chosen, checked = choice.chosen, choice.checked
    given = f"With {' '.join(as_flags(choice.circumstances))}: " * bool(choice.circumstances)
    failed = "".join(f" {one.name} was cheaper, but failed the check." for one in choice.rejected)
    if chosen is None:
        return Advice(f"{given}No setting fits and loses at most {max_loss_pct:g}% of the facts.{failed}")
    unit = f"further {chosen.report.ranking.unit}"
    check = (
        f"On {counted(len(checked.plan.seeds), unit)} that did not choose it, it {_performance(checked)}."
        if checked
        else f"It is unchecked, since there was no {unit} to check it on."
    )
    name = chosen.line.row.strategy
    command, price = _confirmation(chosen, experiment)
    window = chosen.plan.setup.settings.context_window
    scope = f"That holds for a window of {window:,} tokens, which the code assumes; --context-window sets it."
    text = f"{given}Use {chosen.name}: it {_performance(chosen)}. {check}{failed} {scope}"
    return Advice(text, name, dict(chosen.point), checked is not None, code_to_ship(chosen.plan, name), command, price)


def _performance(candidate: Candidate) -> str:
    loss = "had no facts to lose" if candidate.loss_pct is None else f"loses {candidate.loss_pct:.1f}% of the facts"
    return f"costs {usd(candidate.line.cost)} a conversation and {loss}"


def _confirmation(chosen: Candidate, experiment: Experiment) -> tuple[str, float]:
    """Recordings cannot be sent to a real model, so their setting is confirmed on the planted conversation."""
    setup = chosen.plan.setup
    values = experiment.model_dump() | setup.settings.model_dump() | {"strategies": [chosen.line.row.strategy]}
    if not setup.source.seeds_are_alike:
        window = max(setup.settings.context_window, _SMALLEST_PLANTED_WINDOW)
        usual = {name: Experiment.model_fields[name].default for name in ("max_output_tokens", "record_target_tokens")}
        values |= (
            {"context_window": window, "fill": _OVERFLOWING_FILL, **usual}
            | dict(chosen.point)
            | {"context_window": window}
        )
    confirming = Experiment.parse(values | {"repeats": _CONFIRMING_SEEDS, "seed_offset": 0})
    plan = plan_cell(confirming, "forecast", offline=True, origin=Origin())
    price = forecast(replace(plan, setup=replace(plan.setup, prices=setup.prices)), confirming).usd
    provider = "PROVIDER:MODEL" if setup.agent.simulator else setup.agent.name
    cap = spend_cap(price)
    return command_for(plan.setup.cell, plan.strategies, prices=setup.prices, provider=provider, max_spend=cap), price
