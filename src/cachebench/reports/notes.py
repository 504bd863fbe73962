"""Warnings about a cell as a whole: what was seen, and what to try."""

from collections.abc import Iterator

from cachebench.analysis.diagnostics import Diagnostic
from cachebench.analysis.ranking import Ranking
from cachebench.analysis.report import CellReport
from cachebench.english import dollars
from cachebench.reports.caveats import token_scale_advice

_FILL_TOLERANCE = 0.05
_CHARGE_TOLERANCE = 0.02
_ERRORS_SHOWN = 3


def notes_on(report: CellReport) -> list[str]:
    return [*_failures(report), *_fill(report), *_charges(report), *_resends(report), *_limits(report)]


def _resends(ranking: Ranking) -> Iterator[str]:
    rows = ranking.rows
    if throttled := sum(row.throttled for row in rows):
        yield f"{throttled} requests were throttled; waiting can let the cache expire, so try a lower --concurrency."
    if reconnected := sum(row.reconnected for row in rows):
        yield f"{reconnected} requests failed on the way, by a server error, a timeout or a lost connection."
    if throttled or reconnected:
        yield f"Trials waited {sum(row.waited_seconds for row in rows):,.1f} s in all before resending."


def _limits(report: CellReport) -> Iterator[str]:
    """Say what the figures of this cell cannot show."""
    cell = report.cell
    if any(row.diagnostics[Diagnostic.WRITES_ASSUMED] for row in report.rows):
        yield "Cache writes have a price but were not reported, so all uncached input is priced as written."
    if report.cost_figure != "seed_usd":
        yield "Some records do not say what the closing questions cost, so every cost here includes them."
    if report.control and not report.control.by_seed:
        yield "With no compaction the conversation overflowed unscored, so the bar is a share of a perfect score."
    if report.bar.passages_pct and not any(row.mean.passages_total for row in report.rows):
        yield "No passages were scored in these conversations, so --min-passages-pct has no effect."
    if cell.simulator and cell.settings.get("media_profile", "none") != "none":
        yield "The simulator bills no tokens for attachments."
    if cell.provider == "sim" and not (cell.summarizer or "sim:").startswith("sim:"):
        yield f"The summaries and records came from {cell.summarizer}, and were really paid for."
    if advice := token_scale_advice(report):
        yield advice
    if not report.means_compare(report.rows):
        yield "Rows cover different conversations, so compare their changes, which use the shared ones, and not costs."
    if report.mixed_prices:
        yield "Records were billed at different rates. The table uses the latest; the sum spent, their own."


def _failures(ranking: Ranking) -> Iterator[str]:
    by_error: dict[tuple[str, str], list[str]] = {}
    for row in ranking.rows:
        for seed, error in sorted(row.failures.items()):
            verb = "crashed" if seed in row.crashes else "failed"
            by_error.setdefault((verb, error), []).append(f"{row.strategy} {ranking.unit} {seed}")
    for (verb, error), trials in list(by_error.items())[:_ERRORS_SHOWN]:
        others = f" and {len(trials) - 1} more" if len(trials) > 1 else ""
        yield f"{trials[0]}{others} {verb}: {error.rstrip('.')}."
    if len(by_error) > _ERRORS_SHOWN:
        yield f"{len(by_error) - _ERRORS_SHOWN} further errors are in the records."


def _charges(ranking: Ranking) -> Iterator[str]:
    attempts = (one for row in ranking.rows for one in row.attempts if one.charged)
    pairs = [(one.spent_usd, one.metrics.run_usd or 0) for one in attempts if one.metrics]
    charged, priced = sum(pair[0] for pair in pairs), sum(pair[1] for pair in pairs)
    if abs(charged - priced) > _CHARGE_TOLERANCE * priced:
        yield (
            f"The provider charged {dollars(charged)} for calls that these rates price at {dollars(priced)}. "
            "The table uses the rates, and the sum spent the charges: look for a fee, or another upstream's prices."
        )


def _fill(ranking: Ranking) -> Iterator[str]:
    cell, control = ranking.cell, ranking.control
    target, reached = cell.workload.get("target_tokens"), control.mean.snapshot_tokens if control else None
    if control is None or not reached or not isinstance(target, int) or target <= 0:
        return
    tools, asked = cell.workload.get("tool_tokens"), cell.settings.get("tool_share")
    if abs(reached / target - 1) > _FILL_TOLERANCE:
        yield (
            f"Uncompacted, the conversation reached {reached:,.0f} tokens, {reached / target - 1:+.0%} from the "
            f"{target:,} that the fill asks for: adjust --assumed-reply-tokens or --tokenizer."
        )
    elif (
        isinstance(tools, int)
        and isinstance(asked, float)
        and asked
        and abs(tools / reached / asked - 1) > _FILL_TOLERANCE
    ):
        yield f"Tool results made up {tools / reached:.0%} of the conversation, not the {asked:.0%} asked for."
    if (cell.fill or 0) > 1 and (control.dq_share or 0) < 1:
        yield "The fill is above 1, yet some conversations fitted uncompacted: this cell barely tests an overflow."
