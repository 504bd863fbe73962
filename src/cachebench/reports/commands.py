"""Write command lines that work as printed: each carries every setting that affects its verdict."""

import math
import shlex
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from cachebench.analysis.decision import Doubt, nearest_miss
from cachebench.analysis.eligibility import Bar
from cachebench.analysis.reasons import TUNABLE
from cachebench.analysis.report import CellReport
from cachebench.analysis.row import Row
from cachebench.analysis.stand_in import CHOSEN_FROM_RECORDINGS, stand_in_for
from cachebench.command_lines import as_flags, as_line, command_line
from cachebench.pricing.rates import FROM_FLAGS, Prices, Tier
from cachebench.records.schema import Cell, Origin
from cachebench.reports.document import Command
from cachebench.reports.wording import setting_text
from cachebench.settings.base import flag
from cachebench.settings.experiment import CellSettings
from cachebench.settings.strategies import built_in_specs
from cachebench.settings.verdict import DEFAULT_BAR

ANY_PROVIDER = "PROVIDER:MODEL"
_WORSE_RECORD_SHARE = 0.8

_LIVE_WORKLOADS = ("planted", "memory", "agentic")
_FINALISTS = 3
_USUAL_SEEDS = 3
_OPTIONS_SWEPT = 2


def command_for(
    cell: Cell,
    strategies: Iterable[str],
    bar: Bar,
    *,
    prices: Prices | None = None,
    provider: str | None = None,
    **extra: object,
) -> str:
    """Return the command that measures `cell`. With another `provider`, its simulator settings are left out."""
    settings = changed_settings(cell.settings)
    if cell.origin.command:
        # `trace` chooses these from the recordings unless they are given, even at the usual value.
        settings |= {name: cell.settings.get(name) for name in ("context_window", "budget", "max_output_tokens")}
    if provider is None:
        settings |= {"summarizer_provider": cell.summarizer, **cell.origin.flags}
    if prices:
        settings |= _price_flags(prices, always=False)
    settings["min_correctness"] = None if bar.correctness == DEFAULT_BAR else bar.correctness
    settings["min_passages_pct"] = bar.passages_pct
    start = cell.origin.command or ("live", provider or cell.origin.provider or f"{cell.provider}:{cell.model}")
    return as_line([*start, *as_flags({"strategies": ",".join(strategies), **settings, **extra})])


def next_step(report: CellReport) -> Command | None:
    """Return the step that would teach the most: confirm, settle a doubt, sweep, or look at one trial."""
    decision, winner = report.decision, report.decision.winner
    if decision.obstacle or not report.rows or not report.paired:
        return None
    # With the control alone in the running, paying for more of it would settle nothing.
    contested = any(not row.is_control for row in (*report.candidates, *decision.unfinished))
    if contested and _runs_live(report.cell):
        if winner and report.cell.evidence == "simulated" and not decision.unfinished:
            return Command(f"Next, confirm it on your own model, named in place of {ANY_PROVIDER}:", _confirm(report))
        if not decision.supported and (command := _measure_more(report)):
            return Command("Next, measure more conversations:", command)
    if winner is None and (command := _sweep(report)):
        return Command("Next, sweep its settings on the simulator:", command)
    subject = winner if winner and not winner.is_control else None
    if Doubt.SIMULATED_SUMMARIES in decision.doubts and report.cell.origin.command:
        label = f"Next, replay it with summaries by your own model, named in place of {ANY_PROVIDER}:"
        return Command(label, _with_real_summarizer(report))
    if subject and (command := _confirm_on_stand_in(report)):
        label = (
            f"Next, price a run on your own model, named in place of {ANY_PROVIDER}. It confirms this on a generated "
            "conversation, since recordings cannot be run live:"
        )
        return Command(label, command)
    row = subject or nearest_miss(report) or decision.alternative or report.rows[0]
    seed = most_telling_seed(report, row)
    command = explain_command(report, row, None if seed == min(row.results, default=None) else seed)
    return Command("Next, see one conversation call by call:", command) if command else None


