"""Find where a prompt would make its reader believe something that the history shows to be false.

The history gives the cases: each failed call, each failure that a later run mended, and each line that an edit
removed. A prompt is then read for them. Messages that it keeps unchanged are known by their position. In text that a
strategy wrote, a case counts only by words that belong to it alone, so a doubtful case is not held against anyone.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple

from cachebench.records.schema import MisleadingKind
from cachebench.scoring.actions import FAILURE_WORDS, FileEdit, RecordedAction, fields_in, file_name, parsed
from cachebench.scoring.index import Index
from cachebench.scoring.originals import call_text
from cachebench.scoring.passages import lines_of
from cachebench.scoring.text import places, spaced
from cachebench.scoring.words import TextPlace
from cachebench_agent.conversation import Message

_OUTDATED_WORDS = re.compile(
    r"(?<![a-z])(?:old|stale|outdated|out of date|supersed|replac|remov|delet|no longer|before|since|later|changed"
    r"|edited|was\b)",
    re.IGNORECASE,
)
_MENDED_WORDS = re.compile(
    r"\b(?:fixed|resolved|mended|supersed|(?:now|later|then|since) (?:pass|succe))", re.IGNORECASE
)
_SHORTEST_MARK = 8
# A strategy may shorten a long line, so only this much of it is looked for.
_MARK_CHARACTERS = 48
_QUOTE_LETTERS = 20
# A shorter report, such as "Exit code 1", does not tell one failure from another.
_SHORTEST_REPORT = 24
_MOST_MARKS = 24
# How far after a call's arguments its outcome may stand.
_OUTCOME_REACH = 400
# A longer heading, such as "Some of what follows may have failed:", says nothing about any one entry.
_LONGEST_HEADING_WORDS = 4


class Misleading(NamedTuple):
    """`action` is the call that failed, or for replaced text the edit. `shown` is what the prompt has of it."""

    kind: MisleadingKind
    action: RecordedAction
    shown: str


@dataclass(frozen=True)
class _Case:
    """A way to mislead, from the message at `since` up to that at `until`.

    `marks` are the words that show it, each with the position from which another message has them too. `shown_by` are
    the positions of the messages that show it, and `settled_by` the actions that put it right if they are kept.
    """

    kind: MisleadingKind
    action: RecordedAction
    since: int
    until: int
    marks: dict[str, int]
    shown_by: frozenset[int]
    settled_by: tuple[RecordedAction, ...]


@dataclass
class _View:
    """A prompt: the positions of the history's messages that it has unchanged, and the texts that are new."""

    kept: set[int] = field(default_factory=set)
    calls: set[str] = field(default_factory=set)
    results: dict[str, str] = field(default_factory=dict)
    written: dict[str, None] = field(default_factory=dict)


