"""Group what broke the cache over all conversations, by cause and place."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from cachebench.auditing.breaks import Break, Kind, Place
from cachebench.auditing.calls import AuditedCall
from cachebench.auditing.clients import AGENT_FRAMEWORK, KnownClient
from cachebench.auditing.diagnoses import BETWEEN_CONVERSATIONS, DIAGNOSES, MARK_THE_OPENING
from cachebench.auditing.history_breaks import CUTS
from cachebench.auditing.opening_breaks import Opening
from cachebench.auditing.repairs import costs_of, places_of
from cachebench.auditing.shared_openings import SharedOpenings
from cachebench.auditing.steps import CACHE_OFF, AuditedStep, cache_is_off, shows_prompts
from cachebench.english import counted, dollars, share_of
from cachebench.secrets import mask
from cachebench.traces.model import Trace

# "On every turn" is said of a change on at least this share of the turns. Shuffled tools may keep their order by luck.
_NEARLY_ALL = 0.95
_MOST = 0.6
# A provider's own misses are a finding only when they are this many times what it usually misses.
_UNUSUAL = 1.5
# A fix is said to be hidden by another if, alone, it saves less than this share of what its finding cost.
_HIDDEN = 0.9


@dataclass(frozen=True)
class Finding:
    """One cause of cache misses, at one place. `str` gives it as three sentences: what, its cost, and the fix.

    `lost_usd` is net: what the fix would add to the prompts is taken off. A `mistake` is the application's to mend.
    Findings that break the same calls are `hidden_by` each other. Their costs then add up to what mending them all
    saves, and `saving_usd` is what this fix saves alone.
    """

    kind: Kind
    where: str
    what: str
    before: str
    after: str
    calls: int
    conversations: int
    lost_usd: float
    share_pct: float
    fix: str
    mistake: bool
    saving_usd: float | None
    hidden_by: list[str]
    cost: str

    def __str__(self) -> str:
        return f"{self.what} {self.cost} {self.fix}"


@dataclass
class _Tally:
    example: Break
    in_framework: bool = False
    between_conversations: bool = False
    diagnoses: Counter[str] = field(default_factory=Counter)
    calls: int = 0
    conversations: int = 0
    later_calls: int = 0
    later_turns: int = 0
    """With `later_calls`, the chances to break in those conversations: all but the first of each."""
    usd: float = 0.0
    alone_usd: float = 0.0
    expired: int = 0
    """Calls on which a pause had emptied the cache anyway."""
    partners: set[Place] = field(default_factory=set)


def pauses_in(client: KnownClient) -> Place:
    return Place("expiry", f"pauses in {client.name}")


class Findings:
    """Give `add` each conversation, and then call `finish` once."""

    def __init__(self) -> None:
        self._tallies: dict[Place, _Tally] = {}
        self._openings = SharedOpenings()
        self._usual_usd = 0.0
        self.opening_usd = 0.0
        """What first calls lost by not sharing their opening. It is known after `finish`."""

    def add(
        self, trace: Trace, calls: Sequence[AuditedCall], steps: Sequence[AuditedStep], client: KnownClient
    ) -> None:
        """Count a conversation's findings, and take what its changes saved off its calls' losses."""
        shown = shows_prompts(trace)
        if shown:
            opening = Opening.of(trace, trace.calls[calls[0].number - 1])
            self._openings.add(opening, steps[0], steps[-1], cache_off=cache_is_off(calls))
        explained = self._add_breaks(steps, client)
        others = set[Place]()
        for call in calls:
            if call.previous and call.rules.miss_share:
                self._usual_usd += call.previous * call.rules.miss_share * call.miss_premium
            if call.cause and call.number not in explained:
                miss = _plain_miss(call, client, shown=shown)
                self._count(miss, client).usd += call.lost_usd
                others.add(miss.place)
        for place in others:
            self._tallies[place].conversations += 1

    def _add_breaks(self, steps: Sequence[AuditedStep], client: KnownClient) -> set[int]:
        """Return the numbers of the calls whose misses the breaks account for."""
        costs = costs_of(steps)
        dear = {place for place, cost in costs.items() if cost.usd > 0}
        broken = [step for step in steps if step.breaks]
        for step in broken:
            for place, one in {one.place: one for one in reversed(step.breaks)}.items():
                tally = self._count(one, client)
                tally.expired += step.call.cause == "expiry"
                tally.partners |= places_of(step) - {place}
        turns = sum(step.starts_turn for step in steps[1:])
        for place, cost in costs.items():
            tally = self._tallies[place]
            tally.conversations += 1
            tally.later_calls += len(steps) - 1
            tally.later_turns += turns
            if place != CACHE_OFF or len(steps) > 1:
                tally.usd += cost.usd
                tally.alone_usd += cost.alone_usd
        missed = [step for step in broken if step.call.cause not in (None, "expiry", "model_switch")]
        gross = sum(step.call.lost_usd for step in missed if dear & places_of(step))
        net = sum(costs[place].usd for place in dear)
        for step in missed:
            step.call.repaid = 1 - min(net / gross, 1.0) if gross > 0 and dear & places_of(step) else 1.0
            if step.call.cause == "compaction" and CUTS not in places_of(step):
                step.call.cause = "prefix_change"
        return {step.call.number for step in missed}

    def _count(self, one: Break, client: KnownClient) -> _Tally:
        tally = self._tallies.get(one.place) or self._tallies.setdefault(one.place, _Tally(one))
        tally.in_framework |= client is AGENT_FRAMEWORK
        tally.calls += 1
        tally.diagnoses[one.diagnosis] += 1
        if tally.diagnoses[one.diagnosis] > tally.diagnoses[tally.example.diagnosis]:
            tally.example = one
        return tally

    @property
    def cuts_that_paid(self) -> int:
        cuts = self._tallies.get(CUTS)
        return cuts.calls if cuts and cuts.usd <= 0 else 0

    def finish(self, bill_usd: float) -> list[Finding]:
        """Return the findings, dearest first."""
        self._add_openings()
        unexplained = [tally for place, tally in self._tallies.items() if place.kind == "unexplained"]
        usual = sum(tally.usd for tally in unexplained) <= _UNUSUAL * self._usual_usd
        found = {
            place: tally
            for place, tally in self._tallies.items()
            if (tally.usd > 0 or _is_hidden_by_pauses(tally)) and not (usual and place.kind == "unexplained")
        }
        findings = (self._worded(place, tally, found, bill_usd) for place, tally in found.items())
        return sorted(findings, key=lambda one: (-one.lost_usd, one.where))

    def _add_openings(self) -> None:
        for places, usd in self._openings.losses({place for place, tally in self._tallies.items() if tally.usd > 0}):
            for place in places:
                if place not in self._tallies:
                    self._tallies[place] = _Tally(self._openings.examples[place], between_conversations=True)
                tally = self._tallies[place]
                tally.calls += 1
                tally.conversations += tally.between_conversations
                tally.usd += usd / len(places)
                tally.alone_usd += usd * (len(places) == 1)
                tally.partners |= set(places) - {place}
            self.opening_usd += usd
        self.opening_usd = max(self.opening_usd, 0.0)

    def _worded(self, place: Place, tally: _Tally, found: dict[Place, _Tally], bill_usd: float) -> Finding:
        diagnosis, usd = DIAGNOSES[tally.example.diagnosis], max(tally.usd, 0.0)
        what = diagnosis.what.format(where=place.where, often=_often(tally))
        fixes = [diagnosis.fix, diagnosis.in_framework * tally.in_framework]
        if tally.between_conversations:
            if place.kind == "instructions" and tally.example.diagnosis != "line_order":
                fixes = [BETWEEN_CONVERSATIONS]
            fixes.append(MARK_THE_OPENING * (place in self._openings.need_marker))
        partners = sorted(tally.partners & found.keys()) if tally.alone_usd < _HIDDEN * usd else []
        before, after = tally.example.quotes()
        return Finding(
            kind=place.kind,
            where=place.where,
            what=what[0].upper() + what[1:],
            before=before,
            after=after,
            calls=tally.calls,
            conversations=tally.conversations,
            lost_usd=usd,
            share_pct=100 * usd / bill_usd if bill_usd else 0.0,
            fix=" ".join(filter(None, fixes)),
            mistake=diagnosis.mistake,
            saving_usd=tally.alone_usd if diagnosis.mistake else None,
            hidden_by=[partner.where for partner in partners],
            cost=" ".join(_cost(tally, {partner: found[partner] for partner in partners}, bill_usd)),
        )


def _plain_miss(call: AuditedCall, client: KnownClient, *, shown: bool) -> Break:
    """Describe a miss that no change to the text of the prompt explains."""
    match call.cause:
        case "expiry":
            return Break(pauses_in(client), "expiry")
        case "model_switch":
            return Break(Place("model_switch", f"a switch to {mask(call.model)[:80]}"), "model_switch")
        case "prefix_change" | "compaction":
            return Break(Place("history_edit", "messages that the log does not show"), "edit_not_shown")
    if shown:
        return Break(Place("unexplained", "unchanged prompts"), "provider_miss")
    return Break(Place("unexplained", "prompts that the log hides"), "miss_not_shown")


def _is_hidden_by_pauses(tally: _Tally) -> bool:
    """Whether a mistake has cost nothing only because the cache had mostly expired on its calls."""
    return tally.example.place.kind not in ("history_edit", "compaction") and tally.expired > max(tally.calls / 2, 1)


def _often(tally: _Tally) -> str:
    if tally.between_conversations:
        return "from one conversation to the next"
    if tally.calls > tally.conversations and tally.later_turns:
        if tally.calls >= _NEARLY_ALL * tally.later_calls > tally.later_turns:
            return "on every call"
        if tally.calls >= _MOST * tally.later_turns:
            return "on every turn" if tally.calls >= _NEARLY_ALL * tally.later_turns else "on most turns"
    return "once" if tally.calls == 1 else counted(tally.calls, "time")


def _cost(tally: _Tally, partners: dict[Place, _Tally], bill_usd: float) -> Iterator[str]:
    if tally.usd <= 0:
        yield "It has cost nothing yet, since pauses had emptied the cache, but it would defeat a longer cache."
        return
    subject = "It" if DIAGNOSES[tally.example.diagnosis].mistake else "That"
    yield f"{subject} cost {dollars(tally.usd, bill_usd)}, {share_of(tally.usd, bill_usd)} of the bill."
    if partners:
        names = " and ".join("the unused cache" if one == CACHE_OFF else one.where for one in partners)
        together, alone = tally.usd + sum(partner.usd for partner in partners.values()), tally.alone_usd
        yield (
            f"The same calls miss because of {names}: this fix alone {'adds' if alone < 0 else 'saves'} "
            f"{dollars(abs(alone), bill_usd)}, and {'both' if len(partners) == 1 else 'all'} together save "
            f"{dollars(together, bill_usd)}."
        )
