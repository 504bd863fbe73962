"""Sort conversations into the recorded bill and the predicted one, and count what neither can hold."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from cachebench.auditing.bill import AuditedBill
from cachebench.auditing.calls import audit_calls, reports_reads
from cachebench.auditing.conversation import AuditedConversation, CacheMiss, conversation_of, misses_of
from cachebench.auditing.models import Models
from cachebench.pricing.rates import Rates
from cachebench.secrets import mask, masker
from cachebench.traces.model import Trace

_SHORTEST_TOOL_CALL = 20


@dataclass
class Totals:
    conversations: list[AuditedConversation] = field(default_factory=list)
    misses: list[CacheMiss] = field(default_factory=list)
    recorded: AuditedBill = field(default_factory=AuditedBill)
    predicted: AuditedBill = field(default_factory=AuditedBill)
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
    unpriced: Counter[str] = field(default_factory=Counter)
    """The calls that have each tier, seller or count whose price is unknown."""
    files_with_text: Counter[str] = field(default_factory=Counter)
    """The input tokens of each file that can be replayed."""
    remarks: Counter[str] = field(default_factory=Counter)

    @property
    def bill(self) -> AuditedBill:
        """The bill to explain. Predicted figures are never added to recorded ones."""
        return self.predicted if self.predicted.conversations and not self.recorded.conversations else self.recorded


def add_up(traces: Iterable[Trace], models: Models) -> Totals:
    # Most conversations have the file, project and model of the ones before.
    totals, mask_name = Totals(), lru_cache(masker())
    for trace in traces:
        calls = audit_calls(trace, models)
        bill = totals.recorded if reports_reads(trace) else totals.predicted
        if calls:
            bill.diagnose(trace, calls)
        conversation = conversation_of(trace, calls, mask_name)
        totals.conversations.append(conversation)
        totals.remarks.update(trace.remarks)
        if trace.has_text:
            totals.files_with_text[trace.file] += conversation.input_tokens or conversation.calls
        if conversation.unpriced_calls or conversation.predicted_usd is None:
            _count_unknowns(totals, trace, models)
        if not calls:
            continue
        totals.rates |= {call.rates.source: call.rates for call in calls}
        totals.unpriced.update(mask(what)[:80] for call in calls for what in call.unpriced)
        wrote = calls[0].rules.sells_one_hour and any(call.written for call in calls)
        if wrote and all(call.written_1h is None for call in trace.calls):
            totals.assumed_lifetime += 1
        # Claude Code often logs a reply's usage before the reply is written. No tool call is this short.
        fewest = _SHORTEST_TOOL_CALL * len(calls) if trace.format == "claude-code" else 1
        totals.without_output += (conversation.output_tokens or 0) < fewest
        bill.add(trace, conversation, calls)
        if bill is totals.recorded:
            totals.misses += misses_of(trace, conversation, calls)
    totals.misses.sort(key=lambda miss: -miss.lost_usd)
    return totals


def _count_unknowns(totals: Totals, trace: Trace, models: Models) -> None:
    without_price, without_rules = Counter[str](), Counter[str]()
    for call in trace.calls:
        model = call.model or ""
        if call.input is None:
            totals.without_usage += 1
        elif call.input and models.price(call) is None:
            without_price[model] += 1
        elif call.input and models.rules(model, None) is None:
            without_rules[model] += 1
    for total, counted in ((totals.without_price, without_price), (totals.without_rules, without_rules)):
        for model, calls in counted.items():
            total[mask(model)] += calls
