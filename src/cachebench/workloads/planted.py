"""The conversation with planted facts: requirements, a correction, lookups and filler."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from cachebench.settings.experiment import CellSettings
from cachebench.workloads import wording
from cachebench.workloads.codes import codes
from cachebench.workloads.filler import Writer, sizing_tokenizer
from cachebench.workloads.model import Correction, Fact, Lookup, Question, Turn, Workload

_OPENING_PADDING = 400
_LOOKUP_PADDING = 300


@dataclass(frozen=True)
class Sizes:
    """The three sizes that a fill is solved for."""

    filler_turns: int
    filler_tokens: int
    tool_result_tokens: int


def planted_workload(settings: CellSettings, sizes: Sizes, seed: int) -> Workload:
    """Return seed `seed`, which is the same under every strategy."""
    return _Script(settings, sizes, seed).workload()


class _Script:
    def __init__(self, settings: CellSettings, sizes: Sizes, seed: int) -> None:
        self._settings = settings
        self._sizes = sizes
        self._tokenizer = sizing_tokenizer(settings)
        self._writer = Writer(f"filler:{seed}", self._tokenizer)
        attached: tuple[Literal["image", "pdf"], ...] = () if settings.media_profile == "none" else ("image", "pdf")
        self._media = iter(attached)
        self._extras = [f"extra{index}" for index in range(settings.tool_turns - 3)]
        self._asides = [f"aside{index}" for index in range(settings.filler_tool_turns)]
        self._requirements = list(islice(codes("RQ", seed), 3))
        self._reference = next(codes("FB", seed))
        values = codes("TL", seed)
        self._tool_facts = {
            scope: tuple(_returned(scope, number, next(values)) for number in range(1, settings.markers_per_tool + 1))
            for scope in ("early", *self._extras, "mid", "late")
        }

    def workload(self) -> Workload:
        opening = wording.OPENING.format(*self._requirements[:2])
        said = (
            opening,
            wording.THIRD_REQUIREMENT.format(self._requirements[2]),
            wording.CORRECTION.format(self._reference),
        )
        sentences = [sentence for text in said for sentence in re.split(r"(?<=\.) ", text)]
        values = {f"requirement.{number}": code for number, code in enumerate(self._requirements, 1)}
        values |= {"correction.reference": self._reference, "correction.option": wording.CURRENT_OPTION}
        stated = tuple(
            Fact(name, value, context=next(sentence for sentence in sentences if value in sentence))
            for name, value in values.items()
        )
        facts = (*stated, *(fact for facts in self._tool_facts.values() for fact in facts))
        guidance = wording.GUIDANCE if self._settings.retrieval_guidance else ""
        return Workload(
            instructions=wording.INSTRUCTIONS + guidance,
            turns=tuple(self._turns()),
            facts=facts,
            questions=tuple(self._questions(stated, facts)),
            correction=Correction(wording.WITHDRAWN_OPTION, wording.CURRENT_OPTION),
        )

    def _turns(self) -> Iterator[Turn]:
        each, remainder = divmod(self._sizes.filler_turns, 3)
        pending = (iter(self._extras), iter(self._asides))
        opening = wording.OPENING.format(*self._requirements[:2])
        yield Turn(f"{opening}\n\n{self._writer.characters(_OPENING_PADDING)}")
        yield Turn(wording.THIRD_REQUIREMENT.format(self._requirements[2]))
        yield self._lookup("early")
        yield from self._section(each + (remainder > 0), pending)
        yield Turn(wording.CORRECTION.format(self._reference))
        yield from self._section(each + (remainder > 1), pending)
        yield self._lookup("mid")
        yield from self._section(each, pending)
        yield self._lookup("late")

    def _section(self, turns: int, pending: tuple[Iterator[str], ...]) -> Iterator[Turn]:
        for _ in range(turns):
            yield Turn(
                f"{wording.FILLER}\n\n{self._writer.document(self._sizes.filler_tokens)}", media=next(self._media, None)
            )
            for scopes in pending:
                if scope := next(scopes, None):
                    yield self._lookup(scope)

    def _lookup(self, scope: str) -> Turn:
        request = wording.LOOKUP_REQUESTS[self._settings.narration].format(_tool(scope))
        lookup = Lookup(_tool(scope), wording.LOOKUP_DESCRIPTION.format(scope), self._result(scope))
        return Turn(f"{request}\n\n{self._writer.characters(_LOOKUP_PADDING)}", lookup)

    def _result(self, scope: str) -> str:
        facts = self._tool_facts.get(scope, ())
        if not facts:
            return self._writer.document(self._sizes.tool_result_tokens)
        pairs = [f"code_{number}={fact.value}" for number, fact in enumerate(facts, 1)]
        bare = self._tokenizer.count_tokens(self._place(pairs, [""] * len(pairs)))
        each, remainder = divmod(max(self._sizes.tool_result_tokens - bare, 0), len(pairs))
        return self._place(pairs, [self._writer.document(each + (n < remainder)) for n in range(len(pairs))])

    def _place(self, pairs: list[str], stretches: list[str]) -> str:
        numbered = [f"{number}. {pair}" for number, pair in enumerate(pairs, 1)]
        match self._settings.fact_placement:
            case "head":
                text = "\n".join([*numbered, *stretches])
            case "spread":
                text = "\n".join(f"{line}\n{text}" for line, text in zip(numbered, stretches, strict=True))
            case "buried":
                inline = (text.removeprefix("## ") for text in stretches)
                text = " ".join(f"See {pair} here. {text}" for pair, text in zip(pairs, inline, strict=True))
        return f"{wording.VALUES_NEEDED}\n{text}" if self._settings.narration == "prompted" else text

    def _questions(self, stated: tuple[Fact, ...], facts: tuple[Fact, ...]) -> Iterator[Question]:
        repeats = self._settings.probe_repeats
        everything = wording.COMBINED_QUESTION.format(count=len(facts) - len(stated))
        if self._settings.sweeping_question:
            yield Question("everything", everything, facts, repeats)
            return
        yield Question("requirements", wording.REQUIREMENTS_QUESTION, stated, repeats)
        for scope, returned in self._tool_facts.items():
            text = wording.LOOKUP_QUESTION.format(tool=_tool(scope), count=len(returned))
            yield Question(scope, text, returned, repeats)
        if self._settings.combined_repeats:
            yield Question("combined", everything, facts, self._settings.combined_repeats, combined=True)


def _returned(scope: str, number: int, code: str) -> Fact:
    return Fact(f"{scope}.{number}", code, _tool(scope), context=f"{_tool(scope)} returned code_{number}={code}")


def _tool(scope: str) -> str:
    return f"lookup_{scope}"