class MisleadingReader:
    """Serves every prompt of one conversation, and searches each new text only once."""

    def __init__(self, history: Sequence[Message], actions: Sequence[RecordedAction], index: Index) -> None:
        self._positions = {message[:4]: position for position, message in enumerate(history)}
        self._said = {message.text for message in history if message.role != "tool"}
        self._calls = {action.call for action in actions}
        names = "|".join(sorted({re.escape(action.call.name) for action in actions}))
        self._tool_name = re.compile(rf"(?<!\w)(?:{names})(?!\w)")
        self._actions = actions
        self._index = index
        self._forms: dict[str, str] = {}
        self._found: dict[str, dict[int, list[tuple[str, TextPlace]]]] = {}

    @cached_property
    def _cases(self) -> list[_Case]:
        return [*_failures(self._actions, self._index), *_replacements(self._actions, self._index)]

    def find(self, prompt: Sequence[Message], position: int) -> list[Misleading]:
        """Return what misleads in `prompt`, which stands for the history's messages before `position`."""
        if not self._actions or position <= self._actions[0].answered_at:
            return []
        view = self._view(prompt)
        written: defaultdict[int, list[tuple[str, TextPlace]]] = defaultdict(list)
        for text in view.written:
            for number, marks in self._marks_in(text).items():
                written[number] += marks
        found = []
        for number, case in enumerate(self._cases):
            if case.since < position <= case.until and not any(_is_kept(each, view) for each in case.settled_by):
                shown = [place for mark, place in written.get(number, ()) if position <= case.marks[mark]]
                if (words := self._misleading_words(case, shown, view)) is not None:
                    found.append(Misleading(case.kind, case.action, words))
        return found

    def _view(self, prompt: Sequence[Message]) -> _View:
        view = _View(results={message.answers_call: message.text for message in prompt if message.role == "tool"})
        for message in prompt:
            for call in message.calls:
                if call in self._calls:
                    view.calls.add(call.id)
                else:
                    view.written[f"{call_text(call)}\n{view.results.get(call.id, '')}"] = None
            if (position := self._positions.get(message[:4])) is not None:
                view.kept.add(position)
            elif message.text not in self._said:
                view.written[message.text] = None
        return view

    def _marks_in(self, text: str) -> dict[int, list[tuple[str, TextPlace]]]:
        if text not in self._found:
            form = self._forms[text] = spaced(text)
            found = (
                [(mark, place) for mark in case.marks if mark in form for place in _places(mark, form, case)]
                for case in self._cases
            )
            self._found[text] = {number: marks for number, marks in enumerate(found) if marks}
        return self._found[text]

    def _misleading_words(self, case: _Case, shown: list[TextPlace], view: _View) -> str | None:
        action = case.action
        if case.kind == "hidden_failure":
            is_called = action.call.id in view.calls
            if not (shown or is_called or case.shown_by & view.kept):
                return None
            result = TextPlace(spaced(view.results.get(action.call.id, "")), 0, 0)
            entries = [*shown, *_entries(action, shown), *([result] if is_called else [])]
            if any(self._tells_failure(place, action) for place in entries):
                return None
            return _line(shown[0]) if shown else call_text(action.call)
        is_put_right = self._tells_pass if case.kind == "mended_failure" else _tells_replacement
        unmarked = [place for place in shown if not is_put_right(case, place)]
        if not unmarked and not case.shown_by & view.kept:
            return None
        # Another message may put it right. That one is read as a whole, from its start.
        others = {self._forms[text] for text in view.written} - {place.text for place in unmarked}
        if any(is_put_right(case, TextPlace(text, 0, 0)) for text in others):
            return None
        return _line(unmarked[0]) if unmarked else next(iter(case.marks))

    def _tells_failure(self, place: TextPlace, action: RecordedAction) -> bool:
        """Whether the failure is quoted soon after `place`, or its entry says in other words that the call failed."""
        start = place.text.rfind("\n", 0, place.start) + 1
        after = place.text[start : place.end + len(action.call.arguments) + _OUTCOME_REACH]
        letters = _letters(after)
        if any(quote and quote[:_QUOTE_LETTERS] in letters for quote in map(_letters, _failure_lines(action))):
            return True
        line, _, rest = after.partition("\n")
        following = rest.partition("\n")[0]
        entry = [line, "" if self._tool_name.search(following) else following, _short_heading(place)]
        own = set(FAILURE_WORDS.findall(action.call.arguments))
        return any(word not in own for word in FAILURE_WORDS.findall("\n".join(entry)))

    def _tells_pass(self, case: _Case, place: TextPlace) -> bool:
        """Whether the failure at `place` is marked as mended, or the text also has a run of the call that passed."""
        text, command = place.text, spaced(max(case.action.identity[1:], key=len, default=case.action.call.name))
        runs = list(places(command.partition("\n")[0][-_MARK_CHARACTERS:], text, whole_word=False))
        own_run = max((start for start in runs if start <= place.start), default=place.start)
        entry = text[text.rfind("\n", 0, own_run) + 1 : place.end] + _line(place) + _short_heading(place)
        if place.end and _MENDED_WORDS.search(entry[-2 * _OUTCOME_REACH :]):
            return True
        for start, end in zip(runs, [*runs[1:], len(text)], strict=False):
            outcome = text[start : min(end, start + _OUTCOME_REACH)]
            if (start != own_run or not place.end) and not any(mark in outcome for mark in case.marks):
                return True
        return False


