"""`cachebench explain`: one trial, call by call. The HTML report tells each strategy's story from the same tables."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from cachebench.analysis.breaks import reply_numbers
from cachebench.analysis.comparison import described, differences
from cachebench.analysis.explanation import CacheBreak, Explanation, LostFact, Part, explain_trial
from cachebench.analysis.measurement import Measurement
from cachebench.analysis.row import versioned_name
from cachebench.english import counted
from cachebench.errors import InputError
from cachebench.records.reading import Warn
from cachebench.records.schema import Call, Cell, Record
from cachebench.records.store import read_all
from cachebench.reports.layout import as_text
from cachebench.reports.table import Table
from cachebench.reports.wording import describe_settings, setting_text, title_of, titles_of
from cachebench.settings.base import normal_name
from cachebench.settings.experiment import strategy_name
from cachebench.settings.gate import ExplainOptions, TrialChoice

_DOLLARS = {"usd": ".6f", "extra_usd": ".6f"}
_CAUSES = {
    "edit": "edit: the prompt changed where it had already been sent.",
    "recorded": "recorded: the recorded agent changed its own prompt, as it does under every strategy.",
    "expiry": "expiry: the pause outlasted the cache.",
    "tool_choice": "tool_choice: pinning the recall tool voided the cache.",
    "provider": "provider: the prompt only grew, yet it was not read from cache.",
}
_LIVE_TURN = {
    "instructions": "the instructions",
    "request": "the user's request",
    "unread_result": "an unread tool result",
}
_MISLEADING = {
    "hidden_failure": "that an action had failed",
    "mended_failure": "that a failure was later mended",
    "replaced_text": "that quoted text was later replaced",
}
_PARTS: dict[Part, str] = {
    "cached": "cache reads",
    "new": "input sent for the first time",
    "edit": "input billed again after the strategy's edits",
    "recorded": "input billed again after the recorded agent's own changes",
    "expiry": "input billed again after the cache expired",
    "tool_choice": "input billed again because the strategy pinned its recall tool",
    "provider": "input billed again because the provider lost the cache",
    "output": "the agent's output, records included",
    "summaries": "summaries during the conversation",
    "failed": "requests that failed but were billed",
    "probes": "the probes",
}


@dataclass(frozen=True)
class ExplainResult:
    """One trial. Calls are numbered from 1, and `parts` add up to `run_usd`. `str` gives what the command prints."""

    evidence: str
    cell: str
    strategy: str
    seed: int
    status: str
    run_usd: float
    breaks: list[CacheBreak]
    lost_facts: list[LostFact]
    parts: dict[Part, float]
    opening: list[str] = field(repr=False)
    tables: list[Table] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Return everything that `--format json` prints."""
        trial = {name: getattr(self, name) for name in ("evidence", "cell", "strategy", "seed", "status", "run_usd")}
        return trial | {table.key: list(table.rows) for table in self.tables}

    def __str__(self) -> str:
        return as_text([*self.opening, *self.tables])


def explain(paths: Sequence[str], options: ExplainOptions, warn: Warn) -> ExplainResult:
    record = _find(paths, options, warn)
    explanation = explain_trial(record, record.prices.overridden_by(options))
    return ExplainResult(
        evidence=record.cell.evidence,
        cell=record.cell.id,
        strategy=record.strategy,
        seed=record.seed,
        status=record.status,
        run_usd=sum(explanation.parts.values()),
        breaks=explanation.breaks,
        lost_facts=explanation.lost,
        parts=explanation.parts,
        opening=[title_of(record.cell), *(one["text"] for one in record.cell.origin.findings), summary_of(explanation)],
        tables=[calls_table(explanation), *story_tables(explanation), parts_table(explanation)],
    )


def preference(attempt: Record | Measurement) -> tuple[bool, datetime]:
    """Order the attempts at one trial. The one explained is the latest that has a result."""
    return attempt.status not in ("failed", "stopped"), attempt.started


def summary_of(explanation: Explanation) -> str:
    record = explanation.record
    outcome = record.status if record.error is None else f"{record.status}: {record.error}"
    unit = "conversation" if record.cell.workload.get("kind") == "trace" else "seed"
    scores, passages = record.scores, ""
    if scores and scores.passages_total:
        passages = (
            f" Of {counted(scores.passages_total, 'passage')}, {scores.passages_total - scores.passages_kept} lost."
        )
    return (
        f"{record.strategy}, {unit} {record.seed} ({outcome}): {counted(len(record.calls), 'call')}, "
        f"{counted(len(explanation.breaks), 'cache break')}, {counted(len(explanation.lost), 'fact')} lost.{passages}"
    )


