"""What each part of the old conversation is worth keeping.

A rate is worth for each token. What a handover must have gets a fixed rate, in the order below. Details get their
worth from the values and lines in them, and are above 1 when they deserve their size.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from cachebench_agent.digest.actions import Action
from cachebench_agent.digest.sources import PLAN, Source
from cachebench_agent.digest.values import Values, ids_in

USER_WORDS, OPEN_PLAN, CHECKS, LEDGER, QUESTIONS = 1000.0, 400.0, 100.0, 30.0, 10.0
# The rate of the opening of a reply that ends a turn, which gives the answer, and of the rest of it.
_ANSWER, _REPLY = 2.0, 0.5
# The rate of a result's text while it is new, of a file that is being edited, and of a document that the user named.
_TEXT, _EDITED, _BRIEF = 0.3, 1.5, 3.0
_HALF_LIFE = 20

_SHORT_MESSAGE_CHARACTERS = 2_000
_ANSWER_CHARACTERS = 240
# A user's message this short answers the long reply before it. After a question mark, it may be a few times as long.
_SHORT_ANSWER_CHARACTERS = 24
_QUESTION_CHARACTERS = 1_200
_PARAGRAPH_LINES = 12
_SHORTEST_DISTINCT_LINE = 16

_RULE = re.compile(
    r"\b(always|never|must|don'?t|do not|from now on|make sure|remember|forget|instead|correction|actually|"
    r"no longer|changed?|prefer|only|requirements?|important)\b",
    re.IGNORECASE,
)
_LASTING_COMMAND = re.compile(r"\b(commit|push|merge|rebase|reset|checkout|create|delete|install|deploy|rm|mv|cp) ")
# A word with a capital or a digit that does not start a sentence: a place, a product, a type in code.
_NAME_IN_REQUEST = re.compile(r"(?<=[^.!?\n][ `'\"(])(?=\w*[A-ZÀ-ÞА-Я\d_])\w{4,}")
_MOST_NAMES, _RARE_LINES = 20, 6
_QUESTION_MARK = re.compile(r"[?\uff1f\u061f]")
_DOCUMENT = re.compile(r"(?<![\w.-])[\w.-]+\.(?:md|rst|txt)\b")
_CHECKBOX = re.compile(r"^[ \t]*(?:[-*]|\d+\.) \[.\] ", re.MULTILINE)


@dataclass
class Excerpt:
    """Some lines of an entry that are kept or dropped together. With no lines, it is a call and its outcome."""

    source: Source
    lines: Sequence[int]
    rate: float = 0.0
    holds: Mapping[str, float] = field(default_factory=dict)
    """Values and distinct lines, each with a worth that counts only for the first excerpt kept that holds it."""


def is_state(action: Action) -> bool:
    """Whether a call tells how things stand: the plan, or the latest result of a command that was run again."""
    is_check = bool(action.earlier_runs and action.entry.command) and action.changes and not action.edits_files
    return action.latest_run is None and (action.plan is not None or is_check)


def is_change(action: Action | None) -> bool:
    """Whether a call belongs in the ledger. Other commands may only have looked at something, so they come later."""
    if action is None or not action.changes or action.is_planning or action.plan is not None:
        return False
    return not action.entry.command or action.edits_files or bool(_LASTING_COMMAND.search(action.entry.heading))


class Relevance:
    """Judges old entries by what the whole conversation, its tail included, has done since."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._newest = len(sources)
        said = [source for source in sources if source.entry.kind == "user"]
        self._task = said[0] if said else None
        long = [source for source in said if len(source.entry.text) > _SHORT_MESSAGE_CHARACTERS]
        self._long = {source: later for later, source in enumerate(reversed(long))}
        """The user's long messages, each with how many more have followed it."""
        self.values = Values(self._newest)
        for source in sources:
            if source.is_detailed:
                self.values.add(source, is_pasted=source in self._long and source is not self._task)
        self.answers = {reply: user for reply, user in pairwise(sources) if _is_short_answer(reply, user)}
        """The replies that a short answer of the user's needs beside it, each with that answer."""
        asked = "\n".join(source.entry.text[:_SHORT_MESSAGE_CHARACTERS] for source in said)
        self._wanted = _lines_asked_for(sources, said[-1].entry.text if said and said[-1] not in self._long else "")
        self._briefs = _briefs(sources, set(_DOCUMENT.findall(asked)), ids_in(asked))
        replies = (source for source in reversed(sources) if source.entry.kind == "reply")
        self._checklist = next((source for source in replies if _CHECKBOX.search(source.entry.text)), None)
        actions = [source.action for source in sources if source.action]
        self._last_edit = {name: one.entry.number for one in actions if one.edits_files for name in one.files}

    def excerpts(self, source: Source) -> Iterator[Excerpt]:
        action = source.action
        if action and action.latest_run and (action.is_planning or (action.files and not action.changes)):
            return
        if source.entry.kind == "user":
            yield from self._of_user(source)
        elif action is None:
            yield from self._of_reply(source)
        else:
            yield from self._of_call(source, action)
        if source.is_detailed and not (action and action.plan is not None) and not _is_rewritten(action):
            yield from self._details(source)

    def _newest_first(self, rate: float, source: Source) -> float:
        return rate * (1 + source.entry.number / self._newest)

    def _decay(self, number: int) -> float:
        return float(0.5 ** ((self._newest - number) / _HALF_LIFE))

    def _of_user(self, source: Source) -> Iterator[Excerpt]:
        """A short message is kept whole. A long one is mostly pasted text, with the ask at its start or end."""
        is_task = source is self._task
        # Newer words come first, so that a correction is kept sooner than what it corrects.
        rate = 2 * USER_WORDS if is_task else self._newest_first(USER_WORDS, source)
        if len(source.lines) == 1:
            yield Excerpt(source, [0], rate)
            return
        if source not in self._long:
            yield Excerpt(source, range(len(source.lines)), rate / 2)
        elif is_task:
            # Some agents send each command's output as a user message. Those must not crowd out the task.
            for from_end in (False, True):
                yield Excerpt(source, source.lines_within(_SHORT_MESSAGE_CHARACTERS, from_end=from_end), rate / 2)
        yield Excerpt(source, [0], rate)
        if source in self._long and source.is_detailed:
            yield Excerpt(source, [len(source.lines) - 1] * (not source.lines[-1].continues), _ANSWER)
            yield from _paragraphs(source, _BRIEF if is_task else _ANSWER * 0.3 ** self._long[source])
        # What reads like a rule in pasted text is seldom one of the user's.
        rule_rate = rate if source not in self._long else QUESTIONS if is_task else _ANSWER / 2
        for index, line in enumerate(source.lines if source.is_detailed else ()):
            if _RULE.search(line.text):
                yield Excerpt(source, [index], rule_rate)

    def _of_reply(self, source: Source) -> Iterator[Excerpt]:
        """A turn's last reply holds its conclusions. Remarks between calls matter only while they are recent."""
        if source in self.answers:
            rate = self._newest_first(QUESTIONS, source)
            yield Excerpt(source, source.lines_within(_QUESTION_CHARACTERS, from_end=True), rate)
            yield Excerpt(source, source.lines_within(_ANSWER_CHARACTERS, from_end=True), rate)
        if source is self._checklist:
            yield Excerpt(source, [n for n, line in enumerate(source.lines) if _CHECKBOX.match(line.text)], OPEN_PLAN)
        if source.is_detailed:
            decay = self._decay(source.entry.number)
            weight = (1 + decay) / 2 if source.entry.ends_turn else decay / 3
            yield Excerpt(source, source.lines_within(_ANSWER_CHARACTERS), _ANSWER * weight)
            yield from _paragraphs(source, _REPLY * weight)

    def _of_call(self, source: Source, action: Action) -> Iterator[Excerpt]:
        if action.plan is not None and not action.latest_run:
            yield Excerpt(source, [n for n, line in enumerate(source.lines) if line.part == PLAN], OPEN_PLAN)
        elif action.is_planning:
            yield Excerpt(source, [], self._newest_first(CHECKS, source))
            yield from _paragraphs(source, QUESTIONS, start=sum(not line.part for line in source.lines))
        elif is_state(action):
            yield Excerpt(source, [], self._newest_first(CHECKS, source))
        elif is_change(action):
            yield Excerpt(source, [], self._newest_first(LEDGER, source))
        elif action.changes and not action.latest_run:
            yield Excerpt(source, [], self._newest_first(_ANSWER, source))
        if source.is_detailed:
            holds = {value: self.values.worth(value) for value in self.values.in_heading(source)}
            yield Excerpt(source, [], holds=holds)

    def _details(self, source: Source) -> Iterator[Excerpt]:
        """Offer a file or a reply in whole paragraphs. In a listing or a log, each line or record stands alone."""
        action, lines = source.action, source.lines
        by_line = dict(self.values.by_line(source))
        for index, holds in by_line.items():
            # In code, a line without an indent declares a name, and makes sense by itself.
            is_inside_file = action and action.files and lines[index].text[:1].isspace()
            if source.entry.kind != "reply" and not is_inside_file:
                yield Excerpt(source, [index], holds=holds)
        rate = self._text_rate(source)
        brief = source.lines_within(self._briefs[source]) if source in self._briefs else range(0)
        for paragraph in source.paragraphs(source.frame[0], _PARAGRAPH_LINES):
            if source.entry.failed and lines[paragraph.start].part:
                return
            fresh = [index for index in paragraph if index not in source.stale]
            holds = {value: worth for index in fresh for value, worth in by_line.get(index, {}).items()}
            own_rate = rate * (1 + self.values.used_in(source, paragraph)) ** 0.7
            is_asked_for = not self._wanted.get(source, set()).isdisjoint(paragraph)
            own_rate = max(own_rate, _BRIEF * (paragraph.start in brief), QUESTIONS * is_asked_for)
            for text in (lines[index].text for index in fresh):
                if len(text.strip()) >= _SHORTEST_DISTINCT_LINE:
                    holds[text.lstrip("+").strip()] = own_rate * len(text) / 3
            yield Excerpt(source, paragraph, holds=holds)

    def _text_rate(self, source: Source) -> float:
        """A file's text is copied again mostly while it is new, or the file is being edited."""
        if not (action := source.action) or action.latest_run:
            return 0.0
        edited = max((self._last_edit.get(name, 0) for name in action.files), default=0)
        is_record = any(line.depth is not None for line in source.lines[:_PARAGRAPH_LINES])
        newness = self._decay(source.entry.number)
        if is_record:
            return _TEXT * (1 + newness)
        return _TEXT * (0.1 + newness) * (1.0 if action.files else 0.2) + _EDITED * self._decay(edited) * bool(edited)