def most_telling_seed(report: CellReport, row: Row) -> int | None:
    """Return the seed that best explains a row: one that it failed, and the one that moved its bill the most."""
    own, control = (one.each(report.cost_figure) if one else {} for one in (row, report.control))
    changes = {seed: own[seed] - control[seed] for seed in own.keys() & control.keys()}
    direction, passed = math.copysign(1, sum(changes.values())), report.passes(row)
    seeds = sorted(row.crashes) or sorted(row.results)
    return max(seeds, key=lambda seed: (not passed.get(seed), direction * changes.get(seed, 0)), default=None)


def explain_command(report: CellReport, row: Row, seed: int | None = None) -> str | None:
    if not report.sources or not report.paired or not row.attempts:
        return None
    which = {"strategy": row.strategy, "seed": seed, "cell": report.cell.id if report.shares_store else None}
    prices = _price_flags(report.prices, always=True) if report.repriced else {}
    return command_line("explain", report.sources, which | prices)


def measure_again(report: CellReport) -> str | None:
    """Return the command that measures the whole cell afresh. On a real model it has a cap."""
    if not report.paired or not _runs_again(report.cell):
        return None
    rows = _runnable(report.rows)
    cap = _cap_on_top(report, len(report.seeds) * _run_usd(rows)) if report.cell.evidence == "live" else None
    return _again(report, rows, **_seeds(report, len(report.seeds)), fresh=True, max_spend=cap)


def with_worse_summarizer(report: CellReport) -> Command | None:
    """Return the command that runs the leading rows again with summaries that keep less, if the winner needs them."""
    cell, winner = report.cell, report.decision.winner
    if winner is None or cell.provider != "sim" or not report.rests_on_simulated_summaries(winner):
        return None
    if "sim_record_share" in cell.origin.flags or not _runs_again(cell):
        return None
    rows = _runnable([*_finalists(report), report.decision.without_summaries])
    line = _again(report, rows, **_seeds(report, len(report.seeds)), sim_record_share=_WORSE_RECORD_SHARE)
    return Command("To see the verdict with a worse summarizer:", line)


def spend_cap(forecast_usd: float) -> float:
    """Return a cap for a suggested command: twice its forecast, in whole cents."""
    return max(math.ceil(200 * forecast_usd) / 100, 0.01)


def usd_for_seeds(report: CellReport, seeds: int) -> float:
    """Return what it would cost to bring the rows in doubt up to `seeds` each."""
    return sum(max(seeds - len(row.results), 0) * (row.mean.run_usd or 0) for row in _in_doubt(report))


def sweeps_for(row: Row) -> dict[str, Sequence[object]]:
    """Return the options most worth sweeping for a row that tuning could make eligible, with their values."""
    spec = built_in_specs().get(row.strategy)
    return dict(islice(spec.sweeps.items(), _OPTIONS_SWEPT)) if spec and row.whys <= TUNABLE else {}


def changed_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    fields = CellSettings.model_fields
    return {name: value for name, value in settings.items() if name in fields and value != fields[name].default}


def _confirm(report: CellReport) -> str:
    rows = _finalists(report)
    return _again(report, rows, prices=None, provider=ANY_PROVIDER, max_spend=spend_cap(_USUAL_SEEDS * _run_usd(rows)))


def _with_real_summarizer(report: CellReport) -> str:
    rows = _runnable([report.control, report.decision.winner, report.decision.without_summaries])
    cap = spend_cap(len(report.seeds) * _run_usd(rows))
    return _again(report, rows, summarizer_provider=ANY_PROVIDER, max_spend=cap)


def _confirm_on_stand_in(report: CellReport) -> str | None:
    """The recordings' costs say nothing of the stand-in's, so the command is a dry run, which names a cap."""
    if not (stand_in := stand_in_for(report.cell)):
        return None
    kept = {name: value for name, value in report.cell.settings.items() if name not in CHOSEN_FROM_RECORDINGS}
    cell = report.cell.model_copy(update={"settings": kept | stand_in, "origin": Origin()})
    return command_for(
        cell, (row.strategy for row in _finalists(report)), report.bar, provider=ANY_PROVIDER, dry_run=True
    )