def needed_by(fact: LostFact) -> str:
    return f"call {fact.needed_at_call}" if fact.needed_at_call else f"the {fact.question} question"


def story_tables(explanation: Explanation) -> list[Table]:
    """Return the tables that the page shows too. The first sentence of each title is its heading there."""
    return [table(explanation) for table in (breaks_table, cuts_table, lost_facts_table, other_losses_table)]


def calls_table(explanation: Explanation) -> Table:
    causes = {one.call: f"break: {one.cause}" for one in explanation.breaks}

    def note(number: int, call: Call) -> str:
        lacked = (f"lacked {_LIVE_TURN[part]}" for part in call.live_turn_lost)
        return ", ".join(filter(None, (causes.get(number, call.unfinished), *lacked)))

    rows = [
        {
            "call": number,
            "turn": call.turn,
            "phase": call.phase,
            "role": call.role,
            "input": call.input,
            "cached_pct": 100 * call.cached / call.input if call.cached is not None and call.input else None,
            "output": call.output,
            "usd": cost,
            "note": note(number, call) if call.outcome == "ok" else call.outcome,
        }
        for number, (call, cost) in enumerate(zip(explanation.record.calls, explanation.costs, strict=True), 1)
    ]
    return Table("calls", "Calls.", rows, _DOLLARS)


def breaks_table(explanation: Explanation) -> Table:
    rows = [
        {
            "call": one.call,
            "cause": one.cause,
            "billed_again": one.billed_again,
            "extra_usd": one.extra_usd,
            "paid_back": _payback(one, f"turn {one.paid_back_at_turn}"),
            "paid_back_at_call": one.paid_back_at_call,
            "changed_at": _change(one),
        }
        for one in explanation.breaks
    ]
    shown = [
        {name: value for name, value in row.items() if name != "paid_back_at_call"}
        | {"paid_back": _payback(one, f"call {one.paid_back_at_call}")}
        for one, row in zip(explanation.breaks, rows, strict=True)
    ]
    title = (
        "Cache breaks. The extra cost is that over a cache read, with any summary or record that the edit needed. "
        "An edit is paid back once the cache reads that it saves add up to that."
    )
    seen = {one.cause for one in explanation.breaks}
    title += "".join(f" {meaning}" for cause, meaning in _CAUSES.items() if cause in seen)
    return Table("breaks", title, rows, _DOLLARS, shown)


def cuts_table(explanation: Explanation) -> Table:
    edits = [(number, call) for number, call in enumerate(explanation.record.calls, 1) if call.outcome == "ok"]
    rows = [
        {"call": number, "change": change, "text": excerpt}
        for number, call in edits
        if not call.recorded_change
        for change, excerpts in (("removed", call.removed), ("put in", call.added))
        for excerpt in excerpts
    ]
    return Table("cuts", "Cuts. Excerpts of what each one removed, and put in its place.", rows)


def lost_facts_table(explanation: Explanation) -> Table:
    rows = [
        {
            "fact": fact.id,
            "value": fact.value,
            "left_at_call": fact.left_at_call,
            "missed_by": needed_by(fact),
            "context": fact.context,
        }
        for fact in explanation.lost
    ]
    shown = [
        {
            "left_at": "never sent" if fact.left_at_call is None else f"call {fact.left_at_call}",
            "needed_by": needed_by(fact) if fact.needed_at_call else "the closing questions",
            "fact": f'{fact.value}, in "{fact.context}"' if fact.context else fact.value,
        }
        for fact in explanation.lost
    ]
    return Table("lost_facts", "Lost facts. Each is listed at the first call that lacked it.", rows, shown=shown)


def other_losses_table(explanation: Explanation) -> Table:
    calls, scores = list(enumerate(explanation.record.calls, 1)), explanation.record.scores
    losses = [(number, _LIVE_TURN[part], "") for number, call in calls for part in call.live_turn_lost]
    numbers = dict(enumerate(reply_numbers(explanation.record), 1))
    if scores:
        losses += [(numbers.get(one.call, one.call), "a passage", one.text) for one in scores.lost_passages]
        losses += [
            (numbers.get(one.call, one.call), _MISLEADING[one.kind], f"{one.tool} {one.target}".strip())
            for one in scores.misleading
        ]
    rows = [{"call": number, "lacked": what, "text": text} for number, what, text in sorted(losses)]
    return Table("other_losses", "Other losses. Each is listed at a call that needed it.", rows)


