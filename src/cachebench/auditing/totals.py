"""Add conversations up, one at a time, so that no more than a few are ever held."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from cachebench.auditing.calls import CAUSES, AuditedCall, Cause, audit_calls, reports_reads
from cachebench.auditing.conversation import AuditedConversation, CacheMiss, conversation_of, lost_by_cause, misses_of
from cachebench.auditing.models import Models
from cachebench.auditing.what_ifs import Change, Effect, effects
from cachebench.pricing.rates import Rates
from cachebench.secrets import mask
from cachebench.traces.model import Trace

type Part = Literal["reads", "writes", "fresh", "output"]
PARTS: tuple[Part, ...] = ("reads", "writes", "fresh", "output")

_WORST_KEPT = 5
_FILES_KEPT = 8
_COMPACTION_SIZES_SHOWN = 3
_SHORTEST_TOOL_CALL = 20
_DAY = 86_400
_DAYS_IN_MONTH = 30
# A shorter span says too little about a month: it may be all weekend, or one busy afternoon.
_FEWEST_DAYS = 7


class Timeline(NamedTuple):
    """A conversation with its calls. `lost_usd` and `usd` are predicted if the log has no cache reads."""

    conversation: AuditedConversation
    calls: Sequence[AuditedCall]
    lost_usd: float
    usd: float


@dataclass
class Bill:
    """The sum of conversations whose cache reads are all recorded, or all predicted."""

    conversations: int = 0
    subagents: int = 0
    undated: int = 0
    first: float | None = None
    last: float | None = None
    spent_usd: dict[Part, float] = field(default_factory=lambda: dict.fromkeys(PARTS, 0.0))
    lost_usd: dict[Cause, float] = field(default_factory=lambda: dict.fromkeys(CAUSES, 0.0))
    effects: dict[Change, Effect] = field(default_factory=dict)
    worst: list[Timeline] = field(default_factory=list)
    best_files: dict[Change, dict[str, float]] = field(default_factory=lambda: defaultdict(dict))
    """For each change, the few files in which it saves most."""

    @property
    def usd(self) -> float:
        return sum(self.spent_usd.values())

    @property
    def days(self) -> float | None:
        return None if self.first is None or self.last is None else (self.last - self.first) / _DAY

    def add(self, conversation: AuditedConversation, calls: Sequence[AuditedCall], file: str) -> None:
        self.conversations += 1
        self.subagents += conversation.subagent
        if times := [call.time for call in calls if call.time is not None]:
            times += [time for time in (self.first, self.last) if time is not None]
            self.first, self.last = min(times), max(times)
        else:
            self.undated += 1
        spent, lost = _spent(calls), lost_by_cause(calls)
        for part in PARTS:
            self.spent_usd[part] += spent[part]
        for cause in CAUSES:
            self.lost_usd[cause] += lost[cause]
        for change, effect in effects(calls, subagent=conversation.subagent):
            self.effects[change] = effect.plus(self.effects[change]) if change in self.effects else effect
            files = self.best_files[change]
            files[file] = files.get(file, 0.0) + effect.saving_usd
            if len(files) > _FILES_KEPT:
                del files[min(files, key=files.__getitem__)]
        timeline = Timeline(conversation, calls, sum(lost.values()), sum(spent.values()))
        self.worst = heapq.nlargest(_WORST_KEPT, [*self.worst, timeline], key=lambda one: (one.lost_usd, one.usd))

    def per_month(self, conversations_per_month: int | None) -> float | None:
        """Return what turns this bill's dollars into a month's, if a volume is given or the dates allow."""
        if conversations_per_month and self.conversations:
            return conversations_per_month / (self.conversations - self.subagents or self.conversations)
        days = self.days
        return _DAYS_IN_MONTH / days if days is not None and days >= _FEWEST_DAYS and not self.undated else None

    def what_ifs(self) -> list[tuple[Change, Effect]]:
        """Return the changes by saving: the best way to keep warm, a few sizes to compact at, and all the others."""
        ranked = sorted(self.effects.items(), key=lambda item: -item[1].saving_usd)
        warm = [change for change, effect in ranked if change.kind == "keep_warm" and effect.events]
        sizes = [change for change, effect in ranked if change.kind == "compact" and effect.events]
        # Beside the best size stand the next larger ones, which forget less.
        sizes = sorted(sizes, key=lambda change: (change < sizes[0], abs(change.amount - sizes[0].amount)))
        shown = {*warm[:1], *sizes[:_COMPACTION_SIZES_SHOWN]}
        return [(change, effect) for change, effect in ranked if change in shown or not change.amount]


@dataclass
class Totals:
    conversations: list[AuditedConversation] = field(default_factory=list)
    misses: list[CacheMiss] = field(default_factory=list)
    recorded: Bill = field(default_factory=Bill)
    predicted: Bill = field(default_factory=Bill)
    """Of the conversations that have no recorded cache reads."""
    rates: dict[str, Rates] = field(default_factory=dict)
    """Each price list that was used, by its source."""
    assumed_lifetime: int = 0
    """Conversations on a model with two cache lifetimes, whose log does not show which."""
    without_output: int = 0
    """Conversations whose output tokens are missing, or too few to be all."""
    without_usage: int = 0
    without_price: Counter[str] = field(default_factory=Counter)
    without_rules: Counter[str] = field(default_factory=Counter)
    files_with_text: Counter[str] = field(default_factory=Counter)
    """The input tokens of each file that can be replayed."""
    remarks: Counter[str] = field(default_factory=Counter)

    @property
    def bill(self) -> Bill:
        """The bill to explain. Predicted figures are never added to recorded ones."""
        return self.predicted if self.predicted.conversations and not self.recorded.conversations else self.recorded


def add_up(traces: Iterable[Trace], models: Models) -> Totals:
    totals = Totals()
    for trace in traces:
        calls = audit_calls(trace, models)
        conversation = conversation_of(trace, calls)
        totals.conversations.append(conversation)
        totals.remarks.update(trace.remarks)
        if trace.has_text:
            totals.files_with_text[trace.file] += conversation.input_tokens or conversation.calls
        if conversation.unpriced_calls or conversation.predicted_usd is None:
            _count_unknowns(totals, trace, models)
        if not calls:
            continue
        totals.rates |= {call.rates.source: call.rates for call in (calls[0], calls[-1])}
        if calls[0].rules.sells_one_hour and all(call.written_1h is None for call in trace.calls):
            totals.assumed_lifetime += 1
        # Claude Code often logs a reply's usage before the reply is written. No tool call is this short.
        fewest = _SHORTEST_TOOL_CALL * len(calls) if trace.format == "claude-code" else 1
        totals.without_output += (conversation.output_tokens or 0) < fewest
        if reports_reads(trace):
            totals.recorded.add(conversation, calls, trace.file)
            totals.misses += misses_of(trace, conversation, calls)
        else:
            totals.predicted.add(conversation, calls, trace.file)
    totals.misses.sort(key=lambda miss: -miss.lost_usd)
    return totals


def _count_unknowns(totals: Totals, trace: Trace, models: Models) -> None:
    without_price, without_rules = Counter[str](), Counter[str]()
    for call in trace.calls:
        model = call.model or ""
        if call.input is None:
            totals.without_usage += 1
        elif call.input and models.rates(model, call.time) is None:
            without_price[model] += 1
        elif call.input and models.rules(model, None) is None:
            without_rules[model] += 1
    for total, counted in ((totals.without_price, without_price), (totals.without_rules, without_rules)):
        for model, calls in counted.items():
            total[mask(model)] += calls


def _spent(calls: Iterable[AuditedCall]) -> dict[Part, float]:
    reads = writes = fresh = output = 0.0
    for call in calls:
        read = call.cached * call.tier.cached / 1e6
        plain = (call.input - call.cached - call.written) * call.tier.input / 1e6
        reads += read
        fresh += plain
        writes += call.input_usd - read - plain if call.written else 0.0
        output += call.usd - call.input_usd
    return {"reads": reads, "writes": writes, "fresh": fresh, "output": output}
