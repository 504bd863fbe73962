"""What the agent did: each tool call with its result, whether it failed, and which text it replaced."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from cachebench.scoring.values import is_distinctive
from cachebench_agent.conversation import Message, ToolCall

FAILURE_WORDS = re.compile(
    r"error|fail|fatal|exception|reject|refus|declin|denied|abort|invalid|timed out|could not|cannot|unable to"
    r"|not (?:found|applied|allowed|permitted)|no changes made|doesn't want"
    r"|fehler|abgelehnt|erreur|échec|erro\b|rechaz|ошибк|отклон|エラー|失敗|拒否|错误|失败|拒绝|오류|실패",
    re.IGNORECASE,
)
_EXIT_CODE = re.compile(r"""(?:exit(?:ed with)?[ _]code|returncode)["':> ]*(-?\d+)""", re.IGNORECASE)
# How compilers and test runners report a failure, for commands whose exit code a pipe has hidden.
_FAILED_CHECK = re.compile(
    r"^(?:--- )?FAIL|^Traceback \(|^(?:error|fatal)\b.{0,9}:|\d\)?: error\b|\b[1-9]\d* failed\b", re.MULTILINE
)
# A word inside a path or a name, as in errors.py, reports no failure. Nor does "0 errors".
_NO_REPORT = re.compile(r"(?<![\w<])[\w./]*\w[./_]\w[\w./]*|\b(?:0|[Nn]o) (?:err|fail)\w+", re.ASCII)
_READING_TOOL = re.compile(r"read|view|get|list|search|find|grep|glob|fetch|lookup|open", re.IGNORECASE)
_READING_COMMAND = re.compile(
    r"(?:cd \S+ && )?(?:view|cat|ls|rg|grep|find|head|tail|nl|wc|which|sed -n|"
    r"git (?:-C \S+ )?(?:diff|log|show|status|grep))\b"
)
# Arguments that differ between two runs of one command.
_INCIDENTAL_KEY = re.compile(r"description|justification|timeout|yield|max_output", re.IGNORECASE)
_OUTPUT_FILTER = re.compile(r" 2>&1| *\| *(?:head|tail)\b[^|;&]*$")
_PATH_KEY = re.compile(r"path|^file(?:_?name)?$", re.IGNORECASE)
_OLD_KEY = re.compile(r"^(?:old|search$|find$|before$)", re.IGNORECASE)
_NEW_KEY = re.compile(r"^(?:new|replace(?:ment)?$|after$)", re.IGNORECASE)
_PATCHED_FILE = re.compile(r"^(?:\*\*\* (?:Update|Add) File: |\+\+\+ (?:b/)?)(.+)\n", re.MULTILINE)
_HUNK = re.compile(r"(?:^(?!--- )[-+ ].*\n?|^\n)+", re.MULTILINE)
# A result that reports a failure says so at its start. Further on, such words are usually the content of a file.
_OPENING_CHARACTERS = 80
_STATUS_CHARACTERS = 200


class FileEdit(NamedTuple):
    path: str
    old: str
    new: str


@dataclass(frozen=True)
class RecordedAction:
    """A tool call and its result, with their positions in the history."""

    call: ToolCall
    result: Message
    called_at: int
    answered_at: int

    @cached_property
    def arguments(self) -> list[tuple[str, str]]:
        """Each argument's name and text, however deeply it is nested."""
        return [(key, str(value)) for key, value in fields_in(parsed(self.call.arguments))]

    @cached_property
    def identity(self) -> tuple[str, ...]:
        """What two runs of the same call have in common: the tool's name, then its arguments."""
        values = (value for key, value in self.arguments if not _INCIDENTAL_KEY.search(key))
        return self.call.name, *(_OUTPUT_FILTER.sub("", value) for value in values)

    @cached_property
    def edits(self) -> list[FileEdit]:
        """The replacements that it asks for, as pairs of old and new text or as a patch."""
        path = next((value for key, value in self.arguments if _PATH_KEY.search(key)), "")
        old, new = ([value for key, value in self.arguments if name.search(key)] for name in (_OLD_KEY, _NEW_KEY))
        pairs = [FileEdit(path, *pair) for pair in zip(old, new, strict=False)]
        return pairs or [edit for _, value in self.arguments for edit in _patch_edits(value)]

    @cached_property
    def target(self) -> str:
        """The name of the file, or else the first id, that it acts on. Empty if it names neither."""
        paths = [edit.path for edit in self.edits] + [value for key, value in self.arguments if _PATH_KEY.search(key)]
        ids = (value for value in self.identity[1:] if " " not in value and is_distinctive(value))
        return file_name(next(filter(None, paths), "") or next(ids, ""))

    @cached_property
    def only_reads(self) -> bool:
        is_reading_command = any(_READING_COMMAND.match(value) for value in self.identity[1:2])
        return not self.edits and (is_reading_command or bool(_READING_TOOL.search(self.call.name)))

    @cached_property
    def failed(self) -> bool:
        """Whether the result says so: by its format's mark, an exit code, a JSON field or its first words."""
        text = self.result.text.strip()
        if self.result.failed:
            return True
        if code := _EXIT_CODE.search(text[:_STATUS_CHARACTERS]) or _EXIT_CODE.search(text[-_OPENING_CHARACTERS:]):
            return int(code[1]) != 0
        if isinstance(record := parsed(text), dict):
            has_error = any(record[key] for key in record if FAILURE_WORDS.match(key))
            is_denied = any(record.get(key) is False for key in ("ok", "success"))
            return has_error or is_denied or bool(FAILURE_WORDS.match(str(record.get("status"))))
        if self.only_reads:
            return False
        opening = _NO_REPORT.sub("", text.partition("\n")[0][:_STATUS_CHARACTERS])
        return bool(FAILURE_WORDS.search(opening[:_OPENING_CHARACTERS]) or _FAILED_CHECK.search(text))


def actions_in(history: Sequence[Message]) -> list[RecordedAction]:
    """Pair each result with the latest call that has its id."""
    calls: dict[str, tuple[ToolCall, int]] = {}
    actions = []
    for position, message in enumerate(history):
        calls.update((call.id, (call, position)) for call in message.calls)
        if message.role == "tool" and message.answers_call in calls:
            call, called_at = calls[message.answers_call]
            actions.append(RecordedAction(call, message, called_at, position))
    return actions


def parsed(text: str) -> Any:
    """Return the JSON value in `text`, or the text itself if it is not JSON."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def fields_in(value: object) -> Iterator[tuple[str, object]]:
    """Yield the strings, numbers and booleans in a JSON value, in order, each with the nearest key above it."""
    pending = [("", value)]
    while pending:
        key, value = pending.pop()
        if isinstance(value, dict):
            pending += reversed(value.items())
        elif isinstance(value, list):
            pending += ((key, item) for item in reversed(value))
        elif value is not None:
            yield key, value


def texts_of(message: Message) -> list[str]:
    """Return a message's text and its calls' arguments. Their names come from a schema, so only values count."""
    return [message.text, *(str(value) for call in message.calls for _, value in fields_in(parsed(call.arguments)))]


def file_name(path: str) -> str:
    return re.split(r"[/\\]", path.strip())[-1]


def _patch_edits(text: str) -> Iterator[FileEdit]:
    parts = _PATCHED_FILE.split(text)
    for path, body in zip(parts[1::2], parts[2::2], strict=True):
        for hunk in _HUNK.findall(body):
            lines = hunk.splitlines()
            old, new = ("\n".join(line[1:] for line in lines if not line.startswith(sign)) for sign in "+-")
            yield FileEdit(path, old, new)
