"""The columns of a table, declared once for every format."""

from collections.abc import Callable
from dataclasses import dataclass

from cachebench.analysis.measurement import percent
from cachebench.analysis.report import CellReport, RankedRow

UNKNOWN = "-"

type Value = float | None


@dataclass(frozen=True)
class Column:
    """`key` names it in JSON and CSV. One without a `heading` appears only there."""

    key: str
    heading: str
    meaning: str
    value: Callable[[RankedRow], Value]
    pattern: str = ",.0f"
    suffix: str = ""
    narrow: bool = False

    def show(self, line: RankedRow, *, tiny_costs: bool = False) -> str:
        value = self.value(line)
        if value is None:
            return UNKNOWN
        pattern = ".6f" if self.pattern == ".4f" and tiny_costs else self.pattern
        shown = f"{round(value, 1):g}" if pattern == "count" else f"{value:{pattern}}{self.suffix}"
        low = line.row.mean.seed_usd_low
        if self.key == "seed_usd" and line.row.diagnostics["NOCACHE"]:
            return f"<={shown}" if low is None else f"{low:{pattern}}-{shown}"
        return shown


def _mean(name: str, scale: float = 1) -> Callable[[RankedRow], Value]:
    return lambda line: _scaled(getattr(line.row.mean, name), scale)


def _scaled(value: Value, scale: float = 100) -> Value:
    return None if value is None else value * scale


def _less(whole: Value, part: Value) -> Value:
    return None if whole is None or part is None else whole - part


def _probe_hit(line: RankedRow) -> Value:
    mean = line.row.mean
    return percent(_less(mean.cached_tokens, mean.seed_cached_tokens), _less(mean.input_tokens, mean.seed_input_tokens))


def _usd(key: str, heading: str, meaning: str, *, narrow: bool = False) -> Column:
    return Column(key, heading, meaning, _mean(key), ".4f", narrow=narrow)


def _percent(
    key: str, heading: str, meaning: str, value: Callable[[RankedRow], Value], *, narrow: bool = False
) -> Column:
    return Column(key, heading, meaning, value, ".1f" if "hit" in key else ".0f", "" if "%" in heading else "%", narrow)


def _change(key: str, heading: str, meaning: str, value: Callable[[RankedRow], Value]) -> Column:
    return Column(key, heading, meaning, lambda line: _scaled(value(line)), "+.1f", "%")