def parts_table(explanation: Explanation) -> Table:
    rows = [{"part": _PARTS[part], "usd": usd} for part, usd in explanation.parts.items()]
    shown = [{"part": name, "usd": usd} for name, usd in parts_with_totals(explanation) if usd]
    return Table("parts", "Where the money went.", rows, _DOLLARS, shown)


def parts_with_totals(explanation: Explanation) -> list[tuple[str, float]]:
    """The table ranks on the conversation alone, so that has a total of its own."""
    parts = explanation.parts
    outside: tuple[Part, ...] = ("failed", "probes")
    conversation = [(_PARTS[part], usd) for part, usd in parts.items() if part not in outside]
    return [
        *conversation,
        ("total: the conversation", sum(usd for _, usd in conversation)),
        *((_PARTS[part], parts[part]) for part in outside),
        ("total: the whole trial", sum(parts.values())),
    ]


def _payback(one: CacheBreak, when: str) -> str | None:
    if one.cause != "edit" or one.extra_usd is None:
        return None
    return "never" if one.paid_back_at_call is None else when


def _change(one: CacheBreak) -> str:
    if one.changed:
        return one.changed
    return "the pin on the recall tool" if one.cause == "tool_choice" else f"nothing, {one.pause_seconds:,.0f} s later"


def _find(paths: Sequence[str], which: TrialChoice, warn: Warn) -> Record:
    """Keep one record for each cell and seed, so that a large store is read in little memory."""
    name, names, place = strategy_name(which.strategy or ""), set[str](), ", ".join(paths)
    found: dict[str, dict[int, Record]] = {}
    seeds: dict[str, set[int]] = {}
    for record in read_all(paths, warn):
        if not isinstance(record, Record):
            continue
        names.add(record.strategy)
        if name in (record.strategy, versioned_name(record.strategy, record.strategy_source)):
            seeds.setdefault(record.cell.id, set()).add(record.seed)
            kept = found.setdefault(record.cell.id, {})
            kept[record.seed] = max(record, kept.get(record.seed, record), key=preference)
            for seed in kept.keys() - {which.seed, min(kept)}:
                del kept[seed]
    if not names:
        raise InputError(f"{place} has no such records with calls to explain; imported records hold only totals.")
    if not found:
        raise InputError(f"Give --strategy one of {', '.join(sorted(names))}.")
    cell = _choose_cell([next(iter(kept.values())).cell for kept in found.values()], which.cell, place)
    if which.seed is not None and which.seed not in seeds[cell]:
        listed = ", ".join(map(str, sorted(seeds[cell])))
        raise InputError(f"{name} has no seed {which.seed}: give --seed one of {listed}.")
    return found[cell][min(seeds[cell]) if which.seed is None else which.seed]


def _choose_cell(cells: Sequence[Cell], wanted: str | None, place: str) -> str:
    matching = [cell for cell in cells if _matches(cell, wanted or "")]
    if len(matching) == 1:
        return matching[0].id
    problem = "holds several cells" if matching else f"has no cell {wanted!r} with that strategy"
    raise InputError(f"{place} {problem}: give --cell one of {'; '.join(_selectors(matching or cells))}.")


def _selectors(cells: Sequence[Cell]) -> Iterable[str]:
    """Name each cell by a setting in which it alone has its value, or failing that by its id."""
    titles, differing = titles_of(cells), differences(cells)
    for cell in cells:
        pairs = [describe_settings({name: value}) for name, value in differing[cell.id].items()]
        unique = (pair for pair in pairs if " " not in pair and sum(_matches(one, pair) for one in cells) == 1)
        yield next(unique, None) or f"{cell.id} ({' '.join(titles[cell.id].split())})"


def _matches(cell: Cell, wanted: str) -> bool:
    """`wanted` is the start of an id, or settings such as `fill=0.9,agent=plain`."""
    if "=" not in wanted:
        return cell.id.startswith(wanted.strip())
    own = {normal_name(name): setting_text(value) for name, value in described(cell).items()}
    pairs = (pair.partition("=") for pair in wanted.split(","))
    return all(_same(own.get(normal_name(name).lstrip("_")), value.strip()) for name, _, value in pairs)


def _same(own: str | None, given: str) -> bool:
    try:
        return float(own or "") == float(given)
    except ValueError:
        return own is not None and own.lower() == given.lower()
