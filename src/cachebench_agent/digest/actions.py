"""What each tool call did, and which later calls have overtaken it.

A call counts as a change unless it is known to only read, so that a tool with a name in any language is listed.
Nothing here judges whether a call succeeded: the digest quotes what came back.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from cachebench_agent.digest.cut import TOOL_NAME
from cachebench_agent.digest.transcript import COMMAND_NAMES, Entry

_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_READING_WORDS = re.compile(r"read|get|list|ls|search|grep|glob|find|view|fetch|look(up)?|show|describe|inspect|think")
_CHANGING_WORDS = re.compile(r"edit|write|patch|replace|create|update|delete|cancel|send|set|add|remove|mark")
_PLANNING_WORDS = re.compile(r"todos?|plan|checklist")
# Three words, or as many characters of a script that is written without blanks.
_SENTENCE = re.compile(r"\S \S+ \S|[\u0e00-\u0eff\u3040-\u9fff]{4}")
_STATUS = re.compile(r"stat|estado|done|complet", re.IGNORECASE)
_READING_COMMAND = re.compile(
    r"\s*(cd|cat|nl|sed|head|tail|ls|find|rg|grep|wc|pwd|echo|printf|sort|jq|tree|which|true"
    r"|git( -C \S+)? (status|diff|log|show|grep|ls-files|rev-parse|blame))\b"
)
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")
# What only chooses how much of a command's output is shown. The command is the same with or without it.
_OUTPUT_FILTER = re.compile(r" 2>&1| ?\| ?(?:head|tail)\b[-\w ]{0,20}$")
_COMMAND_BREAK = re.compile(r"&&|\|\|?|[;\n]")
_WRITING_COMMAND = re.compile(r"(?<![\d&=-])>(?!&|>? ?/(dev|tmp)/)|\b(sed|perl)\b[^|;]* -\w*i|\btee\b| -delete\b")
_FILE = re.compile(r"(?<![\w.-])(?:[\w.@-]{1,80}/){0,20}[\w-][\w.-]{0,80}\.[A-Za-z][A-Za-z0-9]{0,5}\b(?!\(|\.\w|/)")
_RELATIVE_START = re.compile(r"^(?:[.~]*/)+")
_PATH_NAME = re.compile(r"path|file", re.IGNORECASE)
_OLD_TEXT = re.compile(r"old|search|find|before|original", re.IGNORECASE)
_COMMAND_CHARACTERS = 2_000


@dataclass(eq=False)
class Action:
    """A tool call, as the rest of the conversation shows it."""

    entry: Entry
    changes: bool
    paths: set[str]
    """Of the files that it reads or writes."""
    edits_files: bool
    plan: list[str] | None
    """A line for each item, if the call sets out a whole to-do list."""
    is_planning: bool
    """Whether its tool is named for keeping plans."""
    latest_run: "Action | None" = None
    """The last call that asked for the same thing again, or set out a newer plan."""
    earlier_runs: list["Action"] = field(default_factory=list)
    later_edits: list["Action"] = field(default_factory=list)

    @cached_property
    def files(self) -> set[str]:
        """Their names, without the folders."""
        return set(map(_name, self.paths))

    def removed_lines(self) -> set[str]:
        """Return the lines, without their indent, that this edit takes out of its file."""
        old, new = [], []
        for name, text in self.entry.argument_texts.items():
            if self.entry.patched_files:
                rows = text.split("\n")
                old += [row[1:] for row in rows if row.startswith("-") and not row.startswith("--- ")]
                new += [row[1:] for row in rows if row.startswith(("+", " "))]
            else:
                (old if is_old_text(name) else new).extend(text.split("\n"))
        return set(map(str.strip, old)) - set(map(str.strip, new)) - {""}

    @property
    def rewrites_file(self) -> bool:
        """Whether it gives the whole text of a file, so that nothing older about that file still holds."""
        names = self.entry.argument_texts
        is_whole = not self.entry.patched_files and not self.entry.command and not any(map(is_old_text, names))
        return self.edits_files and is_whole and not _words(self.entry.tool).isdisjoint(("write", "create"))


def is_old_text(argument: str) -> bool:
    """Whether an edit's argument of this name holds the text to be replaced."""
    return bool(_OLD_TEXT.match(argument))


