"""Write one session: the user's requests, and the agent's replies, tool calls and results."""

import json
import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from cachebench.prompts.tokens import Tokenizer
from cachebench.workloads.agentic import shape
from cachebench.workloads.agentic.codebase import Codebase, OutputLine
from cachebench.workloads.filler import Writer
from cachebench.workloads.model import Step, Turn
from cachebench_agent.conversation import Message, ToolCall, ToolSpec


def _tool(name: str, description: str, *arguments: str) -> ToolSpec:
    properties = {argument: {"type": "string"} for argument in arguments}
    return ToolSpec(name, description, {"type": "object", "properties": properties, "required": list(arguments)})


TOOLS = (
    _tool("shell", "Run a command in the project's folder.", "command", "purpose"),
    _tool("read", "Print a file with its line numbers.", "path"),
    _tool("edit", "Replace some exact lines of a file.", "path", "old", "new"),
    _tool("write", "Create a file.", "path", "text"),
    _tool("search", "List the lines of the project that match a pattern.", "pattern"),
)


class _ToolUse(NamedTuple):
    name: str
    arguments: dict[str, str]
    result: str


class SessionWriter:
    """Everything that the agent uses, it was shown earlier: mostly just now, and sometimes long ago."""

    def __init__(self, seed: int, tokenizer: Tokenizer, *, largest_result: int) -> None:
        self._chance = random.Random(f"agentic:{seed}")
        self._codebase = Codebase(self._chance)
        self._prose = Writer(f"agentic:{seed}", tokenizer)
        self._count = tokenizer.count_tokens
        self._largest_result = largest_result
        self._ids = count(1)
        self._room = self._room_after_exploring = 0
        # For each kind of value, those of each result so far.
        self._shown: defaultdict[str, list[list[str]]] = defaultdict(list)
        self._read: list[tuple[str, list[str]]] = []

    def turns(self, tokens: int) -> tuple[Turn, ...]:
        """Return a conversation whose last prompt has about `tokens`."""
        self._room, turns = tokens, list[Turn]()
        self._room_after_exploring = round(tokens * (1 - shape.EXPLORING_SHARE))
        while self._room > 0:
            request = self._request()
            steps = []
            for _ in range(max(round(shape.CALLS_PER_TURN.draw(self._chance)) - 1, 1)):
                if self._room > 0:
                    steps.append(self._tool_step())
            steps.append(self._report())
            steps[0] = replace(steps[0], gap=round(shape.PAUSE_SECONDS.draw(self._chance)) if turns else 0.0)
            turns.append(Turn(request, script=tuple(steps)))
        return tuple(turns)

    @property
    def _phase(self) -> shape.Phase:
        return shape.EXPLORING if self._room > self._room_after_exploring else shape.WORKING

    def _request(self) -> str:
        ticket, function = self._codebase.ticket(), self._codebase.function()
        self._shown["ticket"].append([ticket])
        self._shown["function"].append([function])
        text = f"Please fix ticket {ticket}, which is about {function}. {self._say(shape.REQUEST_TOKENS)}".strip()
        self._spend(Message("user", text))
        return text

    def _tool_step(self) -> Step:
        has_room = self._room > 2 * self._largest_result
        if has_room and self._shown["path"] and self._chance.random() < self._phase.parallel_share:
            # Calls of one reply cannot use each other's results, and neither of these tools uses what a read shows.
            uses = [self._use("read"), self._use(self._choose_tool("read", "shell"))]
        else:
            uses = [self._use(self._choose_tool(*self._phase.tool_weights))]
        calls = tuple(ToolCall(f"call{next(self._ids):05d}", use.name, json.dumps(use.arguments)) for use in uses)
        text = self._say(shape.NARRATION_TOKENS) if self._chance.random() < shape.NARRATED_SHARE else ""
        return self._step(Message("assistant", text, calls), [use.result for use in uses])

    def _report(self) -> Step:
        cited = [
            f"The {kind} to look at is {self._recall(kind)}."
            for kind in ("ticket", "function", "test", "commit", "build")
            if self._shown[kind] and self._chance.random() < 0.6
        ]
        return self._step(Message("assistant", " ".join(["Done.", *cited, self._say(shape.REPORT_TOKENS)])), [])

    def _step(self, reply: Message, results: Sequence[str]) -> Step:
        self._spend(reply, *(Message("tool", result) for result in results))
        return Step(reply, "script", tuple(results), gap=round(shape.LOOP_SECONDS.draw(self._chance), 1))

    def _choose_tool(self, *names: str) -> str:
        return self._chance.choices(names, [self._phase.tool_weights[name] for name in names])[0]

    def _use(self, name: str) -> _ToolUse:
        if name == "search" or not self._shown["path"]:
            return self._search()
        if name == "shell":
            return self._shell()
        if name == "write":
            return self._write()
        return self._edit() if name == "edit" and self._read else self._read_file()

    def _search(self) -> _ToolUse:
        pattern = self._recall("function")
        lines = self._output("search", "path", self._codebase.matches(pattern))
        return _ToolUse("search", {"pattern": pattern}, "\n".join(lines))

    def _read_file(self) -> _ToolUse:
        path = self._recall("path")
        # A file that is read again has not changed, but for the agent's own edits.
        lines = next((lines for name, lines in self._read if name == path), None)
        if lines is None or self._count("\n".join(lines)) > self._room:
            lines = self._output("read", "function", self._codebase.source())
        self._read.append((path, lines))
        return _ToolUse("read", {"path": path}, "\n".join(f"{row}\t{line}" for row, line in enumerate(lines, 1)))

    def _edit(self) -> _ToolUse:
        path, lines = self._reach_back(self._read)
        start = self._chance.randrange(len(lines))
        old = lines[start : start + 1 + int(shape.EDITED_LINES.draw(self._chance))]
        new = [*old[:-1], *(self._codebase.comment() for _ in range(1 + int(shape.EDITED_LINES.draw(self._chance))))]
        lines[start : start + len(old)] = new
        arguments = {"path": path, "old": "\n".join(old), "new": "\n".join(new)}
        return _ToolUse("edit", arguments, f"{path} was changed from line {start + 1}.")

    def _write(self) -> _ToolUse:
        path, comments = self._codebase.path(), (OutputLine(self._codebase.comment(), "") for _ in count())
        text = "\n".join(line.text for line in self._take(comments, shape.WRITTEN_FILE_TOKENS))
        return _ToolUse("write", {"path": path, "text": text}, f"{path} was created.")

    def _shell(self) -> _ToolUse:
        kind, listing, inspecting, lines = self._chance.choice(
            (
                ("test", "pytest -v", "pytest -v --stepwise-from {}", self._codebase.test_results),
                ("commit", "git log", "git log {}", self._codebase.commits),
                ("build", "ci list", "ci list --after {}", self._codebase.builds),
            )
        )
        command = inspecting.format(self._recall(kind)) if self._shown[kind] else listing
        arguments = {"command": command, "purpose": self._say(shape.PURPOSE_TOKENS)}
        return _ToolUse("shell", arguments, "\n".join(self._output("shell", kind, lines())))

    def _output(self, tool: str, kind: str, endless: Iterable[OutputLine]) -> list[str]:
        """Take a result's worth of lines, and note the values that they show."""
        lines = self._take(endless, self._phase.result_tokens[tool])
        self._shown[kind].append([line.value for line in lines])
        return [line.text for line in lines]

    def _take(self, endless: Iterable[OutputLine], size: shape.LogNormal) -> list[OutputLine]:
        room = min(size.draw(self._chance), self._largest_result, self._room)
        lines = []
        for line in endless:
            lines.append(line)
            if (room := room - self._count(line.text) - 1) <= 0:
                break
        return lines

    def _recall(self, kind: str) -> str:
        return self._chance.choice(self._reach_back(self._shown[kind]))

    def _reach_back[T](self, earlier: Sequence[T]) -> T:
        return earlier[-1 - int(shape.REACH.draw(self._chance)) % len(earlier)]

    def _say(self, size: shape.LogNormal) -> str:
        return self._prose.paragraph(int(min(size.draw(self._chance), self._largest_result)))

    def _spend(self, *messages: Message) -> None:
        self._room -= sum(self._count(message.rendered()) for message in messages)
