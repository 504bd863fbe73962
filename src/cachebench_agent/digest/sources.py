"""An entry as a source of quotations: its lines, those that must go with any of them, and those that are stale."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from cachebench_agent.digest.actions import Action, is_old_text
from cachebench_agent.digest.lines import Line, lines_of
from cachebench_agent.digest.transcript import Entry

PLAN = "the list"

# How much of one text is read for details, and how much of an entry that is too old for that.
DETAILED_CHARACTERS = 160_000
_OUTLINE_CHARACTERS = 4_000
# An outcome is quoted from both ends of a result, each up to this size. A change's result of twice this is whole.
_OUTCOME_CHARACTERS = 120
_LEAD_IN_CHARACTERS = 20
# A removed line shorter than these may well stand elsewhere too: in the same file, and in any text at all.
_DISTINCT_IN_FILE, _DISTINCT_ANYWHERE = 8, 12
_REMEMBERED_REMOVALS = 500
_FRAMED_RESULTS = 2
_LONGEST_FRAME = 6
_EXIT_CODE = re.compile(r"exit|code|status", re.IGNORECASE)
_WORD_WITH_DIGIT = re.compile(r"\b[0-9a-f]{6,}\b|[\w.-]*\d[\w.-]*")


class Frames:
    """Learns the lines that a shell prints before every output, such as a request id, a timing and an exit code."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._texts: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        self._results: Counter[str] = Counter()
        for entry in entries:
            if entry.command or entry.patched_files:
                self._results[entry.tool] += 1
                for row in entry.text[:1_000].split("\n")[:_LONGEST_FRAME]:
                    self._texts[entry.tool, _WORD_WITH_DIGIT.sub("0", row)][row] += 1

    def of(self, tool: str, lines: Sequence[Line]) -> tuple[int, list[int]]:
        """Return how many lines are the frame, and which of those tell something: a status, unlike an id or a time.

        A frame ends in a label, such as "Output:".
        """
        telling: list[int] = []
        for index, line in enumerate(lines[:_LONGEST_FRAME] if self._results[tool] else ()):
            texts = self._texts.get((tool, _WORD_WITH_DIGIT.sub("0", line.text)), Counter())
            is_usual = texts.total() >= max(_FRAMED_RESULTS, self._results[tool] / 2)
            if is_usual and line.text.endswith(":") and not line.part:
                return index + 1, telling
            if not is_usual or _EXIT_CODE.search(line.text):
                telling.append(index)
        return 0, []


class Removals:
    """The lines that each edit took out of its files."""

    def __init__(self, actions: Mapping[int, Action]) -> None:
        self.by_edit: dict[int, set[str]] = {}
        for number, action in sorted(actions.items(), reverse=True):
            if action.edits_files and not action.entry.failed:
                self.by_edit[number] = action.removed_lines()
        self.anywhere: dict[str, int] = {}
        """The newest of those that are long enough to be known in any text, each with its edit."""
        for number, lines in self.by_edit.items():
            for line in sorted(lines):
                if len(line) >= _DISTINCT_ANYWHERE and len(self.anywhere) < _REMEMBERED_REMOVALS:
                    self.anywhere.setdefault(line, number)


