"""Score a scripted conversation: whether each call's prompt held what its reply used."""

from collections.abc import Sequence
from functools import cached_property, partial

from cachebench.prompts.tokens import Tokenizer
from cachebench.records.schema import LostPassage, Misled, Probe, Refetch, Scores, Tally
from cachebench.scoring.facts import FactReader, Held
from cachebench.scoring.misleading import Misleading
from cachebench.scoring.passages import squeezed
from cachebench.scoring.prompts import Count, PromptScorer, script_of
from cachebench.secrets import mask
from cachebench.workloads.model import Step, Workload
from cachebench_agent.conversation import Message

_EXCERPT_CHARACTERS = 120


class NeedsScorer:
    """A fact or a passage is kept if it was in the prompt at every call that needed it."""

    def __init__(self, workload: Workload, reader: FactReader, tokenizer: Tokenizer) -> None:
        self.probes: list[Probe] = []
        self._workload = workload
        self._reader = reader
        self._tokenizer = tokenizer
        self._calls = 0
        self._lost = 0
        self._lost_bare = 0
        self._lost_passages: dict[tuple[str, ...], LostPassage] = {}
        self._fetched_again: set[str] = set()
        self._refetches: list[Refetch] = []

    @cached_property
    def _prompts(self) -> PromptScorer:
        return PromptScorer(script_of(self._reader))

    def check(self, step: Step, messages: Sequence[Message], held: Held, *, was_compacted: bool) -> None:
        if self._workload.questions:
            return  # Such a workload is scored by its answers.
        self._calls += 1
        if was_compacted:
            self._fetched_again.clear()
        needed = sum(self._reader.bits[fact] for fact in step.needs)
        absent = needed & ~held.kept
        if needed:
            self.probes.append(_probe(self._calls, tuple(self._reader.ids(absent))))
        script = script_of(self._reader)
        given = partial(script.given_before, script.steps[self._calls - 1].position)
        sources = [self._source_of(fact, given()) for fact in self._reader.ids(absent & ~self._lost)]
        for lines in (self._workload.passages[number].lines for number in step.quotes):
            if lines not in self._lost_passages and script.texts.find_passage(lines, reversed(messages)) is None:
                found = script.texts.find_passage(lines, given())
                sources.append("" if found is None else given()[found].text)
                self._lost_passages[lines] = LostPassage(call=self._calls, text=_excerpt(lines, sources[-1]))
        self._fetch_again(sources)
        self._lost |= absent
        self._lost_bare |= needed & ~held.bare
        self._prompts.check(messages, held, was_compacted=was_compacted)

    def scores(self) -> Scores:
        """Totals count only what is needed after it has left the live turn, so they are the same for every strategy.

        What is needed while it is still in the live turn earns nothing, since any usable strategy keeps it. If one
        loses it all the same, that is taken off.
        """
        lost, prompts = self._lost.bit_count(), self._prompts
        total = max(sum(not fact.fresh for fact in self._workload.facts), lost)
        kept = total - lost
        passages = max(sum(not passage.fresh for passage in self._workload.passages), len(self._lost_passages))
        return Scores(
            facts_total=total,
            facts_kept=kept,
            facts_bare=total - self._lost_bare.bit_count(),
            nofetch=0,
            ignored=0,
            acc1=(kept / total,) if total else (),
            acc2=(),
            passages_total=passages,
            passages_kept=passages - len(self._lost_passages),
            lost_passages=tuple(self._lost_passages.values()),
            refetches=tuple(self._refetches),
            steps=_tally(prompts.steps),
            edits=_tally(prompts.edits),
            plan=_tally(prompts.plan),
            misleading=tuple(_misled(call, found) for call, found in prompts.misleading.values()),
        )

    def _source_of(self, fact: str, given: Sequence[Message]) -> str:
        return next((each.text for each in given if self._reader.values_in(each.text) & self._reader.bits[fact]), "")

    def _fetch_again(self, sources: Sequence[str]) -> None:
        """One fetch brings back a whole text, with all else that is in it, until the next compaction."""
        if new := set(filter(None, sources)) - self._fetched_again:
            self._fetched_again |= new
            self._refetches.append(Refetch(call=self._calls, tokens=sum(map(self._tokenizer.count_tokens, new))))


def _probe(call: int, absent: tuple[str, ...]) -> Probe:
    return Probe(question=f"call {call}", repeat=0, combined=False, answer="", absent=absent, cut=False, drifted=False)


def _tally(count: Count) -> Tally:
    lost = tuple(count.lost)
    return Tally(total=max(count.total, len(lost)), at_risk=max(count.at_risk, len(lost)), lost=lost)


def _excerpt(lines: Sequence[str], source: str) -> str:
    """A secret may be recognised only by the lines around it, so the whole source is masked before a line is chosen."""
    safe = squeezed(mask(source))
    return next((line[:_EXCERPT_CHARACTERS] for line in lines if line in safe), "")


def _misled(call: int, found: Misleading) -> Misled:
    action = found.action
    target = action.target if action.target in mask(action.call.arguments) else ""
    return Misled(call=call, kind=found.kind, tool=action.call.name, target=target)
