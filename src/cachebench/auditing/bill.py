"""Add conversations up, one at a time, so that no more than a few are ever held."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from cachebench.auditing.calls import CAUSES, AuditedCall, Cause, reports_reads
from cachebench.auditing.carrying import Carrying, carried_results
from cachebench.auditing.clients import KnownClient, client_of
from cachebench.auditing.conversation import AuditedConversation, lost_by_cause
from cachebench.auditing.findings import Findings
from cachebench.auditing.repairs import predict_misses
from cachebench.auditing.steps import shows_prompts, steps_of
from cachebench.auditing.what_ifs import Change, Effect, effects, worth_showing
from cachebench.traces.model import Trace

type Part = Literal["reads", "writes", "fresh", "output"]
PARTS: tuple[Part, ...] = ("reads", "writes", "fresh", "output")

DAY = 86_400

_TIMELINES_KEPT = 3
_FILES_KEPT = 8
_DAYS_IN_MONTH = 30
# A shorter span says too little about a month: it may be all weekend, or one busy afternoon.
_FEWEST_DAYS = 7


class Timeline(NamedTuple):
    """A conversation with its calls. `lost_usd` and `usd` are predicted if the log has no cache reads."""

    conversation: AuditedConversation
    calls: Sequence[AuditedCall]
    lost_usd: float
    usd: float


class Option(NamedTuple):
    """A change that one client's user could make, and its effect on that client's conversations."""

    client: KnownClient
    change: Change
    effect: Effect


@dataclass
class AuditedBill:
    """The sum of conversations whose cache reads are all recorded, or all predicted."""

    conversations: int = 0
    subagents: int = 0
    undated: int = 0
    first: float | None = None
    last: float | None = None
    spent_usd: dict[Part, float] = field(default_factory=lambda: dict.fromkeys(PARTS, 0.0))
    lost_usd: dict[Cause, float] = field(default_factory=lambda: dict.fromkeys(CAUSES, 0.0))
    by_model: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    by_day: dict[float | None, float] = field(default_factory=lambda: defaultdict(float))
    """By the number of days since 1970, in UTC."""
    by_project: dict[str | None, float] = field(default_factory=lambda: defaultdict(float))
    findings: Findings = field(default_factory=Findings)
    carrying: Carrying = field(default_factory=Carrying)
    hiding_prompts: dict[KnownClient, float] = field(default_factory=lambda: defaultdict(float))
    """What each client cost in logs that do not show what it sent."""
    effects: dict[KnownClient, dict[Change, Effect]] = field(default_factory=lambda: defaultdict(dict))
    best_files: dict[tuple[KnownClient, Change], dict[str, float]] = field(default_factory=lambda: defaultdict(dict))
    """For each change, the few files in which it saves most."""
    timelines: list[Timeline] = field(default_factory=list)
    """Of the conversations that lost most."""

    @property
    def usd(self) -> float:
        return sum(self.spent_usd.values())

    @property
    def days(self) -> float | None:
        return None if self.first is None or self.last is None else (self.last - self.first) / DAY

    def diagnose(self, trace: Trace, calls: Sequence[AuditedCall]) -> None:
        """Find what broke a conversation's cache. This settles what its calls lost, so it comes before `add`."""
        calls = _without_asides(calls)
        steps, client, shown = steps_of(trace, calls), client_of(trace), shows_prompts(trace)
        if shown and not reports_reads(trace):
            predict_misses(steps)
        self.findings.add(trace, calls, steps, client)
        if shown:
            self.carrying.add_opening(trace, steps)
        else:
            self.carrying.add_hidden_opening(calls)
            self.hiding_prompts[client] += sum(call.usd for call in calls)

    def add(self, trace: Trace, conversation: AuditedConversation, calls: Sequence[AuditedCall]) -> None:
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
        for call in calls:
            self.by_model[call.model] += call.usd
            self.by_day[None if call.time is None else call.time // DAY] += call.usd
        timeline = Timeline(conversation, calls, sum(lost.values()), sum(spent.values()))
        self.by_project[conversation.project] += timeline.usd
        self.timelines = heapq.nlargest(
            _TIMELINES_KEPT, [*self.timelines, timeline], key=lambda one: (one.lost_usd, one.usd)
        )
        calls = _without_asides(calls)
        client, results = client_of(trace), carried_results(trace, calls)
        self.carrying.add_results(conversation.name, results)
        for change, effect in effects(calls, results, client, subagent=conversation.subagent):
            known, files = self.effects[client], self.best_files[client, change]
            known[change] = effect.plus(known[change]) if change in known else effect
            files[trace.file] = files.get(trace.file, 0.0) + effect.saving_usd
            if len(files) > _FILES_KEPT:
                del files[min(files, key=files.__getitem__)]

    def per_month(self, conversations_per_month: int | None) -> float | None:
        """Return what turns this bill's dollars into a month's, if a volume is given or the dates allow."""
        if conversations_per_month and self.conversations:
            return conversations_per_month / (self.conversations - self.subagents or self.conversations)
        days = self.days
        return _DAYS_IN_MONTH / days if days is not None and days >= _FEWEST_DAYS and not self.undated else None

    def options(self) -> list[Option]:
        """Return every client's changes, from the one that saves most."""
        options = (
            Option(client, change, known[change])
            for client, known in self.effects.items()
            for change in worth_showing(known)
        )
        return sorted(options, key=lambda option: -option.effect.saving_usd)


def _without_asides(calls: Sequence[AuditedCall]) -> Sequence[AuditedCall]:
    return [call for call in calls if not call.aside] or calls


def _spent(calls: Iterable[AuditedCall]) -> dict[Part, float]:
    reads = writes = fresh = output = 0.0
    for call in calls:
        read = call.cached * call.tier.cached / 1e6
        plain = (call.input - call.cached - call.written) * call.tier.input / 1e6
        reads += read
        written = call.input_usd - read - plain if call.written else 0.0
        fresh += call.input_usd - read - written
        writes += written
        output += call.usd - call.input_usd
    return {"reads": reads, "writes": writes, "fresh": fresh, "output": output}
