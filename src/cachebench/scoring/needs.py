"""Score a scripted conversation: whether each call's prompt held what its reply used."""

from collections.abc import Callable, Sequence

from cachebench.prompts.tokens import Tokenizer, memo_key
from cachebench.records.schema import Probe, Refetch, Scores
from cachebench.scoring.facts import FactReader, Held
from cachebench.scoring.passages import has_lines, squeezed
from cachebench.workloads.model import Passage, Step, Workload
from cachebench_agent.conversation import Message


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
        self._lost_passages: set[int] = set()
        self._given: list[str] = []
        self._fetched_again: set[str] = set()
        self._refetches: list[Refetch] = []
        self._squeezed: dict[tuple[int, int], str] = {}

    def given(self, text: str) -> None:
        """Note what a user or a tool said, which is what the agent would have to ask for again."""
        self._given.append(text)

    def check(self, step: Step, messages: Sequence[Message], held: Held, *, was_compacted: bool) -> None:
        self._calls += 1
        if was_compacted:
            self._fetched_again.clear()
        needed = sum(self._reader.bits[fact] for fact in step.needs)
        absent = needed & ~held.kept
        if needed:
            self.probes.append(_probe(self._calls, tuple(self._reader.ids(absent))))
        passages = self._workload.passages
        unchecked = (number for number in step.quotes if number not in self._lost_passages)
        lost_passages = [number for number in unchecked if not self._is_in(passages[number], messages)]
        self._fetch_again(absent & ~self._lost, [passages[number] for number in lost_passages])
        self._lost |= absent
        self._lost_bare |= needed & ~held.bare
        self._lost_passages.update(lost_passages)

    def scores(self) -> Scores:
        """Every strategy has the same total: what is needed after the live turn has let it go.

        The rest earns nothing, since any usable strategy keeps it, but each one that is lost is taken off.
        """
        lost = self._lost.bit_count()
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
            refetches=tuple(self._refetches),
        )

    def _fetch_again(self, facts: int, passages: Sequence[Passage]) -> None:
        """One fetch brings back a whole text, with all else that is in it, until the next compaction."""
        bits = (self._reader.bits[fact] for fact in self._reader.ids(facts))
        sources = [
            *(self._latest(lambda text, bit=bit: bool(self._reader.values_in(text) & bit)) for bit in bits),  # type: ignore[misc]
            *(self._latest(lambda text, passage=passage: self._has(passage, text)) for passage in passages),  # type: ignore[misc]
        ]
        if new := {source for source in sources if source} - self._fetched_again:
            self._fetched_again |= new
            self._refetches.append(Refetch(call=self._calls, tokens=sum(map(self._tokenizer.count_tokens, new))))

    def _latest(self, has_it: Callable[[str], bool]) -> str | None:
        return next(filter(has_it, reversed(self._given)), None)

    def _is_in(self, passage: Passage, messages: Sequence[Message]) -> bool:
        texts = (text for sent in reversed(messages) for text in (sent.text, *(call.arguments for call in sent.calls)))
        return any(self._has(passage, text) for text in texts)

    def _has(self, passage: Passage, text: str) -> bool:
        key = memo_key(text)
        if key not in self._squeezed:
            self._squeezed[key] = squeezed(text)
        return has_lines(self._squeezed[key], passage.lines)


def _probe(call: int, absent: tuple[str, ...]) -> Probe:
    return Probe(question=f"call {call}", repeat=0, combined=False, answer="", absent=absent, cut=False, drifted=False)