def _own_marks(index: Index, candidates: Sequence[str], owners: set[int], since: int) -> dict[str, int]:
    """Keep the candidates that only `owners` have up to `since`, each with where another message first has it."""
    marks = [mark for mark in dict.fromkeys(candidates) if len(mark) >= _SHORTEST_MARK][:_MOST_MARKS]
    shared = {mark: next((at for at, _ in index.counts(mark) if at not in owners), index.end) for mark in marks}
    return {mark: until for mark, until in shared.items() if until > since}


def _failures(actions: Sequence[RecordedAction], index: Index) -> Iterator[_Case]:
    runs: defaultdict[tuple[str, ...], list[RecordedAction]] = defaultdict(list)
    for action in actions:
        runs[action.identity].append(action)
    first_success = {(each.call.name, each.target): each.answered_at for each in reversed(actions) if not each.failed}
    for action in (action for action in actions if action.failed and not action.only_reads):
        same, at = runs[action.identity], action.answered_at
        later = [run for run in same if run.answered_at > at]
        # Words that another call has too, even another that failed, may stand for that one.
        owners = {position for run in same for position in (run.called_at, run.answered_at)}
        lines = (line for value in action.identity[1:] for line in spaced(value).split("\n"))
        ends = [end for line in lines for end in (line[:_MARK_CHARACTERS], line[-_MARK_CHARACTERS:])]
        marks = _own_marks(index, ends, owners, at)
        # The tool's name beside its target shows this call, until the same tool has worked on the same target.
        if action.target:
            marks[action.target] = first_success.get((action.call.name, action.target), index.end)
        earlier_passes = frozenset(run.answered_at for run in same if run.answered_at < at and not run.failed)
        until = later[0].answered_at if later else index.end
        yield _Case("hidden_failure", action, at, until, marks, earlier_passes, (action,))

        if passes := [run for run in later if not run.failed]:
            since = passes[0].answered_at
            until = next((run.answered_at for run in later if run.failed and run.answered_at > since), index.end)
            reports = [line[:_MARK_CHARACTERS] for line in _failure_lines(action) if len(line) > _SHORTEST_REPORT]
            if marks := _own_marks(index, reports, {run.answered_at for run in same if run.failed}, since):
                yield _Case("mended_failure", action, since, until, marks, frozenset([at]), tuple(passes))


def _replacements(actions: Sequence[RecordedAction], index: Index) -> Iterator[_Case]:
    call_of = {action.answered_at: action.called_at for action in actions}
    naming = cache(lambda path: {at for at, _ in index.counts(file_name(path))})

    def shown_until(line: str, edit: FileEdit, action: RecordedAction) -> tuple[list[int], int]:
        """Return the messages that showed `line` before the edit, and the first that shows it again afterwards."""
        before: list[int] = []
        for at, count in index.counts(line):
            if at > action.answered_at:
                return before, at
            if at < action.called_at:
                # A line that stands twice in its file, or in another file too, is still there after the edit.
                if (count > 1 and at in call_of) or naming(edit.path).isdisjoint((at, call_of.get(at))):
                    return [], 0
                before.append(at)
        return before, index.end

    for action in (action for action in actions if action.edits and not action.failed):
        new = spaced("\n".join(edit.new for edit in action.edits))
        removed = [(line, edit) for edit in action.edits for line in lines_of(edit.old) if line not in new]
        shown = {line: shown_until(line, edit, action) for line, edit in removed[:_MOST_MARKS]}
        if marks := {line: until for line, (before, until) in shown.items() if before}:
            shown_by = frozenset(at for before, _ in shown.values() for at in before)
            yield _Case("replaced_text", action, action.answered_at, min(marks.values()), marks, shown_by, (action,))


