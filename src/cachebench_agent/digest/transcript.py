"""The conversation as numbered entries: each message's words, and each tool call with its result."""

import json
import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from cachebench_agent.conversation import Message

_SHORT_ARGUMENT_CHARACTERS = 240
COMMAND_NAMES = ("command", "cmd", "sql", "code", "script")
# Arguments that say how long to wait or how much to print, and nothing of what was done.
_LIMIT = re.compile(r"timeout|_ms$|^max_\w*tokens$")
_PATCHED_FILE = re.compile(r"^(?:\*\*\* (?:\w+ File|Move to): |(?:\+\+\+|---) (?:[ab]/)?(?!/dev/null))([^\t\n]+)", re.M)


@dataclass(eq=False)
class Entry:
    kind: Literal["user", "reply", "call"]
    number: int
    place: int
    """Of its message in the dialogue."""
    text: str = ""
    """What was said, or what the call returned."""
    tool: str = ""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    is_answered: bool = False
    failed: bool = False
    """Whether the result was marked as an error. Most formats have no such mark, so False does not mean success."""
    ends_turn: bool = False

    @cached_property
    def argument_texts(self) -> dict[str, str]:
        return {
            name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))
            for name, value in _flattened(self.arguments)
            if value is not None and value is not False and not (isinstance(value, int) and _LIMIT.search(name))
        }

    @cached_property
    def long_arguments(self) -> dict[str, str]:
        """Those that do not stand whole in the heading."""
        texts = self.argument_texts.items()
        return {name: text for name, text in texts if len(text) > _SHORT_ARGUMENT_CHARACTERS or "\n" in text}

    @cached_property
    def command(self) -> str | None:
        """The command or code that the call runs, if it is of that kind."""
        value = next((self.arguments[name] for name in COMMAND_NAMES if name in self.arguments), None)
        if isinstance(value, list) and value:
            # A shell is given its script as the last word: ["bash", "-lc", "make test"].
            return str(value[-1]) if str(value[0]).endswith("sh") else " ".join(map(str, value))
        # An editor's `command` is one word that chooses what to do to its path, and a `code` may be a voucher's.
        is_one_word = isinstance(value, str) and " " not in value.strip()
        return value if isinstance(value, str) and not (is_one_word and "path" in self.arguments) else None

    @cached_property
    def patched_files(self) -> list[str]:
        patches = (text for text in self.long_arguments.values() if "\n@@" in text or "*** Begin Patch" in text)
        return list(dict.fromkeys(path for text in patches for path in _PATCHED_FILE.findall(text)))

    @cached_property
    def heading(self) -> str:
        """A call's name and what it acted on. `…` stands for an argument that is too long to be shown here."""
        shown = []
        for name, text in self.argument_texts.items():
            if name == "description" and self.command:
                continue
            if name not in self.long_arguments:
                shown.append(f"{name}={text}")
            elif name in COMMAND_NAMES and not self.patched_files:
                shown.append(f"{name}={' '.join(text[: _SHORT_ARGUMENT_CHARACTERS // 2].split())}…")
            else:
                shown.append(f"{name}=…")
        return f"{self.tool}({', '.join(shown)})" + (f" on {', '.join(self.patched_files)}" * bool(self.patched_files))


def entries_of(dialogue: Sequence[Message]) -> list[Entry]:
    entries: list[Entry] = []
    # Some servers give every call the same id. A result then belongs to the first such call of the latest reply.
    waiting: dict[str, deque[Entry]] = {}
    for place, message in enumerate(dialogue):
        text = message.text
        for kind, label, _ in message.attachments:
            if kind == "media":
                text += "\n" * bool(text) + f"[{label or 'file'}, no longer attached]"
        if message.role == "tool":
            if calls := waiting.get(message.answers_call):
                entry = calls.popleft()
                entry.text, entry.is_answered, entry.failed = text, True, message.failed
        elif text.strip():
            entries.append(Entry("user" if message.role == "user" else "reply", len(entries) + 1, place, text))
            entries[-1].ends_turn = place + 1 == len(dialogue) or dialogue[place + 1].role == "user"
        if message.calls and place and dialogue[place - 1].role != "assistant":
            waiting.update((call.id, deque()) for call in message.calls)
        for call in message.calls:
            entries.append(Entry("call", len(entries) + 1, place, "", call.name, arguments_of(call.arguments)))
            waiting.setdefault(call.id, deque()).append(entries[-1])
        for kind, label, data in message.attachments:
            if kind == "other":
                entries.append(Entry("call", len(entries) + 1, place, data, label, is_answered=True))
    return entries


def encodable(text: str) -> str:
    """JSON may hold half of an emoji as an escape. Once that is decoded, no HTTP client can send it."""
    return text.encode(errors="replace").decode()


def arguments_of(arguments: str) -> Mapping[str, Any]:
    """Return a call's arguments by name. Text that is not a JSON object becomes the one argument `input`."""
    try:
        parsed = json.loads(arguments or "{}")
    except (ValueError, RecursionError):
        parsed = None
    return parsed if isinstance(parsed, dict) else {"input": arguments}


def _flattened(arguments: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Open up a list of edits, so that the text in them is quoted as text and not as escaped JSON."""
    for key, value in arguments.items():
        items = value if isinstance(value, list) and all(isinstance(item, dict) for item in value) else []
        if any(name.lower().startswith("old") for item in items for name in item):
            yield from ((f"{name} {index}", text) for index, item in enumerate(items, 1) for name, text in item.items())
        else:
            yield key, value