@dataclass(eq=False)
class Source:
    """Only an entry that `is_detailed` is searched for values and passages."""

    entry: Entry
    action: Action | None
    is_detailed: bool
    frames: Frames
    removals: Removals

    @cached_property
    def lines(self) -> list[Line]:
        """A call's result comes first, so that what it was given is never read without what came of it."""
        entry, action = self.entry, self.action
        most = DETAILED_CHARACTERS if self.is_detailed else _OUTLINE_CHARACTERS
        if action is None:
            return lines_of(entry.text, most=most)
        # A file that holds JSON may be edited, and for that its text must be exact.
        lines = lines_of(entry.text, most=most, is_result=True, as_records=not action.files)
        if action.plan is not None:
            return [*lines, *(Line(item, PLAN) for item in action.plan)]
        for name, text in entry.long_arguments.items():
            if not (action.edits_files and is_old_text(name)):
                lines += lines_of(text, name, most=most, as_records=not action.files)
        return lines

    @cached_property
    def frame(self) -> tuple[int, list[int]]:
        return self.frames.of(self.entry.tool, self.lines) if self.action else (0, [])

    @cached_property
    def outcome(self) -> list[int]:
        """The lines that tell how a call turned out. They are chosen by their place, and not by their words."""
        if self.action is None:
            return []
        size, telling = self.frame
        result = [index for index, line in enumerate(self.lines) if not line.part and index >= size]
        if sum(len(self.lines[index].text) for index in result) <= _OUTCOME_CHARACTERS * (1 + self.action.changes):
            chosen = result or [index for index in range(size) if not telling]
        elif self.action.changes or self.entry.failed:
            # An editor that prints the file's new lines has said how it went before them.
            said = [index for index in result if self.lines[index].number is None and self.lines[index].text.strip()]
            is_json = self.lines[result[-1]].depth is not None
            # A first line of a word or two, such as "ERROR:", leads up to the next.
            leads_up = bool(said) and len(self.lines[said[0]].text) < _LEAD_IN_CHARACTERS
            chosen = [*self._within(said, at_least=1 + leads_up), *self._within(said[::-1], at_least=not is_json)]
        else:
            # A read that fails says so at once. The first line of a file, or a list's first record, says nothing.
            first = self.lines[result[0]]
            chosen = [] if self.action.files or first.depth is not None else self._within(result[:1], at_least=0)
        # The label of a long JSON string says nothing without that string.
        labels = {index for index in chosen if self.lines[index].depth and self.lines[index].text.endswith(":")}
        return sorted({*telling, *chosen} - self.stale - labels)

    @cached_property
    def stale(self) -> set[int]:
        """The lines that are no longer in their file. They are never quoted."""
        entry, action = self.entry, self.action
        if entry.kind == "user":
            return set()
        if not self.is_detailed:
            # Only its outcome is quoted, and looking for every removal in every old entry would take ever longer.
            removed_by = self.removals.anywhere
            return {n for n, line in enumerate(self.lines) if removed_by.get(line.text.strip(), 0) > entry.number}
        edits = action.later_edits if action else []
        in_file = {line for edit in edits for line in self.removals.by_edit[edit.entry.number]}
        distinct = [line for line in in_file if len(line) >= _DISTINCT_IN_FILE]
        if not (action and action.files):
            # A search or a reply may quote any file.
            distinct += [line for line, number in self.removals.anywhere.items() if number > entry.number]
        text = "\n".join([line.text for line in self.lines])
        present = [line for line in distinct if line in text]
        short = {line for line in in_file if any(map(str.isalnum, line))}
        is_patch = bool(entry.patched_files)
        return {
            index
            for index, line in enumerate(self.lines)
            if (is_patch and line.part and line.text.startswith("-"))
            or (short and line.text.lstrip("+").strip() in short)
            or (present and any(removed in line.text for removed in present))
        }

    def heading_replaced_by(self) -> list[int]:
        """Return the edit, if there is one, that took out text which this call wrote and its heading shows."""
        entry = self.entry
        short = {name: text for name, text in entry.argument_texts.items() if name not in entry.long_arguments}
        written = {text.strip() for name, text in short.items() if not is_old_text(name)}
        edits = (edit.entry.number for edit in (self.action.later_edits if self.action else ()))
        return sorted(number for number in edits if not written.isdisjoint(self.removals.by_edit[number]))[:1]

    def with_context(self, indexes: Iterable[int]) -> set[int]:
        """Return those lines, with the records that say whose they are, and without any that is stale."""
        needed = set(indexes)
        for index in list(needed):
            while (index := self._owners.get(index, -1)) >= 0:
                needed.add(index)
        return needed - self.stale

    def paragraphs(self, start: int, most: int) -> Iterator[range]:
        """Yield runs of about `most` lines that end at a blank line where they can. A JSON record stands alone."""
        lines = self.lines
        for end in range(start + 1, len(lines) + 1):
            following = lines[end] if end < len(lines) else None
            at_blank = end - start >= most // 2 and not lines[end - 1].text.strip()
            is_record = lines[start].depth is not None
            if following is None or following.part != lines[start].part or is_record or at_blank or end - start >= most:
                yield range(start, end)
                start = end

    def lines_within(self, characters: int, *, from_end: bool = False) -> range:
        """Return the first or last lines that fit in `characters`, or one if none does."""
        indexes = range(len(self.lines))
        count = len(self._within(indexes[::-1] if from_end else indexes, at_least=1, characters=characters))
        return indexes[len(indexes) - count :] if from_end else indexes[:count]

    def _within(self, indexes: Sequence[int], *, at_least: int, characters: int = _OUTCOME_CHARACTERS) -> list[int]:
        sizes = accumulate(len(self.lines[index].text) for index in indexes)
        count = next((count for count, size in enumerate(sizes) if size > characters), len(indexes))
        return list(indexes[: max(count, at_least)])

    def parts_of(self, index: int) -> list[int]:
        """Return the lines that belong to the record at `index`."""
        return [part for part, owner in self._owners.items() if owner == index]

    @cached_property
    def _owners(self) -> dict[int, int]:
        """For a nested record, the one that it is in. For an indented line of a listing, the line that it is under."""
        owners: dict[int, int] = {}
        records: dict[tuple[str, int], int] = {}
        heading, is_listing = None, self.action is not None and not self.action.files
        for index, line in enumerate(self.lines):
            if line.depth is not None:
                records[line.part, line.depth] = index
                if (line.part, line.depth - 1) in records:
                    owners[index] = records[line.part, line.depth - 1]
            elif not line.text[:1].isspace():
                heading = index if line.text and not line.part and index >= self.frame[0] else None
            elif is_listing and heading is not None:
                owners[index] = heading
        return owners