def _measure_more(report: CellReport) -> str | None:
    decision = report.decision
    if decision.unfinished or Doubt.ONE_SEED in decision.doubts:
        seeds: int | None = max(len(report.seeds), _USUAL_SEEDS)
    else:
        seeds = decision.seeds_to_settle
    if not seeds or Doubt.COSTS_UNKNOWN in decision.doubts:
        return None
    rows = _in_doubt(report)
    cap = max(spend_cap(seeds * _run_usd(rows)), _cap_on_top(report, usd_for_seeds(report, seeds)))
    return _again(report, rows, max_spend=cap, **_seeds(report, seeds), results=report.results)


def _sweep(report: CellReport) -> str | None:
    """The sweep runs on the simulator, so that it costs nothing."""
    cell, row = report.cell, nearest_miss(report)
    if row is None or not (sweeps := sweeps_for(row)) or not _runs_again(cell):
        return None
    lowest_pct = 100 * report.bar.correctness
    loss = None if lowest_pct == 90 else 100 - lowest_pct
    provider = None if cell.provider == "sim" else f"sim:{cell.model}"
    _, _, *words = shlex.split(_again(report, [row], provider=provider, **dict.fromkeys(sweeps), max_loss_pct=loss))
    for name, values in sweeps.items():
        words += ["--sweep", f"{flag(name).removeprefix('--')}={','.join(map(setting_text, values))}"]
    return as_line(["tune", *words])


def _cap_on_top(report: CellReport, forecast_usd: float) -> float:
    """A cap counts all that the store has been billed already, on other rows too."""
    return round(math.ceil(100 * report.store_spent_usd) / 100 + spend_cap(forecast_usd), 2)


def _finalists(report: CellReport) -> list[Row]:
    return _runnable([report.control, *report.candidates[:_FINALISTS]])


def _in_doubt(report: CellReport) -> list[Row]:
    decision = report.decision
    return _runnable([report.control, decision.winner, decision.alternative, *decision.ties, *decision.unfinished])


def _runnable(rows: Iterable[Row | None]) -> list[Row]:
    return list(dict.fromkeys(row for row in rows if row and not row.superseded))


def _again(report: CellReport, rows: Iterable[Row], **extra: Any) -> str:
    """Return the command that runs some of the cell's rows again, at the same prices unless `extra` says otherwise."""
    extra.setdefault("prices", report.prices)
    return command_for(report.cell, (row.strategy for row in rows), report.bar, **extra)


def _run_usd(rows: Iterable[Row]) -> float:
    return sum(row.mean.run_usd or 0 for row in rows)


def _runs_live(cell: Cell) -> bool:
    return cell.workload.get("kind") in _LIVE_WORKLOADS


def _runs_again(cell: Cell) -> bool:
    return bool(cell.origin.command) or _runs_live(cell)


def _seeds(report: CellReport, count: int) -> dict[str, object]:
    offset = min(report.seeds, default=1) - 1
    return {"repeats": count, "seed_offset": offset or None} if report.seeds_are_alike else {}


def _price_flags(prices: Prices, *, always: bool) -> dict[str, object]:
    """Listed prices are looked up again, so they are spelled out only if asked for."""
    agent, flags = prices.agent, dict[str, object]()
    if always or agent.source == FROM_FLAGS:
        flags |= _tier_flags("price_", agent.base)
        if agent.long:
            flags |= {"long_context_threshold": agent.long_above, **_tier_flags("price_long_", agent.long)}
    if prices.summarizer and (always or prices.summarizer.source == FROM_FLAGS):
        flags |= _tier_flags("summarizer_price_", prices.summarizer.base)
    return flags


def _tier_flags(prefix: str, tier: Tier) -> dict[str, float | None]:
    rates = {"input": tier.input, "cached": tier.cached, "output": tier.output, "cache_write": tier.write}
    return {prefix + name: rate for name, rate in rates.items()}
