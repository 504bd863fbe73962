"""The columns of a table, declared once for every format."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from cachebench.analysis.measurement import percent
from cachebench.analysis.report import CellReport
from cachebench.analysis.row import Row
from cachebench.analysis.statistics import Interval
from cachebench.reports.table import UNKNOWN

type Figure = Callable[[CellReport, Row], float | None]

# Four decimals would make a short conversation's rows all read alike.
_TINY_USD = 0.005


@dataclass(frozen=True)
class Column:
    """One figure of a row. `key` names it in JSON and CSV. One without a `heading` appears only there."""

    key: str
    heading: str
    meaning: str
    value: Figure
    pattern: str = ",.0f"
    suffix: str = ""

    def show(self, report: CellReport, row: Row) -> str:
        value = self.value(report, row)
        if value is None:
            return UNKNOWN
        pattern = ".6f" if self.pattern == ".4f" and max(one.cost for one in report.rows) < _TINY_USD else self.pattern
        shown = f"{round(value, 1):g}" if pattern == "count" else f"{value:{pattern}}{self.suffix}"
        if self.key == "seed_usd" and row.cost_is_upper_bound:
            low = row.mean.seed_usd_low
            return f"<={shown}" if low is None else f"{low:{pattern}}-{shown}"
        return shown


def _mean(name: str, scale: float = 1) -> Figure:
    return lambda _, row: _scaled(getattr(row.mean, name), scale)


def _scaled(value: float | None, scale: float = 100) -> float | None:
    return None if value is None else value * scale


def _less(whole: float | None, part: float | None) -> float | None:
    return None if whole is None or part is None else whole - part


def _probe_hit(_: CellReport, row: Row) -> float | None:
    mean = row.mean
    return percent(_less(mean.cached_tokens, mean.seed_cached_tokens), _less(mean.input_tokens, mean.seed_input_tokens))


def _usd(key: str, heading: str, meaning: str) -> Column:
    return Column(key, heading, meaning, _mean(key), ".4f")


def _count(key: str, heading: str, meaning: str) -> Column:
    return Column(key, heading, meaning, _mean(key), "count")


def _percent(key: str, heading: str, meaning: str, value: Figure) -> Column:
    return Column(key, heading, meaning, value, ".1f" if "hit" in key else ".0f", "" if "%" in heading else "%")


def _interval(
    key: str, heading: str, of: Callable[[CellReport, Row], Interval | None], scale: float = 1, **style: str
) -> Iterator[Column]:
    """Yield a column for each end of an interval. `key` has a place for "low" or "high"."""

    def end(name: str) -> Figure:
        return lambda report, row: _scaled(getattr(of(report, row), name, None), scale)

    yield Column(key.format("low"), f"{heading} lo", "Lower end of its 95% interval.", end("low"), **style)
    yield Column(key.format("high"), f"{heading} hi", "Upper end of its 95% interval.", end("high"), **style)


def _change(key: str, heading: str, meaning: str, figure: str) -> Iterator[Column]:
    """Yield the columns of a change in cost, and of its interval."""

    def versus(name: str) -> Callable[[CellReport, Row], Any]:
        return lambda report, row: getattr(report.against_reference[row], f"{figure}_{name}")

    yield Column(f"{key}_pct", heading, meaning, lambda *where: _scaled(versus("change")(*where)), "+.1f", "%")
    yield from _interval(f"{key}_{{}}_pct", heading, versus("interval"), 100, pattern="+.1f", suffix="%")


COLUMNS = (
    Column("seeds", "seeds", "Seeds with a result.", lambda _, row: len(row.results)),
    Column("failed_seeds", "failed", "Seeds that failed, and are in no mean.", lambda _, row: len(row.failures)),
    Column(
        "crashed_seeds",
        "crashed",
        "Those of them on which the strategy itself raised.",
        lambda _, row: len(row.crashes),
    ),
    _usd("seed_usd", "seed$", "Dollars for one conversation, with its summaries and without the closing questions."),
    _usd("seed_usd_low", "", "Without cache figures: seed$ if every reusable prefix was served from cache."),
    _percent(
        "seed_spread_pct",
        "+-",
        "Range of seed$ between seeds, over its median.",
        lambda report, row: _scaled(row.spread(report.cost_figure)),
    ),
    *_change(
        "bill_vs_reference",
        "bill",
        "The total bill against no compaction, whether or not that fits the window.",
        "bill",
    ),
    *_change("vs_reference", "vs", "The same for a typical seed, however small or large.", "typical"),
    _usd("refetch_usd", "refetch$", "Estimated cost of fetching again what was lost. It is not in seed$."),
    _usd("seed_input_usd", "seed in$", "The agent's input in seed$."),
    _usd("probe_usd", "probe$", "The probes, or closing questions, with any summaries that they set off."),
    _usd("summarizer_usd", "summ$", "The summarizer, in conversation and probes."),
    _usd("run_usd", "run$", "The whole trial."),
    _percent(
        "seed_hit_pct",
        "seed hit%",
        "Share of the conversation's input that was read from cache.",
        _mean("seed_hit_pct"),
    ),
    _percent("probe_hit_pct", "probe hit%", "The same for the probes.", _probe_hit),
    _percent(
        "run_hit_pct",
        "hit%",
        "The same for the whole trial.",
        lambda _, row: percent(row.mean.cached_tokens, row.mean.input_tokens),
    ),
    _count("facts_kept", "facts", "Facts still in the prompt, with their meaning, when they were needed."),
    *_interval("facts_kept_{}", "facts", lambda report, row: report.facts_interval(row), pattern="count"),
    _count("facts_bare", "bare", "Facts whose value survived, with or without its meaning: the weaker figure."),
    _count("facts_total", "of", "Facts needed."),
    _count("facts_lost", "lost", "Facts that the agent was given and compaction removed."),
    _count("nofetch", "nofetch", "Facts in lookups that never ran."),
    _count("ignored", "ignored", "Facts in the prompt but not in the answer."),
    _percent(
        "passages_kept_pct",
        "passages",
        "Share of the text later quoted or edited that was still in the prompt.",
        _mean("passages_pct"),
    ),
    _count("passages_total", "of passages", "Passages needed."),
    _percent(
        "steps_kept_pct",
        "steps",
        "Of the calls that needed something from before their live turn, those whose prompt had all of it.",
        _mean("steps_pct"),
    ),
    _count("steps_total", "", "Those calls."),
    _count("steps_at_risk", "", "Those that a cut of this strategy put at risk."),
    _percent(
        "steps_at_risk_kept_pct", "at risk", "Steps kept, of those that it put at risk.", _mean("steps_at_risk_pct")
    ),
    _percent("edits_kept_pct", "edits", "Steps kept, by the exact text that edits replace.", _mean("edits_pct")),
    _percent("plan_kept_pct", "plan", "Calls that saw the open to-do list whole and current.", _mean("plan_pct")),
    _count("misleading", "misleads", "Things that a prompt misled about."),
    _percent(
        "acc1_pct",
        "acc1",
        "Accuracy, asking for one source at a time: a point for each fact answered and, if the user corrected a "
        "value, one for not giving the old value alone, over the points possible.",
        _mean("acc1", 100),
    ),
    _percent("acc2_pct", "acc2", "The share of the facts answered when all are asked for at once.", _mean("acc2", 100)),
    Column(
        "acc1_seed_range", "seed+-", "Range of acc1 between seeds, in points.", lambda _, row: _scaled(row.acc1_spread)
    ),
    Column("acc1_repeat_range", "rep+-", "Mean range of acc1 within a seed, in points.", _mean("acc1_range", 100)),
    Column("acc2_repeat_range", "rep2+-", "The same for acc2.", _mean("acc2_range", 100)),
    _percent("dq_pct", "dq", "Seeds with a prompt over the window.", lambda _, row: _scaled(row.dq_share)),
    Column(
        "mcnemar_p",
        "McNemar",
        "Exact p-value that it passes as often as the row in vs.",
        lambda report, row: report.against_reference[row].mcnemar_p,
        ".3f",
    ),
    Column("messages_left", "msgs", "Messages in the last prompt.", _mean("messages_left")),
    Column("messages_peak", "peak msgs", "Most messages in any prompt.", _mean("messages_peak")),
    Column("tokens_left", "tok", "Tokens in the last prompt.", _mean("tokens_left")),
    Column("tokens_peak", "peak tok", "Most tokens in any prompt.", _mean("tokens_peak")),
    _percent(
        "snapshot_pct",
        "snap%",
        "The conversation's last prompt, over the window.",
        lambda report, row: percent(row.mean.snapshot_tokens, report.cell.context_window),
    ),
    Column("calls", "calls", "The agent's answered calls.", _mean("calls")),
    Column("input_tokens", "in", "Their input tokens, cached or not.", _mean("input_tokens")),
    Column("cached_tokens", "cached", "Their cache reads.", _mean("cached_tokens")),
    Column("output_tokens", "out", "Their output tokens.", _mean("output_tokens")),
    Column("throttled", "throttled", "Throttled requests, in all attempts.", lambda _, row: row.throttled),
    Column(
        "reconnected",
        "reconnected",
        "Requests that failed on the way, in all attempts.",
        lambda _, row: row.reconnected,
    ),
    Column(
        "waited_seconds",
        "waited s",
        "Seconds waited before resending, in all attempts.",
        lambda _, row: row.waited_seconds,
        ".1f",
    ),
)

_MAIN = ("bill_vs_reference_pct", "seed_hit_pct", "facts_kept", "acc1_pct")


def shown_columns(report: CellReport, *, wide: bool) -> list[Column]:
    return [column for column in COLUMNS if column.heading and (wide or column.key in (report.cost_figure, *_MAIN))]