def _is_short_answer(reply: Source, user: Source) -> bool:
    if (reply.entry.kind, user.entry.kind) != ("reply", "user"):
        return False
    if _QUESTION_MARK.search(reply.entry.text[-_ANSWER_CHARACTERS:]):
        # An answer such as "My order is A-1234" explains itself.
        return len(user.entry.text) <= 4 * _SHORT_ANSWER_CHARACTERS and not ids_in(user.entry.text)
    return len(user.entry.text) <= _SHORT_ANSWER_CHARACTERS and len(reply.entry.text) > _ANSWER_CHARACTERS


def _is_rewritten(action: Action | None) -> bool:
    return action is not None and len(action.files) == 1 and any(edit.rewrites_file for edit in action.later_edits)


def _lines_asked_for(sources: Sequence[Source], request: str) -> dict[Source, set[int]]:
    """Return the lines of results that have a name which the latest request has, and few other lines do."""
    wanted: dict[Source, set[int]] = {}
    results = [source for source in sources if source.action and source.is_detailed]
    for name in sorted(set(_NAME_IN_REQUEST.findall(request)))[:_MOST_NAMES]:
        holders = [source for source in results if name in source.entry.text]
        found = [
            (one, index) for one in holders[:_RARE_LINES] for index, line in enumerate(one.lines) if name in line.text
        ]
        if len(holders) <= _RARE_LINES and len(found) <= _RARE_LINES:
            for source, index in found:
                wanted.setdefault(source, set()).update([index, *source.parts_of(index)])
    return wanted


def _briefs(sources: Sequence[Source], documents: set[str], ids: set[str]) -> dict[Source, int]:
    """Return the reads that are part of the task, and how many characters of each: what the user pointed to."""
    briefs = {}
    for source in sources:
        if (action := source.action) and not action.changes:
            if action.files and action.files <= documents:
                briefs[source] = len(source.entry.text)
            elif ids and (named := ids_in(source.entry.heading) & ids):
                briefs[source] = _SHORT_MESSAGE_CHARACTERS
                ids = ids - named
    return briefs


def _paragraphs(source: Source, rate: float, start: int = 0) -> Iterator[Excerpt]:
    """Offer all of an entry, the earlier paragraphs at a slightly better rate."""
    for lines in source.paragraphs(start, _PARAGRAPH_LINES):
        yield Excerpt(source, lines, rate * (1 - 0.3 * lines.start / len(source.lines)))