COLUMNS = (
    Column("seeds", "seeds", "Seeds with a result.", lambda line: len(line.row.results)),
    Column(
        "failed_seeds",
        "failed",
        "Seeds that failed, and are in no mean.",
        lambda line: len(line.row.failures),
    ),
    _usd("seed_usd", "seed$", "One conversation, with its summaries and without the probes.", narrow=True),
    _usd("seed_usd_low", "", "Without cache figures: seed$ if every reusable prefix was served from cache."),
    _percent(
        "seed_spread_pct",
        "+-",
        "Range of seed$ between seeds, over its median.",
        lambda line: _scaled(line.cost_spread),
        narrow=True,
    ),
    _change(
        "vs_reference_pct",
        "vs",
        "Cost against the control, or the winner if the control does not fit.",
        lambda line: line.cost_change,
    ),
    _change(
        "vs_reference_low_pct",
        "vs lo",
        "Lower end of its 95% interval.",
        lambda line: line.cost_interval.low if line.cost_interval else None,
    ),
    _change(
        "vs_reference_high_pct",
        "vs hi",
        "Upper end of its 95% interval.",
        lambda line: line.cost_interval.high if line.cost_interval else None,
    ),
    _usd("seed_input_usd", "seed in$", "The agent's input in seed$."),
    _usd("probe_usd", "probe$", "The probes, with any summaries that they set off."),
    _usd("summarizer_usd", "summ$", "The summarizer, in conversation and probes."),
    _usd("run_usd", "run$", "The whole trial."),
    _percent(
        "seed_hit_pct",
        "seed hit%",
        "Share of the conversation's input that was read from cache.",
        _mean("seed_hit_pct"),
        narrow=True,
    ),
    _percent("probe_hit_pct", "probe hit%", "The same for the probes.", _probe_hit),
    _percent(
        "run_hit_pct",
        "hit%",
        "The same for the whole trial.",
        lambda line: percent(line.row.mean.cached_tokens, line.row.mean.input_tokens),
    ),
    Column(
        "facts_kept",
        "facts",
        "Facts in the prompt that asked for them.",
        _mean("facts_kept"),
        "count",
        narrow=True,
    ),
    Column(
        "facts_kept_low",
        "facts lo",
        "Lower end of its 95% interval.",
        lambda line: line.facts_interval.low if line.facts_interval else None,
        "count",
    ),
    Column(
        "facts_kept_high",
        "facts hi",
        "Upper end of its 95% interval.",
        lambda line: line.facts_interval.high if line.facts_interval else None,
        "count",
    ),
    Column("facts_total", "of", "Facts planted.", _mean("facts_total"), "count"),
    Column(
        "facts_lost",
        "lost",
        "Facts that the agent was given and compaction removed.",
        _mean("facts_lost"),
        "count",
        narrow=True,
    ),
    Column("nofetch", "nofetch", "Facts in lookups that never ran.", _mean("nofetch"), "count"),
    Column("ignored", "ignored", "Facts in the prompt but not in the answer.", _mean("ignored"), "count"),
    _percent("acc1_pct", "acc1", "Score when each source is asked for on its own.", _mean("acc1", 100), narrow=True),
    _percent("acc2_pct", "acc2", "Score when everything is asked for at once.", _mean("acc2", 100), narrow=True),
    Column(
        "acc1_seed_range",
        "seed+-",
        "Range of acc1 between seeds, in points.",
        lambda line: _scaled(line.row.acc1_spread),
    ),
    Column("acc1_repeat_range", "rep+-", "Mean range of acc1 within a seed, in points.", _mean("acc1_range", 100)),
    Column("acc2_repeat_range", "rep2+-", "The same for acc2.", _mean("acc2_range", 100)),
    _percent(
        "dq_pct",
        "dq",
        "Seeds with a prompt over the window.",
        lambda line: _scaled(line.row.dq_share),
        narrow=True,
    ),
    Column(
        "mcnemar_p",
        "McNemar",
        "Exact p-value that it passes as often as the row in vs.",
        lambda line: line.mcnemar_p,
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
        lambda line: percent(line.row.mean.snapshot_tokens, line.cell.context_window),
    ),
    Column("calls", "calls", "The agent's answered calls.", _mean("calls")),
    Column("input_tokens", "in", "Their input tokens, cached or not.", _mean("input_tokens")),
    Column("cached_tokens", "cached", "Their cache reads.", _mean("cached_tokens")),
    Column("output_tokens", "out", "Their output tokens.", _mean("output_tokens")),
    Column("throttled", "throttled", "Throttled requests, in all attempts.", lambda line: line.row.throttled),
    Column(
        "reconnected",
        "reconnected",
        "Requests that failed on the way, in all attempts.",
        lambda line: line.row.reconnected,
    ),
    Column(
        "waited_seconds",
        "waited s",
        "Seconds waited before resending, in all attempts.",
        lambda line: line.row.waited_seconds,
        ".1f",
    ),
)


def shown_columns(report: CellReport, *, wide: bool) -> list[Column]:
    if wide:
        return [column for column in COLUMNS if column.heading]
    cost = report.ranking.cost_figure
    chosen = [column for column in COLUMNS if (column.narrow and column.key != "seed_usd") or column.key == cost]
    # Conversations differ in size and are asked nothing, so their spread and acc2 say nothing.
    if not report.ranking.seeds_are_alike:
        chosen = [column for column in chosen if column.key not in ("seed_spread_pct", "acc2_pct")]
    return sorted(chosen, key=lambda column: column.key != cost)