def actions_of(entries: Sequence[Entry]) -> dict[int, Action]:
    actions = {entry.number: _action(entry) for entry in entries if entry.kind == "call"}
    latest: dict[object, Action] = {}
    edits_by_name: defaultdict[str, dict[str, list[Action]]] = defaultdict(dict)
    for action in reversed(actions.values()):
        if (newest := latest.setdefault(_question(action), action)) is not action:
            action.latest_run = newest
            newest.earlier_runs.append(action)
        if action.entry.command and "&&" in action.entry.command:
            # A check that is run again as one link of a chain is run again all the same.
            for link in action.entry.command[:_COMMAND_CHARACTERS].split("&&"):
                latest.setdefault(_command_key(action.entry, link), action)
        for path in sorted(action.paths):
            for other, edits in edits_by_name[_name(path)].items():
                # One of the two may be relative to a folder that we do not know.
                if f"/{path}".endswith(f"/{other}") or f"/{other}".endswith(f"/{path}"):
                    action.later_edits += edits
        if action.edits_files and not action.entry.failed:
            for path in action.paths:
                edits_by_name[_name(path)].setdefault(path, []).append(action)
    return actions


def _name(path: str) -> str:
    return path.rpartition("/")[2]


def _question(action: Action) -> object:
    """Return what is the same in two calls of which the later tells how things now stand."""
    entry = action.entry
    if action.is_planning and (action.plan is not None or "plan" in entry.long_arguments):
        # A list that was turned down does not replace the one before.
        return entry.tool, entry.failed
    if action.plan:
        # Only its shape says that this is a to-do list, so it replaces none but a list with the same first item.
        return entry.tool, entry.failed, action.plan[0].partition("] ")[2]
    if entry.command:
        return _command_key(entry, entry.command)
    return entry.tool, *sorted(entry.argument_texts.items())


def _command_key(entry: Entry, command: str) -> object:
    """The same command on another host, or in another folder, is another check."""
    others = (item for item in entry.argument_texts.items() if item[0] not in (*COMMAND_NAMES, "description"))
    return entry.tool, _OUTPUT_FILTER.sub("", command.strip()), *sorted(others)


def _action(entry: Entry) -> Action:
    words = _words(entry.tool) | _words(entry.argument_texts.get("command", "")[:20] * (entry.command is None))
    if entry.patched_files:
        changes = edits_files = True
        files = set(entry.patched_files)
    elif entry.command:
        command = entry.command[:_COMMAND_CHARACTERS]
        unquoted = _QUOTED.sub("", command)
        edits_files = bool(_WRITING_COMMAND.search(unquoted))
        changes = edits_files or not all(map(_READING_COMMAND.match, _COMMAND_BREAK.split(unquoted.strip())))
        files = set(_FILE.findall(command.partition("<<")[0])) if edits_files or not changes else set()
    else:
        reads = any(map(_READING_WORDS.fullmatch, words)) and not any(map(_CHANGING_WORDS.fullmatch, words))
        reads = reads or list(entry.argument_texts) == ["url"]
        changes = not reads and entry.tool != TOOL_NAME
        short = {name: text for name, text in entry.argument_texts.items() if name not in entry.long_arguments}
        paths = [
            text for name, text in short.items() if _PATH_NAME.search(name) or _FILE.fullmatch(text.split("/")[-1])
        ]
        files = {path for path in paths if "://" not in path}
        edits_files = changes and bool(files) and len(entry.argument_texts) > len(paths)
    is_planning = (
        any(map(_PLANNING_WORDS.fullmatch, words)) or {"task", "create"} <= words or {"task", "update"} <= words
    )
    plan = next((lines for value in entry.arguments.values() if (lines := list(_plan_items(value, is_planning)))), None)
    files = {_RELATIVE_START.sub("", path.replace("\\", "/")) for path in files}
    return Action(entry, changes, files, edits_files and bool(files), plan, is_planning)


def _plan_items(value: Any, is_planning: bool) -> Iterator[str]:
    """A to-do list is known by its shape: records that each have a status, and words that say what to do."""
    items = value if isinstance(value, list) and all(isinstance(item, dict) for item in value) else []
    if not all(any(map(_STATUS.match, item)) for item in items):
        return
    if is_planning or any(isinstance(text, str) and _SENTENCE.search(text) for item in items for text in item.values()):
        for item in items:
            status = next(name for name in item if _STATUS.match(name))
            shown = item[status] if isinstance(item[status], str) else f"{status}: {item[status]}"
            # Claude Code gives each item a second wording, for its progress display.
            said = (str(text) for name, text in item.items() if name not in (status, "activeForm"))
            yield " ".join(f"[{shown}] {' | '.join(said)}".split())


def _words(name: str) -> frozenset[str]:
    return frozenset(word.lower() for word in _NAME_WORD.findall(name))