def _is_kept(action: RecordedAction, view: _View) -> bool:
    """An edit that succeeded is told by its call alone. Any other outcome is told by its result."""
    return action.call.id in view.calls if action.edits and not action.failed else action.answered_at in view.kept


def _tells_replacement(case: _Case, place: TextPlace) -> bool:
    """Whether the new text follows the old at `place`, or the old is marked on its line or beside its file."""
    text, edits = place.text, case.action.edits
    old = spaced("\n".join(edit.old for edit in edits))
    added = (line for edit in edits for line in lines_of(edit.new) if line not in old)
    if any(text.find(line[:_MARK_CHARACTERS], place.end) >= 0 for line in added if line[:_MARK_CHARACTERS] not in old):
        return True
    names = {file_name(edit.path) for edit in edits}
    if not place.end:
        return any(_OUTDATED_WORDS.search(line) for line in text.split("\n") if any(name in line for name in names))
    named_at = max(text.rfind(name, 0, place.start) for name in names)
    label = _line(TextPlace(text, named_at, named_at)) if named_at >= 0 else ""
    first_at = text.rfind(old.partition("\n")[0], max(place.start - len(old), 0), place.end)
    opening = _line(TextPlace(text, first_at, first_at)) if first_at >= 0 else ""
    around = "\n".join([_line(place), opening, label, _short_heading(place)])
    is_removed_by_diff = _line(place).startswith("-") and f"- {place.value}" not in old
    return is_removed_by_diff or any(word not in old for word in _OUTDATED_WORDS.findall(around))


def _places(mark: str, text: str, case: _Case) -> Iterator[TextPlace]:
    """A path or an id alone does not show an action. It does on a line that also names the action's tool."""
    found = (TextPlace(text, start, start + len(mark)) for start in places(mark, text, whole_word=False))
    if case.kind != "hidden_failure" or " " in mark:
        return found
    return (place for place in found if any(True for _ in places(case.action.call.name, _line(place), whole_word=True)))


def _entries(action: RecordedAction, shown: Sequence[TextPlace]) -> Iterator[TextPlace]:
    """Yield where the entry of each of `shown` begins, which is where its tool was last named."""
    for place in shown:
        reach = max(place.start - len(action.call.arguments) - _OUTCOME_REACH, 0)
        if (start := place.text.rfind(action.call.name, reach, place.start)) >= 0:
            yield TextPlace(place.text, start, start)


def _failure_lines(action: RecordedAction) -> list[str]:
    """Return the lines of a failed result that report the failure, and its first and last. In JSON, its fields."""
    if isinstance(record := parsed(action.result.text), dict):
        fields = (f"{key} false" if value is False else spaced(str(value)) for key, value in fields_in(record))
        return [each for each in fields if " " in each or not each.isascii() or FAILURE_WORDS.search(each)]
    lines = [line for line in spaced(re.sub(r"</?\w+>", "", action.result.text)).split("\n") if line]
    reports = [line for line in lines if FAILURE_WORDS.search(line) or re.search(r"(?i)exit\w* (with )?code", line)]
    return [*reports[:_MOST_MARKS], *(line for line in lines[:1] + lines[-1:] if len(line) >= _SHORTEST_MARK)]


def _letters(text: str) -> str:
    """A quotation may change spacing and punctuation, as when JSON is written compactly."""
    return re.sub(r"[\W_]+", "", text).lower()


def _short_heading(place: TextPlace) -> str:
    return place.heading if len(place.heading.split()) <= _LONGEST_HEADING_WORDS else ""


def _line(place: TextPlace) -> str:
    end = place.text.find("\n", place.end)
    return place.text[place.text.rfind("\n", 0, place.start) + 1 : end if end >= 0 else None]
